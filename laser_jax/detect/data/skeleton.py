"""The thin parts of an area as ordered paths of pixels, which run straight on where two lines cross."""

import itertools
from collections import defaultdict

import numpy as np
from scipy import ndimage
from scipy.cluster.hierarchy import DisjointSet

from laser_jax.detect.data.outlines import Area
from laser_jax.detect.geometry import Points
from laser_jax.lines import joining

Pixel = tuple[int, int]  # Row and column.
Branch = list[Pixel]  # From a free end or a junction to the next, with both. A ring ends where it starts.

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

    meetings: dict[Pixel, dict[int, np.ndarray]] = defaultdict(dict)
    for index, branch in enumerate(branches):
        for side, outwards in enumerate((branch, branch[::-1])):
            if outwards[0] in junctions:
                ahead = outwards[: int(HEADING_RADII * radius[outwards[0]]) + 2]
                heading = np.subtract(ahead[-1], ahead[len(ahead) // 3])
                meetings[junctions[outwards[0]]][2 * index + side] = heading / max(np.hypot(*heading), 1)
    links = [link for headings in meetings.values() for link in _straight_on(headings)]
    routes = joining.routes(len(branches), links)
    lines = [[pixel for end in route for pixel in branches[end // 2][:: -1 if end % 2 else 1]] for route in routes]
    return [np.array(line, float)[:, ::-1] for line in lines]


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


def _straight_on(headings: dict[int, np.ndarray]) -> list[tuple[int, int]]:
    """The ends that may carry on from each other, straightest first, given how they leave one junction."""
    straightness = {(a, b): -headings[a] @ headings[b] for a, b in itertools.combinations(headings, 2)}
    least = -np.inf if len(headings) == 2 else np.cos(np.radians(MAX_TURN_DEG))
    return sorted((pair for pair in straightness if straightness[pair] >= least), key=lambda pair: -straightness[pair])
