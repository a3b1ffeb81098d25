"""Lines given by their vertices, as rows of x and y. Further columns are carried along."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from jaxtyping import Bool, Float

Points = Float[np.ndarray, "points 2"]  # Rows of x and y.
Polyline = Float[np.ndarray, "vertices columns"]


def arc_length(line: Polyline) -> Float[np.ndarray, " vertices"]:
    """The distance along the line to each vertex."""
    across, down = line[1:, 0] - line[:-1, 0], line[1:, 1] - line[:-1, 1]
    return np.concatenate([[0], np.sqrt(across**2 + down**2).cumsum()])


def length(line: Polyline) -> float:
    return float(arc_length(line)[-1])


def direction(line: Polyline) -> Float[np.ndarray, "2"]:
    """The unit vector from the first vertex to the last."""
    chord = line[-1, :2] - line[0, :2]
    return chord / max(math.hypot(*chord), 1e-9)


def resampled(line: Polyline) -> Polyline:
    """Evenly spaced points about one pixel apart, from the first vertex to the last."""
    distance = arc_length(line)
    steps = int(distance[-1])
    stations = np.arange(steps + 1) * (distance[-1] / max(steps, 1))
    return np.column_stack([np.interp(stations, distance, column) for column in line.T])


def end_to_end(lines: Iterable[Points]) -> Points:
    """The points of all the lines, of which there may be none."""
    return np.concatenate([np.empty((0, 2)), *lines])


def simplified(line: Polyline, tolerance: float) -> Polyline:
    """As few of the vertices as keep the line within this distance of all of them (Douglas and Peucker, 1973)."""
    from skimage import measure  # It is slow to import, and prediction does without it.

    return measure.approximate_polygon(line, tolerance)


def normals(line: Polyline) -> Polyline:
    """A unit vector across the line at each vertex."""
    padded = np.concatenate([line[:1], line, line[-1:]])
    across, down = (padded[2:] - padded[:-2]).T
    lengths = np.sqrt(across**2 + down**2) + 1e-9
    return np.column_stack([down / lengths, -across / lengths])


def dot(a: Any, b: Any) -> Any:
    """Of vectors along the last axis. JAX arrays work too, as they do for `cross`."""
    return a[..., 0] * b[..., 0] + a[..., 1] * b[..., 1]


def cross(a: Any, b: Any) -> Any:
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]


def as_complex(vectors: Points) -> np.ndarray:
    """As x + iy. The product with a conjugate then holds the dot product as its real part, and the cross product."""
    return np.ascontiguousarray(vectors, float).view(complex)[:, 0]


def from_complex(numbers: np.ndarray) -> Points:
    return numbers.view(float).reshape(-1, 2)


def runs(mask: Bool[np.ndarray, " vertices"]) -> list[slice]:
    """The unbroken stretches where a sequence is true."""
    padded = np.concatenate([[False], mask, [False]])
    edges = np.flatnonzero(padded[1:] != padded[:-1])
    return [slice(start, stop) for start, stop in edges.reshape(-1, 2).tolist()]
