"""The thin parts of an area as ordered paths of pixels, which run straight on where two lines cross."""

import itertools
from collections import defaultdict

import numpy as np
from scipy import ndimage
from scipy.cluster.hierarchy import DisjointSet

from laser_jax.detect.data.outlines import Area
from laser_jax.detect.geometry import Points

Pixel = tuple[int, int]  # Row and column.
Branch = list[Pixel]  # From a free end or a junction to the next, with both. A ring ends where it starts.
End = tuple[int, int]  # A branch's index, and 0 for its start or -1 for its end.

SPUR_RADII = 2  # A dead end shorter than this many radii of the area is a bump in its edge.
BRIDGE_RADII = 5  # Thinning turns a crossing into two forks. At 30° they are up to this many radii apart.
HEADING_RADII = 4  # How far along a branch its direction is measured.
MAX_TURN_DEG = 50  # Where more than two branches meet, a line does not turn more sharply than this.


def paths(area: Area) -> list[Points]:
    from skimage import morphology

    radius = ndimage.distance_transform_edt(np.pad(area, 1))[1:-1, 1:-1]
    neighbours = _neighbours(morphology.skeletonize(area))
    junctions = DisjointSet(pixel for pixel, around in neighbours.items() if len(around) > 2)
    branches = []
    for branch in _branches(neighbours):
        forks = [pixel for pixel in (branch[0], branch[-1]) if pixel in junctions]
        if len(forks) == 2 and len(branch) <= BRIDGE_RADII * min(radius[fork] for fork in forks):
            junctions.merge(*forks)
        elif len(forks) != 1 or len(branch) > SPUR_RADII * radius[forks[0]] + 1:
            branches.append(branch)

    meetings: dict[Pixel, dict[End, np.ndarray]] = defaultdict(dict)
    for index, branch in enumerate(branches):
        for side, outwards in ((0, branch), (-1, branch[::-1])):
            if outwards[0] in junctions:
                ahead = outwards[: int(HEADING_RADII * radius[outwards[0]]) + 2]
                heading = np.subtract(ahead[-1], ahead[len(ahead) // 3])
                meetings[junctions[outwards[0]]][index, side] = heading / max(np.hypot(*heading), 1)
    onward: dict[End, End] = {}
    for headings in meetings.values():
        onward |= _straightest_pairs(headings)
    return [np.array(path, float)[:, ::-1] for path in _joined(branches, onward)]


def _neighbours(skeleton: Area) -> dict[Pixel, list[Pixel]]:
    """A diagonal step counts only where two straight ones don't make it, or every corner would be a junction."""
    ordered = [(row, column) for row, column in np.argwhere(skeleton).tolist()]
    pixels = set(ordered)
    neighbours: dict[Pixel, list[Pixel]] = {pixel: [] for pixel in ordered}
    for (row, column), around in neighbours.items():
        for down, right in itertools.product((-1, 0, 1), repeat=2):
            if (down or right) and (row + down, column + right) in pixels:
                is_shortcut = down and right and ((row + down, column) in pixels or (row, column + right) in pixels)
                if not is_shortcut:
                    around.append((row + down, column + right))
    return neighbours


def _branches(neighbours: dict[Pixel, list[Pixel]]) -> list[Branch]:
    branches = []
    walked: set[tuple[Pixel, Pixel]] = set()
    # Ends and junctions come first. Whatever is left after them is a ring.
    for start in sorted(neighbours, key=lambda pixel: len(neighbours[pixel]) == 2):
        for first in neighbours[start]:
            if (start, first) in walked:
                continue
            branch = [start, first]
            while len(neighbours[branch[-1]]) == 2 and branch[-1] != start:
                branch.append(next(pixel for pixel in neighbours[branch[-1]] if pixel != branch[-2]))
            walked.update(itertools.pairwise(branch), itertools.pairwise(reversed(branch)))
            branches.append(branch)
    return branches


def _straightest_pairs(headings: dict[End, np.ndarray]) -> dict[End, End]:
    """Which branch carries on which, given the directions in which they leave one junction."""
    pairs: dict[End, End] = {}
    straightness = {(a, b): -headings[a] @ headings[b] for a, b in itertools.combinations(headings, 2)}
    for a, b in sorted(straightness, key=lambda pair: -straightness[pair]):
        carries_on = len(headings) == 2 or straightness[a, b] >= np.cos(np.radians(MAX_TURN_DEG))
        if carries_on and a not in pairs and b not in pairs:
            pairs |= {a: b, b: a}
    return pairs


def _joined(branches: list[Branch], onward: dict[End, End]) -> list[Branch]:
    joined = []
    used = set()
    ends = [(index, side) for index in range(len(branches)) for side in (0, -1)]
    # Loose ends come first. Whatever is left after them is a ring.
    for start in sorted(ends, key=lambda end: end in onward):
        path: Branch = []
        end: End | None = start
        while end is not None and end[0] not in used:
            index, side = end
            used.add(index)
            path += branches[index] if side == 0 else branches[index][::-1]
            end = onward.get((index, -1 - side))
        if path:
            joined.append(path)
    return joined
