"""Both ends of a beam have one laser's colour. The net's maps hold no colour, so it may pair a laser with a rail."""

import numpy as np

from laser_jax.detect import arrays, refining
from laser_jax.detect.arrays import AnyArray

# Where each end is sampled, in pixels: along the beam, and across it. The outermost two are its surroundings.
INWARD = np.arange(8, 40, 6, dtype=np.float32)
ACROSS = np.array([-18, -6, -4, -2, 0, 2, 4, 6, 18], np.float32)
CLEAR_TINT_LEVELS = 3  # An end with this much colour has half of its say.
CLASH_WEIGHT = 8.0  # What clear and opposite colours take from a candidate's score.


def clash(image: AnyArray, ends: AnyArray) -> AnyArray:
    """For candidates × 2 ends × x and y: 0 where the hues are less than a quarter turn apart, and more beyond that."""
    axes = refining.axes_towards(ends[:, ::-1] - ends)
    across, inward = axes[:, :, 0, None, None], axes[:, :, 1, None, None]
    places = ends[:, :, None, None] + ACROSS[:, None, None] * across + INWARD[:, None] * inward
    places = places.reshape(-1, len(ACROSS), len(INWARD), 2)
    profiles = arrays.nearest(image, places[..., 0], places[..., 1]).mean(axis=2)

    added = profiles[:, 1:-1].mean(axis=1) - (profiles[:, 0] + profiles[:, -1]) / 2
    tints = added - added.mean(axis=1, keepdims=True)
    hues = (tints / (arrays.norm(tints)[:, None] + CLEAR_TINT_LEVELS)).reshape(len(ends), 2, 3)
    agreement = (hues[:, 0] * hues[:, 1]).sum(axis=1)
    return CLASH_WEIGHT * arrays.namespace(places).maximum(-agreement, 0)
