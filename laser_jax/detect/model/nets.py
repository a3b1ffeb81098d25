"""The heat-map detector's networks.

They change resolution by `space_to_depth` or `depth_to_space` and a dense layer. They have no normalisation layers, so
what joins a skip connection is halved, which keeps the activations from growing with depth.
"""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from laser_jax.messages import UserError
from laser_jax.models.layers import depth_to_space, space_to_depth

he_normal = nn.initializers.he_normal()

# How much `Stem` amplifies a pixel's departure from its surroundings, in brightness and in colour.
BRIGHTNESS_GAIN, COLOUR_GAIN = 4, 12
SURROUND_CELLS = 5  # The side of the square whose mean counts as those surroundings.
UNET_STEM_WIDTH = 16

# A net's last layer starts near zero, so that its maps start at the target's `initial_maps`.
near_zero = nn.initializers.normal(0.01)


class Stem(nn.Module):
    """Turns each block of pixels into features.

    A laser is a small departure from its surroundings, mostly in colour. Taking the local mean away and stretching
    colour loses nothing, and puts that departure on a scale where plain SGD learns quickly.

        features = relu((pixels - surroundings) · kernel + surroundings · level + bias)
    """

    features: int
    block: int
    dtype: Any = jnp.float32
    # Amplifies the colour of the surroundings too. Some cameras smear a line's colour over all of them.
    colour_gain: float = 1

    @nn.compact
    def __call__(self, images: Float[Array, "batch height width 3"]) -> Float[Array, "batch rows columns features"]:
        area = self.block**2
        kernel = self.param("kernel", he_normal, (area * 3, self.features)).reshape(area, 3, -1)
        kernel = _amplified(kernel, BRIGHTNESS_GAIN, COLOUR_GAIN)
        # One product gives both the features and each block's mean colour.
        means = np.tile(np.eye(3, dtype=np.float32) / area, (area, 1))
        both = space_to_depth(images, self.block) @ jnp.concatenate([kernel.reshape(area * 3, -1), means], axis=1)
        projected, block_means = both[..., :-3], both[..., -3:]
        surroundings = _box_blur(block_means)
        level = _amplified(self.param("level", nn.initializers.normal(0.3), (3, self.features)), 1, self.colour_gain)
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        return nn.relu(projected + surroundings @ (level - kernel.sum(axis=0)) + bias).astype(self.dtype)


