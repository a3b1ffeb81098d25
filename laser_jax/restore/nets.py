"""The restoration nets, by their names in a config."""

import dataclasses
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Int

from laser_jax.messages import UserError
from laser_jax.models import modules
from laser_jax.models.card import Card
from laser_jax.models.layers import depth_to_space, space_to_depth
from laser_jax.restore import geometry, resizing, symmetry, winograd
from laser_jax.restore.chains import Chain, Images, Srcnn, with_border
from laser_jax.restore.preparation import Preparation

INPUT_GAIN = 4.0  # Photographs in 0..1 have a standard deviation of about a quarter.
RESIDUAL_GAIN = 1 / 8  # The change that a net makes is small beside the image.


class ResNet(nn.Module):
    """EDSR's residual blocks (Lim et al., 2017), which work at low resolution on pixels moved into channels.

    For super-resolution, `block` is the scale, so that they work on the small image's own grid.
    """

    outputs: int
    block: int = 2
    width: int = 32
    depth: int = 4
    scale: int = 1  # Above 1, the net takes the small image.
    dtype: Any = jnp.float32

    @property
    def receptive_radius(self) -> int:
        """A block for each convolution, and one for a pixel's place in its own block."""
        return (2 * self.depth + 3) * self.block

    @nn.compact
    def __call__(self, images: Images, train: bool = False, box: Int[Array, "2 2"] | None = None) -> Images:
        """In prediction, the image may be only the rows and columns from box[0] to box[1]. Each layer then sees zeros
        beyond them, as it did beyond a patch in training. A mirror image there would make noise look like detail.
        """
        _, height, width, inputs = images.shape
        padded = jnp.pad(images, ((0, 0), (0, -height % self.block), (0, -width % self.block), (0, 0)), mode="edge")

        def boxed(features: Array) -> Array:
            return features if box is None else with_border(features, box // self.block, zeros=True)

        # The first and last layers stay in float32: bfloat16 can't tell 256 levels apart.
        x = nn.Conv(self.width, (3, 3), name="Conv_0")(boxed(INPUT_GAIN * (space_to_depth(padded, self.block) - 0.5)))
        in_tiles = train and self.dtype == jnp.float32 and winograd.is_faster(x)

        def conv(number: int, features: int, kernel_init: Any, dtype: Any) -> nn.Module:
            if in_tiles:
                return winograd.Conv(features, kernel_init, name=f"Conv_{number}")
            return nn.Conv(features, (3, 3), kernel_init=kernel_init, dtype=dtype, name=f"Conv_{number}")

        # Each branch ends in zeros, so the net starts as the identity.
        random, zeros = nn.initializers.lecun_normal(), nn.initializers.zeros
        if in_tiles:
            x = winograd.to_tiles(x)
        for index in range(self.depth):
            inner = nn.relu(conv(2 * index + 1, self.width, random, self.dtype)(boxed(x)))
            x = x + conv(2 * index + 2, self.width, zeros, self.dtype)(boxed(inner))
        factor = self.block * self.scale
        residual = conv(2 * self.depth + 1, self.outputs * factor**2, zeros, jnp.float32)(boxed(x))
        if in_tiles:
            residual = winograd.from_tiles(residual)
        residual = depth_to_space(residual, factor)[:, : height * self.scale, : width * self.scale]

        baseline = images if inputs <= self.outputs else images.mean(axis=-1, keepdims=True)
        if self.scale > 1:
            baseline = jax.vmap(lambda image: resizing.enlarged(image, self.scale))(baseline)
        return baseline + RESIDUAL_GAIN * residual


MODELS: dict[str, type[nn.Module]] = {"chain": Chain, "srcnn": Srcnn, "resnet": ResNet}


def build(card: Card, dtype: Any = jnp.float32) -> nn.Module:
    """A net that enlarges by itself is offered `scale`, besides `outputs` and `dtype`."""
    preparation = Preparation(**card.settings["preparation"])
    offered = {"outputs": preparation.outputs, "dtype": dtype}
    if not preparation.upsample:
        offered["scale"] = preparation.scale
    elif "scale" not in card.model and "scale" in _required_fields(modules.find(MODELS, card.model["name"])):
        raise UserError(f"{card.model['name']} needs a scale. If it takes the small image, set data.upsample=False.")
    return modules.build(MODELS, card.model, **offered)


def default_block(preparation: Preparation) -> int:
    """The small image's own grid for super-resolution, and otherwise half the resolution."""
    return 1 if preparation.net_scale > 1 else max(2, preparation.scale)


def block_size(net: nn.Module) -> int:
    """The side of the squares that a net moves into channels. In a user's net, `block` may mean anything."""
    return net.block if isinstance(net, ResNet) else 1


def blocks_to_tie(net: nn.Module) -> tuple[int, int] | None:
    """The sides of the blocks that a net reads and writes, if `symmetry` can tie its weights."""
    if type(net) is ResNet and net.width % symmetry.ORIENTATIONS == 0:
        return net.block, net.block * net.scale
    return None


def geometry_of(net: nn.Module, preparation: Preparation) -> geometry.Geometry:
    """The built-in nets take any size, and need no tracing to show it."""
    if type(net) in MODELS.values():
        return geometry.Geometry(multiple=1, border=net.border if isinstance(net, Chain) else 0)
    return geometry.measure(net, preparation)


def _required_fields(kind: type[nn.Module]) -> set[str]:
    return {field.name for field in dataclasses.fields(kind) if field.default is dataclasses.MISSING}
