"""From good clips to a site: choose the beams, test what the reader learnt of them, and set their limits."""

import collections
import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from laser_jax.detect.predictor import Detector
from laser_jax.lines import polylines, smoothing
from laser_jax.lines.polylines import Points
from laser_jax.media.images import Rgb
from laser_jax.messages import UserError, say
from laser_jax.monitor import footage, growing, motion, tracks, view
from laser_jax.monitor.footage import Clip
from laser_jax.monitor.gauge import Gauge
from laser_jax.monitor.growing import Line
from laser_jax.monitor.judges import LEAST_JUDGED_SHARE, SiteJudge
from laser_jax.monitor.site import MAX_BEAMS, Site, TaughtBeam
from laser_jax.monitor.tracking import Tracker

LEAST_BEAM_PX, LEAST_BEAM_SHARE = 30, 0.2  # Of the longest. Shorter lines are where a laser spills onto the steelwork.
END_TRIM_PX = 2  # A line's ends fade, and come and go with noise.
SMOOTHING_PX, PATH_TOLERANCE_PX = 3.0, 0.8
LEAST_TOLERANCE_PX = 3
STEADY_COVERAGE, STEADY_PERCENTILE = 0.8, 20  # A steady beam is this well lit in four frames of five.
SUGGESTED_COVERAGE, COVERAGE_MARGIN = 0.9, 0.05
FOOLED_COVERAGE = 0.5  # A beam fails a test if this much of it reads as lit without its laser.
LEAST_MOTION, MOTION_MARGIN = 3.0, 2.0  # In levels, and as a multiple of the taught motion.
PARKING_MARGIN = 1.25  # A few clips don't show the worst parking.


def teach(clips: Sequence[Clip], detector: Detector, laser_off: Rgb | None = None) -> tuple[Site, SiteJudge]:
    """The first clip gives the view and the paths. The others show how far a good scene may differ from it."""
    first, left_out = clips[0], collections.Counter[str]()
    lines = growing.lines_of(first.view, detector, laser_off, left_out)
    least_px = max([LEAST_BEAM_PX, *(LEAST_BEAM_SHARE * line.extent_px for line in lines)])
    beams = [_as_beam(line) for line in lines if line.extent_px >= least_px][:MAX_BEAMS]
    left_out["too short"] += len(lines) - len(beams)
    beams.sort(key=lambda beam: tuple(beam.track.stations.mean(axis=0)))

    while beams:  # A beam that fails has misled the reader, which then learns again without it.
        site = Site(first.view, tuple(beams), *footage.movement_limits(first.view))
        judge = SiteJudge(site)
        faults = [_fault(gauge, judge, first, laser_off) for gauge in judge.gauges]
        left_out.update(fault for fault in faults if fault)
        beams = [beam for beam, fault in zip(beams, faults, strict=True) if not fault]
        if not any(faults):
            break
    for why, count in (+left_out).items():
        say(f"Lines left out as {why}: {count}.")
    if not beams:
        raise UserError(
            "No steady laser line was found. Check that the laser is on in the first seconds. If it is, label three "
            "frames, train on them, and give that run as --model."
        )
    trackers = [_tracker_on(clip, number, site) for number, clip in enumerate(clips, 1)]
    limited = (_with_limits(f"beam_{n}", gauge, clips, trackers) for n, gauge in enumerate(judge.gauges, 1))
    return dataclasses.replace(site, beams=tuple(limited)), judge


def _as_beam(line: Line) -> TaughtBeam:
    points = line.points[:: 1 if np.dot(line.points[-1] - line.points[0], (1, 1)) >= 0 else -1]
    smooth = smoothing.blurred(points, SMOOTHING_PX)[END_TRIM_PX:-END_TRIM_PX]
    path = polylines.simplified(smooth, PATH_TOLERANCE_PX).round(1)
    return TaughtBeam("", path, line.width_px, max(LEAST_TOLERANCE_PX, round(line.width_px)), SUGGESTED_COVERAGE)


def _fault(gauge: Gauge, judge: SiteJudge, clip: Clip, laser_off: Rgb | None) -> str | None:
    """Why this beam can't be watched. A reader may learn the scenery in place of the laser, so that is tested."""

    def coverage(pixels: Rgb) -> float:
        return gauge.coverage(gauge.lit(pixels, gauge.track.stations, gauge.is_coloured))

    unlit = judge.reader.lessons.unlit
    if gauge.judged.mean() < LEAST_JUDGED_SHARE:
        return "too faint"
    if any(coverage(pixels) >= FOOLED_COVERAGE for pixels in (unlit, laser_off) if pixels is not None):
        return "there with the laser off"
    if gauge.is_coloured and coverage(tracks.with_rope(unlit, gauge.track)) >= FOOLED_COVERAGE:
        return "too pale to be told from a rope"
    if np.percentile([coverage(frame) for frame in clip.frames], STEADY_PERCENTILE) < STEADY_COVERAGE:
        return "unsteady"
    return None


def _tracker_on(clip: Clip, number: int, site: Site) -> Tracker:
    """One that knows where the camera stood for this clip."""
    tracker = Tracker.of(site)
    if number > 1 and tracker.follow(0.0, view.thumbnail(clip.view)) != "followed":
        raise UserError(f"Clip {number} does not show the view of the first. Record them all from the same place.")
    return tracker


def _with_limits(name: str, gauge: Gauge, clips: Sequence[Clip], trackers: Sequence[Tracker]) -> TaughtBeam:
    """Limits that every clip keeps, with a margin."""
    tolerance_px, parking_px, steadiest, motions = gauge.beam.tolerance_px, 0.0, 1.0, [0.0]
    for number, (clip, tracker) in enumerate(zip(clips, trackers, strict=True), 1):
        stations = tracker.placed(gauge.track.stations)
        motions += _motions(gauge, clip, stations)
        if number > 1:
            offsets = gauge.beside(clip.view, stations, gauge.is_coloured)
            if gauge.coverage(np.isfinite(offsets)) < STEADY_COVERAGE:
                raise UserError(f"Clip {number} shows too little of {name}. Give only clips in which all is well.")
            offsets = offsets[gauge.judged & np.isfinite(offsets)]
            parked_px = float(np.median(offsets))
            parking_px = max(parking_px, math.ceil(PARKING_MARGIN * abs(parked_px) + 0.5))
            tolerance_px = max(tolerance_px, math.ceil(np.percentile(np.abs(offsets - parked_px), 95) + 1))
            stations = stations + parked_px * gauge.track.normals
        lit = (gauge.lit(frame, stations, gauge.is_coloured, tolerance_px) for frame in clip.frames)
        steadiest = min(steadiest, float(np.percentile([gauge.coverage(rows) for rows in lit], STEADY_PERCENTILE)))
    return dataclasses.replace(
        gauge.beam,
        name=name,
        tolerance_px=tolerance_px,
        min_coverage=round(min(SUGGESTED_COVERAGE, max(steadiest, STEADY_COVERAGE) - COVERAGE_MARGIN), 2),
        parking_px=parking_px,
        max_motion=round(max(LEAST_MOTION, MOTION_MARGIN * max(motions)), 1),
    )


def _motions(gauge: Gauge, clip: Clip, stations: Points) -> Iterator[float]:
    """The usual motion of the liveliest segment. A passer-by does not count, and a still has none."""
    textures = [motion.texture(frame, gauge.track, stations) for frame in clip.frames]
    if changes := [motion.between(*pair) for pair in itertools.pairwise(textures)]:
        yield float(np.median(changes, axis=0).max())
