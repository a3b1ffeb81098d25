"""Smoothing a curve whose points are evenly spaced. Each σ is a number of points."""

import functools
from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from laser_jax.lines import polylines
from laser_jax.lines.polylines import Points

KERNEL_SIGMAS = 3  # A kernel reaches this far to either side.


def blurred(curve: Points, sigma: float) -> Points:
    """A Gaussian mean over neighbouring points. It cuts bends a little."""
    return _filtered(curve, _gaussian(sigma))


def fitted(curve: Points, sigmas: Sequence[float] | np.ndarray) -> Points:
    """Local parabolas, which don't flatten bends, of the σ that best predicts each point from the others.

    That keeps real ripples, and averages noise away. Points within the first σ share their noise, so they are left
    out of the prediction too.
    """
    normals = polylines.normals(curve)

    def held_out_error(sigma: float) -> float:
        misses = (_filtered(curve, _parabolic(sigma, left_out=int(sigmas[0]))) - curve) * normals
        return float(np.square(misses[:, 0] + misses[:, 1]).sum())

    return _filtered(curve, _parabolic(min(sigmas, key=held_out_error)))


def _filtered(curve: Points, kernel: np.ndarray) -> Points:
    """Beyond each end the curve is continued by its own half turn, so the ends stay where they are."""
    radius = len(kernel) // 2
    if radius < len(curve):  # The same as below, without its overhead.
        padded = np.concatenate([2 * curve[0] - curve[radius:0:-1], curve, 2 * curve[-1] - curve[-2::-1][:radius]])
    else:
        padded = np.pad(curve, ((radius, radius), (0, 0)), mode="reflect", reflect_type="odd")
    return ndimage.correlate1d(padded, kernel, axis=0)[radius:-radius]


@functools.lru_cache(maxsize=256)
def _gaussian(sigma: float) -> np.ndarray:
    weights = np.exp(-0.5 * (_offsets(sigma) / sigma) ** 2)
    return weights / weights.sum()


@functools.lru_cache(maxsize=256)
def _parabolic(sigma: float, left_out: int = -1) -> np.ndarray:
    """The value at 0 of a parabola that is fitted with Gaussian weights, as a weight for each point."""
    offsets = _offsets(sigma)
    weights = _gaussian(sigma) * (np.abs(offsets) > left_out)
    second_moment, fourth_moment = weights @ offsets**2, weights @ offsets**4
    kernel = weights * (fourth_moment - second_moment * offsets**2)
    return kernel / kernel.sum()


def _offsets(sigma: float) -> np.ndarray:
    radius = max(1, int(KERNEL_SIGMAS * sigma))
    return np.arange(-radius, radius + 1)
