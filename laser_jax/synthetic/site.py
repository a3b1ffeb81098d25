"""Targets rendered onto a site's own frames, like the ones in its labelled frames.

Only the target's light is added. Noise, blur or compression of the whole frame would mark it as rendered, and a
detector would learn the mark.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np
from PIL import Image

from laser_jax.media.images import Rgb
from laser_jax.synthetic import camera, lasers
from laser_jax.synthetic.lasers import Points
from laser_jax.synthetic.light import Glow, Rng, log_uniform
from laser_jax.synthetic.scenery import Size

MARGIN = 96  # No glow reaches further.


@dataclasses.dataclass(frozen=True)
class Example:
    """A real target: where it lay, and the light that it added at its brightest."""

    points: Points
    light: np.ndarray
    sigma: float


def measure(frame: Rgb, points: Points) -> Example:
    """Compare the pixels on a target with those beside it."""
    offsets = np.arange(-14, 15)
    if len(points) == 2:
        along = points[1] - points[0]
        centres = points[0] + np.linspace(0.05, 0.95, 60)[:, None] * along
        across = np.tile(along[::-1] * (1, -1) / max(np.hypot(*along), 1), (60, 1))
    else:
        angles = np.linspace(0, np.pi, 12, endpoint=False)
        centres, across = points.repeat(12, axis=0), np.column_stack([np.cos(angles), np.sin(angles)])
    places = (centres[:, None] + offsets[:, None] * across[:, None]).round().astype(int)
    x, y = np.moveaxis(places.clip(0, np.array(frame.shape[1::-1]) - 1), -1, 0)
    cuts = frame[y, x] / 255
    excess = cuts - np.median(cuts, axis=1, keepdims=True)
    profile = np.median(excess, axis=0).clip(0)
    peak = max(float(profile.max()), 0.05)
    total = profile[np.abs(offsets) <= 6].sum(axis=0) + 1e-3
    return Example(points, peak * total / total.max(), float(total.max()) / peak / np.sqrt(2 * np.pi))


def place(rng: Rng, size: Size, count: int, examples: Sequence[Example]) -> Points:
    """Where to draw: a spot anywhere, and a beam near a real one, a little turned and of another length."""
    if count == 1:
        return lasers.random_spot(rng, size)
    if not examples:
        return lasers.random_beam(rng, size)
    real = examples[int(rng.integers(len(examples)))].points
    dx, dy = (real[1] - real[0]) / 2 * rng.uniform(0.4, 1.2)
    turn = rng.normal(0, 0.04)
    half = np.array([dx * np.cos(turn) - dy * np.sin(turn), dx * np.sin(turn) + dy * np.cos(turn)])
    room = np.array(size) - 1.0
    half /= max(1, (2 * np.abs(half) / room).max())
    centre = (real.mean(axis=0) + rng.normal(0, 0.08, 2) * room).clip(np.abs(half), room - np.abs(half))
    return np.stack([centre - half, centre + half])


def draw(background: Rgb, rng: Rng, points: Points, examples: Sequence[Example]) -> Rgb:
    """The background with a target on it, and every pixel away from the target as it was."""
    (left, top), (right, bottom) = np.clip([points.min(0) - MARGIN, points.max(0) + MARGIN], 0, None).astype(int)
    left, top = left // 16 * 16, top // 16 * 16  # Keep to the grid of the compression's blocks.
    before = background[top:bottom, left:right]
    scene = before.astype(np.float32) / 255
    lasers.add_target(scene, rng, points - (left, top), _glow(rng, len(points), examples))
    # The light takes on the smeared colour and the ringing of compression, as a real target's has.
    quality = int(rng.integers(75, 96))
    lit, unlit = (np.asarray(Image.open(camera.jpeg(p, quality)), np.int16) for p in (camera.to_bytes(scene), before))
    frame = background.copy()
    frame[top:bottom, left:right] = (before + lit - unlit).clip(0, 255)
    return frame


def _glow(rng: Rng, count: int, examples: Sequence[Example]) -> Glow:
    any_glow = lasers.spot_glow if count == 1 else lasers.beam_glow
    if not examples:
        return any_glow(rng, lasers.laser_colour(rng))
    real = examples[int(rng.integers(len(examples)))]
    colour = (real.light / real.light.max() * rng.uniform(0.85, 1.15, 3)).clip(0.05, 1)
    if count == 1:
        # A clipped channel gains less than the others, so the measure understates a dot's colour.
        return any_glow(rng, (colour / colour.max()) ** rng.uniform(1, 2))
    if rng.random() < 0.2:
        return any_glow(rng, colour / colour.max())
    return Glow(colour, real.light.max() * log_uniform(rng, 0.8, 2), max(0.7, real.sigma * rng.uniform(0.7, 1.3)))
