"""From a rough point to a fraction of a pixel."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Shaped

SIDE = 32
OFFSETS = np.arange(SIDE, dtype=np.float32) - (SIDE - 1) / 2

HeatMaps = Callable[[Float[Array, "n side side 3"]], Float[Array, "n side side"]]


def axes_towards(direction: Float[Array, "*n 2"]) -> Float[Array, "*n 2 2"]:
    """A window's x and y axes in the frame. Turned so that the beam runs down it, every end looks alike."""
    down = direction / jnp.sqrt(jnp.sum(direction**2, axis=-1, keepdims=True) + 1e-9)
    return jnp.stack([down[..., ::-1] * jnp.array([1, -1]), down], axis=-2)


def cut_window(
    image: Shaped[Array, "height width 3"], centre: Float[Array, "2"], axes: Float[Array, "2 2"]
) -> Float[Array, "side side 3"]:
    """Sample bilinearly, with black beyond the image."""
    height, width, _ = image.shape
    places = centre + OFFSETS[None, :, None] * axes[0] + OFFSETS[:, None, None] * axes[1]
    corners = jnp.floor(places) + np.array([[0, 0], [1, 0], [0, 1], [1, 1]], np.float32)[:, None, None]
    inside = corners.clip(0, np.array([width - 1, height - 1], np.float32))
    shares = (1 - jnp.abs(places - corners)) * (inside == corners)
    x, y = inside[..., 0].astype(jnp.int32), inside[..., 1].astype(jnp.int32)
    pixels = image.reshape(-1, 3).at[(y * width + x).ravel()].get(mode="promise_in_bounds", wrap_negative_indices=False)
    return jnp.sum(pixels.reshape(4, SIDE, SIDE, 3) * (shares[..., :1] * shares[..., 1:]), axis=0)


def soft_argmax(logits: Float[Array, "n side side"], radius: float) -> Float[Array, "n 2"]:
    """The heat map's centre of mass, within about `radius` of the window's centre."""
    fade = ((OFFSETS**2 + OFFSETS[:, None] ** 2) / radius**2) ** 2
    weights = jax.nn.softmax((logits - fade).reshape(len(logits), -1))
    weights = weights.reshape(logits.shape)
    return jnp.stack([weights.sum(axis=1) @ OFFSETS, weights.sum(axis=2) @ OFFSETS], axis=-1)


def loss(logits: Float[Array, "n side side"], offsets: Float[Array, "n 2"]) -> Float[Array, " n"]:
    """Cross-entropy finds the place, and the distance of the centre of mass sharpens it."""
    x, y = offsets[:, 0, None, None], offsets[:, 1, None, None]
    target = jax.nn.softmax(-((OFFSETS - x) ** 2 + (OFFSETS[:, None] - y) ** 2) / 2, axis=(1, 2))
    entropy = jnp.sum(target * (jnp.log(target + 1e-12) - jax.nn.log_softmax(logits, axis=(1, 2))), axis=(1, 2))
    miss = soft_argmax(logits, SIDE) - offsets
    return entropy / 2 + jnp.log1p(jnp.sqrt(jnp.sum(miss**2, axis=-1) + 1e-4))


def refine(
    heat_maps: HeatMaps, image: Shaped[Array, "height width 3"], points: Float[Array, "n 2"]
) -> Float[Array, "n 2"]:
    """Look twice, the second time from where the first look ended. Each look averages a window and its mirror image."""
    # The first look picks one peak out of the whole window, and the second measures it.
    for radius, sharpness in ((SIDE, 4), (5, 1)):
        inward = points[::-1] - points if len(points) == 2 else jnp.array([[0.0, 1.0]])
        axes = axes_towards(inward)
        windows = jnp.stack([cut_window(image, points[i], axes[i]) for i in range(len(points))]) / 255
        plain, mirrored = jnp.split(heat_maps(jnp.concatenate([windows, windows[:, :, ::-1]])), 2)
        logits = (plain + mirrored[:, :, ::-1]) / 2
        offsets = soft_argmax(sharpness * logits, radius)
        points = points + jnp.sum(offsets[:, :, None] * axes, axis=1)
    return points
