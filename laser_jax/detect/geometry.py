"""Points, beams and crops, in pixels with (0, 0) at the centre of the top-left pixel."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from laser_jax.detect import arrays
from laser_jax.detect.arrays import AnyArray
from laser_jax.lines.polylines import Points
from laser_jax.messages import UserError


class Crop(NamedTuple):
    x: int
    y: int
    width: int
    height: int

    @classmethod
    def parse(cls, values: Sequence[int | str] | None) -> "Crop | None":
        if values is None:
            return None
        try:
            crop = cls(*(int(str(value)) for value in values))
            if min(crop.x, crop.y) >= 0 and min(crop.width, crop.height) > 0:
                return crop
        except (TypeError, ValueError):
            pass
        raise UserError(f"A crop is x,y,width,height in whole pixels, such as 0,300,1000,1000, not {values}.")

    def check_inside(self, width: int, height: int, name: object) -> None:
        if self.x + self.width > width or self.y + self.height > height:
            raise UserError(
                f"The crop {self} does not fit in {name}, which is {width}×{height}. "
                f"Give a crop that does: 0,0,{width},{height} is the whole frame."
            )

    def cut(self, pixels: np.ndarray) -> np.ndarray:
        return pixels[self.y : self.y + self.height, self.x : self.x + self.width]

    def keep(self, points: Points | None) -> Points | None:
        """The part of a target that lies in the crop, still in the frame's pixels. None if no part does.

        This is Liang and Barsky's clipping: `enter` and `leave` are shares of the way from one end to the other.
        """
        if points is None:
            return None
        low = np.array([self.x, self.y]) - 0.5
        high = low + np.array([self.width, self.height])
        start, span = points[0], points[-1] - points[0]
        enter, leave = 0.0, 1.0
        for origin, step, least, most in zip(start, span, low, high, strict=True):
            if step:
                near, far = sorted(((least - origin) / step, (most - origin) / step))
                enter, leave = max(enter, near), min(leave, far)
            elif not least <= origin <= most:
                return None
        if (enter, leave) == (0, 1):
            return points
        if (leave - enter) * np.hypot(*span) >= 1:  # Less than a pixel of a line is no line.
            return start + np.array([[enter], [leave]]) * span
        return None

    def clip(self, points: Points) -> list[Points]:
        """The pieces of a point or a polyline that lie in the crop, still in the frame's pixels."""
        segments = [points] if len(points) == 1 else [points[i : i + 2] for i in range(len(points) - 1)]
        pieces: list[list[np.ndarray]] = []
        for segment in segments:
            kept = self.keep(segment)
            if kept is None:
                continue
            if pieces and np.allclose(pieces[-1][-1], kept[0]):
                pieces[-1].append(kept[-1])
            else:
                pieces.append(list(kept))
        return [np.array(piece) for piece in pieces]

    def __str__(self) -> str:
        return ",".join(map(str, self))


def top_first(points: AnyArray) -> AnyArray:
    """A beam's ends with the upper one first, or the left one if it is level."""
    (x1, y1), (x2, y2) = points[0], points[-1]
    upside_down = (y1 > y2) | ((y1 == y2) & (x1 > x2))
    return arrays.namespace(points).where(upside_down, points[::-1], points)


def length(points: Points) -> float:
    return float(np.hypot(*(points[-1] - points[0])))


def tilt_deg(points: Points) -> float:
    """A beam's angle from vertical, in -90..90. It is positive where the bottom end lies to the right of the top."""
    top, bottom = top_first(points)
    return float(np.degrees(np.arctan2(*(bottom - top))))


def error_px(found: Points, truth: Points) -> float:
    """The worse point's distance, under the better pairing."""
    return float(min(np.linalg.norm(found - order, axis=1).max() for order in (truth, truth[::-1])))


def in_any_polygon(points: Points, polygons: Sequence[Points]) -> np.ndarray:
    from matplotlib.path import Path  # It is slow to import, and only scoring needs it.

    inside = np.zeros(len(points), bool)
    for polygon in polygons:
        inside |= Path(polygon).contains_points(points)
    return inside
