"""A scan's second pass: from the traced light to a cloud, a row for each profile, and the volume."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from laser_jax.measure import profiles
from laser_jax.measure.movement import Movement
from laser_jax.measure.profiles import Figures
from laser_jax.measure.rig import Cloud, Rig
from laser_jax.measure.sections import LeftOut, Profile, Section
from laser_jax.measure.tracing import Frame, Traced
from laser_jax.messages import progress
from laser_jax.training.sampling import spread

SAMPLE_FRAMES = 64  # The bed and the usual span are learnt from so many.
SHOWN_POINTS, SHOWN_PROFILES = 200_000, 6
EXTRAPOLATED_SHARE = 0.02  # Of a depth. Light this far beyond the depths of the calibration is extrapolated.
MOVED_PX = 4.0
FULL_TURN, WHOLE_TURN_DEG = 2 * math.pi, 355  # Measured positions add up to a little less than a turn.


@dataclasses.dataclass
class Scan:
    """What is left of a scan once its points are written."""

    sections: dict[int, Section]
    figures: list[Figures] = dataclasses.field(default_factory=list)
    points: int = 0
    extrapolated: int = 0
    left_out: LeftOut = dataclasses.field(default_factory=LeftOut)
    volume_mm3: float = 0.0
    unseen_mm2: float = 0.0
    turn_deg: float | None = None
    # For the report: a thinned cloud whose z is the height, and a few profiles.
    shown: list[Cloud] = dataclasses.field(default_factory=list)
    shown_profiles: dict[str, Profile] = dataclasses.field(default_factory=dict)

    def as_json(self) -> dict[str, Any]:
        offsets = [section.bed_offset_mm for section in self.sections.values()]
        return {
            "frames": len(self.figures),
            "points": self.points,
            "volume_mm3": round(self.volume_mm3, 1),
            "unseen_mm2": round(self.unseen_mm2, 1),
            "extrapolated": round(self.extrapolated / max(1, self.points), 4),
            "bed_offset_mm": round(offsets[np.abs(offsets).argmax()], 3),
            "points_behind": self.left_out.behind,
            "points_reflected": self.left_out.reflections,
        }

    def caveats(self, rig: Rig) -> Iterator[str]:
        """Whatever may make a millimetre wrong."""
        for laser, section in self.sections.items():
            bed, offset_mm = "table" if rig.on_turntable else "bed", section.bed_offset_mm
            if not section.shows_bed:
                yield f"Laser {laser} shows no {bed} in these frames, so heights may be off. Give --empty."
            elif abs(offset_mm) > MOVED_PX * section.mm_per_px:
                advice = "If the rig has moved, calibrate it again."
                if rig.axes and rig.axes.source == "board" and offset_mm < 0:
                    advice = "Unless that is the board's thickness, the rig has moved: calibrate it again."
                yield (
                    f"Laser {laser} shows the {bed} up to {abs(offset_mm):.1f} mm "
                    f"{'above' if offset_mm > 0 else 'below'} where the calibration puts it. Heights count from the "
                    f"{bed} in these frames. {advice}"
                )
        if not rig.axes:
            yield (
                "The rig knows no bed, so the cloud is in the camera's axes. Heights and the volume hold only if the "
                "laser's plane stands upright. If it leans, calibrate with a photo named `bed`, of the board on it."
            )
        if (share := self.extrapolated / max(1, self.points)) >= 0.01:
            near, far = rig.depth_mm
            yield f"{share:.0%} of the points are extrapolated, beyond the calibrated depths of {near:g} to {far:g} mm."
        if self.unseen_mm2:
            count = sum(figures.unseen > 0 for figures in self.figures)
            yield f"There is a long hole in {count} of the profiles. Those {self.unseen_mm2:.0f} mm² add no volume."
        if self.turn_deg is not None and self.turn_deg < WHOLE_TURN_DEG:
            yield f"The table turned by {self.turn_deg:.0f}°, so the volume is of that sector alone."
        if self.left_out.behind:
            yield f"Left out {self.left_out.behind} points behind the work. --depth_mm sets the depths to keep."
        if self.left_out.reflections:
            yield f"Left out {self.left_out.reflections} points of reflections."


def measure(
    traced: Traced,
    rig: Rig,
    movement: Movement,
    empty: np.ndarray | None,
    depth_mm: tuple[float, float] | None,
    add_points: Callable[[Cloud, np.ndarray], None],
    add_row: Callable[[Frame, Figures], None],
) -> Scan:
    frames = traced.frames
    of_laser = {
        laser: [n for n, frame in enumerate(frames) if frame.laser == laser]
        for laser in sorted({frame.laser for frame in frames})
    }
    samples = {laser: [traced.light(n) for n in spread(numbers, SAMPLE_FRAMES)] for laser, numbers in of_laser.items()}
    scan = Scan({laser: Section(rig, laser, sample, empty, depth_mm) for laser, sample in samples.items()})
    spans = {
        laser: profiles.usual_span(
            [section.profile(light, LeftOut()) for light in samples[laser]], movement.is_turn, section.mm_per_px
        )
        for laser, section in scan.sections.items()
    }
    figures_of = profiles.on_a_turntable if movement.is_turn else profiles.on_a_bed
    thinning, shown = traced.point_count // SHOWN_POINTS + 1, set(spread(range(len(frames)), SHOWN_PROFILES))
    near, far = np.multiply(rig.depth_mm, (1 - EXTRAPOLATED_SHARE, 1 + EXTRAPOLATED_SHARE))

    for number, frame in enumerate(progress(frames, "Measuring")):
        section = scan.sections[frame.laser]
        profile = section.profile(traced.light(number), scan.left_out)
        points = _at_rest(profile.points, frame.position, movement.is_turn, section.travel)
        along_mm_per_px = float(profile.depths.max(initial=0)) / rig.camera.focal_px
        scan.figures.append(
            figures_of(profile, spans[frame.laser], section.mm_per_px, max(along_mm_per_px, section.mm_per_px / 2))
        )
        add_points(points, profile.light)
        add_row(frame, scan.figures[-1])
        scan.points += len(points)
        scan.extrapolated += int(np.count_nonzero((profile.depths < near) | (profile.depths > far)))
        upright = (
            points
            if rig.axes
            else np.column_stack([np.full(len(points), -frame.position), profile.along, profile.heights])
        )
        scan.shown.append(upright[number % thinning :: thinning].astype(np.float32))
        if number in shown:
            scan.shown_profiles[f"{frame.name.as_posix()}, frame {frame.number}"] = profile

    for numbers in of_laser.values():  # Each laser measures the whole, so their mean counts.
        widths = _widths([frames[n].position for n in numbers], movement)
        if movement.is_turn:
            scan.turn_deg, widths = float(widths.sum()), np.radians(widths)
            widths = widths * FULL_TURN / max(FULL_TURN, widths.sum())
        scan.volume_mm3 += float(widths @ [scan.figures[n].volume for n in numbers]) / len(of_laser)
        scan.unseen_mm2 += float(widths @ [scan.figures[n].unseen for n in numbers]) / len(of_laser)
    return scan


def _at_rest(points: Cloud, position: float, is_turn: bool, travel: np.ndarray) -> Cloud:
    """Where these points of the work were at the position 0."""
    if not is_turn:
        return points - position * travel
    cos, sin = math.cos(math.radians(position)), math.sin(math.radians(position))
    return points @ np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def _widths(positions: Sequence[float], movement: Movement) -> np.ndarray:
    """The stretch that each frame stands for. What is passed twice, or stands still, counts once."""
    if len(positions) < 2:
        return np.full(len(positions), abs(movement.step))
    along = np.unwrap(positions, period=360) if movement.is_turn else np.array(positions)
    order = np.argsort(along, kind="stable")
    widths = np.empty(len(along))
    widths[order] = np.gradient(along[order])
    return widths
