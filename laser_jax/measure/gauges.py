"""Calibrating from blocks of known height on a flat bed, where no board fits.

A camera at a distance Z above the bed sees the line on a block of height h shifted by d pixels, where

    h = Z · d / (a + d)

Both Z and a are fitted, and give a pinhole camera that looks straight down and a laser's plane.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np
from scipy import optimize
from scipy.spatial import KDTree

from laser_jax.detect.detection import Stripe
from laser_jax.lines import fitting, polylines
from laser_jax.lines.fitting import Straight
from laser_jax.lines.polylines import Points
from laser_jax.measure import axes, rig
from laser_jax.measure.camera import Camera
from laser_jax.measure.rig import Rig
from laser_jax.media.inputs import Source
from laser_jax.messages import UserError

ON_BED_PX, ON_TOP_PX = 1.5, 2.0
MOST_CREEP_PX = 8  # A bed gives a little, and a laser creeps as it warms up.
LEAST_POINTS = 20
LEAST_HEIGHTS = 2
# Few gauges show little perspective. So the focal length is expected near the frame's diagonal, within a factor of two.
FOCAL_LOG_SPREAD = np.log(2)
GAUGE_ERROR_PX = 0.7  # Of a shift: the block's own tolerance, and how it lies on the bed.
MOST_MISS_PX, MOST_MISS_SHARE = 3.0, 0.05
LEAST_TILT_DEG, MOST_TILT_DEG = 0.3, 82  # No rig's laser stands nearer to its camera's axis, or further from it.


@dataclasses.dataclass
class Gauge:
    source: Source
    height_mm: float
    stripes: list[Stripe]
    top: Points = dataclasses.field(default_factory=lambda: np.empty((0, 2)))
    shift_px: float = 0.0
    why_left_out: str = ""

    @property
    def points(self) -> Points:
        return polylines.end_to_end(stripe.points for stripe in self.stripes)


def calibrate(gauges: Sequence[Gauge], size: tuple[int, int], mm_per_px: float, distance_mm: float | None) -> Rig:
    """`mm_per_px` is the scale on the bed, and `distance_mm` the camera's height above it, if that is known."""
    unshifted = _unshifted(gauges)
    bed = fitting.consensus(np.concatenate(unshifted), ON_BED_PX, fitting.widest)
    if bed is None:
        raise UserError("No laser line was found on the bed. Check that the line shows on the bed and on each block.")
    for gauge, own_unshifted in zip(gauges, unshifted, strict=True):
        _find_top(gauge, own_unshifted, bed)
    used = [gauge for gauge in gauges if gauge.height_mm and not gauge.why_left_out]
    heights, shifts = np.array([(gauge.height_mm, gauge.shift_px) for gauge in used]).reshape(-1, 2).T
    if len(set(heights)) < LEAST_HEIGHTS:
        raise UserError(
            f"The line shows on blocks of {len(set(heights))} different heights, and it takes {LEAST_HEIGHTS}. Add "
            "frames of blocks up to the greatest height that you will measure, with the bed in view beside them."
        )
    side = np.sign(np.median(shifts))
    usual_distance_mm = float(np.hypot(*size)) * mm_per_px

    def fitted(chosen: np.ndarray) -> tuple[float, float]:
        return _fit(heights[chosen], side * shifts[chosen], usual_distance_mm, distance_mm)

    distance, vanishing_px = fitted(heights > 0)
    misses_px = side * shifts - vanishing_px * heights / (distance - heights)
    worst = int((np.abs(misses_px) / (MOST_MISS_PX + MOST_MISS_SHARE * np.abs(shifts))).argmax())
    if abs(misses_px[worst]) > MOST_MISS_PX + MOST_MISS_SHARE * abs(shifts[worst]):
        raise UserError(
            f"The heights don't fit the frames: {used[worst].source.name} is {abs(misses_px[worst]):.0f} px from "
            f"where a block of {heights[worst]:g} mm would put the line. Check them, and that the rig has not moved."
        )
    held_out = [
        _height_mm(side * shift, *fitted(heights != height)) - height
        for height, shift in zip(heights, shifts, strict=True)
    ]

    focal_px, centre = distance / mm_per_px, (np.array(size) - 1) / 2
    tilt_deg = np.degrees(np.arctan2(vanishing_px, focal_px))
    if not LEAST_TILT_DEG < tilt_deg < MOST_TILT_DEG:  # The heights alone fit any scale equally well.
        raise UserError(
            f"With --mm_per_px={mm_per_px:g}, the frame is {size[0] * mm_per_px:.4g} mm wide on the bed, and the laser "
            f"is {tilt_deg:.1f}° from upright. If that number is pixels for each millimetre, give {1 / mm_per_px:.4g}."
        )
    camera = Camera(np.array([[focal_px, 0, centre[0]], [0, focal_px, centre[1]], [0, 0, 1]]), np.zeros(5))
    # A point at the depth z has z · (a + d) = Z · a, and d is linear in its pixel.
    towards_tops = side * np.array([-bed.direction[1], bed.direction[0]])
    at_centre_px = vanishing_px + side * float(bed.across(centre))
    plane = rig.normalised(np.array([*(focal_px * towards_tops), at_centre_px, distance * vanishing_px]))
    errors: dict[str, float | None] = {
        "reprojection_px": round(fitting.rms(misses_px), 4),
        "held_out_mm": round(fitting.rms(held_out), 4),
        "mm_per_px": round(distance / vanishing_px, 5),
    }
    own_axes = axes.of_bed(np.array([0, 0, 1, distance]), plane, np.zeros(3), "gauges")
    return Rig(
        size, camera, plane[None], errors, (round(distance - float(heights.max()), 1), round(distance, 1)), own_axes
    )


