"""Joining the net's points into ordered chains, one for each unbroken piece of line.

Each point has a direction, and so two sides. Links are made cheapest first, each side takes at most one, and no link
closes a loop. Distances here are in cells of the net's maps.
"""

import dataclasses

import numpy as np
from jaxtyping import Float, Int
from scipy.spatial import KDTree

from laser_jax.lines import joining
from laser_jax.lines.polylines import cross, dot

DUPLICATE = 0.55  # Several cells give nearly the same point. Of those this close along a line, the surest is kept.
LONGEST_LINK = 1.9  # Kept points lie up to about 1.5 cells apart, so anything longer is a gap.
LARGEST_SIDESTEP = 0.45  # A link that moves further than this across the line would bridge a step.
GENTLE_TURN = np.cos(np.radians(35))
LONGEST_CROSSING = 4.0  # Where two lines cross, the net gives no clear direction for about this far.
CROSSING_DRIFT = 0.2  # And it pulls the points beside the crossing aside, by up to this share of their distance.
STRAIGHT_ON = np.cos(np.radians(20))
LONGEST_CORNER = 2.2
# Added to a link's length, so that plain links come first, then those through crossings, then those round corners.
CROSSING_COST, CORNER_COST = 10, 20
SIDESTEP_COST = 2


@dataclasses.dataclass(frozen=True)
class LinePoints:
    places: Float[np.ndarray, "points 2"]
    tangents: Float[np.ndarray, "points 2"]  # Unit vectors. Which of the two ways they point means nothing.
    widths: Float[np.ndarray, " points"]
    logits: Float[np.ndarray, " points"]

    def __getitem__(self, index: np.ndarray) -> "LinePoints":
        return LinePoints(self.places[index], self.tangents[index], self.widths[index], self.logits[index])


def chains(points: LinePoints) -> list[LinePoints]:
    if len(points.places) < 2:
        return []
    points = points[_distinct(points)]
    routes = joining.routes(len(points.places), _possible_links(points).tolist())
    return [points[np.array(route) // 2] for route in routes if len(route) > 1]


def _distinct(points: LinePoints) -> Int[np.ndarray, " kept"]:
    """Non-maximum suppression. The points of a wide line scatter across it, so there it reaches further sideways."""
    sideways = np.maximum(DUPLICATE, points.widths / 3)
    first, second = _pairs(points, np.hypot(DUPLICATE, sideways))
    step = points.places[second] - points.places[first]
    along, across = dot(step, points.tangents[first]), cross(step, points.tangents[first])
    same = (np.abs(along) < DUPLICATE) & (np.abs(across) < sideways[first])
    surer_first = points.logits[first] >= points.logits[second]
    winners, losers = np.where(surer_first, first, second)[same], np.where(surer_first, second, first)[same]
    order = np.argsort(-points.logits[winners], kind="stable")
    kept = [True] * len(points.places)
    for winner, loser in zip(winners[order].tolist(), losers[order].tolist(), strict=True):
        if kept[winner]:
            kept[loser] = False
    return np.flatnonzero(kept)


def _possible_links(points: LinePoints) -> Int[np.ndarray, "links 2"]:
    """Cheapest first, as pairs of `joining`'s ends. A point's second end is the side that its tangent points to."""
    first, second = _pairs(points, LONGEST_CROSSING + points.widths)
    step = points.places[second] - points.places[first]
    length = np.hypot(*step.T)
    width = (points.widths[first] + points.widths[second]) / 2
    first_side, second_side = dot(step, points.tangents[first]) > 0, dot(step, points.tangents[second]) < 0
    leaving = points.tangents[first] * np.where(first_side, 1, -1)[:, None]
    arriving = points.tangents[second] * np.where(second_side, -1, 1)[:, None]
    turn = dot(leaving, arriving)  # The cosine of the angle.
    heading = leaving + arriving
    sidestep = np.abs(cross(step, heading)) / (np.hypot(*heading.T) + 1e-9)
    leeway = LARGEST_SIDESTEP + width / 8

    plain = (sidestep < leeway) & (turn > GENTLE_TURN) & (length < LONGEST_LINK + width / 4)
    crossing = (sidestep < leeway + CROSSING_DRIFT * length) & (turn > STRAIGHT_ON) & ~plain
    crossing[crossing] = _is_crossed(points, first[crossing], second[crossing])
    corner = (turn <= GENTLE_TURN) & (length < LONGEST_CORNER + width / 4)
    cost = length + SIDESTEP_COST * sidestep + CROSSING_COST * crossing + CORNER_COST * corner
    allowed = np.flatnonzero(plain | crossing | corner)
    order = allowed[np.argsort(cost[allowed])]
    return np.column_stack([2 * first + first_side, 2 * second + second_side])[order]


def _is_crossed(points: LinePoints, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Whether another line passes between two points, which explains why there are none of their own between them."""
    middle = (points.places[first] + points.places[second]) / 2
    half_length = np.hypot(*(points.places[first] - middle).T)
    distances, nearby = KDTree(points.places).query(middle, k=range(1, 7))
    nearby = nearby.clip(0, len(points.places) - 1)
    runs_across = np.abs(dot(points.tangents[nearby], points.tangents[first, None])) < STRAIGHT_ON
    return (runs_across & (distances < half_length[:, None] + 1)).any(axis=1)


def _pairs(points: LinePoints, radii: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of points that lie within the larger of their two radii."""
    first, second = KDTree(points.places).query_pairs(radii.max(), output_type="ndarray").T
    near = np.hypot(*(points.places[second] - points.places[first]).T) <= np.maximum(radii[first], radii[second])
    return first[near], second[near]
