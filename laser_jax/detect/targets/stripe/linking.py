"""Joining the net's points into ordered chains, one for each unbroken piece of line.

Each point has a direction, and so two sides. Links are made cheapest first, each side takes at most one, and no link
closes a loop. Distances here are in cells of the net's maps.
"""

import dataclasses
import itertools
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.spatial import KDTree

from laser_jax.lines import joining
from laser_jax.lines.polylines import as_complex, dot

DUPLICATE = 0.55  # Several cells give nearly the same point. Of those this close along a line, the surest is kept.
LONGEST_LINK = 1.9  # Kept points lie up to about 1.5 cells apart, so anything longer is a gap.
LARGEST_SIDESTEP = 0.45  # A link that moves further than this across the line would bridge a step.
GENTLE_TURN = np.cos(np.radians(20))  # A sharper one waits for the crossings, or two lines could swap partners there.
LONGEST_CROSSING = 4.0  # Where two lines cross, the net gives no clear direction for about this far.
CROSSING_DRIFT = 0.2  # And it pulls the points beside the crossing aside, by up to this share of their distance.
STRAIGHT_ON = np.cos(np.radians(20))
LONGEST_CORNER = 2.2
SIDESTEP_COST = 2  # A link costs its length, and this many times its sidestep.
SUREST_LOGIT = 5.0  # No one point counts for more in ranking the chains.


@dataclasses.dataclass(frozen=True)
class LinePoints:
    places: Float[np.ndarray, "points 2"]
    tangents: Float[np.ndarray, "points 2"]  # Unit vectors. Which of the two ways they point means nothing.
    widths: Float[np.ndarray, " points"]
    logits: Float[np.ndarray, " points"]

    def __getitem__(self, index: np.ndarray) -> "LinePoints":
        return LinePoints(*(values.take(index, axis=0) for values in vars(self).values()))


@dataclasses.dataclass(frozen=True)
class Chains:
    points: LinePoints  # Those of every chain, in order and end to end.
    lengths: Int[np.ndarray, " chains"]


def chains(points: LinePoints, least_odds: float = 0) -> Chains:
    """Those whose points' odds add up to at least `least_odds`, likeliest first."""
    routes = []
    if len(points.places) > 1:
        points = points[_distinct(points)]
        odds = np.exp(points.logits.clip(max=SUREST_LOGIT)).repeat(2).tolist()  # For each of a point's two ends.
        # Thousands of small lists would set off the garbage collector, which takes as long as ten frames.
        links = zip(*_possible_links(points).T.tolist(), strict=True)
        linked = [route for route in joining.routes(len(points.places), links) if route[1:]]
        ranked = sorted(((sum(odds[end] for end in route), route) for route in linked), reverse=True)
        routes = [route for total, route in ranked if total >= least_odds]
    order = np.fromiter(itertools.chain(*routes), int) // 2
    return Chains(points[order], np.array([len(route) for route in routes], int))


def _distinct(points: LinePoints) -> Int[np.ndarray, " kept"]:
    """Non-maximum suppression. The points of a wide line scatter across it, so there it reaches further sideways."""
    places, tangents = as_complex(points.places), as_complex(points.tangents)
    sideways = np.maximum(DUPLICATE, points.widths / 3)
    first, second = _pairs(_tree(points.places), np.hypot(DUPLICATE, sideways.max()))
    step = (places[second] - places[first]) * tangents[first].conj()
    same = np.flatnonzero((np.abs(step.real) < DUPLICATE) & (np.abs(step.imag) < sideways[first]))
    first, second = first[same], second[same]
    surer_first = points.logits[first] >= points.logits[second]
    winners, losers = np.where(surer_first, first, second), np.where(surer_first, second, first)
    order = np.argsort(-points.logits[winners], kind="stable")
    kept = [True] * len(places)
    for winner, loser in zip(winners[order].tolist(), losers[order].tolist(), strict=True):
        if kept[winner]:
            kept[loser] = False
    return np.flatnonzero(kept)


