"""One laser's section through the work: which of its light is the work's, and how high that stands above the bed."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from laser_jax.lines import fitting
from laser_jax.lines.fitting import Straight
from laser_jax.lines.polylines import Points
from laser_jax.measure import rig as rigs
from laser_jax.measure.rig import Cloud, Rig

FAR_RATIO = 2.0  # A stripe this many times as far off as the furthest board is on a wall.
ON_BED_PX = 1.5
BED_SHARE, BED_SLOPE = 0.2, 0.35  # A known bed is looked for within this share of its distance, and at up to this sine.
LEAST_BED_POINTS = 20
LEAST_LOWER_SHARE = 0.05  # Of the light. A level with less, below the widest one, is a reflection or a gap.
# A bed that shows along less than this share of the line, and rises by less than this, keeps its calibrated slope.
# Its own would be mostly noise, which grows across the work.
SHORT_BED_SHARE, LEVEL_PX = 0.5, 0.5
BELOW_BED_PX = 6
END_POINTS, MOST_SAG_PX = 40, 7
LEAST_LEFT_SHARE = 0.25  # A stripe with less than this to itself is a reflection throughout.
SHARED_PX = 10  # Stripes that overlap by more than this along the line can't both be the laser's first hit.
LENGTH_POWER = 0.25  # Of two stripes that both fill the sensor, the longer is the stronger.
CYLINDER_MARGIN = 1.1
EMPTY_BED_POINTS = 15  # The bare bed's profile is a median over this many.


class Profile(NamedTuple):
    """The light on the work and its bed, in one frame."""

    light: np.ndarray
    points: Cloud  # In the rig's axes, or the camera's.
    depths: np.ndarray
    along: np.ndarray  # Along the bed. On a turntable, outward from the axis.
    heights: np.ndarray


@dataclasses.dataclass
class LeftOut:
    """Counts of points."""

    behind: int = 0
    reflections: int = 0


class Section:
    """It learns the bed from `sample`, which is the light of some frames, or from `empty`, that of the bare bed."""

    def __init__(
        self,
        rig: Rig,
        laser: int,
        sample: Sequence[np.ndarray],
        empty: np.ndarray | None,
        depth_mm: tuple[float, float] | None,
    ) -> None:
        self._rig, self._plane, self._depth_mm = rig, rig.plane(laser), depth_mm
        along_line = np.array([-self._plane[1], self._plane[0]])
        self._along_line = along_line / np.hypot(*along_line)  # In the frame.
        self._creep: np.ndarray | None = None
        self._cylinder: tuple[float, float] | None = None
        self._bare: Points | None = None
        self._bed = Straight(np.zeros(2), np.array([1.0, 0]))

        near = np.concatenate([self._near(light) for light in sample])
        seen = self._in_camera(near)
        seen = seen if len(seen) else rigs.on_plane(self._plane[None, :3] + (0, 0, 1), self._plane)
        self.mm_per_px = rigs.mm_per_px(rig.camera, self._plane, seen)
        self._basis = self._along_and_up(np.median(seen, axis=0))
        self.shows_bed, self.bed_offset_mm = False, 0.0
        self._find_bed(near if empty is None else self._near(empty))
        if self._rig.on_turntable:
            self._cylinder = self._bounding_cylinder(near)
        self._follows_bed = self.shows_bed and empty is None and not self._rig.on_turntable
        if empty is not None and len((bare := self.profile(empty, LeftOut())).along):
            order = np.argsort(bare.along)
            self._bare = np.column_stack(
                [bare.along[order], ndimage.median_filter(bare.heights[order], EMPTY_BED_POINTS)]
            )

    @property
    def travel(self) -> np.ndarray:
        """The direction in which work travels. With no bed to say, it is taken to cross the laser's plane squarely."""
        normal = self._plane[:3]
        return np.eye(3)[0] if self._rig.axes else normal * np.sign(normal[np.abs(normal[:2]).argmax()])

    def profile(self, light: np.ndarray, left_out: LeftOut) -> Profile:
        placed = self._placed(self._near(light))
        if self._cylinder:
            placed = _chosen(placed, ~_by_stripe(placed.light, self._is_outside_cylinder(placed)))
        left_out.behind += len(light) - len(placed.light)
        is_first_hit = self._first_hits(placed)
        left_out.reflections += int(np.count_nonzero(~is_first_hit))
        kept = _chosen(placed, is_first_hit)
        return self._from_own_bed(kept) if self._follows_bed and len(kept.along) else kept

    def _from_own_bed(self, profile: Profile) -> Profile:
        """A belt sags and a stage is never quite level. So heights count from this profile's own lower end."""
        order = np.argsort(profile.along)
        level = min(np.median(profile.heights[end]) for end in (order[:END_POINTS], order[-END_POINTS:]))
        is_bed = np.abs(profile.heights - level) <= ON_BED_PX * self.mm_per_px
        if abs(level) > MOST_SAG_PX * self.mm_per_px or is_bed.sum() < END_POINTS:
            return profile
        sag = np.median(profile.heights[is_bed])
        points = profile.points - (0, 0, sag) if self._rig.axes else profile.points
        return profile._replace(points=points, heights=profile.heights - sag)

    def _in_camera(self, light: np.ndarray) -> Cloud:
        pixels = light["pixel"].astype(float)
        if self._creep is not None:
            pixels = pixels - self._creep[0] - (pixels @ self._along_line)[:, None] * self._creep[1]
        return rigs.on_plane(self._rig.camera.rays(pixels), self._plane)

    def _near(self, light: np.ndarray) -> np.ndarray:
        depths = self._in_camera(light)[:, 2]
        if self._depth_mm:
            return light[(depths >= self._depth_mm[0]) & (depths <= self._depth_mm[1])]
        return light[np.isfinite(depths) & ~_by_stripe(light, ~(depths < FAR_RATIO * self._rig.depth_mm[1]))]

    def _placed(self, light: np.ndarray) -> Profile:
        in_camera = self._in_camera(light)
        points = self._rig.axes.from_camera(in_camera) if self._rig.axes else in_camera
        flat = points @ self._basis.T
        along, heights = self._bed.along(flat), self._bed.across(flat)
        if self._bare is not None:
            heights = heights - np.interp(along, *self._bare.T)
        if self._rig.axes:
            points = np.column_stack([points[:, :2], heights])
        return Profile(light, points, in_camera[:, 2], along, heights)

    def _along_and_up(self, middle: np.ndarray) -> np.ndarray:
        """With no bed in the rig, up is towards the laser, taken to be the plane's point nearest the camera."""
        axes, normal = self._rig.axes, self._plane[:3]
        up = np.eye(3)[2] if axes else self._plane[3] * normal - middle
        along = np.cross(up, axes.directions @ normal if axes else normal)
        if axes:  # Along y on a bed, and towards the camera on a turntable.
            along *= np.sign(along[0 if self._rig.on_turntable else 1])
        return np.array([along / np.linalg.norm(along), up / np.linalg.norm(up)])

    def _find_bed(self, light: np.ndarray) -> None:
        axes, tolerance_mm = self._rig.axes, ON_BED_PX * self.mm_per_px
        placed = self._placed(light)
        if axes:
            placed = _chosen(placed, np.abs(placed.heights) < BED_SHARE * np.linalg.norm(axes.origin))
        flat = np.column_stack([placed.along, placed.heights])
        if (bed := _bed_among(flat, tolerance_mm, is_calibrated=axes is not None)) is None:
            return
        is_bed = np.abs(bed.across(flat)) <= tolerance_mm
        self.shows_bed, levels = True, placed.heights[is_bed]
        reach_mm = np.ptp(placed.along[is_bed])
        is_short = reach_mm < SHORT_BED_SHARE * np.ptp(placed.along)
        is_level = bool(axes and is_short and reach_mm * abs(bed.direction[1]) < LEVEL_PX * self.mm_per_px)
        if is_level:
            bed = Straight(bed.point, np.array([1.0, 0]))
        if axes and axes.source != "guess":
            self.bed_offset_mm = float(max(np.percentile(levels, (5, 95)), key=abs))
        if axes and axes.source == "gauges":
            self._creep = self._creep_of(placed.light["pixel"][is_bed], is_level)
        elif self._rig.on_turntable:  # `along` still counts from the axis.
            self._bed = Straight(bed.point - bed.direction * bed.point[0] / bed.direction[0], bed.direction)
        else:
            self._bed = bed

    def _creep_of(self, on_bed: Points, is_level: bool) -> np.ndarray:
        """The shift in the frame, and its slope, that puts the bed's light back where the gauges had it.

        The gauges lay on the bed itself, and a bed does not rise. So it is the laser or the camera that has turned.
        """
        assert self._rig.axes
        line = rigs.line_in_frame(self._rig.camera, self._plane, np.array([0, 0, 1, self._rig.axes.origin[2]]))
        along, shifts = on_bed @ self._along_line, rigs.distances(line, on_bed)
        creep = (shifts.mean(), 0) if is_level else np.polynomial.polynomial.polyfit(along, shifts, 1)
        return np.outer(creep, line[:2])

    def _bounding_cylinder(self, light: np.ndarray) -> tuple[float, float] | None:
        """Whatever is on a turntable comes round to the laser's side of the axis. Walls and ceilings never do."""
        placed = self._placed(light)
        front = _chosen(placed, placed.along > 0)
        if self._depth_mm or not len(front.along):
            return None
        return (
            CYLINDER_MARGIN * front.along.max(),
            CYLINDER_MARGIN * front.heights.max() + BELOW_BED_PX * self.mm_per_px,
        )

    def _is_outside_cylinder(self, placed: Profile) -> np.ndarray:
        assert self._cylinder
        radius, height = self._cylinder
        return (placed.along < -radius) | ((placed.along < 0) & (placed.heights > height))

    def _first_hits(self, placed: Profile) -> np.ndarray:
        """A ray meets one surface. Of two stripes on a ray, one under the bed gives way, or else the fainter."""
        is_kept, rays = np.ones(len(placed.light), bool), placed.light["pixel"] @ self._along_line
        stripes = stripes_of(placed.light)
        if len(stripes) < 2:
            return is_kept

        def standing(stripe: slice) -> tuple[bool, float]:
            light = placed.light[stripe]
            is_above_bed = not self._rig.axes or placed.heights[stripe].mean() > -BELOW_BED_PX * self.mm_per_px
            return is_above_bed, float((light["intensity"] * light["confidence"]).mean() * len(light) ** LENGTH_POWER)

        claimed: list[tuple[float, float]] = []
        for stripe in sorted(stripes, key=standing, reverse=True):
            is_shared = np.zeros(stripe.stop - stripe.start, bool)
            for first, last in claimed:
                is_inside = (rays[stripe] > first) & (rays[stripe] < last)
                if is_inside.all() or (is_inside.any() and np.ptp(rays[stripe][is_inside]) > SHARED_PX):
                    is_shared |= is_inside
            is_kept[stripe] = ~is_shared & (1 - is_shared.mean() > LEAST_LEFT_SHARE)
            if is_kept[stripe].any():
                claimed.append((rays[stripe].min(), rays[stripe].max()))
        return is_kept