def _unshifted(gauges: Sequence[Gauge]) -> list[Points]:
    """Of each frame, the light that lies where that of most heights does. A block's top may be wider than the bed."""
    heights = {gauge.height_mm for gauge in gauges}
    lights = [KDTree(np.concatenate([each.points for each in gauges if each.height_mm == h])) for h in heights]
    return [
        points[sum(light.query(points)[0] <= MOST_CREEP_PX for light in lights) > len(heights) / 2]
        for points in (gauge.points for gauge in gauges)
    ]


def _find_top(gauge: Gauge, unshifted: Points, bed: Straight) -> None:
    """The top is the level that most of the light off the bed shares. Its shift counts from this frame's own bed."""
    if not gauge.height_mm:
        return
    across, near_bed = bed.across(gauge.points), unshifted[np.abs(bed.across(unshifted)) <= MOST_CREEP_PX]
    if own_bed := fitting.consensus(near_bed, ON_BED_PX, fitting.widest):
        across = own_bed.across(gauge.points) * np.sign(own_bed.direction @ bed.direction)
    is_bed = np.abs(across) <= ON_BED_PX
    raised = np.sort(across[np.abs(across) > 2 * ON_BED_PX])
    if min(int(is_bed.sum()), len(raised)) < LEAST_POINTS:
        gauge.why_left_out = f"the line was not found on the {'block' if is_bed.sum() >= LEAST_POINTS else 'bed'}"
        return
    level = raised[(raised.searchsorted(raised + ON_TOP_PX) - raised.searchsorted(raised - ON_TOP_PX)).argmax()]
    is_top = np.abs(across - level) <= 1.5 * ON_TOP_PX
    gauge.top, gauge.shift_px = gauge.points[is_top], float(np.median(across[is_top]) - np.median(across[is_bed]))


def _fit(
    heights: np.ndarray, shifts: np.ndarray, usual_distance_mm: float, known_mm: float | None
) -> tuple[float, float]:
    """Z and a. The frames of one block share its error, so together they count as one."""
    _, block, counts = np.unique(heights, return_inverse=True, return_counts=True)
    weights = 1 / (GAUGE_ERROR_PX * np.sqrt(counts[block]))

    def vanishing_px(distance: float) -> float:
        shapes = weights * heights / (distance - heights)
        return float(shapes @ (weights * shifts) / (shapes @ shapes))

    def loss(log_distance: float) -> float:
        distance = np.exp(log_distance)
        misses = weights * (shifts - vanishing_px(distance) * heights / (distance - heights))
        return float(misses @ misses + (np.log(distance / usual_distance_mm) / FOCAL_LOG_SPREAD) ** 2)

    bounds = np.log([1.2 * heights.max(), 100 * max(usual_distance_mm, heights.max())])
    distance = known_mm or float(np.exp(optimize.minimize_scalar(loss, bounds=bounds).x))
    return distance, vanishing_px(distance)


def _height_mm(shift_px: float, distance_mm: float, vanishing_px: float) -> float:
    return distance_mm * shift_px / (vanishing_px + shift_px)
