"""The heat-map detector's networks."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from laser_jax.training.layers import depth_to_space, space_to_depth

he_normal = nn.initializers.he_normal()


class Stem(nn.Module):
    """Turns each block of pixels into features.

    A laser is a small departure from its surroundings, mostly in colour. Taking the local mean away and stretching
    colour loses nothing, and puts that departure on a scale where plain SGD learns quickly.
    """

    features: int
    block: int
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, images: Float[Array, "batch height width 3"]) -> Float[Array, "batch rows columns features"]:
        area = self.block**2
        kernel = self.param("kernel", he_normal, (area * 3, self.features)).reshape(area, 3, -1)
        kernel = 12 * kernel - 8 * kernel.mean(axis=1, keepdims=True)
        # One product gives both the features and each block's mean colour.
        means = np.tile(np.eye(3, dtype=np.float32) / area, (area, 1))
        both = space_to_depth(images, self.block) @ jnp.concatenate([kernel.reshape(area * 3, -1), means], axis=1)
        local = _box_blur(both[..., -3:])
        level = self.param("level", nn.initializers.normal(0.3), (3, self.features))
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        return nn.relu(both[..., :-3] + local @ (level - kernel.sum(axis=0)) + bias).astype(self.dtype)


class UNet(nn.Module):
    """Maps at 1/`stride` of the frame's size, each cell of which sees some 40 cells across."""

    outputs: int
    stride: int = 8
    widths: tuple[int, ...] = (24, 32, 48)
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, images: Float[Array, "batch height width 3"]) -> Float[Array, "batch rows columns outputs"]:
        def conv(x: Array, width: int, size: int = 3, dilation: int = 1) -> Array:
            return nn.Conv(width, (size, size), kernel_dilation=dilation, kernel_init=he_normal, dtype=self.dtype)(x)

        def dense(x: Array, width: int) -> Array:
            return nn.Dense(width, kernel_init=he_normal, dtype=self.dtype)(x)

        x = Stem(16, self.stride // 2, self.dtype)(images)
        skips = []
        for width in self.widths:
            x = nn.relu(conv(nn.relu(dense(space_to_depth(x, 2), width)), width))
            skips.append(x)
        for dilation in (2, 1):
            x = x + nn.relu(conv(x, x.shape[-1], dilation=dilation)) / 2
        for skip in skips[-2::-1]:
            width = skip.shape[-1]
            x = nn.relu(conv((skip + depth_to_space(dense(x, 4 * width), 2)) / 2, width))
        return nn.Dense(self.outputs, kernel_init=nn.initializers.normal(0.01))(x.astype(jnp.float32))


class Refiner(nn.Module):
    """A heat map at full resolution, for a small window around a rough point."""

    width: int = 24
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, windows: Float[Array, "batch side side 3"]) -> Float[Array, "batch side side"]:
        x = Stem(self.width, 2, self.dtype)(windows)
        for dilation in (1, 2, 1):
            conv = nn.Conv(self.width, (3, 3), kernel_dilation=dilation, kernel_init=he_normal, dtype=self.dtype)
            x = x + nn.relu(conv(x)) / 2
        return depth_to_space(nn.Dense(4, kernel_init=nn.initializers.normal(0.01))(x.astype(jnp.float32)), 2)[..., 0]


def _box_blur(x: Float[Array, "batch rows columns channels"]) -> Float[Array, "batch rows columns channels"]:
    """The mean of 5 × 5 cells. The edge is mirrored, or it would stand out as a line."""
    _, rows, columns, _ = x.shape
    x = jnp.pad(jax.lax.stop_gradient(x), ((0, 0), (2, 2), (2, 2), (0, 0)), mode="symmetric")
    x = sum((x[:, i : i + rows] for i in range(1, 5)), x[:, :rows])
    return sum((x[:, :, i : i + columns] for i in range(1, 5)), x[:, :, :columns]) / 25


MODELS: dict[str, type[nn.Module]] = {"unet": UNet}
