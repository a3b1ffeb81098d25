"""Finding near copies among images."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from PIL import Image

from laser_jax.media.images import Pixels
from laser_jax.messages import progress

SIDE = 24
NEAR = 0.05  # The difference of two thumbnails, as a share of their own contrast.


def thumbnails(readers: Sequence[Callable[[], Pixels]]) -> np.ndarray:
    """Small grey squares."""

    def thumbnail(read: Callable[[], Pixels]) -> np.ndarray:
        pixels = read()
        grey = pixels @ np.full(pixels.shape[2], 1 / pixels.shape[2], np.float32)
        return np.asarray(Image.fromarray(grey.astype(np.float32)).resize((SIDE, SIDE), Image.Resampling.BOX))

    with ThreadPoolExecutor(4) as pool:
        return np.array(list(progress(pool.map(thumbnail, readers), "Comparing images", len(readers))))


def near_copies(images: Sequence[Callable[[], Pixels]], others: Sequence[Callable[[], Pixels]]) -> Iterator[np.ndarray]:
    """For each image, the indices of the others that look the same."""
    ours, theirs = (thumbnails(readers).reshape(-1, SIDE * SIDE) for readers in (images, others))
    for thumbnail in ours:
        yield np.flatnonzero(np.sqrt(np.mean((theirs - thumbnail) ** 2, axis=1)) <= NEAR * thumbnail.std())
