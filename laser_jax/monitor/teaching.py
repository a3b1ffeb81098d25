"""From a few good seconds of video to a site."""

import contextlib
import dataclasses
import math
from collections.abc import Sequence

import numpy as np
from scipy import spatial

from laser_jax.detect.predictor import Detector
from laser_jax.lines import joining, polylines, smoothing
from laser_jax.lines.polylines import Polyline
from laser_jax.media import live
from laser_jax.media.images import Rgb
from laser_jax.messages import UserError, say
from laser_jax.monitor import gauge, growing, view
from laser_jax.monitor.gauge import Gauge
from laser_jax.monitor.growing import Line
from laser_jax.monitor.judges import LEAST_JUDGED_SHARE
from laser_jax.monitor.site import MAX_BEAMS, Site, TaughtBeam

TAUGHT_S, TAUGHT_FRAMES = 5.0, 15
CAMERA_TIMEOUT_S = 20.0
SHAKE_SHARE, DRIFT_SHARE = 0.01, 0.03  # Of the frame's diagonal.
LEAST_SHAKE_PX, LEAST_DRIFT_PX = 6, 24
LEAST_PIECE_PX, MOST_PIECES = 8, 60
SEAM = joining.Seam(gap=20, overlap=3, sidestep=3, turn_deg=20, heading=30, gap_share=0.25, sidestep_per_gap=0.1)
CROSSING_WIDTHS = 6  # Lines that share less than this many widths merely cross.
LEAST_BEAM_PX, LEAST_BEAM_SHARE = 30, 0.2  # Of the longest. Shorter lines are where a laser spills onto the steelwork.
END_TRIM_PX = 2  # A line's ends fade, and come and go with noise.
SMOOTHING_PX, PATH_TOLERANCE_PX = 3.0, 0.8
USUAL_WIDTH_PX = 4.0  # For a model that measures none.
LEAST_TOLERANCE_PX = 3
STEADY_COVERAGE, STEADY_PERCENTILE = 0.8, 20  # A steady beam is this well lit in four frames of five.
SUGGESTED_COVERAGE, COVERAGE_MARGIN = 0.9, 0.05
LASER_OFF_COVERAGE = 0.5


@dataclasses.dataclass(frozen=True)
class Clip:
    """A view with its noise and its passers-by taken out, and the frames that it was made from, lined up with it."""

    view: Rgb
    frames: Sequence[Rgb]


