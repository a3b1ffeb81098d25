"""The picture as a whole: its thumbnail, how much detail it has, and its colour cast."""

import math

import cv2
import numpy as np
from jaxtyping import Float
from PIL import Image
from scipy import ndimage

from laser_jax.media.images import Rgb

Thumbnail = Float[np.ndarray, "rows columns"]

THUMBNAIL_SIDE = 480  # At most. It places a full-HD camera to about half a pixel.
DETAIL_CELLS = 60  # Across the frame. A cell is wide enough to average a sensor's noise away.
LEAST_DETAIL = 1.0  # In grey levels. A picture with less shows nothing but noise.
COVERED_SHARE = 0.15  # Of the usual detail. Thick dust leaves more than this.
NEARLY_BLACK, NEARLY_WHITE = 24, 245
CAST_SAMPLES, LEAST_MID_TONE_SHARE = 1000, 0.15


def thumbnail(pixels: Rgb) -> Thumbnail:
    """The green channel, which every sensor resolves best, averaged over blocks of `shrink` pixels."""
    factor = shrink(pixels)
    skip = 2 if factor % 4 == 0 else 1
    green = cv2.extractChannel(pixels[::skip], 1)
    green = cv2.resize(green, None, fx=1 / skip, fy=1, interpolation=cv2.INTER_NEAREST)
    return cv2.resize(green, None, fx=skip / factor, fy=skip / factor, interpolation=cv2.INTER_AREA).astype(np.float32)


def shrink(pixels: Rgb) -> int:
    return math.ceil(max(pixels.shape[:2]) / THUMBNAIL_SIDE)


def detail(small: Thumbnail) -> float:
    """How far the livelier cells differ from their neighbours, in grey levels. A few thin lines don't count."""
    cells = np.asarray(Image.fromarray(small).reduce(max(1, max(small.shape) // DETAIL_CELLS)))
    return float(np.percentile(np.abs(cells - ndimage.uniform_filter(cells, 3)), 80))


def looks_covered(small: Thumbnail, usual_detail: float) -> bool:
    """Whether the scene has lost its detail. One that never had any is covered only when it is black."""
    if usual_detail >= LEAST_DETAIL:
        return detail(small) < np.clip(LEAST_DETAIL, COVERED_SHARE * usual_detail, usual_detail / 2)
    return detail(small) < LEAST_DETAIL and float(small.mean()) < NEARLY_BLACK


def cast(pixels: Rgb) -> Float[np.ndarray, "3"]:
    """The median ratio of each channel to green, among the mid-tones. It is NaN in a picture that has too few."""
    step = max(1, math.isqrt(pixels.shape[0] * pixels.shape[1] // CAST_SAMPLES))
    samples = pixels[::step, ::step].reshape(-1, 3).T.astype(np.float32)
    mid_tones = samples[:, (samples.min(axis=0) > NEARLY_BLACK) & (samples.max(axis=0) < NEARLY_WHITE)]
    if mid_tones.size < LEAST_MID_TONE_SHARE * samples.size:
        return np.full(3, np.nan)
    return np.sort(mid_tones / mid_tones[1])[:, mid_tones.shape[1] // 2]
