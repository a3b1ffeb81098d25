"""The original detector: three convolutions and two dense layers, which regress the ends from the whole frame."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8

from laser_jax.detect import geometry, targets
from laser_jax.detect.card import DetectorCard
from laser_jax.messages import UserError
from laser_jax.models import modules
from laser_jax.models.layers import space_to_depth
from laser_jax.models.modules import Variables
from laser_jax.training.task import Batch

KERNELS = (10, 6, 3)  # The side of each convolution's kernel.
SMALLEST_SIDE = 104  # The three blocks leave nothing of a smaller frame.
LEAKY_SLOPE = 0.01  # PyTorch's default.


def _pytorch_uniform(fan_in: int) -> nn.initializers.Initializer:
    """PyTorch's default for weights and biases alike: uniform in ±1 / √fan_in."""
    return lambda key, shape, dtype=jnp.float32: jax.random.uniform(key, shape, dtype, -1, 1) / np.sqrt(fan_in)


class Block(nn.Module):
    """An unpadded convolution of stride 2, LeakyReLU and a 2 × 2 max-pool, in a form that is equal and quicker."""

    features: int
    size: int
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, x: Float[Array, "batch height width channels"]) -> Float[Array, "batch rows columns features"]:
        initial = _pytorch_uniform(self.size**2 * x.shape[-1])
        kernel = self.param("kernel", initial, (self.size, self.size, x.shape[-1], self.features))
        bias = self.param("bias", initial, (self.features,))
        x, kernel = x.astype(self.dtype), kernel.astype(self.dtype)
        convolved_sides = [(side - self.size) // 2 + 1 for side in x.shape[1:3]]
        rows, columns = (side // 2 for side in convolved_sides)
        x = x[:, : 4 * rows + self.size - 2, : 4 * columns + self.size - 2]  # The pool drops the rest.
        if self.size % 2:
            x = _correlate(x, kernel, stride=2)
        else:  # Stride 2 over pixels is stride 1 over blocks of 2 × 2, whose gradient is far cheaper.
            kernel = jnp.moveaxis(space_to_depth(jnp.moveaxis(kernel, -1, 0), 2), 0, -1)
            correlate = _correlate_on_cpu if jax.default_backend() == "cpu" else _correlate
            x = correlate(space_to_depth(x, 2), kernel)
        # The bias and the activation keep the order of values, so they can follow the pool, at a quarter of the work.
        return nn.leaky_relu(max_pool(x) + bias.astype(self.dtype), LEAKY_SLOPE)


def _correlate(x: Array, kernel: Array, stride: int = 1) -> Array:
    return jax.lax.conv_general_dilated(
        x, kernel, (stride, stride), "VALID", dimension_numbers=("NHWC", "HWIO", "NHWC")
    )


@jax.custom_vjp
def _correlate_on_cpu(x: Array, kernel: Array) -> Array:
    """The same, with gradients that avoid XLA's general CPU convolution, which is slow and takes gigabytes."""
    return _correlate(x, kernel)


def _correlate_backward(kept: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    """With g the output's gradient, the kernel's gradient is a matrix product for each row i of the kernel:

        ∂kernel[i, j] = Σ_{example, row, column} x[row + i, column + j]ᵀ · g[row, column]

    The input's gradient is the full correlation of g with the kernel turned by 180° and its channels swapped.
    """
    x, kernel = kept
    size = len(kernel)
    _, rows, columns, features = gradient.shape

    def add_example(total: Array, example: tuple[Array, Array]) -> tuple[Array, None]:
        image, image_gradient = example
        across = jnp.concatenate([image[:, j : j + columns] for j in range(size)], axis=-1)
        flat = image_gradient.reshape(-1, features)
        products = [across[i : i + rows].reshape(len(flat), -1).T @ flat for i in range(size)]
        return total + jnp.stack(products).reshape(kernel.shape), None

    padded = jnp.pad(gradient, ((0, 0), (size - 1, size - 1), (size - 1, size - 1), (0, 0)))
    kernel_gradient, _ = jax.lax.scan(add_example, 0 * kernel, (x, gradient))
    return _correlate(padded, kernel[::-1, ::-1].swapaxes(2, 3)), kernel_gradient


_correlate_on_cpu.defvjp(lambda x, kernel: (_correlate(x, kernel), (x, kernel)), _correlate_backward)


@jax.custom_vjp
def max_pool(x: Float[Array, "batch height width channels"]) -> Float[Array, "batch rows columns channels"]:
    """Its gradient needs only which of the four won, so the large input need not be kept."""
    return _pool_forward(x)[0]


def _pool_forward(x: Array) -> tuple[Array, Array]:
    batch, height, width, channels = x.shape
    blocks = x.reshape(batch, height // 2, 2, width // 2, 2, channels)
    corners = [blocks[:, :, row, :, column] for row in (0, 1) for column in (0, 1)]
    best = jnp.maximum(jnp.maximum(corners[0], corners[1]), jnp.maximum(corners[2], corners[3]))
    winner = jnp.full(best.shape, 3)
    for index in (2, 1, 0):  # The first of a tie wins, as in PyTorch.
        winner = jnp.where(corners[index] == best, index, winner)
    return best, winner.astype(jnp.int8)


def _pool_backward(winner: Array, gradient: Array) -> tuple[Array]:
    batch, rows, columns, channels = gradient.shape
    won = winner[:, :, None, :, None] == np.arange(4, dtype=np.int8).reshape(2, 1, 2, 1)
    return (jnp.where(won, gradient[:, :, None, :, None], 0).reshape(batch, 2 * rows, 2 * columns, channels),)


max_pool.defvjp(_pool_forward, _pool_backward)


class OriginalNet(nn.Module):
    """Gives the logits of the points, as fractions of the frame, and of presence."""

    outputs: int = 5
    widths: tuple[int, ...] = (128, 256, 512, 2000)
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(self, x: Float[Array, "batch height width 3"]) -> Float[Array, "batch outputs"]:
        if len(self.widths) != 4 or min(x.shape[1:3]) < SMALLEST_SIDE:
            raise UserError(f"The original net needs four model.widths, and a model.size of {SMALLEST_SIDE} or more.")
        for index, size in enumerate(KERNELS):
            x = Block(self.widths[index], size, self.dtype, name=f"conv{index + 1}")(x)

        def dense(x: Array, features: int, dtype: Any, name: str) -> Array:
            initial = _pytorch_uniform(x.shape[-1])
            return nn.Dense(features, kernel_init=initial, bias_init=initial, dtype=dtype, name=name)(x)

        x = nn.leaky_relu(dense(x.reshape(len(x), -1), self.widths[3], self.dtype, "dense1"), LEAKY_SLOPE)
        return dense(x, self.outputs, jnp.float32, "dense2")


class RegressionDetector(nn.Module):
    net: nn.Module
    size: int

    @classmethod
    def from_card(cls, card: DetectorCard, dtype: Any = jnp.float32) -> "RegressionDetector":
        point_count, size = targets.named(card.target, card.target_settings).point_count, card.model["size"]
        if point_count is None:
            raise UserError(f"The regression method gives a fixed number of points, so it can't find a {card.target}.")
        return cls(modules.build(MODELS, card.model, outputs=2 * point_count + 1, size=size, dtype=dtype), size)

    @nn.nowrap
    def initial_variables(self, key: jax.Array) -> Variables:
        return dict(self.init(key, np.zeros((self.size, self.size, 3), np.uint8), method="locate"))

    def check_size(self, width: int, height: int) -> None:
        if (width, height) != (self.size, self.size):
            mend = "Set model.size to train on smaller squares."
            if min(width, height) >= self.size:
                crop = f"{(width - self.size) // 2},{(height - self.size) // 2},{self.size},{self.size}"
                mend = f"Choose a crop that holds the beam: --crop={crop}, or --config.data.crop={crop} in training."
            raise UserError(f"This detector reads frames of {self.size}×{self.size} only, not {width}×{height}. {mend}")

    def __call__(self, batch: Batch, train: bool) -> Float[Array, ""]:
        """The original loss, with n outputs: the points as fractions of the frame, and then presence.

        with a target     Σ (output - truth)², over all n
        without one       n · presence²
        """
        outputs = self._outputs(batch["pixels"], train)
        present = batch["present"]
        truth = jnp.concatenate([batch["points"].reshape(len(outputs), -1) / self.size, present[:, None]], axis=1)
        errors = (outputs - truth) ** 2
        return jnp.mean(jnp.where(present > 0, errors.sum(axis=1), outputs.shape[1] * errors[:, -1]))

    def locate(self, frame: UInt8[Array, "height width 3"]) -> dict[str, Array]:
        outputs = self._outputs(frame[None], train=False)[0]
        return {"points": geometry.top_first(outputs[:-1].reshape(-1, 2) * self.size), "confidence": outputs[-1:]}

    def _outputs(self, frames: UInt8[Array, "batch height width 3"], train: bool) -> Float[Array, "batch outputs"]:
        logits = self.net(frames.astype(jnp.float32) / 255, **modules.mode(self.net, train))
        return nn.sigmoid(logits.astype(jnp.float32))


MODELS: dict[str, type[nn.Module]] = {"original": OriginalNet}
