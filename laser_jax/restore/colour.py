"""Luma, as MATLAB's `rgb2ycbcr` defines it: 16 to 235 out of 255."""

from typing import Any

import numpy as np

from laser_jax.media.images import Pixels

LUMA_WEIGHTS = np.array([[65.481], [128.553], [24.966]]) / 255
LUMA_BLACK = 16
LUMA_SPAN = 219 / 255


def luma(rgb: Any, peak: float = 1.0) -> Any:
    """Of a numpy or JAX array. It keeps a channel axis."""
    return rgb @ LUMA_WEIGHTS.astype(np.float32) + np.float32(peak * LUMA_BLACK / 255)


def with_channels(pixels: Pixels, count: int, peak: float) -> Pixels:
    """An image as one channel or three. Grey is used as it is, and the luma of 8 bits is rounded as MATLAB does."""
    if pixels.shape[2] == count:
        return pixels
    if count == 3:
        return pixels.repeat(3, axis=2)
    if pixels.dtype == np.uint8:
        return np.floor(pixels @ LUMA_WEIGHTS + (LUMA_BLACK + 0.5)).astype(np.uint8)
    return luma(pixels.astype(np.float32), peak)
