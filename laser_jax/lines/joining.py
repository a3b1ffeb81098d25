"""Joining pieces end to end. Piece number n has the ends 2n, where it starts, and 2n + 1."""

import dataclasses
import math
from collections.abc import Iterable, Sequence

import numpy as np
from scipy.spatial import KDTree

from laser_jax.lines import polylines
from laser_jax.lines.polylines import Polyline


def routes(piece_count: int, links: Iterable[Sequence[int]]) -> list[list[int]]:
    """Every piece once, in the order of the routes that the links make, each by the end at which it is entered.

    A link is a pair of ends. Give the best first: an end takes only one, and one that would close a loop is refused.
    """
    partner = [-1] * (2 * piece_count)
    far_end = [end ^ 1 for end in range(2 * piece_count)]  # Of the route that a loose end belongs to.
    for one, other in links:
        if partner[one] < 0 and partner[other] < 0 and far_end[one] != other:
            partner[one], partner[other] = other, one
            first, last = far_end[one], far_end[other]
            far_end[first], far_end[last] = last, first
    found = []
    for start, linked in enumerate(partner):
        if linked < 0 and start < far_end[start]:
            route = [start]
            while (entry := partner[route[-1] ^ 1]) >= 0:
                route.append(entry)
            found.append(route)
    return found


@dataclasses.dataclass(frozen=True)
class Seam:
    """How two pieces may meet and be one line. Distances are in pixels."""

    gap: float  # Their ends lie at most this far apart,
    overlap: float  # or run this far past each other.
    sidestep: float
    turn_deg: float
    heading: int  # The points at a piece's end that give its direction.
    gap_share: float = 0  # The gap may also be this share of the two pieces together,
    sidestep_per_gap: float = 0  # and the sidestep grows with it.
    crossing: float = 0  # The gap may be this long where another line runs through it.


def joined(pieces: Sequence[Polyline], seam: Seam, drawn: np.ndarray | None = None) -> list[Polyline]:
    """Join the pieces that carry on from one another, across the shortest gaps first.

    Points are about 1 px apart. `drawn` is an image that is not 0 where a line runs, to tell a crossing from a gap.
    """
    lines = list(pieces)
    while len(lines) > 1 and len(links := _links(lines, seam, drawn)):
        lines = [_along(route, lines, seam) for route in routes(len(lines), links.tolist())]
    return lines


def _links(lines: Sequence[Polyline], seam: Seam, drawn: np.ndarray | None) -> np.ndarray:
    stretches = [stretch for line in lines for stretch in (line[seam.heading :: -1], line[-1 - seam.heading :])]
    tips, inner = (np.array([stretch[index, :2] for stretch in stretches]) for index in (-1, 0))
    outward = (tips - inner) / (np.hypot(*(tips - inner).T)[:, None] + 1e-9)
    lengths = np.repeat([len(line) for line in lines], 2)
    reach = max(seam.gap, seam.overlap, seam.crossing, 2 * seam.gap_share * lengths.max())
    pairs = KDTree(tips).query_pairs(reach, output_type="ndarray")
    pairs = pairs[pairs[:, 0] // 2 != pairs[:, 1] // 2]
    if not len(pairs):
        return pairs
    # The longer piece knows its direction better.
    longer, shorter = np.where(lengths[pairs[:, :1]] >= lengths[pairs[:, 1:]], pairs, pairs[:, ::-1]).T
    step, heading = tips[shorter] - tips[longer], outward[longer]
    gap, ahead, aside = np.hypot(*step.T), polylines.dot(step, heading), np.abs(polylines.cross(step, heading))
    longest_gap = np.maximum(seam.gap, seam.gap_share * (lengths[longer] + lengths[shorter]))
    if drawn is not None:
        x, y = np.rint(tips[longer] + step / 2).astype(int).clip(0, np.subtract(drawn.shape[::-1], 1)).T
        longest_gap = np.maximum(longest_gap, seam.crossing * (drawn[y, x] > 0))
    fits = (
        np.where(ahead < 0, -ahead <= seam.overlap, gap <= longest_gap)
        & (aside <= seam.sidestep + seam.sidestep_per_gap * gap)
        & (-polylines.dot(heading, outward[shorter]) >= math.cos(math.radians(seam.turn_deg)))
    )
    return pairs[fits][np.argsort(gap[fits], kind="stable")]


def _along(route: Sequence[int], lines: Sequence[Polyline], seam: Seam) -> Polyline:
    """One line of a route's pieces. Where two overlap, the first is kept."""
    whole, *rest = (lines[entry // 2][:: -1 if entry % 2 else 1] for entry in route)
    for piece in rest:
        heading = polylines.direction(whole[-1 - seam.heading :])
        is_ahead = (piece[:, :2] - whole[-1, :2]) @ heading > 0
        whole = np.concatenate([whole, piece[np.logical_or.accumulate(is_ahead)]])
    return polylines.resampled(whole) if rest else whole
