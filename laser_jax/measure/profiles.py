"""The figures of one profile: its height, its width, its area, and how much of it was seen."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from laser_jax.measure.sections import Profile, stripes_of

FLOOR_PX = 2.0  # Anything lower is the bed's own roughness.
KEPT_POINTS = 31  # A height counts only if most of this many points in a row reach it, or most of a shorter stripe.
NEIGHBOUR_PX = 4.0  # Points no further apart than this, along the bed, have no hole between them.
SHORT_HOLE_SHARE = 0.1  # Of the span. It is what the side of a block hides from the camera.
SPAN_PERCENTILE = 25  # The usual span is that which the best quarter of frames reach.


class Figures(NamedTuple):
    height_mm: float
    width_mm: float
    area_mm2: float
    coverage: float
    volume: float  # In mm³ for each millimetre of travel, or for each radian of turn.
    unseen: float  # In mm², likewise.


def usual_span(profiles: Sequence[Profile], on_turntable: bool, mm_per_px: float) -> tuple[float, float]:
    """Along the bed, or up the axis of a turntable. There, only the profiles that meet the work count."""
    if on_turntable:
        seen = [each.heights.clip(0) for each in profiles if _height(each, mm_per_px) > 0]
    else:
        seen = [each.along for each in profiles if len(each.along)]
    first = np.percentile([each.min() for each in seen] or [0], SPAN_PERCENTILE)
    return float(first), float(np.percentile([each.max() for each in seen] or [0], 100 - SPAN_PERCENTILE))


def on_a_bed(profile: Profile, span: tuple[float, float], mm_per_px: float, along_mm_per_px: float) -> Figures:
    """area = ∫ height d(along)"""
    order = np.argsort(profile.along)
    heights = np.where(profile.heights > FLOOR_PX * mm_per_px, profile.heights, 0)[order]
    steps, levels, coverage, unseen_mm = _steps(profile.along[order], heights, span, NEIGHBOUR_PX * along_mm_per_px)
    area = float(steps @ levels)
    return Figures(_height(profile, mm_per_px), float(steps[levels > 0].sum()), area, coverage, area, unseen_mm)


def on_a_turntable(profile: Profile, span: tuple[float, float], mm_per_px: float, along_mm_per_px: float) -> Figures:
    """The laser lights half a section, out to the radius r. area = ∫ r dz, and volume = ∫ r |r| / 2 dz for each radian.

    Work that does not cover the axis is also hit beyond it, at a negative r. That takes away the air between the two.
    """
    is_raised = profile.heights > FLOOR_PX * mm_per_px
    order = np.argsort(profile.heights[is_raised])
    radii = (np.hypot(*profile.points[:, :2].T) * np.sign(profile.along))[is_raised][order]
    heights = profile.heights[is_raised][order]
    if len(heights):  # The side reaches down to the table, though its foot can't be told from it.
        heights, radii = np.append(heights[0] - FLOOR_PX * mm_per_px, heights), np.append(radii[0], radii)
    neighbour_mm = NEIGHBOUR_PX * along_mm_per_px
    steps, levels, coverage, unseen_mm = _steps(heights, radii, span, neighbour_mm)
    widest = float(levels.max(initial=0))
    return Figures(
        _height(profile, mm_per_px),
        widest,
        float(steps @ levels.clip(0)),
        coverage,
        float(steps @ (levels * np.abs(levels))) / 2,
        unseen_mm * widest,
    )


def _steps(
    places: np.ndarray, values: np.ndarray, span: tuple[float, float], neighbour_mm: float
) -> tuple[np.ndarray, np.ndarray, float, float]:
    """The steps between points and the value over each, the share of the span that they cover, and its long holes.

    A short hole takes the lower of its two sides, since what hides a line is mostly the higher one. A long one adds
    nothing.
    """
    length = max(span[1] - span[0], neighbour_mm)
    steps, longest_bridge = np.diff(places), SHORT_HOLE_SHARE * length
    levels = np.where(steps <= neighbour_mm, (values[1:] + values[:-1]) / 2, np.minimum(values[1:], values[:-1]))
    holes = np.diff(np.concatenate([[span[0]], places.clip(*span), [span[1]]]))
    coverage = 1 - float(holes[holes > neighbour_mm].sum()) / length if len(places) else 0.0
    return steps, levels * (steps <= longest_bridge), coverage, float(holes[holes > longest_bridge].sum())


def _height(profile: Profile, mm_per_px: float) -> float:
    """The highest level that a stretch of one stripe keeps, or NaN where no line was seen."""
    if not len(profile.heights):
        return np.nan
    stripes = (profile.heights[stripe] for stripe in stripes_of(profile.light))
    kept = max(ndimage.median_filter(each, min(KEPT_POINTS, len(each)), mode="constant").max() for each in stripes)
    return float(kept) if kept > FLOOR_PX * mm_per_px else 0.0
