"""Following a line past the ends that a model gave it.

A path that covers only part of its beam is dangerous, as a heap on the rest would be `ok`.
"""

import dataclasses

import numpy as np

from laser_jax.lines import polylines
from laser_jax.lines.polylines import Polyline
from laser_jax.media.images import Rgb
from laser_jax.monitor import gauge
from laser_jax.monitor.gauge import Gauge

PROBE_PX, PROBE_TOLERANCE_PX = 32, 2  # Each step looks this far ahead and aside, so it keeps to a smooth line.
HEADING_PX = 40
LEAST_LIT_STATIONS, LEAST_LIT_SHARE = 4, 0.7


@dataclasses.dataclass(frozen=True)
class Line:
    points: Polyline  # About 1 px apart.
    width_px: float


def grown(line: Line, view: Rgb) -> Line:
    """The line, carried on at both ends for as long as a ridge of its own brightness and colour does."""
    colour = gauge.laser_colour(view, line.points, line.width_px)
    own = Gauge(line.points, colour, line.width_px, PROBE_TOLERANCE_PX, view)
    points = line.points
    for _ in range(2):  # Each pass grows the last end, and then turns the line round.
        while polylines.length(points) < sum(view.shape[:2]) and (step := _next_point(points, own, view)) is not None:
            points = polylines.resampled(np.vstack([points, step]))
        points = points[::-1]
    return Line(points, line.width_px)


def _next_point(points: Polyline, own: Gauge, view: Rgb) -> np.ndarray | None:
    heading = polylines.direction(points[-HEADING_PX:])
    ahead = points[-1] + np.arange(1, PROBE_PX, gauge.STATION_SPACING_PX)[:, None] * heading
    lit, crests = own.probe(view, ahead)
    lit &= ((crests >= 0) & (crests <= np.subtract(view.shape[1::-1], 1))).all(axis=1)
    lit_so_far = lit.cumsum()
    reached = lit & (lit_so_far >= LEAST_LIT_STATIONS) & (lit_so_far >= LEAST_LIT_SHARE * np.arange(1, len(lit) + 1))
    if not reached.any():
        return None
    last = np.flatnonzero(reached)[-1]
    return ahead[last] + np.median((crests - ahead)[: last + 1][lit[: last + 1]][-LEAST_LIT_STATIONS:], axis=0)
