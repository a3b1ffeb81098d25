"""A strip: the pixels along a curve, straightened so that each row cuts across it."""

from typing import Any

import cv2
import numpy as np
from jaxtyping import Float, Shaped

MOST_ROWS = 32_000  # OpenCV remaps no more at once.


def places(centres: Any, spans: Any, across: Float[np.ndarray, " samples"]) -> Any:
    """The x and y of each sample, which lies `across` spans from its row's centre: rows × samples × 2, numpy or JAX."""
    return centres[..., None, :] + across[:, None] * spans[..., None, :]


def cut(
    image: Shaped[np.ndarray, "height width *channels"],
    centres: Float[np.ndarray, "rows 2"],
    spans: Float[np.ndarray, "rows 2"],
    across: Float[np.ndarray, " samples"],
) -> Shaped[np.ndarray, "rows samples *channels"]:
    """The image at those places, interpolated and in its own type. Beyond its border, it keeps the border's values."""
    # One product for each axis is several times quicker than broadcasting over rows of two.
    basis = np.array([np.ones_like(across), across], np.float32)
    x, y = (np.column_stack([centres[:, axis], spans[:, axis]]).astype(np.float32) @ basis for axis in (0, 1))
    parts = [slice(start, start + MOST_ROWS) for start in range(0, len(x), MOST_ROWS)]
    return np.concatenate(
        [cv2.remap(image, x[part], y[part], cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE) for part in parts]
    )


def along(image: np.ndarray, points: Float[np.ndarray, "rows 2"]) -> np.ndarray:
    """The image at these points: a strip that is one sample wide."""
    return cut(image, points, 0 * points, np.zeros(1))[:, 0]
