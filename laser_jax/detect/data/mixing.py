"""More training frames from few labels: targets rendered onto the site's own target-free frames."""

import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from laser_jax.detect.data.frames import Frame, read_rgb
from laser_jax.detect.geometry import Points
from laser_jax.detect.truth import Truth
from laser_jax.media import images, inputs, video
from laser_jax.media.images import Rgb
from laser_jax.synthetic import lasers, site
from laser_jax.training.sampling import spread

MAX_VIDEO_BACKGROUNDS = 200
MAX_EXAMPLES = 50


def read_backgrounds(path: Path) -> list[Frame]:
    """The images of a folder, and a spread of the frames of each video."""
    stills: list[Path] = []
    for source in inputs.find(path):
        if source.is_video:
            count = sum(1 for _ in video.read(source.path))
            stills += video.extract(source.path, spread(range(count), MAX_VIDEO_BACKGROUNDS)).values()
        else:
            stills.append(source.path)
    return [
        Frame(still.name, survey.width, survey.height, Truth(), survey.digest, functools.partial(read_rgb, still))
        for still, survey in zip(stills, images.survey(stills), strict=True)
    ]


def rendered(frames: Sequence[Frame], count: int, point_count: int, seed: int) -> list[Frame]:
    """`count` new frames on the target-free ones among `frames`, each drawn when it is read.

    A quarter are left as they are, or else a detector could learn that these scenes always hold a target.
    """
    backgrounds = [frame for frame in frames if frame.points is None]
    labelled = spread([frame for frame in frames if frame.points is not None], MAX_EXAMPLES)
    examples = [site.measure(frame.read(), frame.points) for frame in labelled if frame.points is not None]

    def draw(background: Frame, number: int, points: Points) -> Rgb:
        return site.draw(background.read(), np.random.default_rng([seed, 3, number]), points, examples)

    made = []
    for number in range(count):
        rng = np.random.default_rng([seed, 2, number])
        background = backgrounds[number % len(backgrounds)]
        if rng.random() < lasers.PRESENT_SHARE:
            size = background.width, background.height
            points = site.place(rng, size, point_count, examples)
            reader = functools.partial(draw, background, number, points)
            made.append(
                Frame(f"rendered {number} on {background.name}", *size, Truth.of(points), background.digest, reader)
            )
        else:
            made.append(background)
    return made
