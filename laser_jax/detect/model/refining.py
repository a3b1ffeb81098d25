"""From a rough point to a fraction of a pixel, by a heat map of a small window around it."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from laser_jax.detect import arrays
from laser_jax.detect.arrays import AnyArray

SIDE = 32  # Of the window, in pixels.
OFFSETS = np.arange(SIDE, dtype=np.float32) - (SIDE - 1) / 2  # Of a window's pixels from its centre.
# The radius in pixels and the sharpness of each look. The first picks one peak, and the second measures it.
LOOKS = ((SIDE, 4), (5, 1))


def axes_towards(direction: AnyArray) -> AnyArray:
    """A window's x and y axes in the frame. Turned so that the beam runs down it, every end looks alike."""
    down = direction / arrays.norm(direction)[..., None]
    right = down @ np.array([[0, -1], [1, 0]], np.float32)
    return arrays.namespace(down).stack([right, down], axis=-2)


def window_places(centres: AnyArray, axes: AnyArray) -> AnyArray:
    """The x and y of each pixel of turned windows: any × side × side × 2."""
    rightward, downward = axes[..., None, None, 0, :], axes[..., None, None, 1, :]
    return centres[..., None, None, :] + OFFSETS[:, None] * rightward + OFFSETS[:, None, None] * downward


def cut_windows(image: AnyArray, centres: AnyArray, axes: AnyArray) -> AnyArray:
    """With black beyond the image."""
    return arrays.bilinear(image, window_places(centres, axes))


def soft_argmax(logits: AnyArray, radius: float) -> AnyArray:
    """Each heat map's centre of mass as x and y from its centre, counting what lies within about `radius` of that."""
    xp = arrays.namespace(logits)
    faded = logits - ((OFFSETS**2 + OFFSETS[:, None] ** 2) / radius**2) ** 2
    weights = xp.exp(faded - faded.max(axis=(1, 2), keepdims=True))
    weights = weights / weights.sum(axis=(1, 2), keepdims=True)
    return xp.stack([weights.sum(axis=1) @ OFFSETS, weights.sum(axis=2) @ OFFSETS], axis=-1)


def loss(logits: Float[Array, "n side side"], offsets: Float[Array, "n 2"]) -> Float[Array, " n"]:
    """KL(target ‖ softmax(logits)) / 2 + log(1 + ‖soft_argmax(logits) - offset‖).

    The target is a Gaussian of 1 px around the true offset. The first term finds the place, and the second sharpens
    it, as in Nibali et al., "Numerical Coordinate Regression with Convolutional Neural Networks" (2018).
    """
    x, y = offsets[:, 0, None, None], offsets[:, 1, None, None]
    target = jax.nn.softmax(-((OFFSETS - x) ** 2 + (OFFSETS[:, None] - y) ** 2) / 2, axis=(1, 2))
    divergence = jnp.sum(target * (jnp.log(target + 1e-12) - jax.nn.log_softmax(logits, axis=(1, 2))), axis=(1, 2))
    miss = soft_argmax(logits, SIDE) - offsets
    return divergence / 2 + jnp.log1p(jnp.sqrt(jnp.sum(miss**2, axis=-1) + 1e-4))


def refine(
    close_up: Callable[[AnyArray], AnyArray],
    image: AnyArray,
    points: AnyArray,
    inward: Callable[[AnyArray], AnyArray],
) -> AnyArray:
    """Look twice, the second time from where the first look ended. `inward` gives each window's downward direction."""
    xp = arrays.namespace(points)
    for radius, sharpness in LOOKS:
        axes = axes_towards(inward(points))
        windows = cut_windows(image, points, axes)
        # The mean of a window and its mirror image has no bias to either side.
        logits = xp.asarray(close_up(xp.concatenate([windows, windows[:, :, ::-1]])))
        plain, mirrored = logits[: len(points)], logits[len(points) :]
        offsets = soft_argmax(sharpness * (plain + mirrored[:, :, ::-1]) / 2, radius)
        points = points + (offsets[:, :, None] * axes).sum(axis=1)
    return points
