"""Making one path of the pieces of a line."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from scipy import ndimage

from laser_jax import polylines
from laser_jax.polylines import Polyline

END_PX = 30  # The stretch at a piece's end that gives its direction.
MOST_TURN_DEG = 20.0
MOST_SIDESTEP_PX, SIDESTEP_PER_GAP = 3.0, 0.1
LEAST_GAP_PX, GAP_SHARE = 20.0, 0.25  # A gap may be this long, or this share of the two pieces together.


def length(path: Polyline) -> float:
    return float(polylines.arc_length(path)[-1])


def smooth(path: Polyline, sigma: float) -> Polyline:
    """A Gaussian mean over neighbouring points, which leaves the two ends where they are."""
    margin = math.ceil(4 * sigma)
    padded = np.pad(path, ((margin, margin), (0, 0)), mode="reflect", reflect_type="odd")
    return ndimage.gaussian_filter1d(padded, sigma, axis=0)[margin:-margin]


def join(pieces: Sequence[Polyline]) -> list[Polyline]:
    """Join the pieces that carry on from one another, across the shortest gaps first."""
    lines = [polylines.resampled(piece) for piece in pieces]
    while True:
        gaps = [
            (gap, first, second, head, tail)
            for first, second in itertools.combinations(range(len(lines)), 2)
            for head in (lines[first], lines[first][::-1])
            for tail in (lines[second], lines[second][::-1])
            if (gap := _gap(head, tail)) is not None
        ]
        if not gaps:
            return lines
        _, first, second, head, tail = min(gaps, key=lambda found: found[0])
        lines[first] = polylines.resampled(np.concatenate([head, tail]))
        del lines[second]


def _gap(head: Polyline, tail: Polyline) -> float | None:
    """The distance from one piece's end to another's start, if they are pieces of one line. Points are 1 px apart."""
    step = tail[0] - head[-1]
    gap = math.hypot(*step)
    if gap > max(LEAST_GAP_PX, GAP_SHARE * (len(head) + len(tail))):
        return None
    leaving, entering = direction(head[-END_PX:]), direction(tail[:END_PX])
    if leaving @ entering < math.cos(math.radians(MOST_TURN_DEG)):
        return None
    heading = leaving if len(head) >= len(tail) else entering
    ahead, aside = step @ heading, abs(step[0] * heading[1] - step[1] * heading[0])
    if ahead < -MOST_SIDESTEP_PX or aside > MOST_SIDESTEP_PX + SIDESTEP_PER_GAP * gap:
        return None
    return gap


def direction(stretch: Polyline) -> Float[np.ndarray, "2"]:
    chord = stretch[-1] - stretch[0]
    return chord / max(math.hypot(*chord), 1e-9)
