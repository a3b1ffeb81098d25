"""From a frame to a reading of each beam: along a site's taught paths, or by a model's detection."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Protocol

import numpy as np
from PIL import Image, ImageDraw

from laser_jax.detect.predictor import Detection, Detector
from laser_jax.lines import polylines
from laser_jax.lines.polylines import Polyline
from laser_jax.media.images import Rgb
from laser_jax.messages import UserError
from laser_jax.monitor import view
from laser_jax.monitor.gauge import Gauge, Lit
from laser_jax.monitor.site import Site
from laser_jax.monitor.status import Beam, Reading

PICTURE_FAULTS = ("covered", "moved", "night")
ABSENT_COVERAGE = 0.15  # Things that cross a path light a little of it.
LEAST_JUDGED_SHARE = 0.5  # Of a path, that the taught view must show lit.
HALO_WIDTHS = 5  # A beam is painted out of the taught view over this many of its widths.
PARALLEL = math.cos(math.radians(30))
DETAIL_EVERY_S, DETAIL_TIME_S = 1.0, 60.0  # How often a scene's usual detail is measured, and how slowly it follows.


@dataclasses.dataclass(frozen=True)
class Judgement:
    readings: tuple[Reading, ...]
    fault: str | None = None  # Why the picture can't be trusted, one of PICTURE_FAULTS.


class Judge(Protocol):
    beams: tuple[Beam, ...]

    def __call__(self, time_s: float, pixels: Rgb) -> Judgement: ...


class SiteJudge:
    def __init__(self, site: Site, judge_grey: bool = False) -> None:
        self._size, self._judge_grey = site.size, judge_grey
        self._scenery_has_colour = not view.is_grey(site.view)
        self.tracker = view.Tracker(site.view, _halos(site), site.max_shake_px, site.max_drift_px)
        self.gauges = [
            Gauge(beam.path, beam.colour, beam.width_px, beam.tolerance_px, site.view) for beam in site.beams
        ]
        beams = []
        for taught, gauge in zip(site.beams, self.gauges, strict=True):
            if gauge.judged.mean() < LEAST_JUDGED_SHARE:
                raise UserError(f"The taught view shows no line along most of the path of {taught.name}. Teach again.")
            mm_per_px = taught.length_mm / gauge.length_px if taught.length_mm else None
            limit_px = taught.min_coverage * gauge.length_px
            beams.append(Beam(taught.name, limit_px, math.inf, taught.min_coverage, gauge.length_px, mm_per_px))
        self.beams = tuple(beams)

    def __call__(self, time_s: float, pixels: Rgb) -> Judgement:
        if pixels.shape[1::-1] != self._size:
            raise UserError(
                f"The site was taught on frames of {self._size[0]}×{self._size[1]}, and these are "
                f"{pixels.shape[1]}×{pixels.shape[0]}. Set the camera back, or teach again."
            )
        small = view.thumbnail(pixels)
        tracking = self.tracker.follow(time_s, small)
        readings = self._read(pixels)
        is_night = self._is_night(pixels, readings)
        if is_night and self._judge_grey:
            readings = self._read(pixels, use_colour=False)

        if tracking == "moved":
            return Judgement(readings, "moved")
        if self._vouches(readings) and (self._judge_grey or not is_night):
            return Judgement(readings)
        if view.looks_covered(small, self.tracker.usual_detail):
            # A beam in a blank picture is a beam in the dark.
            return Judgement(readings, None if any(reading.present for reading in readings) else "covered")
        if is_night and not self._judge_grey:
            return Judgement(readings, "night")
        return Judgement(readings, "moved" if tracking == "lost" else None)

    def _vouches(self, readings: tuple[Reading, ...]) -> bool:
        """A beam that lies on its whole path shows that the camera is in place, though the scenery is unknown."""
        pairs = zip(readings, self.beams, strict=True)
        return any((reading.coverage or 0) >= beam.min_coverage for reading, beam in pairs)

    def _is_night(self, pixels: Rgb, readings: tuple[Reading, ...]) -> bool:
        """Whether the camera has lost its colour. Where the scenery never had any, only grey beams can show that."""
        coloured = [reading for reading, gauge in zip(readings, self.gauges, strict=True) if gauge.is_coloured]
        if not coloured or any(reading.present for reading in coloured) or not view.is_grey(pixels):
            return False
        return self._scenery_has_colour or any(reading.present for reading in self._read(pixels, use_colour=False))

    def _read(self, pixels: Rgb, use_colour: bool = True) -> tuple[Reading, ...]:
        readings = []
        for gauge in self.gauges:
            lit = gauge.lit(pixels, self.tracker.offset, use_colour)
            coverage, stations = gauge.coverage(lit), gauge.stations + self.tracker.offset
            reading = Reading(
                present=coverage >= ABSENT_COVERAGE,
                span_px=gauge.span(lit) * gauge.length_px,
                length_px=coverage * gauge.length_px,
                coverage=coverage,
                lit=_stretches(stations, lit),
                unlit=_stretches(stations, gauge.judged & ~lit),
            )
            readings.append(reading)
        return tuple(readings)


class ModelJudge:
    """A site of one beam, which is whatever the model finds."""

    def __init__(self, detector: Detector, beam: Beam) -> None:
        self.beams: tuple[Beam, ...] = (beam,)
        self._detector = detector
        self._usual_detail: float | None = None
        self._measured_at_s = -math.inf

    def __call__(self, time_s: float, pixels: Rgb) -> Judgement:
        detection = self._detector(pixels)
        if not detection.present and view.looks_covered(view.thumbnail(pixels), self._usual_detail or 0.0):
            return Judgement((Reading(),), "covered")
        if abs(time_s - self._measured_at_s) >= DETAIL_EVERY_S:
            self._measured_at_s = time_s
            detail = view.detail(view.thumbnail(pixels))
            usual = detail if self._usual_detail is None else self._usual_detail
            self._usual_detail = usual + (detail - usual) * DETAIL_EVERY_S / DETAIL_TIME_S
        return Judgement((_as_reading(detection),))


def _as_reading(detection: Detection) -> Reading:
    if not detection.present:
        return Reading()
    lines = tuple(stripe.points for stripe in detection.stripes) if detection.points is None else (detection.points,)
    length_px = _length_without_reflections(lines) if detection.stripes else detection.length_px
    return Reading(True, length_px or 0.0, length_px, detection.coverage, lines)


def _length_without_reflections(longest_first: Sequence[Polyline]) -> float:
    """A laser's ray meets one surface. So what runs beside a longer stripe is a reflection, and adds no length."""
    total, headings = 0.0, np.array([polylines.direction(line) for line in longest_first])
    for number, line in enumerate(longest_first):
        is_new = np.ones(len(line), bool)
        for other in np.flatnonzero(np.abs(headings[:number] @ headings[number]) > PARALLEL):
            start, stop = longest_first[other][[0, -1]] @ headings[other]
            along = line @ headings[other]
            is_new &= (along < start) | (along > stop)
        total += polylines.length(line) * float(is_new.mean())
    return total


def _stretches(stations: Polyline, chosen: Lit) -> tuple[Polyline, ...]:
    return tuple(stations[run] for run in polylines.runs(chosen) if run.stop - run.start > 1)


def _halos(site: Site) -> np.ndarray:
    mask = Image.new("1", site.size)
    draw = ImageDraw.Draw(mask)
    for beam in site.beams:
        width = round(HALO_WIDTHS * beam.width_px) + 2 * view.shrink(site.view)
        draw.line(beam.path.ravel().tolist(), 1, width, joint="curve")
        for end in beam.path[[0, -1]]:
            draw.circle(end.tolist(), width / 2, 1)
    return np.asarray(mask)
