"""New clean images from a few. A large net learns a small set by heart, though its patches are flipped and zoomed.

Each change below gives an image that could have been photographed, or whose edges are as sharp as a photograph's. Its
input is made afterwards, so the pair is as true as the original's.
"""

import numpy as np
from scipy import ndimage

from laser_jax.media.images import Pixels

LARGEST_SHIFT_PX = 8  # A shift moves the image against the grid that it is shrunk on, which changes what is lost.
TURNED_SHARE = NEGATIVE_SHARE = 0.5
MOST_TURN_DEG = 45  # Flips and quarter turns give all the other angles.
MIXING_CONCENTRATION = 0.3  # Of a Dirichlet distribution. Below 1, one channel usually leads.


def varied(image: Pixels, peak: float, is_used_grey: bool, rng: np.random.Generator) -> Pixels:
    """An image of the same shape and type. One that `is_used_grey` is also seen through a random colour filter."""
    height, width, channels = image.shape
    pixels = image.astype(np.float32)
    if is_used_grey:
        pixels = pixels @ rng.dirichlet([MIXING_CONCENTRATION] * channels).astype(np.float32)[:, None]
    if rng.random() < NEGATIVE_SHARE:
        pixels = peak - pixels
    if rng.random() < TURNED_SHARE:
        pixels = ndimage.rotate(pixels, rng.uniform(0, MOST_TURN_DEG), reshape=False, mode="reflect")
    down, right = rng.integers(LARGEST_SHIFT_PX + 1, size=2)
    pixels = np.pad(pixels, ((down, 0), (right, 0), (0, 0)), mode="symmetric")[:height, :width]
    if image.dtype.kind == "u":
        pixels = pixels.round()
    return np.broadcast_to(pixels.clip(0, peak), image.shape).astype(image.dtype)
