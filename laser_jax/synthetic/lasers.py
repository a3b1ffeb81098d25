"""Plain labelled frames, which are quick to render and to learn: the built-in sets of beams, spots and dusty pairs.

`realistic` renders most of what the bundled models train on. Each number that is drawn from or compared with `rng`,
here and in `scenery` and `camera`, is the range of a look or the share of frames that have it.
"""

import dataclasses
import itertools

import numpy as np

from laser_jax.lines.polylines import Points
from laser_jax.media.images import Rgb
from laser_jax.synthetic import codecs, scenery
from laser_jax.synthetic.camera import Camera
from laser_jax.synthetic.chance import Rng, log_uniform, sometimes
from laser_jax.synthetic.drawing import Size
from laser_jax.synthetic.light import Glow, Scene, add_dot, add_line, segment

PRESENT_SHARE = 0.75  # Of frames, those that hold a target.
LEAVING_SHARE = 0.12  # Of beams, those that run out of the frame.
PLACES_TRIED = 20  # In search of a place where the target would show.
TOO_WHITE_FOR_A_DOT = 0.75  # Among pixels this white, a dot would leave no trace.
BLOWN_OUT = 0.85  # Light that is added to something this white leaves hardly a trace.
MAX_TILT = np.radians(32)


def laser_colour(rng: Rng) -> np.ndarray:
    """Red, green or blue, as a sensor sees it: some of the light always leaks into the other channels."""
    colour = (rng.uniform(0.08, 0.52) + rng.uniform(-0.16, 0.16, 3)).clip(0.03, 0.6)
    colour[rng.choice(3, p=(0.55, 0.3, 0.15))] = 1
    return colour


def beam_glow(rng: Rng, colour: np.ndarray) -> Glow:
    sigma = log_uniform(rng, 0.7, 3.2)
    speckle = sometimes(rng, 0.5, rng.uniform(0, 0.35))
    if rng.random() < 0.6:
        return Glow(colour, rng.uniform(0.25, 1), sigma, speckle=speckle)
    power = log_uniform(rng, 0.8, 4)
    return Glow(colour, power, sigma, power * rng.uniform(0.12, 0.3), sigma * rng.uniform(1.5, 2.7), speckle)


def spot_glow(rng: Rng, colour: np.ndarray) -> Glow:
    sigma = log_uniform(rng, 0.8, 3.2)
    halo = sometimes(rng, 0.8, log_uniform(rng, 0.05, 2.5))
    if rng.random() < 0.35:  # Many cameras bleach a bright dot altogether.
        return Glow(colour**0.2, log_uniform(rng, 1, 5), sigma, halo / 4, sigma * 1.9)
    return Glow(colour, log_uniform(rng, 1, 20), sigma, halo, sigma * rng.uniform(1, 3), rng.uniform(0, 0.2))


def add_spot(scene: Scene, rng: Rng, points: Points, glow: Glow) -> None:
    add_dot(scene, rng, points[0], glow, stretch=1 + 2 * rng.random() ** 4)


def add_beam(scene: Scene, rng: Rng, ends: Points, glow: Glow) -> None:
    length = float(np.hypot(*(ends[1] - ends[0])))
    bend = sometimes(rng, 0.5, rng.normal(0, 0.012) * length)
    add_line(scene, rng, ends, glow, bend=bend, gaps=int(rng.integers(3)))


def random_beam(rng: Rng, size: Size) -> Points:
    return segment(rng, size, rng.uniform(-MAX_TILT, MAX_TILT), rng.uniform(min(60, size[1] / 2), size[1]))


def random_spot(rng: Rng, size: Size) -> Points:
    return rng.uniform(1, np.array(size) - 2, (1, 2))


def beam_scene(rng: Rng, size: Size) -> tuple[Scene, Points | None]:
    """The target is the longest laser line within about 30° of vertical.

    It never ends on a blown-out lamp or rail, where nobody could tell the label from the picture.
    """
    scene = scenery.backdrop(rng, size, dark_share=0.75)
    scene = np.minimum(scene * min(1, 0.55 / np.percentile(scene[::8, ::8], 95)), 0.8)  # Leave the beam room to show.
    scenery.add_metal(scene, rng)
    _add_clutter(scene, rng)
    glow = beam_glow(rng, laser_colour(rng))

    def add_decoy(tilt: float, length: float) -> None:
        alike = dataclasses.replace(glow, power=glow.power * rng.uniform(0.6, 1.3))
        add_beam(scene, rng, segment(rng, size, tilt, length), alike)

    for _ in range(rng.poisson(1)):  # Lines that lie too flat to be the target.
        add_decoy(np.pi / 2 + rng.uniform(-0.75, 0.75) * rng.random() ** 0.5, rng.uniform(0.1, 1) * size[0])
    for _ in range(rng.poisson(1)):  # Lines that are too short.
        add_decoy(rng.uniform(0, np.pi), rng.uniform(5, 28))
    if rng.random() > PRESENT_SHARE:
        return scene, None
    ends, drawn = _beam_ends(rng, size)
    for _ in range(PLACES_TRIED):
        if any(_is_blown_out(scene, end) for end in ends):
            ends, drawn = _beam_ends(rng, size)
    if rng.random() < 0.25:  # A line that would be the target, if the frame had no longer one.
        add_decoy(rng.uniform(-MAX_TILT, MAX_TILT), rng.uniform(0.2, 0.7) * float(np.hypot(*(ends[1] - ends[0]))))
    add_beam(scene, rng, drawn, glow)
    return scene, ends