def read_clip(source: str, camera: live.Camera | None = None) -> Clip:
    """The first seconds of a video or a camera, or a still."""
    frames: list[Rgb] = []
    start_s = None
    with contextlib.closing(live.ticks(source, CAMERA_TIMEOUT_S, camera)) as ticks:
        for tick in ticks:
            if tick.pixels is None:
                break
            start_s = tick.time_s if start_s is None else start_s
            if tick.time_s - start_s >= TAUGHT_S or (frames and tick.pixels.shape != frames[0].shape):
                break
            if tick.time_s - start_s >= len(frames) * TAUGHT_S / TAUGHT_FRAMES:
                frames.append(tick.pixels)
    if not frames:
        raise UserError(f"The camera sent no picture in {CAMERA_TIMEOUT_S:g} s.")
    frames = _lined_up(frames)
    return Clip(np.sort(np.stack(frames, axis=-1))[..., len(frames) // 2].copy(), frames)


def teach(clip: Clip, detector: Detector, laser_off: Rgb | None = None) -> Site:
    lines = _joined(_grown(_joined(_pieces(detector, clip.view)), clip.view))
    beams: list[TaughtBeam] = []
    left_out: list[str] = []
    for line in lines:
        longest = _extent(beams[0].path) if beams else 0.0
        if _extent(line.points) < max(LEAST_BEAM_PX, LEAST_BEAM_SHARE * longest) or len(beams) == MAX_BEAMS:
            left_out.append("too short")
            continue
        found = _as_beam(line.points, line.width_px, clip, laser_off)
        if isinstance(found, str):
            left_out.append(found)
        else:
            beams.append(found)
    for why in dict.fromkeys(left_out):
        say(f"Lines left out as {why}: {left_out.count(why)}.")
    if not beams:
        raise UserError(
            "No steady laser line was found. Check that the laser is on in the first seconds. If it is, label three "
            "frames, train on them, and give that run as --model."
        )
    beams.sort(key=lambda beam: tuple(polylines.resampled(beam.path).mean(axis=0)))
    named = tuple(dataclasses.replace(beam, name=f"beam_{number}") for number, beam in enumerate(beams, 1))
    return Site(clip.view, named, *_movement_limits(clip.view))


def _movement_limits(pixels: Rgb) -> tuple[int, int]:
    diagonal = math.hypot(*pixels.shape[:2])
    return max(LEAST_SHAKE_PX, round(SHAKE_SHARE * diagonal)), max(LEAST_DRIFT_PX, round(DRIFT_SHARE * diagonal))


def _lined_up(frames: Sequence[Rgb]) -> list[Rgb]:
    """Take the camera's shake out, to the nearest pixel."""
    height, width = frames[0].shape[:2]
    tracker = view.Tracker(frames[0], np.zeros((height, width), bool), *_movement_limits(frames[0]))
    offsets = []
    for frame in frames:
        tracker.follow(0.0, view.thumbnail(frame))
        offsets.append(tracker.offset)
    shifts = np.rint(offsets - np.median(offsets, axis=0)).astype(int)
    return [
        frame[(np.arange(height) + y).clip(0, height - 1)][:, (np.arange(width) + x).clip(0, width - 1)]
        for frame, (x, y) in zip(frames, shifts, strict=True)
    ]


def _pieces(detector: Detector, pixels: Rgb) -> list[Line]:
    detection = detector(pixels)
    if detection.points is not None:
        found = [Line(polylines.resampled(detection.points), USUAL_WIDTH_PX)]
    else:
        found = [Line(stripe.points, float(np.median(stripe.width_px))) for stripe in detection.stripes]
    return [piece for piece in found if _extent(piece.points) >= LEAST_PIECE_PX][:MOST_PIECES]


def _joined(pieces: Sequence[Line]) -> list[Line]:
    """Whole lines, longest first. Each has the width of its longest piece."""
    lines = []
    for points in joining.joined([piece.points for piece in pieces], SEAM):
        longest = max(pieces, key=lambda piece: _is_on(piece.points, points, 1).sum())
        lines.append(Line(points, round(max(longest.width_px, 1.0), 1)))
    return sorted(lines, key=lambda line: _extent(line.points), reverse=True)


def _grown(lines: Sequence[Line], pixels: Rgb) -> list[Line]:
    """Two pieces of one line may grow over each other, so each keeps only what no longer one has taken."""
    kept: list[Line] = []
    for line in lines:
        points = growing.grown(line, pixels).points
        free = np.ones(len(points), bool)
        for other in kept:
            on_other = _is_on(points, other.points, other.width_px)
            if on_other.sum() > CROSSING_WIDTHS * other.width_px:
                free &= ~on_other
        stretch = max((points[run] for run in polylines.runs(free)), key=len, default=points[:0])
        if len(stretch) >= LEAST_PIECE_PX:
            kept.append(Line(stretch, line.width_px))
    return kept


def _is_on(points: Polyline, line: Polyline, within_px: float) -> np.ndarray:
    return spatial.KDTree(line).query(points)[0] <= within_px


def _extent(points: Polyline) -> float:
    """The diagonal of a line's bounding box. Unlike its length, this is small for a letter of a caption."""
    return math.hypot(*np.ptp(points, axis=0))


def _as_beam(line: Polyline, width_px: float, clip: Clip, laser_off: Rgb | None) -> TaughtBeam | str:
    """The beam along a line, or why there is none."""
    if np.dot(line[-1] - line[0], (1, 1)) < 0:
        line = line[::-1]
    path = polylines.simplified(
        smoothing.blurred(line, SMOOTHING_PX)[END_TRIM_PX:-END_TRIM_PX], PATH_TOLERANCE_PX
    ).round(1)
    colour = gauge.laser_colour(clip.view, path, width_px)
    tolerance_px = max(LEAST_TOLERANCE_PX, round(width_px))
    meter = Gauge(path, colour, width_px, tolerance_px, clip.view)
    if meter.judged.mean() < LEAST_JUDGED_SHARE:
        return "too faint"

    def coverage(pixels: Rgb) -> float:
        return meter.coverage(meter.lit(pixels, np.zeros(2)))

    if laser_off is not None and coverage(laser_off) >= LASER_OFF_COVERAGE:
        return "there with the laser off"
    steady_coverage = float(np.percentile([coverage(frame) for frame in clip.frames], STEADY_PERCENTILE))
    if steady_coverage < STEADY_COVERAGE:
        return "unsteady"
    limit = round(min(SUGGESTED_COVERAGE, steady_coverage - COVERAGE_MARGIN), 2)
    return TaughtBeam("", path, colour, width_px, tolerance_px, limit)
