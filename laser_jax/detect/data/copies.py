"""Validation frames that are near copies of training frames."""

import numpy as np
from jaxtyping import Float
from scipy.spatial import KDTree, distance

from laser_jax.detect.data.frames import Frame
from laser_jax.detect.truth import Truth
from laser_jax.media import likeness

SAME_LABEL_PX = 3  # Two labels of one unmoved target differ by about this much.
DIRECTIONS = np.array([[np.cos(angle), np.sin(angle)] for angle in np.arange(8) * np.pi / 4])
NOWHERE = -1e9  # The extent of a frame without a target, which matches only its like.


def near_copies(train: list[Frame], val: list[Frame]) -> dict[str, str]:
    """The name of each validation frame that has a near copy in training, with that copy's.

    A fixed camera's frames all look alike, so a copy must have its target in the same place too.
    """
    if not (train and val):
        return {}
    train_extents, val_extents = (np.array([_extent(frame.truth) for frame in split]) for split in (train, val))
    # Only frames whose label has a match on the other side need to be read.
    ours, theirs = _with_a_match(val_extents, train_extents), _with_a_match(train_extents, val_extents)
    val_extents, train_extents = val_extents[ours], train_extents[theirs]

    def same_labels(rows: slice) -> np.ndarray:
        return distance.cdist(val_extents[rows], train_extents, "chebyshev") <= SAME_LABEL_PX

    copies = likeness.near_copies([val[i].read for i in ours], [train[i].read for i in theirs], same_labels)
    return {val[ours[row]].name: train[theirs[column]].name for row, column in copies.items()}


def _extent(truth: Truth) -> Float[np.ndarray, " directions"]:
    """How far the shapes reach in each of eight directions. It does not depend on the order of their points."""
    if not truth.present:
        return np.full(len(DIRECTIONS), NOWHERE)
    return (np.concatenate([shape.points for shape in truth.shapes]) @ DIRECTIONS.T).max(axis=0)


def _with_a_match(extents: np.ndarray, others: np.ndarray) -> np.ndarray:
    tree = KDTree(np.unique(others, axis=0))
    nearest, _ = tree.query(extents, p=np.inf, distance_upper_bound=SAME_LABEL_PX)
    return np.flatnonzero(np.isfinite(nearest))
