"""Operations that work on numpy and JAX arrays alike.

Prediction decodes a net's maps in numpy, where a new frame size costs no compilation. An export traces the very same
code in JAX. That code takes `xp = namespace(array)` in place of `np`, and uses these functions where the two differ.
"""

from typing import Any

import cv2
import jax
import numpy as np

AnyArray = Any  # A numpy array, a JAX array or a tracer.


def namespace(array: AnyArray) -> Any:
    return array.__array_namespace__()


def sigmoid(logits: AnyArray) -> AnyArray:
    return 0.5 + 0.5 * namespace(logits).tanh(logits / 2)


def top_k(values: AnyArray, count: int) -> AnyArray:
    """The indices of the largest values, largest first."""
    if not isinstance(values, np.ndarray):
        return jax.lax.top_k(values, count)[1]
    largest = np.argpartition(-values, count - 1)[:count]
    return largest[np.argsort(-values[largest], kind="stable")]


def best_of(scores: AnyArray, values: AnyArray) -> AnyArray:
    """`values[scores.argmax()]`, written as a sum because `argmax` does not survive export. The last of a tie wins."""
    xp = namespace(scores)
    order = np.arange(len(scores), dtype=np.float32)
    is_best = order == xp.where(scores == scores.max(), order, -1).max()
    return (is_best.astype(np.float32) @ values.reshape(len(scores), -1)).reshape(values.shape[1:])


def rows_at(table: AnyArray, index: AnyArray) -> AnyArray:
    if isinstance(table, np.ndarray) and isinstance(index, np.ndarray):
        return table.take(index, axis=0)
    # JAX's own checks of the bounds would not survive export.
    return jax.numpy.asarray(table).at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def pixels_at(image: AnyArray, x: AnyArray, y: AnyArray) -> AnyArray:
    """The pixels of an image of height × width × channels at whole-numbered places, with zeros beyond the image."""
    height, width, channels = image.shape
    column, row = x.clip(0, width - 1), y.clip(0, height - 1)
    index = (row.astype(np.int32) * width + column.astype(np.int32)).ravel()
    found = rows_at(image.reshape(-1, channels), index)
    inside = ((column == x) & (row == y)).astype(np.float32)
    return found.reshape(*inside.shape, channels) * inside[..., None]


def bilinear(image: AnyArray, places: AnyArray) -> AnyArray:
    """Sample an image of height × width × channels at x and y, fading to zero beyond it."""
    xp = namespace(places)
    x, y = places[..., 0], places[..., 1]
    left, top = xp.floor(x), xp.floor(y)
    rightward, downward = (x - left)[..., None], (y - top)[..., None]
    upper = pixels_at(image, left, top) * (1 - rightward) + pixels_at(image, left + 1, top) * rightward
    lower = pixels_at(image, left, top + 1) * (1 - rightward) + pixels_at(image, left + 1, top + 1) * rightward
    return upper * (1 - downward) + lower * downward


def interpolated(image: AnyArray, places: AnyArray) -> AnyArray:
    """The same for places that are known to lie within the image, which is quicker."""
    height, width, channels = image.shape
    xp = namespace(places)
    x, y = places[..., 0].ravel(), places[..., 1].ravel()
    left, top = xp.minimum(xp.floor(x), max(0, width - 2)), xp.minimum(xp.floor(y), max(0, height - 2))
    rightward, downward = (x - left)[:, None], (y - top)[:, None]
    first = top.astype(np.int32) * width + left.astype(np.int32)
    pixels, right, below = image.reshape(-1, channels), min(1, width - 1), min(1, height - 1) * width
    upper = rows_at(pixels, first) * (1 - rightward) + rows_at(pixels, first + right) * rightward
    lower = rows_at(pixels, first + below) * (1 - rightward) + rows_at(pixels, first + below + right) * rightward
    return (upper * (1 - downward) + lower * downward).reshape(*places.shape[:-1], channels)


def padded(image: AnyArray, before: int, below: int, right: int, fill: float = 0) -> AnyArray:
    """A map or an RGB image with a border. `before` is its width both above and on the left."""
    if isinstance(image, np.ndarray):  # Several times as quick as numpy's.
        return cv2.copyMakeBorder(image, before, below, before, right, cv2.BORDER_CONSTANT, value=(fill,) * 3)
    return jax.numpy.pad(image, ((before, below), (before, right), (0, 0))[: image.ndim], constant_values=fill)


def neighbourhood_max(values: AnyArray) -> AnyArray:
    """The largest of each cell and its eight neighbours."""
    xp = namespace(values)
    framed = padded(values, 1, 1, 1, fill=-1e4)
    tall = xp.maximum(xp.maximum(framed[:-2], framed[1:-1]), framed[2:])
    return xp.maximum(xp.maximum(tall[:, :-2], tall[:, 1:-1]), tall[:, 2:])


def norm(vectors: AnyArray) -> AnyArray:
    """The length along the last axis. It is never quite zero, so it is safe to divide by and to differentiate."""
    return namespace(vectors).sqrt((vectors**2).sum(axis=-1) + 1e-6)
