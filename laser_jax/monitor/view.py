"""The picture as a whole: how much detail and colour it has, and how far the camera has moved since it was taught."""

import math

import numpy as np
from jaxtyping import Bool, Float
from PIL import Image
from scipy import fft, ndimage

from laser_jax.media.images import Rgb

Thumbnail = Float[np.ndarray, "rows columns"]
Offset = Float[np.ndarray, "2"]  # x and y, in pixels of the frame.

THUMBNAIL_SIDE = 480  # At most. It places a full-HD camera to about half a pixel.
DETAIL_CELLS = 60  # Across the frame. A cell is wide enough to average a sensor's noise away.
LEAST_DETAIL = 1.0  # In grey levels. A picture with less shows nothing but noise.
COVERED_SHARE = 0.15  # Of the usual detail. Thick dust leaves more than this.
NEARLY_BLACK = 24
GREY_SPREAD = 2  # Between a pixel's channels. Decoding leaves this much in a grey picture.
LEAST_PEAK = 9.0  # In standard deviations. Unrelated pictures reach about 5.
LEAST_PEAK_SHARE = 0.35  # A moving skip may match better than the fixed scenery, but not by more than this.
FINEST_DETAIL = 0.2  # In cycles a pixel. What is finer is mostly noise and the codec's blocks.
DRIFT_TIME_S = 10.0  # Slower movement is drift, and quicker movement is shake or a knock.


def thumbnail(pixels: Rgb) -> Thumbnail:
    """The green channel, which every sensor resolves best, averaged over blocks of `shrink` pixels."""
    factor = shrink(pixels)
    skip = 2 if factor % 4 == 0 else 1
    green = Image.fromarray(np.ascontiguousarray(pixels[::skip, ::skip, 1]))
    return np.asarray(green.reduce(factor // skip), np.float32)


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


def is_grey(pixels: Rgb) -> bool:
    """Whether the picture has no colour, apart from a caption or a few thin lines."""
    step = 2 * shrink(pixels)
    red, green, blue = np.moveaxis(pixels[::step, ::step].astype(np.int16), 2, 0)
    coloured = np.maximum(np.abs(red - green), np.abs(blue - green)) > GREY_SPREAD
    return bool(coloured.mean() < 0.05)


class Tracker:
    """Follows the camera by phase correlation (Kuglin and Hines, 1975) of each frame with the taught view.

    The beams are painted out of that view. Otherwise a layer of material that shifts a whole beam would pass for drift.
    """

    def __init__(self, taught: Rgb, beams: Bool[np.ndarray, "height width"], max_shake_px: float, max_drift_px: float):
        self.offset: Offset = np.zeros(2)
        self._factor, self._max_shake_px, self._max_drift_px = shrink(taught), max_shake_px, max_drift_px
        self._drift: Offset | None = None
        self._previous_time_s = 0.0

        scenery = _painted_out(thumbnail(taught), beams[:: self._factor, :: self._factor])
        self.usual_detail = detail(scenery)
        self._shape = rows, columns = tuple(fft.next_fast_len(side, real=True) for side in scenery.shape)
        self._window = np.outer(*(np.hanning(side) ** 0.5 for side in scenery.shape)).astype(np.float32)
        frequency = np.hypot(fft.fftfreq(rows)[:, None], fft.rfftfreq(columns))
        low_pass = np.exp(-((frequency / FINEST_DETAIL) ** 2)).astype(np.float32)
        self._taught_phases = np.conj(self._phases(scenery)) * low_pass
        self._shifts_x = fft.fftfreq(columns, 1 / columns) * self._factor
        self._shifts_y = fft.fftfreq(rows, 1 / rows) * self._factor

    @property
    def has_landmarks(self) -> bool:
        return self.usual_detail >= LEAST_DETAIL

    def follow(self, time_s: float, small: Thumbnail) -> str:
        """Update `offset`. Returns "followed", "moved" where the view is elsewhere, or "lost" where it is nowhere."""
        elapsed_s, self._previous_time_s = max(0.0, time_s - self._previous_time_s), time_s
        if not self.has_landmarks:
            return "followed"
        match = fft.irfft2(self._phases(small) * self._taught_phases, self._shape)
        least = LEAST_PEAK * match.std()
        if match.max() <= least:
            return "lost"
        if self._drift is None:
            offset, peak = self._best_near(match, np.zeros(2), self._max_drift_px)
        else:
            offset, peak = self._best_near(match, self._drift, self._max_shake_px)
        if peak < max(least, LEAST_PEAK_SHARE * match.max()) or np.abs(offset).max() > self._max_drift_px:
            return "moved"
        if self._drift is None:
            self._drift = offset
        self._drift = self._drift + (offset - self._drift) * min(1.0, elapsed_s / DRIFT_TIME_S)
        self.offset = offset
        return "followed"

    def _phases(self, small: Thumbnail) -> np.ndarray:
        spectrum = fft.rfft2((small - small.mean()) * self._window, self._shape)
        return spectrum / (np.abs(spectrum) + 1e-3)

    def _best_near(self, match: np.ndarray, centre: Offset, radius_px: float) -> tuple[Offset, float]:
        """The highest peak within a radius, placed between cells by a parabola. The flank of a peak outside is none."""
        radius_px = max(radius_px, self._factor)
        columns = np.flatnonzero(np.abs(self._shifts_x - centre[0]) <= radius_px)
        rows = np.flatnonzero(np.abs(self._shifts_y - centre[1]) <= radius_px)
        near = match[np.ix_(rows, columns)]
        best_row, best_column = np.unravel_index(near.argmax(), near.shape)
        row, column = rows[best_row], columns[best_column]
        along_x = match[row].take(column + np.arange(-1, 2), mode="wrap")
        along_y = match[:, column].take(row + np.arange(-1, 2), mode="wrap")
        if max(along_x.max(), along_y.max()) > near.max():
            return centre, 0.0
        whole = np.array([self._shifts_x[column], self._shifts_y[row]])
        return whole + self._factor * np.array([_vertex(*along_x), _vertex(*along_y)]), float(near.max())


def _vertex(before: float, peak: float, after: float) -> float:
    return float((after - before) / max(2 * (2 * peak - before - after), 1e-12))


def _painted_out(small: Thumbnail, holes: Bool[np.ndarray, "rows columns"]) -> Thumbnail:
    """Fill the holes smoothly from their surroundings."""
    radius = max(2.0, float(ndimage.distance_transform_cdt(holes).max()))
    kept = (~holes).astype(np.float32)
    filling = ndimage.gaussian_filter(small * kept, radius) / (ndimage.gaussian_filter(kept, radius) + 1e-6)
    return np.where(holes, filling, small)
