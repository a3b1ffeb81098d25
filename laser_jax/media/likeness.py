"""Comparing images by small thumbnails."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from jaxtyping import Float
from PIL import Image

from laser_jax.media.images import Pixels
from laser_jax.messages import progress

Readers = Sequence[Callable[[], Pixels]]

SIDE = 24  # Of a thumbnail. At this size, noise and compression have averaged out.
NEAR = 0.05  # The difference of two thumbnails, as a share of their own contrast.
BLOCK = 128  # How many images are compared with all the others at once, which bounds the memory.


def thumbnails(readers: Readers) -> Float[np.ndarray, "images side side"]:
    """Small grey squares."""

    def thumbnail(read: Callable[[], Pixels]) -> np.ndarray:
        pixels = read()
        grey = pixels @ np.full(pixels.shape[2], 1 / pixels.shape[2], np.float32)
        return np.asarray(Image.fromarray(grey.astype(np.float32)).resize((SIDE, SIDE), Image.Resampling.BOX))

    with ThreadPoolExecutor(4) as pool:
        small = list(progress(pool.map(thumbnail, readers), "Comparing images", len(readers)))
    return np.reshape(small, (-1, SIDE, SIDE))


def edge_sketches(readers: Readers) -> Float[np.ndarray, "images edges"]:
    """Unit vectors whose dot product tells whether two images show one scene, whatever their exposure."""
    small = thumbnails(readers)
    edges = np.hstack([np.diff(small, axis=axis).reshape(len(small), -1) for axis in (1, 2)])
    return edges / (np.linalg.norm(edges, axis=1, keepdims=True) + 1e-9)


def near_copies(
    images: Readers, others: Readers, may_match: Callable[[slice], np.ndarray] | None = None
) -> dict[int, int]:
    """For each image that looks the same as one of the others, the index of the closest.

    `may_match` rules pairs out: given a slice of the images, it gives a row of booleans for each, one for each other.
    Each image is read once, and pairs cost only a matrix product, which is small beside that.
    """
    if not (images and others):
        return {}
    ours, theirs = (thumbnails(readers).reshape(-1, SIDE * SIDE).astype(float) for readers in (images, others))
    their_squares = np.sum(theirs**2, axis=1)
    copies: dict[int, int] = {}
    for start in range(0, len(ours), BLOCK):
        rows = slice(start, start + BLOCK)
        distances = their_squares - 2 * ours[rows] @ theirs.T  # Squared, less a constant in each row.
        if may_match:
            distances[~may_match(rows)] = np.inf
        closest = distances.argmin(axis=1)
        differences = np.sqrt(np.mean((theirs[closest] - ours[rows]) ** 2, axis=1))
        near = np.isfinite(distances.min(axis=1)) & (differences <= NEAR * ours[rows].std(axis=1))
        copies |= {start + int(row): int(closest[row]) for row in np.flatnonzero(near)}
    return copies
