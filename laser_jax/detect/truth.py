"""What the labels say of one frame, whatever their format and whatever the kind of target."""

import dataclasses

import numpy as np

from laser_jax.detect.geometry import Crop, Points


@dataclasses.dataclass(frozen=True)
class Shape:
    """One labelled target: a spot's centre, a beam's two ends, or the vertices of a stripe's centre line."""

    points: Points
    width_px: float | None = None  # A stripe's full width at half its height, where the label states it.


@dataclasses.dataclass(frozen=True)
class Truth:
    """A frame with no shapes is known to have no target."""

    shapes: tuple[Shape, ...] = ()
    ignored: tuple[Points, ...] = ()  # Polygons inside which a detection is neither right nor wrong.

    @classmethod
    def of(cls, points: Points | None) -> "Truth":
        """The truth of a frame with one beam or spot, or with none."""
        return cls() if points is None else cls((Shape(points),))

    @property
    def present(self) -> bool:
        return bool(self.shapes)

    @property
    def points(self) -> Points | None:
        """The frame's one beam or spot, if it has one."""
        return self.shapes[0].points if self.shapes else None

    def inside(self, crop: Crop) -> "Truth":
        """The parts of the shapes that lie in the crop, still in the frame's pixels."""
        pieces = [Shape(piece, shape.width_px) for shape in self.shapes for piece in crop.clip(shape.points)]
        return Truth(tuple(pieces), self.ignored)

    def shifted(self, x: float, y: float) -> "Truth":
        shift = np.array([x, y])
        shapes = tuple(Shape(shape.points + shift, shape.width_px) for shape in self.shapes)
        return Truth(shapes, tuple(polygon + shift for polygon in self.ignored))

    def scaled(self, factor: float) -> "Truth":
        """The truth of the frame resized by this factor. The corner of the top-left pixel stays where it is."""

        def scale(points: Points) -> Points:
            return (points + 0.5) * factor - 0.5

        shapes = tuple(Shape(scale(shape.points), shape.width_px and shape.width_px * factor) for shape in self.shapes)
        return Truth(shapes, tuple(map(scale, self.ignored)))
