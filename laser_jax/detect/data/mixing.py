"""More training frames from few labels: targets rendered onto the site's own frames, and whole rendered scenes."""

import functools
import io
import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from laser_jax.detect.data.frames import Frame, read_rgb
from laser_jax.detect.geometry import Points
from laser_jax.detect.targets.base import Target
from laser_jax.detect.truth import Shape, Truth
from laser_jax.lines import polylines
from laser_jax.media import images, inputs, video
from laser_jax.media.images import Rgb
from laser_jax.messages import progress
from laser_jax.synthetic import compositing, lasers
from laser_jax.synthetic.chance import Rng
from laser_jax.synthetic.drawing import Size
from laser_jax.synthetic.realistic.surfaces import Photos
from laser_jax.training.sampling import spread

MAX_VIDEO_BACKGROUNDS = 200  # From each video. Neighbouring frames add little.
MAX_EXAMPLES = 50  # Real targets that are measured, for the rendered ones to imitate.
# Independent streams of random numbers under one seed. `training.sampling` uses 0 and 1.
PLACING_STREAM, DRAWING_STREAM, REHEARSAL_STREAM = 2, 3, 4
REHEARSAL_SIZE = 256, 256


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


def rehearsed(count: int, weight: float, target: Target, seed: int) -> list[Frame]:
    """Scenes like those that the bundled models learnt from, which together are drawn as often as `weight` frames.

    A net that is tuned on a few frames alone soon forgets all that they don't show.
    """

    def frame(number: int) -> Frame:
        file, truth = rendered_scene(target, np.random.default_rng([seed, REHEARSAL_STREAM, number]), REHEARSAL_SIZE)
        read = np.asarray(Image.open(file)).copy
        return Frame(f"rehearsed {number}", *REHEARSAL_SIZE, truth, "", read, weight=weight / count)

    return [frame(number) for number in progress(range(count), "Rendering")]


def rendered_scene(target: Target, rng: Rng, size: Size, photos: Photos = ()) -> tuple[io.BytesIO, Truth]:
    """As a JPEG file, and its labels."""
    scene = target.render(rng, size, photos)
    shapes = itertools.starmap(Shape, itertools.zip_longest(scene.shapes, scene.widths_px))
    return scene.as_jpeg(rng), Truth(tuple(shapes), tuple(scene.ignored))


def _longest_shape(truth: Truth) -> Points:
    return max((shape.points for shape in truth.shapes), key=lambda points: polylines.arc_length(points)[-1])
