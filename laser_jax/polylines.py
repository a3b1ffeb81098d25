"""Lines given by their vertices, as rows of x and y. Further columns are carried along."""

import numpy as np
from jaxtyping import Bool, Float

Points = Float[np.ndarray, "points 2"]  # Rows of x and y.
Polyline = Float[np.ndarray, "vertices columns"]


def arc_length(line: Polyline) -> Float[np.ndarray, " vertices"]:
    """The distance along the line to each vertex."""
    steps = np.diff(line[:, :2], axis=0)
    return np.concatenate([[0], np.hypot(steps[:, 0], steps[:, 1]).cumsum()])


def resampled(line: Polyline) -> Polyline:
    """Evenly spaced points about one pixel apart, from the first vertex to the last."""
    distance = arc_length(line)
    stations = np.linspace(0, distance[-1], int(distance[-1]) + 1)
    return np.column_stack([np.interp(stations, distance, column) for column in line.T])


def simplified(line: Polyline, tolerance: float) -> Polyline:
    """As few of the vertices as keep the line within this distance of all of them (Douglas and Peucker, 1973)."""
    kept, stretches = {0, len(line) - 1}, [(0, len(line) - 1)]
    while stretches:
        first, last = stretches.pop()
        chord, offsets = line[last] - line[first], line[first : last + 1] - line[first]
        shares = (offsets @ chord / (chord @ chord + 1e-12)).clip(0, 1)
        strays = np.hypot(*(offsets - shares[:, None] * chord).T)
        if strays.max() > tolerance:
            worst = first + int(strays.argmax())
            kept.add(worst)
            stretches += [(first, worst), (worst, last)]
    return line[sorted(kept)]


def normals(line: Polyline) -> Polyline:
    """A unit vector across the line at each vertex."""
    tangents = np.gradient(line, axis=0)
    return tangents[:, ::-1] * (1, -1) / (np.hypot(*tangents.T)[:, None] + 1e-9)


def runs(mask: Bool[np.ndarray, " vertices"]) -> list[slice]:
    """The unbroken stretches where a sequence is true."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return [slice(start, stop) for start, stop in edges.reshape(-1, 2)]