def beam_frame(rng: Rng, size: Size) -> tuple[Rgb, Points | None]:
    scene, ends = beam_scene(rng, size)
    return _filmed(scene, rng, dust=sometimes(rng, 0.7, rng.uniform(0, 0.5))), ends


def spot_frame(rng: Rng, size: Size) -> tuple[Rgb, Points | None]:
    scene = scenery.backdrop(rng, size, dark_share=0.25)
    if rng.random() < 0.4:
        scenery.add_metal(scene, rng)
    _add_clutter(scene, rng)
    spot = None
    if rng.random() < PRESENT_SHARE:
        places = [random_spot(rng, size) for _ in range(PLACES_TRIED)]
        showing = (place for place in places if _whiteness(scene, *place[0].astype(int)) < TOO_WHITE_FOR_A_DOT)
        spot = next(showing, None)
    if spot is not None:
        add_spot(scene, rng, spot, spot_glow(rng, laser_colour(rng)))
    return _filmed(scene, rng, dust=sometimes(rng, 0.3, rng.uniform(0, 0.25))), spot


def dusty_pair(rng: Rng, size: Size) -> tuple[Rgb, Rgb]:
    """A dusty, noisy frame and the clean one."""
    scene = beam_scene(rng, size)[0].clip(0, 1)
    camera = Camera(noise_levels=rng.uniform(5, 18))
    return camera.add_noise(camera.develop(scenery.dusty(scene, rng, 0.15)), rng), codecs.to_bytes(scene)


def _filmed(scene: Scene, rng: Rng, dust: float) -> Rgb:
    camera = Camera.plain(rng)
    frame = camera.add_noise(camera.develop(scenery.dusty(scene, rng, dust)), rng)
    return codecs.h264(frame, int(rng.integers(20, 34))) if rng.random() < 0.3 else frame


def _beam_ends(rng: Rng, size: Size) -> tuple[Points, Points]:
    """The ends to label, and those to draw. A beam that runs out of the frame is labelled up to the border."""
    ends = random_beam(rng, size)
    if rng.random() >= LEAVING_SHARE:
        return ends, ends
    inside, other = rng.permutation(ends)
    outward = (other - inside) / np.hypot(*(other - inside))
    to_border = ((np.where(outward > 0, size, 0) - 0.5 - inside) / outward).min()
    labelled, drawn = (np.stack([inside, inside + length * outward]) for length in (to_border, to_border + 5))
    return labelled, drawn


def _is_blown_out(scene: Scene, point: np.ndarray) -> bool:
    x, y = point.round().astype(int)
    return bool(scene[max(0, y - 3) : y + 4, max(0, x - 3) : x + 4].min(axis=2).max() > BLOWN_OUT)


def _whiteness(scene: Scene, x: int, y: int) -> float:
    return float(np.percentile(scene[max(0, y - 5) : y + 6, max(0, x - 5) : x + 6].min(axis=2), 75))


def _add_clutter(scene: Scene, rng: Rng) -> None:
    scenery.add_lamps(scene, rng)
    if rng.random() < 0.2:
        scenery.add_caption(scene, rng)


FRAMES = {"beam": beam_frame, "spot": spot_frame}
SMALLEST_EXAMPLE_PX = 64  # A smaller frame is cut from one of this size.


def example(target: str, shape: tuple[int, int, int]) -> np.ndarray:
    """The same frame each time, of this height, width and channels. It holds the target, or else a beam."""
    height, width, channels = shape
    render = FRAMES.get(target, beam_frame)
    size = max(SMALLEST_EXAMPLE_PX, width), max(SMALLEST_EXAMPLE_PX, height)
    drawn = (render(np.random.default_rng(seed), size) for seed in itertools.count())
    pixels = next(pixels for pixels, points in drawn if points is not None)
    return np.ascontiguousarray(pixels[:height, :width, :channels])
