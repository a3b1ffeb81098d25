"""Following the camera: how far it has shifted and rolled since it was taught."""

import functools
import math

import cv2
import numpy as np
from jaxtyping import Bool, Float
from scipy import fft, ndimage

from laser_jax.lines import polylines
from laser_jax.lines.polylines import Points
from laser_jax.media.images import Rgb
from laser_jax.monitor.site import Site, TaughtBeam
from laser_jax.monitor.view import LEAST_DETAIL, Thumbnail, detail, shrink, thumbnail

Offset = Float[np.ndarray, "2"]  # x and y, in pixels of the frame.

LEAST_PEAK = 9.0  # In standard deviations. Unrelated pictures reach about 5.
LEAST_PEAK_SHARE = 0.35  # A moving skip may match better than the fixed scenery, but not by more than this.
FINEST_DETAIL = 0.2  # In cycles a pixel. What is finer is mostly noise and the codec's blocks.
DRIFT_TIME_S = 10.0  # Slower movement is drift, and quicker movement is shake or a knock.
MAX_ROLL_DEG = 2.15  # Two degrees, and the error of measuring them.
ROLLS_DEG = np.linspace(-3, 3, 25)  # A step moves a thumbnail's corner by about a pixel.
ROLL_EVERY_S, ROLL_WHEN_SHARE = 2.0, 0.8  # The roll is measured this often, and when the match falls to this share.
ROLL_GAIN = 1.03  # Another roll must match this much better. In a bare scene, all match alike.
ROLL_LEEWAY = 0.5  # The share of a beam's tolerance within which it must follow a roll, to show one by itself.


