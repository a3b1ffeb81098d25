"""One taught beam in each frame: how much of its path is lit, whether its laser lies beside it, and what moves."""

import math

import numpy as np

from laser_jax.detect.alarm import Load
from laser_jax.lines import polylines
from laser_jax.lines.polylines import Points, Polyline
from laser_jax.media.images import Rgb
from laser_jax.monitor import motion
from laser_jax.monitor.lessons import REACH_STEPS
from laser_jax.monitor.site import TaughtBeam
from laser_jax.monitor.site_reader import BESIDE_THE_PATH, ON_THE_PATH, Proof, SiteReader
from laser_jax.monitor.status import Reading
from laser_jax.monitor.tracks import PerRow, Rows

ABSENT_COVERAGE = 0.15  # Things that cross a path light a little of it.
# A load lifts a line up to the greater of these. Laser light further off is another's.
BESIDE_PX, BESIDE_WIDTHS = 40, 5
SHIFTED_SHARE = 0.3  # Of the path, that a shifted line runs along, on it or beside it.
STRIPS_APART_STEPS = 11  # So that each line is well within the reach of one strip.
# The look to the sides is dear, and a slow stream hardly moves from one frame to the next. So neither is done oftener.
LOOK_EVERY_S = 0.4


class Gauge:
    def __init__(self, beam: TaughtBeam, number: int, reader: SiteReader, view: Rgb) -> None:
        self.beam, self.track, self._reader = beam, beam.track, reader
        self.is_coloured = reader.lessons.have_colour[number]
        self.length_px = polylines.length(beam.path)
        reach_px = max(BESIDE_PX, BESIDE_WIDTHS * beam.width_px, beam.tolerance_px) + beam.parking_px
        self._sides = self._strips_to(reach_px)
        # A gap that the taught view has too is not judged, and what it shows beside the path is no shifted line.
        on_path = self.lit(view, self.track.stations, self.is_coloured)
        self.judged: Rows = reader.lessons.ridges[number].shown & on_path
        self._taught_beside = np.isfinite(self._read(view, self.track.stations, self._sides, self.is_coloured))
        self._taught_beside[np.abs(self._sides) <= beam.tolerance_px] = False

        self._parked_px = 0.0
        self._looked_at_s = self._compared_at_s = -math.inf
        # Looking once now spares a live frame the wait for compilation.
        self._beside = self.beside(view, self.track.stations, self.is_coloured)
        self.sighted: Points | None = None  # Where this frame's look to the sides, if any, found the laser.
        self._texture: motion.Texture | None = None
        self._moving_share = 0.0

    def __call__(self, time_s: float, pixels: Rgb, stations: Points, in_colour: bool = True) -> Reading:
        """`stations` are the track's, where the camera has them now."""
        in_colour &= self.is_coloured
        self.sighted = None
        lit = self.lit(pixels, self._parked(stations), in_colour)
        if self.coverage(lit) >= self.beam.min_coverage:
            self._looked_at_s = -math.inf
        elif not 0 <= time_s - self._looked_at_s < LOOK_EVERY_S:
            self._looked_at_s, self._beside = time_s, self.beside(pixels, stations, in_colour)
            self.sighted = stations + self._beside[:, None] * self.track.normals
            if self._parks():
                lit = self.lit(pixels, self._parked(stations), in_colour)
        coverage = self.coverage(lit)
        load = self._load(time_s, pixels, stations, lit, coverage)
        numbers = np.flatnonzero(lit[self.judged])
        return Reading(
            present=coverage >= ABSENT_COVERAGE or load == "shifted",
            span_px=self.length_px * float(np.ptp(numbers) + 1) / int(self.judged.sum()) if len(numbers) else 0.0,
            length_px=coverage * self.length_px,
            coverage=coverage,
            lit=stretches(self._parked(stations), self.judged & lit),
            unlit=stretches(self._parked(stations), self.judged & ~lit),
            load=load,
        )

    def lit(self, pixels: Rgb, stations: Points, in_colour: bool, within_px: float | None = None) -> Rows:
        """The rows that have the laser within the beam's tolerance, or within another."""
        within_px = within_px or self.beam.tolerance_px
        return (np.abs(self._read(pixels, stations, self._strips_to(within_px), in_colour)) <= within_px).any(axis=0)

    def beside(self, pixels: Rgb, stations: Points, in_colour: bool) -> PerRow:
        """How far from each station the nearest laser light lies, or NaN."""
        found = self._read(pixels, stations, self._sides, in_colour, BESIDE_THE_PATH)
        found[self._taught_beside] = np.nan
        return found[np.nan_to_num(np.abs(found), nan=np.inf).argmin(axis=0), np.arange(len(stations))]

    def coverage(self, rows: Rows) -> float:
        return int((rows & self.judged).sum()) / max(int(self.judged.sum()), 1)

    def _strips_to(self, reach_px: float) -> np.ndarray:
        """Where strips must lie, in pixels from the path, to see this far."""
        count = math.ceil((reach_px / self.track.step_px - REACH_STEPS) / STRIPS_APART_STEPS)
        return np.arange(-count, count + 1) * STRIPS_APART_STEPS * self.track.step_px

    def _read(
        self, pixels: Rgb, stations: Points, sides: np.ndarray, in_colour: bool, proof: Proof = ON_THE_PATH
    ) -> np.ndarray:
        moved = stations + sides[:, None, None] * self.track.normals
        return sides[:, None] + self._reader(pixels, self.track, moved, in_colour, proof)

    def _parked(self, stations: Points) -> Points:
        return stations + self._parked_px * self.track.normals

    def _parks(self) -> bool:
        """Follow the line if all of it lies no further off its mark than a skip parks."""
        is_found = np.isfinite(self._beside)
        if not self.beam.parking_px or self.coverage(is_found) < self.beam.min_coverage:
            return False
        offset_px = float(np.median(self._beside[is_found]))
        self._parked_px = offset_px if abs(offset_px) <= self.beam.parking_px else 0.0
        return True

    def _load(self, time_s: float, pixels: Rgb, stations: Points, lit: Rows, coverage: float) -> Load | None:
        """A whole line may have something moving under it, and any other may lie beside its path."""
        if coverage >= self.beam.min_coverage:
            return "moving" if self._is_moving(time_s, pixels, stations) else None
        self._texture = None  # A load that has gone is no motion under the line that is back.
        beside = self.coverage(~lit & (np.abs(self._beside - self._parked_px) > self.beam.tolerance_px))
        return "shifted" if beside > coverage and coverage + beside > SHIFTED_SHARE else None

    def _is_moving(self, time_s: float, pixels: Rgb, stations: Points) -> bool:
        """Whether more of the path moves than may be unlit."""
        if self.beam.max_motion is not None and not 0 <= time_s - self._compared_at_s < LOOK_EVERY_S:
            before, self._texture = self._texture, motion.texture(pixels, self.track, stations)
            self._compared_at_s = time_s
            if before is not None:
                self._moving_share = float(np.mean(motion.between(before, self._texture) > self.beam.max_motion))
        return self._moving_share > 1 - self.beam.min_coverage


def stretches(stations: Polyline, chosen: Rows) -> tuple[Polyline, ...]:
    return tuple(stations[run] for run in polylines.runs(chosen) if run.stop - run.start > 1)
