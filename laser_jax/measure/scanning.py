"""A scan's second pass: from the traced light to a cloud, a row for each profile, and the volume."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from laser_jax.measure import profiles
from laser_jax.measure.movement import Movement
from laser_jax.measure.profiles import Figures
from laser_jax.measure.rig import Cloud, Rig
from laser_jax.measure.sections import BELOW_BED_PX, LeftOut, Profile, Section
from laser_jax.measure.tracing import Frame, Traced
from laser_jax.messages import progress
from laser_jax.training.sampling import spread

SAMPLE_FRAMES = 64  # The bed and the usual span are learnt from so many.
SHOWN_POINTS, SHOWN_PROFILES = 200_000, 6
EXTRAPOLATED_SHARE = 0.02  # Of a depth. Light this far beyond the depths of the calibration is extrapolated.
FULL_TURN = 2 * math.pi
LEAST_RAISED_POINTS = 200  # With fewer on the work, two lasers can't be compared.


@dataclasses.dataclass
class Scan:
    """What is left of a scan once its points are written."""

    sections: dict[int, Section]
    figures: list[Figures] = dataclasses.field(default_factory=list)
    points: int = 0
    extrapolated: int = 0
    below_bed: int = 0
    left_out: LeftOut = dataclasses.field(default_factory=LeftOut)
    volume_mm3: float = 0.0
    unseen_mm2: float = 0.0
    turn_deg: float | None = None
    lasers_apart_mm: tuple[float, float] | None = None  # As the work is said to move, and if it moved the other way.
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
    scan, spans, samples = Scan({}), {}, []
    for laser, numbers in of_laser.items():
        sampled = spread(numbers, SAMPLE_FRAMES)
        lights = [traced.light(n) for n in sampled]
        section = scan.sections[laser] = Section(rig, laser, lights, empty, depth_mm)
        sample = [section.profile(light, LeftOut()) for light in lights]
        spans[laser] = profiles.usual_span(sample, movement.is_turn, section.mm_per_px)
        samples.append(_Sample(section, sample, [frames[n].position for n in sampled]))
    if rig.axes and len(samples) > 1:
        scan.lasers_apart_mm = _lasers_apart_mm(samples[0], samples[1], movement.is_turn)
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
        scan.below_bed += int(np.count_nonzero(profile.heights < -BELOW_BED_PX * section.mm_per_px))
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


class _Sample(NamedTuple):
    """Some frames of one laser."""

    section: Section
    profiles: list[Profile]
    positions: list[float]

    def work(self, is_turn: bool, sign: int) -> Cloud:
        """The cloud of what stands on the bed, if each position is multiplied by `sign`."""
        floor_mm, clouds = BELOW_BED_PX * self.section.mm_per_px, []
        for profile, position in zip(self.profiles, self.positions, strict=True):
            raised = profile.points[profile.heights > floor_mm]
            clouds.append(_at_rest(raised, sign * position, is_turn, self.section.travel))
        return np.concatenate(clouds)


def _lasers_apart_mm(first: _Sample, second: _Sample, is_turn: bool) -> tuple[float, float] | None:
    """The median distance between two lasers' clouds, as the work is said to move, and if it moved the other way."""
    distances = []
    for sign in (1, -1):
        one, other = first.work(is_turn, sign), second.work(is_turn, sign)
        if min(len(one), len(other)) < LEAST_RAISED_POINTS:
            return None
        distances.append(float(np.median(KDTree(one).query(other)[0])))
    return distances[0], distances[1]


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