def _bed_among(flat: Points, tolerance_mm: float, is_calibrated: bool) -> Straight | None:
    """The widest straight line among rows of along and height, or else a likelier one below it.

    Work that lies against a fence leaves the bed on one side alone. The widest line is then the work's top, or runs
    from that down to the bed. A lower line is likelier if it is nearer the calibrated bed, or with none, better lit.
    """

    def is_on(line: Straight, points: Points = flat) -> np.ndarray:
        return np.abs(line.across(points)) <= tolerance_mm

    def merit(line: Straight) -> float:
        return -fitting.rms(flat[is_on(line), 1]) if is_calibrated else float(is_on(line).sum())

    bed, candidates, least_points = None, flat, float(LEAST_BED_POINTS)
    while line := fitting.consensus(candidates, tolerance_mm, fitting.widest, BED_SLOPE if is_calibrated else 1):
        line = Straight(line.point, line.direction * np.copysign(1, line.direction[0]))
        # A line through a reflection may cross the one above it, whose points are no evidence for it.
        if is_on(line, candidates).sum() < least_points or (bed and merit(line) <= merit(bed)):
            break
        bed, least_points = line, max(LEAST_BED_POINTS, LEAST_LOWER_SHARE * len(flat))
        candidates = candidates[bed.across(candidates) < -2 * tolerance_mm]
    return bed


def stripes_of(light: np.ndarray) -> list[slice]:
    starts = np.flatnonzero(np.diff(light["stripe"], prepend=-1))
    return [slice(*ends) for ends in itertools.pairwise([*starts.tolist(), len(light)])]


def _by_stripe(light: np.ndarray, votes: np.ndarray) -> np.ndarray:
    """For each point, what most of its stripe's points say."""
    return (np.bincount(light["stripe"], votes - 0.5) > 0)[light["stripe"]]


def _chosen(profile: Profile, is_chosen: np.ndarray) -> Profile:
    return profile if is_chosen.all() else Profile(*(each[is_chosen] for each in profile))
