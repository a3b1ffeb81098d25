"""More training frames from few labels: targets rendered onto the site's own target-free frames."""

import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from laser_jax.detect.data.frames import Frame, read_rgb
from laser_jax.detect.geometry import Points
from laser_jax.detect.targets.base import Target
from laser_jax.detect.truth import Truth
from laser_jax.lines import polylines
from laser_jax.media import images, inputs, video
from laser_jax.media.images import Rgb
from laser_jax.synthetic import compositing, lasers
from laser_jax.training.sampling import spread

MAX_VIDEO_BACKGROUNDS = 200  # From each video. Neighbouring frames add little.
MAX_EXAMPLES = 50  # Real targets that are measured, for the rendered ones to imitate.
# Independent streams of random numbers under one seed. `training.sampling` uses 0 and 1.
PLACING_STREAM, DRAWING_STREAM = 2, 3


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
        Frame(still.name, info.width, info.height, Truth(), info.digest, functools.partial(read_rgb, still))
        for still, info in zip(stills, images.survey(stills), strict=True)
    ]


def rendered(frames: Sequence[Frame], count: int, target: Target, seed: int) -> list[Frame]:
    """`count` new frames on the target-free ones among `frames`, each drawn when it is read.

    A quarter are left as they are, or else a detector could learn that these scenes always hold a target.
    """
    backgrounds = [frame for frame in frames if not frame.truth.present]
    labelled = spread([frame for frame in frames if frame.truth.present], MAX_EXAMPLES)
    examples = [compositing.measure(frame.read(), _longest_shape(frame.truth)) for frame in labelled]

    def draw(background: Frame, number: int, truth: Truth) -> Rgb:
        rng = np.random.default_rng([seed, DRAWING_STREAM, number])
        return target.draw_on_site(background.read(), rng, truth, examples)

    made = []
    for number in range(count):
        rng = np.random.default_rng([seed, PLACING_STREAM, number])
        background = backgrounds[number % len(backgrounds)]
        if rng.random() < lasers.PRESENT_SHARE:
            size = background.width, background.height
            truth = Truth(target.place_on_site(rng, size, examples).shapes, background.truth.ignored)
            reader = functools.partial(draw, background, number, truth)
            made.append(Frame(f"rendered {number} on {background.name}", *size, truth, background.digest, reader))
        else:
            made.append(background)
    return made


def _longest_shape(truth: Truth) -> Points:
    return max((shape.points for shape in truth.shapes), key=lambda points: polylines.arc_length(points)[-1])
