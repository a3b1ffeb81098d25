"""From a frame to a reading of each beam: along a site's taught paths, or by a model's detection."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from laser_jax.detect.model.grey import is_grey
from laser_jax.detect.predictor import Detection, Detector
from laser_jax.lines import polylines
from laser_jax.lines.polylines import Polyline
from laser_jax.media.images import Rgb
from laser_jax.messages import UserError
from laser_jax.monitor import view
from laser_jax.monitor.gauge import Gauge
from laser_jax.monitor.site import Site
from laser_jax.monitor.site_reader import SiteReader
from laser_jax.monitor.status import Beam, Reading
from laser_jax.monitor.tracking import Tracker

PICTURE_FAULTS = ("covered", "moved", "night")
LEAST_JUDGED_SHARE = 0.5  # Of a path, that the taught view must show lit.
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
    """It takes some seconds to make, as it tunes a reader to the taught view."""

    def __init__(self, site: Site, judge_grey: bool = False) -> None:
        self._size, self._judge_grey = site.size, judge_grey
        self.reader = SiteReader(site.view, [beam.track for beam in site.beams])
        self.tracker = Tracker.of(site)
        self._scenery_has_colour = self.tracker.has_landmarks and not is_grey(site.view * ~site.glow[..., None])
        self.gauges = [Gauge(beam, number, self.reader, site.view) for number, beam in enumerate(site.beams)]
        beams = []
        for taught, gauge in zip(site.beams, self.gauges, strict=True):
            mm_per_px = taught.length_mm / gauge.length_px if taught.length_mm else None
            limit_px = taught.min_coverage * gauge.length_px
            beams.append(Beam(taught.name, limit_px, math.inf, taught.min_coverage, gauge.length_px, mm_per_px))
        self.beams = tuple(beams)

    def checked(self) -> "SiteJudge":
        """Refuse a path that somebody has moved off its line."""
        for gauge in self.gauges:
            if gauge.judged.mean() < LEAST_JUDGED_SHARE:
                name = gauge.beam.name
                raise UserError(f"The taught view shows no line along most of the path of {name}. Teach again.")
        return self

    def __call__(self, time_s: float, pixels: Rgb) -> Judgement:
        if pixels.shape[1::-1] != self._size:
            raise UserError(
                f"The site was taught on frames of {self._size[0]}×{self._size[1]}, and these are "
                f"{pixels.shape[1]}×{pixels.shape[0]}. Set the camera back, or teach again."
            )
        small = view.thumbnail(pixels)
        tracking = self.tracker.follow(time_s, small)
        has_lost_colour = any(gauge.is_coloured for gauge in self.gauges) and bool(is_grey(pixels))
        readings = tuple(
            gauge(time_s, pixels, self.tracker.placed(gauge.track.stations), in_colour=not has_lost_colour)
            for gauge in self.gauges
        )
        for gauge in self.gauges:
            if gauge.sighted is not None and not self.tracker.has_landmarks:
                self.tracker.roll_with(gauge.beam, gauge.sighted)
        shows_a_beam = any(reading.present for reading in readings)
        # Where the scenery never had colour, only grey beams can show that the camera has lost it.
        is_unjudged_night = has_lost_colour and (self._scenery_has_colour or shows_a_beam) and not self._judge_grey

        if tracking == "moved":
            return Judgement(readings, "moved")
        if self._vouches(readings) and not is_unjudged_night:
            return Judgement(readings)
        if self.tracker.has_landmarks and view.looks_covered(small, self.tracker.usual_detail):
            if not shows_a_beam:
                return Judgement(readings, "covered")
            tracking = "followed"  # A beam in a blank picture is a beam in the dark.
        if is_unjudged_night:
            return Judgement(readings, "night")
        return Judgement(readings, "moved" if tracking == "lost" else None)

    def _vouches(self, readings: tuple[Reading, ...]) -> bool:
        """A beam that lies on its whole path shows that the camera is in place, though the scenery is unknown."""
        pairs = zip(readings, self.beams, strict=True)
        return any((reading.coverage or 0) >= beam.min_coverage for reading, beam in pairs)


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
        for other in np.flatnonzero(np.abs(headings[:number] @ headings[number]) > PARALLEL).tolist():
            start, stop = longest_first[other][[0, -1]] @ headings[other]
            along = line @ headings[other]
            is_new &= (along < start) | (along > stop)
        total += polylines.length(line) * float(is_new.mean())
    return total
