"""Possible beams or spots in a frame, and the evidence by which one of them is chosen."""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from laser_jax.detect import arrays
from laser_jax.detect.arrays import AnyArray
from laser_jax.detect.model.scanning import NOTHING_LOGIT, Maps

NEIGHBOURS = np.array([(x, y) for y in (-1, 0, 1) for x in (-1, 0, 1)], np.float32)
# A peak's strength is STRONGEST · tanh(log-odds / SQUASHING_LOG_ODDS), so that no peak outweighs all other evidence.
STRONGEST, SQUASHING_LOG_ODDS = 4, 16


class Weight(NamedTuple):
    """What one piece of evidence counts for, before any fitting."""

    choice: float  # In choosing among a frame's candidates.
    presence: float  # In the log-odds that the chosen one is a target.


@dataclasses.dataclass(frozen=True)
class Candidates:
    points: AnyArray  # Candidates × points × 2, in pixels of the frame.
    evidence: AnyArray  # Candidates × pieces of evidence, in the order of the target's weights.


def prior(weights: Mapping[str, Weight]) -> Float[np.ndarray, "2 evidence"]:
    return np.array(list(weights.values()), np.float32).T


def peaks(maps: Maps, channel: int, count: int) -> tuple[AnyArray, AnyArray]:
    """A map's strongest local peaks: each one's centre of mass as x and y in cells, and its strength.

    The strength comes from the summed odds of the peak's 3 × 3 cells.
    """
    xp = arrays.namespace(maps.values)
    logits = xp.where(maps.outside(), NOTHING_LOGIT, maps.values[..., channel]).clip(NOTHING_LOGIT, -NOTHING_LOGIT)
    odds = xp.exp(logits)
    padded = arrays.padded(odds, 1, 1, 1)
    tall = padded[:-2] + padded[1:-1] + padded[2:]
    mass = tall[:, :-2] + tall[:, 1:-1] + tall[:, 2:]
    peak_mass = xp.where(logits == arrays.neighbourhood_max(logits), mass, 0).ravel()
    # A tiny frame may have fewer cells than `count`.
    with_spares = xp.concatenate([peak_mass, np.full(count, -1, np.float32)])
    index = xp.minimum(arrays.top_k(with_spares, count), logits.size - 1)

    columns = logits.shape[1]
    row = xp.floor((index.astype(np.float32) + 0.5) / columns)
    around = xp.stack([index.astype(np.float32) - row * columns, row], axis=-1)[:, None] + NEIGHBOURS
    weights = arrays.pixels_at(odds[..., None], around[..., 0], around[..., 1])
    total = weights.sum(axis=1)
    centres = (weights * around).sum(axis=1) / total
    return centres, STRONGEST * xp.tanh(xp.log(total[:, 0]) / SQUASHING_LOG_ODDS)
