"""A beam's path as the rows of a strip, and what the taught view shows along it."""

import dataclasses
import functools
from collections.abc import Sequence

import cv2
import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import ndimage

from laser_jax.detect.targets.stripe.maps import GUIDE_SIGMA, step_px
from laser_jax.lines import polylines, smoothing, strips
from laser_jax.lines.polylines import Points, Polyline
from laser_jax.media.images import Rgb

PerRow = Float[np.ndarray, " rows"]
Rows = Bool[np.ndarray, " rows"]

SEGMENT_ROWS = 64  # The reader hears this much of a path at a time, so a heap is not outvoted by the rest of the line.
# A line's glow reaches this many of its widths. Surveillance cameras smear even a thin line's colour over some 30 px.
GLOW_WIDTHS, LEAST_GLOW_PX = 5, 31
CREST_STEPS = 3  # How far from its path the taught line is looked for.
SPECKLE_ROWS = 5
LEAST_RIDGE, LEAST_TINT = 4.0, 2.0  # In levels. Less can't be told from noise.
# A row with less than this of the beam's usual ridge is a gap. A clipped line on a pale surface stands only a third as
# high as on a dark one, and must still count.
SHOWN_SHARE = 0.22
ROPE_LEVEL = 200


@dataclasses.dataclass(frozen=True)
class Track:
    stations: Points  # The middle of each row. They are one step apart.
    normals: Points
    width_px: float

    @classmethod
    def along(cls, path: Polyline, width_px: float) -> "Track":
        step = step_px(np.float64(width_px))
        stations = step * polylines.resampled(path / step)
        return cls(stations, polylines.normals(smoothing.blurred(stations, GUIDE_SIGMA)), width_px)

    @functools.cached_property
    def step_px(self) -> float:
        return float(step_px(np.float64(self.width_px)))

    @property
    def spans(self) -> Points:
        return self.step_px * self.normals

    @property
    def half_band(self) -> int:
        """How many steps from its middle the line and its halo reach."""
        return round(self.width_px / self.step_px) + 2

    @property
    def glow_px(self) -> int:
        return round(max(LEAST_GLOW_PX, GLOW_WIDTHS * self.width_px))

    @functools.cached_property
    def segments(self) -> Int[np.ndarray, "segments segment_rows"]:
        """The rows of segments that cover the track, and overlap where they must."""
        count = len(self.stations)
        starts = np.linspace(0, max(0, count - SEGMENT_ROWS), -(-count // SEGMENT_ROWS)).round().astype(int)
        return self.rows_from(starts[:, None])

    def rows_from(self, start: np.integer | np.ndarray) -> np.ndarray:
        """A segment's rows. A track that is too short for it is run to and fro."""
        last = max(1, len(self.stations) - 1)
        return np.minimum(last - np.abs((start + np.arange(SEGMENT_ROWS)) % (2 * last) - last), len(self.stations) - 1)


@dataclasses.dataclass(frozen=True)
class Ridge:
    """How a line stands out from its flanks. This labels the lessons, and judges no frame."""

    heights: PerRow  # In levels, in the channel that shows most.
    crests: PerRow  # In steps from the path.

    @classmethod
    def along(cls, track: Track, pixels: Rgb) -> "Ridge":
        half_band = track.half_band
        radius = CREST_STEPS + 2 * half_band
        strip = strips.cut(pixels, track.stations, track.spans, np.arange(-radius, radius + 1)).astype(np.float32)
        strip = ndimage.gaussian_filter(strip, (1, half_band / 6, 0))
        # A top-hat keeps what is narrower than the laser's line, and so ignores edges and glare.
        top_hat = cv2.morphologyEx(strip, cv2.MORPH_TOPHAT, np.ones((1, 2 * half_band + 1), np.uint8))
        near = top_hat[:, radius - CREST_STEPS : radius + CREST_STEPS + 1]
        weights = near.sum(axis=2) ** 2 + 1e-6
        crests = weights @ np.arange(-CREST_STEPS, CREST_STEPS + 1) / weights.sum(axis=1)
        return cls(*(ndimage.median_filter(each, SPECKLE_ROWS) for each in (near.max(axis=(1, 2)), crests)))

    @property
    def shown(self) -> Rows:
        return self.heights >= max(LEAST_RIDGE, SHOWN_SHARE * float(np.percentile(self.heights, 60)))


def glow_mask(size: tuple[int, int], tracks: Sequence[Track]) -> np.ndarray:
    mask = np.zeros(size[::-1], np.uint8)
    for track in tracks:
        cv2.polylines(mask, [np.rint(track.stations).astype(np.int32)], False, (1,), track.glow_px)
    return mask


def painted_out(view: Rgb, tracks: Sequence[Track]) -> Rgb:
    """A guess at the view without the laser: each line and its glow, filled in from around it (Telea, 2004)."""
    return cv2.inpaint(view, glow_mask((view.shape[1], view.shape[0]), tracks), 3, cv2.INPAINT_TELEA)


def has_colour(track: Track, view: Rgb, unlit: Rgb) -> bool:
    """Whether the line adds colour to the scene. A bright one clips to white, so its halo counts too."""
    half_band = track.half_band
    band = np.arange(-half_band, half_band + 1)
    on, off = (strips.cut(pixels, track.stations, track.spans, band).mean(axis=1) for pixels in (view, unlit))
    return bool(np.ptp(np.median(on - off - (on - off).mean(axis=1, keepdims=True), axis=0)) >= LEAST_TINT)


def with_rope(unlit: Rgb, track: Track) -> Rgb:
    """A white rope along the track, as wide as its line."""
    cover = np.zeros(unlit.shape[:2], np.float32)
    cv2.polylines(cover, [np.rint(track.stations).astype(np.int32)], False, (1,), max(2, round(track.width_px)))
    cv2.GaussianBlur(cover, (0, 0), 1, dst=cover)
    return cv2.blendLinear(np.full_like(unlit, ROPE_LEVEL), unlit, cover, 1 - cover)
