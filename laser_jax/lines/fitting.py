"""The straight line that most of some points agree on."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from laser_jax.lines import polylines
from laser_jax.lines.polylines import Points

TRIES, POINTS_TRIED, REFITS = 400, 1500, 3

# From whether each point lies on each tried line, and how far along it, to a score for each line.
Score = Callable[[Bool[np.ndarray, "lines points"], Float[np.ndarray, "lines points"]], Float[np.ndarray, " lines"]]


class Straight(NamedTuple):
    point: Float[np.ndarray, "2"]
    direction: Float[np.ndarray, "2"]

    def along(self, points: Points) -> np.ndarray:
        return (points - self.point) @ self.direction

    def across(self, points: Points) -> np.ndarray:
        """Positive on the side that a quarter turn from x towards y takes the direction to."""
        return polylines.cross(self.direction, points - self.point)


def through(points: Points) -> Straight:
    """The line of least squared distance."""
    centre = points.mean(axis=0)
    return Straight(centre, np.linalg.eigh((points - centre).T @ (points - centre)).eigenvectors[:, 1])


def rms(misses: Sequence[float] | np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(misses))))


def most_points(is_on: np.ndarray, _: np.ndarray) -> np.ndarray:
    return is_on.sum(axis=1)


def widest(is_on: np.ndarray, along: np.ndarray) -> np.ndarray:
    """A bed shows on both sides of what stands on it, so its reach counts for far more than its share of the points."""
    first, last = np.nanpercentile(np.where(is_on, along, np.nan), (3, 97), axis=1)
    return (last - first) ** 2 * is_on.mean(axis=1) ** 0.4


def consensus(points: Points, tolerance: float, score: Score = most_points, level_within: float = 1) -> Straight | None:
    """The best of the lines through random pairs, fitted again to its own points (RANSAC: Fischler and Bolles, 1981).

    `level_within` is the sine of the steepest angle with the x axis that a line may have.
    """
    if len(points) < 2:
        return None
    rng = np.random.default_rng(0)
    tried = points[rng.permutation(len(points))[:POINTS_TRIED]]
    starts, stops = tried[rng.integers(len(tried), size=(2, TRIES))]
    lengths = np.hypot(*(stops - starts).T)
    usable = (lengths > tolerance) & (np.abs(stops - starts)[:, 1] <= level_within * lengths)
    if not usable.any():
        return None
    starts, directions = starts[usable], (stops - starts)[usable] / lengths[usable, None]
    offsets = tried - starts[:, None]
    is_on = np.abs(polylines.cross(directions[:, None], offsets)) <= tolerance
    best = int(score(is_on, polylines.dot(directions[:, None], offsets)).argmax())
    line = Straight(starts[best], directions[best])
    for _ in range(REFITS):
        line = through(points[np.abs(line.across(points)) <= tolerance])
    return line
