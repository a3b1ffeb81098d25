"""Telling the boxes that a camera's software draws on its picture from laser lines.

Such a box follows the rows and columns of pixels exactly, turns corners, and hides the scene, where a laser only adds
light. A laser line may do one or two of those, so it takes all three to make a box.
"""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float

from laser_jax.detect.stripes.linking import LinePoints

STRETCH_POINTS = 6  # A direction is measured between points this far apart in a chain, which is about as many cells.
MOST_SLOPE = 0.04  # The net's points scatter by this much about a row or a column.
RULED_SHARE = 0.6  # Of a chain's stretches. The others lie at its corners, or where something crosses it.
LEAST_SIDE_STRETCHES = 4
HIDDEN_LEVELS, HIDDEN_SHARE = 20, 0.1  # A box darkens some channel by this much, along this share of its length.
SAME_HUE = np.cos(np.radians(25))


def are_drawn(
    chains: Sequence[LinePoints], lights: Sequence[Float[np.ndarray, "points 3"]]
) -> Bool[np.ndarray, " chains"]:
    """Which chains are boxes, or loose sides of one. `lights` are the levels that each adds at each of its points."""
    along_rows, along_columns, stretches = np.transpose([_count_stretches(chain) for chain in chains])
    is_ruled = along_rows + along_columns > RULED_SHARE * stretches
    has_corner = np.minimum(along_rows, along_columns) >= LEAST_SIDE_STRETCHES
    hides = np.array([np.mean(light.min(axis=1) < -HIDDEN_LEVELS) > HIDDEN_SHARE for light in lights])
    is_box = is_ruled & has_corner & hides

    tints = np.array([light.mean(axis=0) - light.mean() for light in lights])
    hues = tints / (np.linalg.norm(tints, axis=1, keepdims=True) + 1e-6)
    has_a_boxs_hue = (hues @ hues[is_box].T > SAME_HUE).any(axis=1)
    return is_box | (is_ruled & has_a_boxs_hue)


def _count_stretches(chain: LinePoints) -> tuple[int, int, int]:
    """Those that run along a row, those that run along a column, and all."""
    across, down = np.abs(chain.places[STRETCH_POINTS:] - chain.places[:-STRETCH_POINTS]).T
    return int(np.sum(down < MOST_SLOPE * across)), int(np.sum(across < MOST_SLOPE * down)), len(across)
