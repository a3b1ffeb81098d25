"""What a camera's software draws on a finished frame. It hides the scene under one flat colour, and sheds no glow."""

import string

import cv2
import numpy as np
from PIL import Image, ImageDraw

from laser_jax.media.images import LUMA
from laser_jax.synthetic.chance import Rng, log_uniform, sometimes
from laser_jax.synthetic.drawing import Field, Size, blurred

# How many of each are drawn on a frame, on average.
CAPTIONS, BOXES, MARKERS = 0.06, 0.14, 0.03


def add_any(frame: np.ndarray, rng: Rng, plenty: float) -> None:
    """`plenty` multiplies the usual numbers."""
    for shape, usual_count in ((text, CAPTIONS), (_box, BOXES), (_marker, MARKERS)):
        for _ in range(rng.poisson(plenty * usual_count)):
            _draw(frame, rng, shape(rng, (frame.shape[1], frame.shape[0])))


def text(rng: Rng, size: Size) -> Field:
    """How much of each pixel a line of random letters covers."""
    mask = Image.new("L", size)
    letters = "".join(rng.choice(list(string.ascii_letters + string.digits + "  -:!"), rng.integers(4, 20)))
    place = tuple(rng.uniform((-0.2, 0), 0.9) * size)
    height = int(log_uniform(rng, 10, 110))
    boldness = int(sometimes(rng, 0.5, rng.uniform(0, height / 25)))
    ImageDraw.Draw(mask).text(place, letters, 255, font_size=height, stroke_width=boldness)
    return np.asarray(mask, np.float32) / 255


def _box(rng: Rng, size: Size) -> Field:
    """The outline of a region. A large one shows only a side or two."""
    corner = rng.uniform(0.05, 0.95, 2) * size
    opposite = corner + rng.choice([-1, 1], 2) * rng.uniform(0.15, 1.3, 2) * size
    if rng.random() < 0.3:
        corner[rng.integers(2)] *= -1
    mask = Image.new("L", size)
    box = (*np.minimum(corner, opposite), *np.maximum(corner, opposite))
    ImageDraw.Draw(mask).rectangle(box, outline=255, width=int(rng.integers(2, 7)))
    return np.asarray(mask, np.float32) / 255


def _marker(rng: Rng, size: Size) -> Field:
    """A line, a polygon or a circle, as a program marks an edge or a zone."""
    mask = np.zeros(size[::-1], np.uint8)
    vertices = (rng.uniform(-0.3, 1.3, (rng.integers(2, 5), 2)) * size).astype(np.int32)
    thickness, smoothing = int(rng.integers(2, 7)), int(rng.choice([cv2.LINE_8, cv2.LINE_AA]))
    if rng.random() < 0.85:
        cv2.polylines(mask, [vertices], False, (255,), thickness, smoothing)
    else:
        cv2.circle(mask, vertices[0].tolist(), int(log_uniform(rng, 15, 150)), (255,), thickness, smoothing)
    return mask.astype(np.float32) / 255


def _draw(frame: np.ndarray, rng: Rng, cover: Field) -> None:
    """Mostly in a primary colour, and otherwise in a secondary one or white.

    Rescaling softens it. A codec then keeps its colour at less than half the resolution, which leaves a thin line pale,
    in a tinted halo, much as a laser is.
    """
    levels = rng.uniform(0, 0.4, 3)
    lit_count = rng.choice([1, 2, 3], p=(0.75, 0.15, 0.1))
    levels[rng.choice(3, lit_count, replace=False, p=(0.4, 0.45, 0.15))] = rng.uniform(0.7, 1)
    if rng.random() < 0.75:
        cover = blurred(cover, rng.uniform(0.4, 1.7))
    change = cover[..., None] * (255 * levels - frame).astype(np.float32)
    if rng.random() < 0.65:
        brightness = (change @ LUMA)[..., None]
        change = brightness + blurred(change - brightness, rng.uniform(0.8, 2.8))
    frame[:] = (frame + change + 0.5).clip(0, 255)
