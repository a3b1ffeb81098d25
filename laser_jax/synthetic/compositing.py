"""Targets rendered onto a site's own frames, like the ones in its labelled frames.

Only the target's light is added. Noise, blur or compression of the whole frame would mark it as rendered, and a
detector would learn the mark.
"""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np
from PIL import Image

from laser_jax.lines import polylines, strips
from laser_jax.lines.polylines import Points
from laser_jax.media.images import Rgb
from laser_jax.synthetic import codecs, drawing, lasers
from laser_jax.synthetic.chance import Rng, log_uniform
from laser_jax.synthetic.drawing import Size
from laser_jax.synthetic.light import Glow, Scene, add_curve
from laser_jax.synthetic.realistic import paths

MARGIN = 96  # No glow reaches further.
JPEG_BLOCK_PX = 16
# A real target is measured along cuts through it.
CUT_RADIUS_PX = 14  # Most of so long a cut is background, so its median is the background's level.
CORE_RADIUS_PX = 6  # The light within this distance counts as the target's.
CUTS_ACROSS_A_LINE, CUTS_THROUGH_A_DOT = 60, 12
FAINTEST_PEAK = 0.05


@dataclasses.dataclass(frozen=True)
class Example:
    """A real target: where it lay, and the light that it added at its brightest."""

    points: Points
    light: np.ndarray
    sigma: float


def measure(frame: Rgb, points: Points) -> Example:
    """Compare the pixels on a line or a dot with those beside it."""
    offsets = np.arange(-CUT_RADIUS_PX, CUT_RADIUS_PX + 1)
    if len(points) > 1:
        distance = polylines.arc_length(points)
        stations = np.linspace(0.05, 0.95, CUTS_ACROSS_A_LINE) * distance[-1]
        centres = np.column_stack([np.interp(stations, distance, axis) for axis in points.T])
        across = polylines.normals(centres)
    else:
        angles = np.linspace(0, np.pi, CUTS_THROUGH_A_DOT, endpoint=False)
        centres = points.repeat(CUTS_THROUGH_A_DOT, axis=0)
        across = np.column_stack([np.cos(angles), np.sin(angles)])
    cuts = strips.cut(frame, centres, across, offsets) / 255
    excess = cuts - np.median(cuts, axis=1, keepdims=True)
    profile = np.median(excess, axis=0).clip(0)
    peak = max(float(profile.max()), FAINTEST_PEAK)
    total = profile[np.abs(offsets) <= CORE_RADIUS_PX].sum(axis=0) + 1e-3
    sigma = float(total.max()) / peak / np.sqrt(2 * np.pi)  # A Gaussian's area is peak · sigma · √(2π).
    return Example(points, peak * total / total.max(), sigma)


def place_beam(rng: Rng, size: Size, examples: Sequence[Example]) -> Points:
    """Near a real beam, a little turned and of another length."""
    if not examples:
        return lasers.random_beam(rng, size)
    real = _pick(rng, examples).points
    dx, dy = (real[1] - real[0]) / 2 * rng.uniform(0.4, 1.2)
    turn = rng.normal(0, 0.04)
    half = np.array([dx * np.cos(turn) - dy * np.sin(turn), dx * np.sin(turn) + dy * np.cos(turn)])
    room = np.array(size) - 1.0
    half /= max(1, (2 * np.abs(half) / room).max())
    centre = (real.mean(axis=0) + rng.normal(0, 0.08, 2) * room).clip(np.abs(half), room - np.abs(half))
    return np.stack([centre - half, centre + half])


def place_stripes(rng: Rng, size: Size) -> list[Points]:
    """The pieces of a line over any relief, in any direction. Some of it lies in the frame."""
    while True:
        pieces = paths.over_relief(rng, size, rng.uniform(0, np.pi))
        if any(((piece > 0) & (piece < size)).all(axis=1).sum() > paths.SHORTEST_PIECE_PX for piece in pieces):
            return pieces


def draw_spot(background: Rgb, rng: Rng, points: Points, examples: Sequence[Example]) -> Rgb:
    colour = lasers.laser_colour(rng) if not examples else _colour_like(rng, _pick(rng, examples))
    if examples:  # A clipped channel gains less than the others, so the measure understates a dot's colour.
        colour = (colour / colour.max()) ** rng.uniform(1, 2)
    glow = lasers.spot_glow(rng, colour)
    return _with_light(
        background, rng, points, lambda scene, corner: lasers.add_spot(scene, rng, points - corner, glow)
    )


def draw_beam(background: Rgb, rng: Rng, points: Points, examples: Sequence[Example]) -> Rgb:
    glow = _line_glow(rng, examples)
    return _with_light(
        background, rng, points, lambda scene, corner: lasers.add_beam(scene, rng, points - corner, glow)
    )


def draw_stripes(background: Rgb, rng: Rng, pieces: Sequence[Points], examples: Sequence[Example]) -> Rgb:
    glow = _line_glow(rng, examples)

    def add_light(scene: Scene, corner: np.ndarray) -> None:
        for piece in pieces:
            gain = np.exp(0.25 * drawing.wander(rng, len(piece), rng.uniform(10, 100)))
            add_curve(scene, rng, piece - corner, glow, gain)

    return _with_light(background, rng, np.concatenate(pieces), add_light)


def _with_light(background: Rgb, rng: Rng, points: Points, add_light: Callable[[Scene, np.ndarray], None]) -> Rgb:
    """The background with light added around these points, and every pixel away from them as it was."""
    (left, top), (right, bottom) = np.clip([points.min(0) - MARGIN, points.max(0) + MARGIN], 0, None).astype(int)
    left, top = left - left % JPEG_BLOCK_PX, top - top % JPEG_BLOCK_PX  # Keep to the grid of the compression's blocks.
    before = background[top:bottom, left:right]
    scene = before.astype(np.float32) / 255
    add_light(scene, np.array([left, top]))
    if not np.ptp(before, axis=2).any():  # A grey camera sees a laser in grey too.
        scene = scene.max(axis=2, keepdims=True).repeat(3, axis=2)
    # The light takes on the smeared colour and the ringing of compression, as a real target's has.
    quality = int(rng.integers(75, 96))
    lit, unlit = (np.asarray(Image.open(codecs.jpeg(p, quality)), np.int16) for p in (codecs.to_bytes(scene), before))
    frame = background.copy()
    frame[top:bottom, left:right] = (before + lit - unlit).clip(0, 255)
    return frame


def _line_glow(rng: Rng, examples: Sequence[Example]) -> Glow:
    if not examples:
        return lasers.beam_glow(rng, lasers.laser_colour(rng))
    real = _pick(rng, examples)
    colour = _colour_like(rng, real)
    if rng.random() < 0.2:
        return lasers.beam_glow(rng, colour / colour.max())
    return Glow(colour, real.light.max() * log_uniform(rng, 0.8, 2), max(0.7, real.sigma * rng.uniform(0.7, 1.3)))


def _pick(rng: Rng, examples: Sequence[Example]) -> Example:
    return examples[int(rng.integers(len(examples)))]


def _colour_like(rng: Rng, real: Example) -> np.ndarray:
    return (real.light / real.light.max() * rng.uniform(0.85, 1.15, 3)).clip(0.05, 1)