class Tracker:
    """Follows the camera by phase correlation (Kuglin and Hines, 1975) of each frame with the taught view.

    The beams are painted out of that view. Otherwise a layer of material that shifts a whole beam would pass for drift.
    """

    def __init__(self, taught: Rgb, beams: Bool[np.ndarray, "height width"], max_shake_px: float, max_drift_px: float):
        self.offset: Offset = np.zeros(2)
        self.roll_deg = 0.0  # Clockwise, about the frame's centre.
        self._centre = (np.array(taught.shape[1::-1]) - 1) / 2
        self._rolled_at_s, self._rolled_peak = -math.inf, math.inf
        self._factor, self._max_shake_px, self._max_drift_px = shrink(taught), max_shake_px, max_drift_px
        self._drift: Offset | None = None
        self._previous_time_s = 0.0

        self._scenery = scenery = _painted_out(thumbnail(taught), beams)
        self.usual_detail = detail(scenery)
        self._shape = rows, columns = tuple(fft.next_fast_len(side, real=True) for side in scenery.shape)
        self._window = np.outer(*(np.hanning(side) ** 0.5 for side in scenery.shape)).astype(np.float32)
        frequency = np.hypot(fft.fftfreq(rows)[:, None], fft.rfftfreq(columns))
        self._low_pass = np.exp(-((frequency / FINEST_DETAIL) ** 2)).astype(np.float32)
        self._taught_phases = self._phases_when_rolled(0.0)
        self._shifts_x = fft.fftfreq(columns, 1 / columns) * self._factor
        self._shifts_y = fft.fftfreq(rows, 1 / rows) * self._factor

    @classmethod
    def of(cls, site: Site) -> "Tracker":
        return cls(site.view, site.glow, site.max_shake_px, site.max_drift_px)

    @property
    def has_landmarks(self) -> bool:
        return self.usual_detail >= LEAST_DETAIL

    def placed(self, points: Points) -> Points:
        """Where points of the taught view lie now."""
        cos, sin = math.cos(math.radians(self.roll_deg)), math.sin(math.radians(self.roll_deg))
        return (points - self._centre) @ np.array([[cos, sin], [-sin, cos]]) + self._centre + self.offset

    def follow(self, time_s: float, small: Thumbnail) -> str:
        """Returns "followed", "moved" where the view is elsewhere, or "lost" where it is nowhere."""
        elapsed_s, self._previous_time_s = max(0.0, time_s - self._previous_time_s), time_s
        if not self.has_landmarks:
            return "moved" if abs(self.roll_deg) > MAX_ROLL_DEG else "followed"
        phases = self._phases(small)
        match = fft.irfft2(phases * self._taught_phases, self._shape)
        offset, peak = self._best_near(match)
        least = _least_peak(match)
        is_due = not 0 <= time_s - self._rolled_at_s < ROLL_EVERY_S
        if is_due or peak < ROLL_WHEN_SHARE * self._rolled_peak:
            self._measure_roll(phases, peak, least)
            match = fft.irfft2(phases * self._taught_phases, self._shape)
            offset, peak = self._best_near(match)
            least = _least_peak(match)
            self._rolled_at_s, self._rolled_peak = time_s, peak if peak > least else 0.0

        if (highest := match.max()) <= least:
            return "lost"
        is_too_far = np.abs(offset).max() > self._max_drift_px or abs(self.roll_deg) > MAX_ROLL_DEG
        if is_too_far or peak < max(least, LEAST_PEAK_SHARE * highest):
            return "moved"
        if self._drift is None:
            self._drift = offset
        self._drift = self._drift + (offset - self._drift) * min(1.0, elapsed_s / DRIFT_TIME_S)
        self.offset = offset
        return "followed"

    def roll_with(self, beam: TaughtBeam, sighted: Points) -> None:
        """Take the roll from a beam, where there is no scenery to take it from. `sighted` is its laser at each station.

        A load lifts a line one way only. So a whole line that has turned, with one end up and the other down, shows a
        roll. A shift can't be told from a layer like this, and is never followed.
        """
        track, leeway_px = beam.track, ROLL_LEEWAY * beam.tolerance_px
        offsets = polylines.dot(sighted - track.stations, track.normals)
        px_per_deg = np.radians(polylines.cross(track.stations - self._centre, track.normals))
        # Only the half of the path that a roll moves most can measure it.
        is_telling = np.isfinite(offsets) & (np.abs(px_per_deg) > np.median(np.abs(px_per_deg)))
        if not is_telling.any():
            return
        roll_deg = float(np.median(offsets[is_telling] / px_per_deg[is_telling]))
        fits = np.abs(offsets - roll_deg * px_per_deg) < leeway_px
        moves = fits * (roll_deg - self.roll_deg) * px_per_deg
        up, down = moves.argmax(), moves.argmin()
        has_turned = min(moves[up], -moves[down]) > leeway_px and track.normals[up] @ track.normals[down] > 0
        if has_turned and fits.mean() >= beam.min_coverage:
            self.roll_deg = roll_deg

    def _measure_roll(self, phases: np.ndarray, peak: float, least_peak: float) -> None:
        """Try each roll, and place the best between its neighbours by a parabola."""
        peaks = [self._best_near(fft.irfft2(phases * taught, self._shape))[1] for taught in self._rolled_phases]
        best = int(np.argmax(peaks))
        if peaks[best] > max(least_peak, ROLL_GAIN * peak):
            between = _vertex(*peaks[best - 1 : best + 2]) if 0 < best < len(peaks) - 1 else 0.0
            self.roll_deg = float(ROLLS_DEG[best] + between * (ROLLS_DEG[1] - ROLLS_DEG[0]))
            self._taught_phases = self._phases_when_rolled(self.roll_deg)

    @functools.cached_property
    def _rolled_phases(self) -> list[np.ndarray]:
        return [self._phases_when_rolled(roll_deg) for roll_deg in ROLLS_DEG]

    def _phases_when_rolled(self, roll_deg: float) -> np.ndarray:
        turn = cv2.getRotationMatrix2D(((self._centre + 0.5) / self._factor - 0.5).tolist(), -roll_deg, 1)
        rolled = cv2.warpAffine(
            self._scenery, turn, self._scenery.shape[::-1], None, cv2.INTER_CUBIC, cv2.BORDER_REFLECT
        )
        return np.conj(self._phases(rolled)) * self._low_pass

    def _phases(self, small: Thumbnail) -> np.ndarray:
        spectrum = fft.rfft2((small - cv2.mean(small)[0]) * self._window, self._shape)
        return spectrum * (1 / (np.abs(spectrum) + 1e-3))  # Dividing complex numbers is far slower.

    def _best_near(self, match: np.ndarray) -> tuple[Offset, float]:
        """The highest peak that a shake can reach, placed between cells. The flank of a peak further off is none."""
        centre, radius_px = (
            (np.zeros(2), self._max_drift_px) if self._drift is None else (self._drift, self._max_shake_px)
        )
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


def _least_peak(match: np.ndarray) -> float:
    return LEAST_PEAK * cv2.meanStdDev(match)[1].item()


def _vertex(before: float, peak: float, after: float) -> float:
    return float((after - before) / max(2 * (2 * peak - before - after), 1e-12))


def _painted_out(small: Thumbnail, beams: Bool[np.ndarray, "height width"]) -> Thumbnail:
    """Fill the beams' places smoothly from their surroundings."""
    holes = cv2.resize(beams.view(np.uint8), small.shape[::-1], interpolation=cv2.INTER_NEAREST) > 0
    radius = max(2.0, float(ndimage.distance_transform_cdt(holes).max()))
    kept = (~holes).astype(np.float32)
    filling = ndimage.gaussian_filter(small * kept, radius) / (ndimage.gaussian_filter(kept, radius) + 1e-6)
    return np.where(holes, filling, small)