class Proposer(nn.Module):
    """A tiny U-Net that sees a frame at 1/`reduction` of its size, and gives maps at a quarter of that.

    It only has to miss nothing, as the reader has the verdict. So it spends next to nothing on its finest level.
    """

    outputs: int
    widths: tuple[int, ...] = (24, 32, 48, 64)  # At strides of 4, 8, 16 and so on.
    reduction: int = 2
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, images: Float[Array, "batch height width 3"]) -> Float[Array, "batch rows columns outputs"]:
        def residual(x: Array) -> Array:
            return x + nn.relu(nn.Conv(x.shape[-1], (3, 3), kernel_init=he_normal, dtype=self.dtype)(x)) / 2

        def dense(x: Array, width: int) -> Array:
            return nn.Dense(width, kernel_init=he_normal, dtype=self.dtype)(x)

        if not 2 <= len(self.widths) <= 4 or self.reduction not in (1, 2):
            raise UserError("The proposer takes two to four model.widths, and a model.reduction of 1 or 2.")
        area = 4 * 4
        contrast = contrast_kernel(self.param("kernel", he_normal, (area * 3, self.widths[0])), area)
        level = _amplified(self.param("level", nn.initializers.normal(0.3), (3, self.widths[0])), 1, COLOUR_GAIN / 2)
        bias = self.param("bias", nn.initializers.zeros, (self.widths[0],))
        # The finest level is kept in blocks of 2 × 2 cells throughout, and only the maps are moved apart.
        blocks = space_to_depth(space_to_depth(images, 4), 2)
        fine = nn.relu(blocks.reshape(-1, area * 3) @ (contrast[:, :-3] + contrast[:, -3:] @ level) + bias)
        fine = fine.reshape(*blocks.shape[:3], -1).astype(self.dtype)
        skips = [nn.relu(dense(fine, self.widths[1]))]
        for width in self.widths[2:]:
            skips.append(residual(nn.relu(dense(space_to_depth(skips[-1], 2), width))))
        x = skips.pop() if len(skips) > 1 else residual(skips.pop())
        for skip in reversed(skips):
            x = residual(skip + depth_to_space(dense(x, 4 * skip.shape[-1]), 2) / 2)
        x = nn.relu(fine + dense(x, 4 * self.widths[0]))
        return depth_to_space(nn.Dense(4 * self.outputs, kernel_init=near_zero)(x.astype(jnp.float32)), 2)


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

        x = Stem(UNET_STEM_WIDTH, self.stride // 2, self.dtype)(images)
        skips = []
        for width in self.widths:
            x = nn.relu(conv(nn.relu(dense(space_to_depth(x, 2), width)), width))
            skips.append(x)
        for dilation in (2, 1):
            x = x + nn.relu(conv(x, x.shape[-1], dilation=dilation)) / 2
        for skip in reversed(skips[:-1]):
            width = skip.shape[-1]
            x = nn.relu(conv((skip + depth_to_space(dense(x, 4 * width), 2)) / 2, width))
        return nn.Dense(self.outputs, kernel_init=near_zero)(x.astype(jnp.float32))


class ResidualUNet(nn.Module):
    """Maps at a quarter of the frame's size, with more depth and a wider view than `UNet`.

    Nearly all of its work is done at the coarser levels, where it is cheap. They decide what is a laser, and the
    finest level only says exactly where.
    """

    outputs: int
    widths: tuple[int, ...] = (32, 48, 64, 96)  # At strides of 4, 8, 16 and so on.
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, images: Float[Array, "batch height width 3"]) -> Float[Array, "batch rows columns outputs"]:
        def conv(x: Array, width: int) -> Array:
            return nn.relu(nn.Conv(width, (3, 3), kernel_init=he_normal, dtype=self.dtype)(x))

        def residual(x: Array) -> Array:
            return x + conv(x, x.shape[-1]) / 2

        def dense(x: Array, width: int) -> Array:
            return nn.Dense(width, dtype=self.dtype)(x)

        x = Stem(self.widths[0], 4, self.dtype, colour_gain=COLOUR_GAIN)(images)
        skips = [x]
        for width in self.widths[1:]:
            x = residual(nn.relu(dense(space_to_depth(x, 2), width)))
            skips.append(x)
        x = residual(x)
        for skip in reversed(skips[1:-1]):
            x = residual(skip + depth_to_space(dense(x, 4 * skip.shape[-1]), 2) / 2)
        x = nn.relu(skips[0] + depth_to_space(dense(x, 4 * self.widths[0]), 2) / 2)
        x = conv(x, self.widths[0] // 2)
        return nn.Dense(self.outputs, kernel_init=near_zero)(x.astype(jnp.float32))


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
        logits = nn.Dense(2 * 2, kernel_init=near_zero)(x.astype(jnp.float32))  # One for each pixel of a block.
        return depth_to_space(logits, 2)[..., 0]


def contrast_kernel(kernel: Float[Array, "inputs features"], pixel_count: int) -> Float[Array, "inputs features+3"]:
    """A kernel for the amplified departure of some pixels from their mean, with three columns that give that mean."""
    by_pixel = _amplified(kernel.reshape(pixel_count, 3, -1), BRIGHTNESS_GAIN, COLOUR_GAIN)
    means = np.tile(np.eye(3, dtype=np.float32) / pixel_count, (pixel_count, 1))
    return jnp.concatenate([(by_pixel - by_pixel.mean(axis=0)).reshape(kernel.shape), means], axis=1)


def mean_pooled(images: Float[Array, "batch height width 3"], size: int) -> Float[Array, "batch rows columns 3"]:
    tall = sum((images[:, start::size] for start in range(1, size)), images[:, ::size])
    return sum((tall[:, :, start::size] for start in range(1, size)), tall[:, :, ::size]) / size**2


def _amplified(kernel: Float[Array, "*pixels 3 features"], brightness_gain: float, colour_gain: float) -> Array:
    """The same as scaling the brightness and the colour of the kernel's input, at none of the cost."""
    brightness = kernel.mean(axis=-2, keepdims=True)
    return brightness_gain * brightness + colour_gain * (kernel - brightness)


def _box_blur(x: Float[Array, "batch rows columns channels"]) -> Float[Array, "batch rows columns channels"]:
    """The mean of the surrounding cells. The edge is mirrored, or it would stand out as a line."""
    _, rows, columns, _ = x.shape
    radius, shifts = SURROUND_CELLS // 2, range(1, SURROUND_CELLS)
    x = jnp.pad(jax.lax.stop_gradient(x), ((0, 0), (radius, radius), (radius, radius), (0, 0)), mode="symmetric")
    x = sum((x[:, i : i + rows] for i in shifts), x[:, :rows])
    return sum((x[:, :, i : i + columns] for i in shifts), x[:, :, :columns]) / SURROUND_CELLS**2


MODELS: dict[str, type[nn.Module]] = {"proposer": Proposer, "unet": UNet, "residual_unet": ResidualUNet}
