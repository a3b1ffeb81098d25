"""The restoration nets, by their names in a config."""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp

from laser_jax.models.layers import depth_to_space, space_to_depth
from laser_jax.restore.chains import Chain, Images, Srcnn


class ResNet(nn.Module):
    """Residual blocks on pixels folded into channels. For super-resolution that is the small image's own grid."""

    outputs: int
    block: int = 2
    width: int = 32
    depth: int = 4
    dtype: Any = jnp.float32

    @property
    def reach(self) -> int:
        return (2 * self.depth + 3) * self.block

    @nn.compact
    def __call__(self, images: Images) -> Images:
        _, height, width, inputs = images.shape
        padded = jnp.pad(images, ((0, 0), (0, -height % self.block), (0, -width % self.block), (0, 0)), mode="edge")
        # The first and last layers stay in float32: bfloat16 can't tell 256 levels apart.
        x = nn.Conv(self.width, (3, 3))(4 * space_to_depth(padded, self.block) - 2)
        for _ in range(self.depth):
            inner = nn.relu(nn.Conv(self.width, (3, 3), dtype=self.dtype)(x))
            x = x + nn.Conv(self.width, (3, 3), kernel_init=nn.initializers.zeros, dtype=self.dtype)(inner)
        change = nn.Conv(self.outputs * self.block**2, (3, 3), kernel_init=nn.initializers.zeros)(x)
        start = images if inputs <= self.outputs else images.mean(axis=-1, keepdims=True)
        return start + depth_to_space(change, self.block)[:, :height, :width] / 8


def block_size(net: nn.Module) -> int:
    """The side of the squares that a net moves into channels. In a user's net, `block` may mean anything."""
    return net.block if isinstance(net, ResNet) else 1


MODELS: dict[str, type[nn.Module]] = {"chain": Chain, "srcnn": Srcnn, "resnet": ResNet}
