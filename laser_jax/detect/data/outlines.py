"""Between polygons and areas of pixels."""

import numpy as np
from jaxtyping import Bool, Float
from scipy import ndimage

from laser_jax.detect.geometry import Points

Area = Bool[np.ndarray, "height width"]
EIGHT_NEIGHBOURS = np.ones((3, 3), bool)
TOLERANCE_PX = 0.3  # How far a simplified outline may stray. Under half a pixel, so it keeps the same pixels.


def centroid(polygon: Points) -> Float[np.ndarray, " 2"]:
    """The centre of its area, which unlike the mean of its vertices does not depend on where they crowd."""
    middle = polygon.mean(axis=0)
    start = polygon - middle
    end = np.roll(start, -1, axis=0)
    doubled_areas = start[:, 0] * end[:, 1] - start[:, 1] * end[:, 0]
    if abs(doubled_areas.sum()) <= np.abs(doubled_areas).sum() / 2:  # It is flat, or it crosses itself.
        return middle
    return middle + doubled_areas @ (start + end) / (3 * doubled_areas.sum())


def fill(polygon: Points, width: int, height: int) -> tuple[Float[np.ndarray, "rows columns"], np.ndarray]:
    """The polygon's pixels as a mask of its own bounding box within the image, and that box's top-left corner."""
    from skimage import draw

    low = np.floor(polygon.min(axis=0)).clip(0, (width - 1, height - 1)).astype(int)
    high = np.ceil(polygon.max(axis=0)).clip(low, (width - 1, height - 1)).astype(int)
    return draw.polygon2mask((high - low + 1)[::-1], (polygon - low)[:, ::-1]).astype(np.float32), low


def of_area(area: Area) -> list[Points]:
    """Polygons that cover just this area. A polygon can't have a hole, so a part with one is cut through it."""
    from skimage import measure

    polygons = []
    pending = [(area, np.zeros(2))]
    while pending:
        pixels, corner = pending.pop()
        parts, _ = ndimage.label(pixels)
        for number, (rows, columns) in enumerate(ndimage.find_objects(parts), 1):
            part = parts[rows, columns] == number
            part_corner = corner + np.array([columns.start, rows.start])
            hole_columns = np.flatnonzero((ndimage.binary_fill_holes(part, EIGHT_NEIGHBOURS) & ~part).any(axis=0))
            if len(hole_columns):
                cut = hole_columns[len(hole_columns) // 2]
                pending += [(part[:, :cut], part_corner), (part[:, cut:], part_corner + np.array([cut, 0]))]
            else:
                contour = max(measure.find_contours(np.pad(part, 1), 0.5), key=len)
                polygons.append(measure.approximate_polygon(contour, TOLERANCE_PX)[:-1, ::-1] - 1 + part_corner)
    return polygons
