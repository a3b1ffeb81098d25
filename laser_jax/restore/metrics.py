"""PSNR and SSIM."""

import numpy as np
from scipy import ndimage

from laser_jax.media.images import Pixels

MAX_PSNR = 100.0  # Equal images would score infinity, which JSON lacks.
# The Gaussian window and the two stabilising constants of the SSIM paper.
WINDOW_RADIUS, WINDOW_SIGMA = 5, 1.5
C1, C2 = 0.01**2, 0.03**2


def psnr(image: np.ndarray, target: np.ndarray, peak: float) -> float:
    """10 log10(peak² / mean squared error)"""
    return decibels(np.mean(np.square(image.astype(float) - target)) / peak**2)


def decibels(mean_squared_error: float) -> float:
    """The PSNR of this error, with white at 1."""
    return float(-10 * np.log10(max(mean_squared_error, 10 ** (-MAX_PSNR / 10))))


def ssim(image: Pixels, target: Pixels, peak: float) -> float:
    """The structural similarity of Wang et al. (2004), or NaN for an image that is smaller than its window.

    It is the mean over windows of (2 μx μy + C1) (2 σxy + C2) / ((μx² + μy² + C1) (σx² + σy² + C2)).
    """
    if min(image.shape[:2]) <= 2 * WINDOW_RADIUS:
        return np.nan

    def local_mean(values: np.ndarray) -> np.ndarray:
        blurred = ndimage.gaussian_filter(values, WINDOW_SIGMA, radius=WINDOW_RADIUS, axes=(0, 1))
        return blurred[WINDOW_RADIUS:-WINDOW_RADIUS, WINDOW_RADIUS:-WINDOW_RADIUS]

    x, y = image.astype(float) / peak, target.astype(float) / peak
    mean_x, mean_y = local_mean(x), local_mean(y)
    covariance = local_mean(x * y) - mean_x * mean_y
    variances = local_mean(x**2 + y**2) - mean_x**2 - mean_y**2
    luminance = (2 * mean_x * mean_y + C1) / (mean_x**2 + mean_y**2 + C1)
    structure = (2 * covariance + C2) / (variances + C2)
    return float(np.mean(luminance * structure))
