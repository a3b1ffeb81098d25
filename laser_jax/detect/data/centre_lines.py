"""Sub-pixel centre lines and widths of the stripes in a picture of their light alone, such as a mask."""

import dataclasses

import numpy as np
from jaxtyping import Float
from scipy import ndimage

from laser_jax.detect.data import outlines, skeleton
from laser_jax.detect.data.outlines import EIGHT_NEIGHBOURS, Area
from laser_jax.detect.geometry import Points
from laser_jax.detect.truth import Shape, Truth
from laser_jax.lines import polylines, smoothing, strips

Light = Float[np.ndarray, "height width"]

MIN_LENGTH_WIDTHS = 2  # Anything stubbier is a blob, which has no direction to trace.
MIN_LENGTH_PX = 4
MIN_RING_PX = 8  # A shorter path whose ends meet is a knot in the skeleton.
MAX_WIDTH_PX = 100  # Far wider than any stripe: this is an object.
PROFILE_STEP_PX = 0.5  # The spacing of the samples across a line.
MAX_WIDTH_RATIO = 1.35  # Where a profile is this much wider than those around it, it runs along a crossing line.
USUAL_WIDTHS = 12  # How long a stretch shows the usual width. A crossing takes up less than half of it.
SMOOTHING_PX = 1.5  # Along the line, to even out the steps of the pixel grid.
TOLERANCE_PX = 0.1  # How far the polyline may stray from the measured centres.


@dataclasses.dataclass(frozen=True)
class Line:
    points: Points  # About a pixel apart.
    width_px: float  # The median full width at half height.

    def shape(self) -> Shape:
        return Shape(polylines.simplified(self.points, TOLERANCE_PX), round(self.width_px, 2))


def of_mask(mask: Light) -> Truth:
    """The stripes of a mask that runs from 0 to 1. Parts of it that hold no line are ignored."""
    area = mask >= 0.5
    lines, blobs = trace(area, mask)
    return Truth(tuple(line.shape() for line in lines), tuple(outlines.of_area(blobs)))


def trace(area: Area, light: Light) -> tuple[list[Line], Area]:
    """The lines that run through the area, centred on the light, and the parts of the area that hold none."""
    lines = []
    blobs = np.zeros_like(area)
    coverage, light = area.astype(np.float32), light.astype(np.float32)  # Strips are cut in an image's own type.
    parts, _ = ndimage.label(area, EIGHT_NEIGHBOURS)
    for number, (rows, columns) in enumerate(ndimage.find_objects(parts), 1):
        part = parts[rows, columns] == number
        paths = skeleton.paths(part) if max(part.shape) >= MIN_LENGTH_PX else []
        rough_width = part.sum() / max(1, sum(map(polylines.length, paths)))
        corner = np.array([columns.start, rows.start])
        found = [line for path in paths if (line := _measure(path + corner, rough_width, coverage, light))]
        lines += found
        if not found:
            blobs[rows, columns] |= part
    return lines, blobs


def _measure(path: Points, rough_width: float, area: Light, light: Light) -> Line | None:
    if rough_width > MAX_WIDTH_PX or polylines.length(path) < 2:
        return None
    is_ring = np.hypot(*(path[0] - path[-1])) < 2 and polylines.length(path) > MIN_RING_PX
    points = polylines.resampled(path)
    if not is_ring:  # Thinning bends each end into a corner of the area, so the ends are cut off and grown again.
        cut = min(int(rough_width / 2) + 1, (len(points) - 2) // 3)
        points = points[cut : len(points) - cut]
    points = smoothing.blurred(points, max(SMOOTHING_PX, rough_width / 2))
    for _ in range(2):  # The second pass has truer directions to measure across, and centres the grown ends too.
        if (line := _centred(points, rough_width, light)) is None:
            return None
        points, width_px = line.points, line.width_px
        if not is_ring:
            points = _grown(points, area, light, rough_width)
            points = _grown(points[::-1], area, light, rough_width)
    if is_ring:
        points = np.vstack([points, points[:1]])
    is_line = polylines.length(points) >= max(MIN_LENGTH_PX, MIN_LENGTH_WIDTHS * width_px)
    return Line(points, width_px) if is_line else None


def _centred(points: Points, rough_width: float, light: Light) -> Line | None:
    """The points moved sideways onto the middle of the light. None if most of them are on no ridge of it."""
    normals = polylines.normals(points)
    offsets, widths = _half_height_crossings(light, points, normals, rough_width)
    measured = np.flatnonzero(np.isfinite(widths))
    if len(measured) < len(points) / 2:
        return None
    usual = ndimage.median_filter(widths[measured], USUAL_WIDTHS * (int(rough_width) + 1), mode="mirror")
    plain = measured[widths[measured] <= MAX_WIDTH_RATIO * usual]
    # The line runs straight past the other points.
    centred = polylines.resampled(points[plain] + offsets[plain, None] * normals[plain])
    if len(centred) < 2:
        return None
    return Line(smoothing.blurred(centred, max(SMOOTHING_PX, rough_width / 6)), float(np.median(widths[plain])))


def _half_height_crossings(
    light: Light, points: Points, normals: Points, rough_width: float
) -> tuple[np.ndarray, np.ndarray]:
    """Across each point, the middle and the distance of the two places where the light has fallen to half.

    Both are NaN where it does not fall that far on both sides.
    """
    steps = int((1.5 * rough_width + 4) / PROFILE_STEP_PX)
    across = np.arange(-steps, steps + 1) * PROFILE_STEP_PX
    profiles = strips.cut(light, points, normals, across)
    half = profiles[:, np.abs(across) <= max(1, rough_width / 2)].max(axis=1) / 2
    rows = np.arange(len(points))
    distances = []
    for outwards in (profiles[:, steps:], profiles[:, steps::-1]):
        first_below = (outwards < half[:, None]).argmax(axis=1)  # It is 0 too where there is none.
        above, below = outwards[rows, first_below - 1], outwards[rows, first_below]
        drop = np.where(first_below > 0, above - below, np.nan)
        distances.append((first_below - 1 + (above - half) / drop) * PROFILE_STEP_PX)
    ahead, behind = distances
    return (ahead - behind) / 2, ahead + behind


def _grown(points: Points, area: Light, light: Light, rough_width: float) -> Points:
    """The line, carried straight on from its last point until the area ends or the light has fallen to half."""
    heading = polylines.direction(points[-int(rough_width / 3) - 4 :])
    distances = np.arange(0, 2 * rough_width + 3, 0.5)
    ahead = points[-1] + distances[1:, None] * heading
    in_frame = ((ahead >= -0.5) & (ahead <= np.subtract(area.shape[::-1], 0.5))).all(axis=1)
    (inside,), (brightness,) = (strips.cut(image, points[-1:], heading[None], distances) for image in (area, light))
    lit = (inside[1:] >= 0.5) & (brightness[1:] >= brightness[0] / 2)
    reached = np.logical_and.accumulate(in_frame & lit)
    return np.vstack([points, ahead[reached]])
