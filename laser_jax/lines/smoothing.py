"""Smoothing a curve whose points are evenly spaced. Each σ is a number of points."""

import functools
from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from laser_jax.lines import polylines
from laser_jax.lines.polylines import Points

KERNEL_SIGMAS = 3  # A kernel reaches this far to either side.
# Some noise is shared beyond the points that are left out, and flatters a small σ. So errors are divided by σ to this.
SMOOTHNESS_PRIOR = 0.4  # Rendered lines are traced no better with more.


def blurred(curve: Points, sigma: float) -> Points:
    """A Gaussian mean over neighbouring points. It cuts bends a little."""
    radius = _radius(sigma)
    return ndimage.correlate1d(_continued(curve, radius), _gaussian(sigma), axis=0)[radius:-radius]


def fitted(curve: Points, sigmas: Sequence[float] | np.ndarray) -> Points:
    """Local parabolas, which don't flatten bends, of the σ that best predicts each point from the others.

    That keeps real ripples, and averages noise away. Points within the first σ share their noise, so they are left
    out of the prediction too.
    """
    reach = _radius(max(sigmas))
    continued = polylines.as_complex(_continued(curve, reach))
    places, across = continued[reach:-reach], polylines.as_complex(polylines.normals(curve)).conj()

    def predicted(sigma: float, left_out: int = -1) -> np.ndarray:
        spare = reach - _radius(sigma)
        return np.correlate(continued[spare : len(continued) - spare], _parabolic(sigma, left_out))

    def held_out_error(sigma: float) -> float:
        misses = ((predicted(sigma, left_out=int(sigmas[0])) - places) * across).real
        return misses @ misses / sigma**SMOOTHNESS_PRIOR

    return polylines.from_complex(predicted(min(sigmas, key=held_out_error)))


def _continued(curve: Points, count: int) -> Points:
    """Beyond each end the curve is continued by its own half turn, so smoothing leaves the ends where they are."""
    if count < len(curve):  # The same as below, without its overhead.
        return np.concatenate([2 * curve[0] - curve[count:0:-1], curve, 2 * curve[-1] - curve[-2::-1][:count]])
    return np.pad(curve, ((count, count), (0, 0)), mode="reflect", reflect_type="odd")


@functools.lru_cache(maxsize=256)
def _gaussian(sigma: float) -> np.ndarray:
    weights = np.exp(-0.5 * (_offsets(sigma) / sigma) ** 2)
    return weights / weights.sum()


@functools.lru_cache(maxsize=256)
def _parabolic(sigma: float, left_out: int) -> np.ndarray:
    """The value at 0 of a parabola that is fitted with Gaussian weights, as a weight for each point."""
    offsets = _offsets(sigma)
    weights = _gaussian(sigma) * (np.abs(offsets) > left_out)
    second_moment, fourth_moment = weights @ offsets**2, weights @ offsets**4
    kernel = weights * (fourth_moment - second_moment * offsets**2)
    return kernel / kernel.sum()


def _offsets(sigma: float) -> np.ndarray:
    return np.arange(-_radius(sigma), _radius(sigma) + 1)


def _radius(sigma: float) -> int:
    return max(1, int(KERNEL_SIGMAS * sigma))