def _possible_links(points: LinePoints) -> Int[np.ndarray, "links 2"]:
    """Cheapest first: plain links, then those through crossings, then those round corners."""
    tree = _tree(points.places)
    near = _Links.between(points, *_pairs(tree, LONGEST_CORNER + points.widths.max() / 4))
    plain = (near.sidestep < near.leeway) & (near.turn > GENTLE_TURN) & (near.length < LONGEST_LINK + near.width / 4)
    corner = (near.turn <= GENTLE_TURN) & (near.length < LONGEST_CORNER + near.width / 4)
    plain_links = near.cheapest_first(plain)

    is_loose = np.ones(2 * len(points.places), bool)
    is_loose[plain_links] = False
    loose = np.flatnonzero(is_loose[::2] | is_loose[1::2])
    first, second = loose[_pairs(_tree(points.places[loose]), LONGEST_CROSSING + points.widths.max())]
    far = _Links.between(points, first, second)
    crossing = (far.sidestep < far.leeway + CROSSING_DRIFT * far.length) & (far.turn > STRAIGHT_ON)
    crossing &= (far.length < LONGEST_CROSSING + far.width) & is_loose[far.ends].all(axis=1)
    if crossing.any():
        crossing[crossing] = _is_crossed(points, tree, first[crossing], second[crossing])
    return np.concatenate([plain_links, far.cheapest_first(crossing), near.cheapest_first(corner)])


class _Links(NamedTuple):
    ends: Int[np.ndarray, "links 2"]  # As `joining` numbers them. A point's second end is where its tangent points.
    length: np.ndarray
    sidestep: np.ndarray
    turn: np.ndarray  # The cosine of the angle.
    width: np.ndarray

    @classmethod
    def between(cls, points: LinePoints, first: np.ndarray, second: np.ndarray) -> "_Links":
        places, tangents = as_complex(points.places), as_complex(points.tangents)
        step, leaving, arriving = places[second] - places[first], tangents[first], tangents[second]
        leaves_forward, arrives_forward = (step * leaving.conj()).real > 0, (step * arriving.conj()).real > 0
        leaving, arriving = np.where(leaves_forward, leaving, -leaving), np.where(arrives_forward, arriving, -arriving)
        heading = leaving + arriving
        return cls(
            ends=np.column_stack([2 * first + leaves_forward, 2 * second + ~arrives_forward]),
            length=np.abs(step),
            sidestep=np.abs((step * heading.conj()).imag) / (np.abs(heading) + 1e-9),
            turn=(leaving * arriving.conj()).real,
            width=(points.widths[first] + points.widths[second]) / 2,
        )

    @property
    def leeway(self) -> np.ndarray:
        return LARGEST_SIDESTEP + self.width / 8

    def cheapest_first(self, allowed: np.ndarray) -> Int[np.ndarray, "links 2"]:
        chosen = np.flatnonzero(allowed)
        return self.ends.take(chosen[np.argsort((self.length + SIDESTEP_COST * self.sidestep)[chosen])], axis=0)


def _is_crossed(points: LinePoints, tree: KDTree, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Whether another line passes between two points, which explains why there are none of their own between them."""
    middle = (points.places[first] + points.places[second]) / 2
    half_length = np.hypot(*(points.places[first] - middle).T)
    distances, nearby = tree.query(middle, k=6)
    nearby = nearby.clip(0, len(points.places) - 1)
    runs_across = np.abs(dot(points.tangents[nearby], points.tangents[first, None])) < STRAIGHT_ON
    return (runs_across & (distances < half_length[:, None] + 1)).any(axis=1)


def _pairs(tree: KDTree, radius: float) -> Int[np.ndarray, "2 pairs"]:
    return tree.query_pairs(radius, output_type="ndarray").T.copy()


def _tree(places: np.ndarray) -> KDTree:
    """It is asked once or twice, so it is built the quick way."""
    return KDTree(places, balanced_tree=False, compact_nodes=False)
