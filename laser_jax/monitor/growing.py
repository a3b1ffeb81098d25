"""Finding each line of a taught view, and following it to its true ends.

A path that covers only part of its beam is dangerous, as a heap on the rest would be `ok`.
"""

import collections
import dataclasses
import math
from collections.abc import Sequence

import cv2
import numpy as np
from scipy import ndimage, spatial

from laser_jax.detect.model.grey import is_grey
from laser_jax.detect.predictor import Detector
from laser_jax.lines import joining, polylines
from laser_jax.lines.polylines import Polyline
from laser_jax.media.images import Rgb
from laser_jax.monitor import tracks
from laser_jax.monitor.site_reader import PAST_AN_END, SiteReader
from laser_jax.monitor.tracks import SEGMENT_ROWS, Ridge, Track

LEAST_PIECE_PX, MOST_PIECES = 8, 60
USUAL_WIDTH_PX = 4.0  # For a model that measures none.
WHITE_PERCENTILE, LEAST_GAIN, MOST_GAIN = 99.9, 1.15, 4.0  # A dim view is also searched with its brightest made white.
SEAM = joining.Seam(gap=20, overlap=3, sidestep=3, turn_deg=20, heading=30, gap_share=0.25, sidestep_per_gap=0.1)
CROSSING_WIDTHS = 6  # Lines that share less than this many widths merely cross.
LASER_OFF_SHARE = 0.5  # A ridge that keeps this much of its height without the laser is scenery.
ROUGH_STEPS = 250  # A reader that only has to follow lines needs less tuning than one that judges them.
HEADING_ROWS, KNOWN_ROWS, STRIDE_ROWS = 40, 16, 24  # A probe starts on the known line, and moves on by up to a stride.
LEAST_LIT_ROWS, LEAST_LIT_SHARE, MOST_ASIDE_STEPS = 3, 0.7, 4


@dataclasses.dataclass(frozen=True)
class Line:
    points: Polyline  # About 1 px apart.
    width_px: float

    @property
    def track(self) -> Track:
        return Track.along(self.points, self.width_px)

    @property
    def extent_px(self) -> float:
        """The diagonal of its bounding box. Unlike its length, this is small for a letter of a caption."""
        return math.hypot(*np.ptp(self.points, axis=0))


def lines_of(view: Rgb, detector: Detector, laser_off: Rgb | None, left_out: collections.Counter[str]) -> list[Line]:
    """Longest first. `left_out` counts the lines that are no laser, by the reason."""
    gain = min(MOST_GAIN, 255 / max(1.0, float(np.percentile(view[::2, ::2].max(axis=2), WHITE_PERCENTILE))))
    pictures = [view, cv2.convertScaleAbs(view, alpha=gain)] if gain > LEAST_GAIN else [view]
    pieces = _distinct([piece for picture in pictures for piece in _pieces(detector, picture)])[:MOST_PIECES]
    if laser_off is not None:
        lasers = [piece for piece in pieces if not _shows_without_laser(piece.track, view, laser_off)]
        left_out["there with the laser off"] += len(pieces) - len(lasers)
        pieces = lasers
    lines = _joined(pieces)
    if not is_grey(view):
        unlit = tracks.painted_out(view, [line.track for line in lines])
        lasers = [line for line in lines if tracks.has_colour(line.track, view, unlit)]
        left_out["colourless, like an edge or a rope"] += len(lines) - len(lasers)
        lines = lasers
    if not lines:
        return []
    reader = SiteReader(view, [line.track for line in lines], ROUGH_STEPS)
    return _joined(_distinct([_grown(line, reader, view) for line in lines]))


def _pieces(detector: Detector, pixels: Rgb) -> list[Line]:
    detection = detector(pixels)
    if detection.points is not None:
        return [Line(polylines.resampled(detection.points), USUAL_WIDTH_PX)]
    return [Line(stripe.points, float(np.median(stripe.width_px))) for stripe in detection.stripes]


def _shows_without_laser(track: Track, view: Rgb, laser_off: Rgb) -> bool:
    on, off = (np.median(Ridge.along(track, pixels).heights) for pixels in (view, laser_off))
    return bool(off >= LASER_OFF_SHARE * on)


def _joined(pieces: Sequence[Line]) -> list[Line]:
    """Whole lines, longest first. Each has the width of its longest piece."""
    lines = []
    for points in joining.joined([piece.points for piece in pieces], SEAM):
        longest = max(pieces, key=lambda piece: _is_on(piece.points, points, 1).sum())
        lines.append(Line(points, round(max(longest.width_px, 1.0), 1)))
    return sorted(lines, key=lambda line: -line.extent_px)


def _distinct(lines: Sequence[Line]) -> list[Line]:
    """Two pieces may lie on the same line, so each keeps only what no longer one has taken."""
    kept: list[Line] = []
    for line in sorted(lines, key=lambda line: -line.extent_px):
        free = np.ones(len(line.points), bool)
        for other in kept:
            on_other = _is_on(line.points, other.points, max(2.0, other.width_px))
            if on_other.sum() > min(CROSSING_WIDTHS * other.width_px, len(on_other) / 2):
                free &= ~on_other
        stretches = [Line(line.points[run], line.width_px) for run in polylines.runs(free)]
        kept += [stretch for stretch in stretches if stretch.extent_px >= LEAST_PIECE_PX]
    return kept


def _is_on(points: Polyline, line: Polyline, within_px: float) -> np.ndarray:
    return spatial.KDTree(line).query(points)[0] <= within_px


def _grown(line: Line, reader: SiteReader, view: Rgb) -> Line:
    """The line, carried on at both ends for as long as the reader knows it, but not twice round a ring."""
    points = line.points
    for _ in range(2):  # Each pass grows the last end, and then turns the line round.
        while len(further := _further(Line(points, line.width_px), reader, view)):
            if _is_on(further[-1:], points, 1).any() or len(points) > sum(view.shape[:2]):
                break
            points = polylines.resampled(np.vstack([points, further]))
        points = points[::-1]
    return Line(points, line.width_px)


def _further(line: Line, reader: SiteReader, view: Rgb) -> Polyline:
    step_px = line.track.step_px
    heading = step_px * polylines.direction(line.points[-round(HEADING_ROWS * step_px) :])
    probe = Track.along(line.points[-1] + np.outer([-KNOWN_ROWS, SEGMENT_ROWS - KNOWN_ROWS], heading), line.width_px)
    ahead = slice(KNOWN_ROWS + 1, KNOWN_ROWS + 1 + STRIDE_ROWS)
    offsets = reader(view, probe, probe.stations, not is_grey(view), PAST_AN_END)[ahead]
    is_lit = (np.abs(offsets) <= MOST_ASIDE_STEPS * step_px) & (
        Ridge.along(probe, view).heights[ahead] >= tracks.LEAST_RIDGE
    )
    lit_so_far = is_lit.cumsum()
    is_reached = (lit_so_far >= LEAST_LIT_ROWS) & (lit_so_far >= LEAST_LIT_SHARE * np.arange(1, len(is_lit) + 1))
    rows = np.flatnonzero(is_lit[: np.flatnonzero(is_reached).max(initial=-1) + 1])
    aside = ndimage.median_filter(offsets[rows], tracks.SPECKLE_ROWS)
    further = probe.stations[ahead][rows] + aside[:, None] * probe.normals[ahead][rows]
    return further[((further >= 0) & (further <= np.subtract(view.shape[1::-1], 1))).all(axis=1)]
