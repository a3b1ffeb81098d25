"""Telling the boxes that a camera's software draws on its picture from laser lines.

Such a box follows the rows and columns of pixels exactly, turns corners, and hides the scene under one flat colour,
where a laser only adds light. A laser line may do one or two of those, so it takes all three to make a box.
"""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float

from laser_jax.detect import arrays
from laser_jax.detect.arrays import AnyArray
from laser_jax.polylines import Points

# For the chains of points that become stripes.
STRETCH_POINTS = 6  # A direction is measured between points this far apart in a chain, which is about as many cells.
MOST_SLOPE = 0.04  # The net's points scatter by this much about a row or a column.
RULED_SHARE = 0.6  # Of a chain's stretches. The others lie at its corners, or where something crosses it.
LEAST_SIDE_STRETCHES = 4
HIDDEN_LEVELS, HIDDEN_SHARE = 20, 0.1  # A box darkens some channel by this much, along this share of its length.
SAME_HUE = np.cos(np.radians(25))

# For a beam. Distances are in pixels.
NEARBY = np.arange(-8, 9, dtype=np.float32)  # The rows and columns around the beam in which a box is looked for.
ALONG_SIDE = (np.arange(32, dtype=np.float32) + 0.5) / 32  # Samples, as shares of the way between the ends.
ALONG_ARM = np.arange(10, 40, 3, dtype=np.float32)  # Samples along the row that leaves a corner.
LEAST_SATURATION = 60  # In levels, between the strongest and the weakest channel.
FLAT_SHARE = 0.45  # Of its saturation. A codec mixes the scene's colour into a thin line by up to this much.
MOSTLY = 0.6  # The share of a side that must have its colour. A bright scene washes out the rest.


def is_upright_side(image: AnyArray, ends: AnyArray) -> AnyArray:
    """Whether a beam lies on a column of one colour, which goes on along a row, to one side only, from either end."""
    x = ends[:, 0].mean()
    columns = arrays.nearest(image, x + NEARBY[:, None], ends[0, 1] + ALONG_SIDE * (ends[1, 1] - ends[0, 1]))
    colours = columns.mean(axis=1)
    saturations = colours.max(axis=1) - colours.min(axis=1)
    column, colour = arrays.best_of(saturations, columns), arrays.best_of(saturations, colours)

    def share_in_colour(samples: AnyArray) -> AnyArray:
        is_alike = abs(samples - colour).max(axis=-1) < FLAT_SHARE * saturations.max()
        return is_alike.astype(np.float32).mean(axis=-1)

    rows = ends[:, 1, None, None] + NEARBY[:, None]
    arms = (arrays.nearest(image, x + way * ALONG_ARM, rows) for way in (-1, 1))
    leftward, rightward = (share_in_colour(arm).max(axis=1) for arm in arms)
    has_corner = abs(leftward - rightward).max() > MOSTLY
    return (saturations.max() > LEAST_SATURATION) & (share_in_colour(column) > MOSTLY) & has_corner


def are_drawn(chains: Sequence[Points], lights: Sequence[Float[np.ndarray, "points 3"]]) -> Bool[np.ndarray, " chains"]:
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


def _count_stretches(chain: Points) -> tuple[int, int, int]:
    """Those that run along a row, those that run along a column, and all."""
    across, down = np.abs(chain[STRETCH_POINTS:] - chain[:-STRETCH_POINTS]).T
    return int(np.sum(down < MOST_SLOPE * across)), int(np.sum(across < MOST_SLOPE * down)), len(across)
