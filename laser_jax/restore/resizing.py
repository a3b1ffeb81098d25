"""MATLAB's `imresize`: bicubic with a = -0.5, antialiased when shrinking, with symmetric edges."""

import math
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from laser_jax.media.images import Pixels


def mirrored(places: Int[np.ndarray, "*n"], size: int) -> Int[np.ndarray, "*n"]:
    """Places beyond either end of 0..size, reflected back as `np.pad`'s "symmetric" does."""
    places = places % (2 * size)
    return np.minimum(places, 2 * size - 1 - places)


def resized_side(side: int, factor: float) -> int:
    return math.ceil(side * factor - 1e-9)  # The margin stops rounding error from adding a pixel to an exact product.


def resample(image: Any, axis: int, factor: float, places: Int[np.ndarray, " n"]) -> Any:
    """These rows (axis 0) or columns (axis 1) of the resized image, as floats. It takes numpy and JAX arrays."""
    if factor == 1:
        return image.take(places, axis).astype(np.float32)
    squeeze = min(factor, 1)
    centres = (places + 0.5) / factor - 0.5
    taps = np.floor(centres - 2 / squeeze).astype(int)[:, None] + 1 + np.arange(int(np.ceil(4 / squeeze)))
    weights = _cubic((centres[:, None] - taps) * squeeze)
    weights = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
    taps = mirrored(taps, image.shape[axis])
    shape = (-1, 1, 1) if axis == 0 else (-1, 1)
    return sum(image.take(taps[:, k], axis) * weights[:, k].reshape(shape) for k in range(taps.shape[1]))


def enlarged(image: Any, scale: int) -> Any:
    """A numpy or JAX image, `scale` times as high and as wide, as floats."""
    for axis in (0, 1):
        image = resample(image, axis, scale, np.arange(image.shape[axis] * scale))
    return image


def resize(image: Pixels, factor: float) -> Pixels:
    """Floats stay unrounded. Whole-number types are rounded after each pass, the height first, as MATLAB does."""
    dtype = image.dtype
    for axis in (0, 1):
        image = resample(image, axis, factor, np.arange(resized_side(image.shape[axis], factor)))
        if dtype.kind == "u":
            image = np.floor(image + 0.5).clip(0, np.iinfo(dtype).max).astype(dtype)
    return image


def _cubic(x: Float[np.ndarray, "*n"]) -> Float[np.ndarray, "*n"]:
    """The kernel of Keys, "Cubic convolution interpolation for digital image processing" (1981)."""
    x = np.abs(x)
    near = (1.5 * x - 2.5) * x**2 + 1
    far = ((-0.5 * x + 2.5) * x - 4) * x + 2
    return np.select([x <= 1, x < 2], [near, far])
