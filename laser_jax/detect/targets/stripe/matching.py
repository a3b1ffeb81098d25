"""Comparing traced stripes with labelled ones, at every pixel along both."""

import numpy as np
from scipy.spatial import KDTree

from laser_jax.detect import geometry
from laser_jax.detect.detection import Detection
from laser_jax.detect.truth import Truth
from laser_jax.lines import polylines
from laser_jax.lines.polylines import Points

LEAST_TOLERANCE_PX = 2  # A point is right within this distance, or within half the true line's width.


def samples(detection: Detection) -> Points:
    """A point for every pixel along the stripes."""
    return polylines.end_to_end(polylines.resampled(stripe.points) for stripe in detection.stripes)


def matches(truth: Truth, found: Points) -> list[float]:
    """How many true samples were found, how many there are, and how many found ones are right and wrong."""
    true_lines = [polylines.resampled(shape.points) for shape in truth.shapes]
    true = polylines.end_to_end(true_lines)
    is_right, hits = np.zeros(len(found), bool), 0
    if len(true) and len(found):
        each_tolerance = [max(LEAST_TOLERANCE_PX, (shape.width_px or 0) / 2) for shape in truth.shapes]
        tolerances = np.repeat(each_tolerance, [len(line) for line in true_lines])
        hits = int((KDTree(found).query(true)[0] <= tolerances).sum())
        distances, nearest = KDTree(true).query(found)
        is_right = distances <= tolerances[nearest]
    is_wrong = ~is_right & ~geometry.in_any_polygon(found, truth.ignored)
    return [hits, len(true), int(is_right.sum()), int(is_wrong.sum())]
