"""Plain chains of convolutions: the nets that Caffe trains and that `x.mat` holds."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from laser_jax.messages import UserError

Images = Float[Array, "batch height width channels"]
Filler = tuple[str, float, float]  # ("normal", mean, deviation) or ("uniform", low, high)

RELU, LINEAR = 0.0, 1.0  # An activation's slope below zero.
THIN = 3  # A layer with no more channels than this on one side runs as a matrix product.
CAFFE_FILLERS: tuple[Filler, Filler] = (("normal", 0, 0.001), ("normal", 0, 0))  # As in the SRCNN paper.
ZEROS: Filler = ("normal", 0, 0)
LAST_LAYER_DAMPING = 10  # The SRCNN paper also trains the last layer ten times more slowly.
WHITENING_FLOOR = 1e-4  # Directions with less variance than this hold rounding noise, which must not be amplified.


class Layer(NamedTuple):
    kernel: Any  # Height, width, in, out. It is applied as a correlation.
    bias: Any
    slope: float  # Of the activation below zero: 0 is a ReLU, and 1 is none.
    padded: bool = False  # With zeros, as Caffe's `pad` does.


class Chain(nn.Module):
    """Unpadded convolutions with a ReLU between each two, unless `slopes` and `padded` say otherwise."""

    outputs: int = 1
    kernels: tuple[int, ...] = (5, 1, 5)
    widths: tuple[int, ...] = (64, 32)
    slopes: tuple[float, ...] = ()
    padded: tuple[bool, ...] = ()
    fillers: tuple[tuple[Filler, Filler], ...] = ()  # Each layer's first weights and biases.

    @property
    def receptive_radius(self) -> int:
        return sum(size // 2 for size in self.kernels)

    @property
    def border(self) -> int:
        """How many pixels the unpadded layers cut off each side."""
        return sum(size // 2 for i, size in enumerate(self.kernels) if not self._is_padded(i))

    def __post_init__(self) -> None:
        if len(self.kernels) != len(self.widths) + 1 or not all(size > 0 and size % 2 for size in self.kernels):
            raise UserError(
                f"model.kernels {self.kernels} must be odd sizes, one more than model.widths {self.widths}."
            )
        super().__post_init__()

    def __call__(self, x: Images, box: Int[Array, "2 2"] | None = None) -> Images:
        """Without `box`, run as in training. With it, the image is the rows and columns from box[0] to box[1] of `x`,
        and each layer sees its input's edge repeated beyond them, as the papers' MATLAB code does."""
        for layer in self.layers(x):
            radius = layer.kernel.shape[0] // 2
            if box is not None and radius:
                x, box = with_border(x, box, layer.padded), box - radius
            elif layer.padded:
                x = jnp.pad(x, ((0, 0), (radius, radius), (radius, radius), (0, 0)))
            x = correlate(x, layer.kernel) + layer.bias
            if layer.slope == RELU:
                x = nn.relu(x)
            elif layer.slope != LINEAR:
                x = jnp.where(x > 0, x, layer.slope * x)
        return x

    @nn.compact
    def layers(self, x: Images) -> list[Layer]:
        layers = []
        for i, shape in enumerate(self._shapes(x.shape[-1], self.widths)):
            fillers = self.fillers[i] if self.fillers else CAFFE_FILLERS
            weights = self.param(f"conv{i + 1}", _filled, shape, *fillers)
            slope = self.slopes[i] if self.slopes else self._usual_slope(i)
            layers.append(Layer(weights["kernel"], weights["bias"], slope, self._is_padded(i)))
        return layers

    def _usual_slope(self, index: int) -> float:
        return LINEAR if index == len(self.widths) else RELU

    def _is_padded(self, index: int) -> bool:
        return bool(self.padded and self.padded[index])

    def _shapes(self, inputs: int, widths: Sequence[int]) -> list[tuple[int, int, int, int]]:
        sides = (inputs, *widths, self.outputs)
        return [(size, size, sides[i], sides[i + 1]) for i, size in enumerate(self.kernels)]


class Srcnn(Chain):
    """SRCNN, with weights that are far quicker to learn, and that multiply out to the same plain layers.

    One channel of each layer carries the input through, so the rest learn only the change. The first layer is learnt
    against whitened patches, where faint fine detail counts as much as coarse shading.
    """

    kernels: tuple[int, ...] = (9, 1, 5)

    @nn.compact
    def layers(self, x: Images) -> list[Layer]:
        carried, last = x.shape[-1], len(self.widths)
        if carried != self.outputs or min(self.widths, default=0) <= carried:
            raise UserError("srcnn needs labels with the inputs' channels, and wider layers than that. Use restore.py.")
        whitening = self.variable("constants", "whitening", _whitening, x, self.kernels[0]).value
        layers = []
        for i, shape in enumerate(self._shapes(carried, [width - carried for width in self.widths])):
            size, fan_in = shape[0], int(np.prod(shape[:3]))
            deviation = 0.0 if i == last else (2 / fan_in) ** 0.5  # He et al. (2015)
            weights = self.param(f"conv{i + 1}", _filled, shape, ("normal", 0, deviation), ZEROS)
            kernel, bias = weights["kernel"], weights["bias"]
            if i == 0:
                kernel = jnp.matmul(whitening, kernel.reshape(fan_in, -1), precision="highest").reshape(shape)
                bias = bias - kernel.sum(axis=(0, 1, 2)) / 2  # As if mid-grey were subtracted from the input.
            if i == last:
                kernel, bias = kernel / (LAST_LAYER_DAMPING * size), bias / (LAST_LAYER_DAMPING * size)

            # The carried channels come first in every hidden layer.
            carried_in = 0 if i == 0 else carried
            carried_out = 0 if i == last else carried
            kernel = jnp.pad(kernel, ((0, 0), (0, 0), (carried_in, 0), (carried_out, 0)))
            bias = jnp.pad(bias, (carried_out, 0))
            through = np.zeros(kernel.shape, np.float32)
            through[size // 2, size // 2, :carried, :carried] = np.eye(carried)
            # Lifted by 1 on the way, the input passes each ReLU even where bicubic has undershot zero.
            lift = np.zeros(bias.shape, np.float32)
            if i == 0:
                lift[:carried] = 1
            if i == last:
                lift[:carried] = -1
            layers.append(Layer(kernel + through, bias + lift, self._usual_slope(i)))
        return layers


def correlate(x: Images, kernel: Float[Array, "size size inputs outputs"]) -> Images:
    """An unpadded correlation. Thin layers are far quicker as matrix products, most of all inside a loop of steps."""
    size, _, inputs, outputs = kernel.shape
    if size == 1:
        return x @ kernel[0, 0]
    if inputs <= THIN:
        return _patches(x, size) @ kernel.reshape(-1, outputs)
    if outputs <= THIN:
        taps = x @ kernel.transpose(2, 0, 1, 3).reshape(inputs, -1)
        return _summed_taps(taps, size)
    return jax.lax.conv_general_dilated(x, kernel, (1, 1), "VALID", dimension_numbers=("NHWC", "HWIO", "NHWC"))


def as_model(layers: Sequence[Layer]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings and the variables of the `Chain` that has these layers."""
    settings = {
        "name": "chain",
        "kernels": [layer.kernel.shape[0] for layer in layers],
        "widths": [len(layer.bias) for layer in layers[:-1]],
        "slopes": [layer.slope for layer in layers],
        "padded": [layer.padded for layer in layers],
    }
    params = {
        f"conv{i}": {"kernel": np.float32(layer.kernel), "bias": np.float32(layer.bias)}
        for i, layer in enumerate(layers, 1)
    }
    return settings, {"params": params}


def _patches(x: Images, size: int) -> Images:
    """im2col: each pixel's size × size neighbours, as its channels."""
    rows, columns = x.shape[1] - size + 1, x.shape[2] - size + 1
    across = jnp.concatenate([x[:, :, j : j + columns] for j in range(size)], axis=-1)
    return jnp.concatenate([across[:, i : i + rows] for i in range(size)], axis=-1)


def _summed_taps(taps: Images, size: int) -> Any:
    """col2im: the channels hold each tap's contribution, and these are shifted into place and added."""
    rows, columns = taps.shape[1] - size + 1, taps.shape[2] - size + 1
    down: Any = sum(part[:, i : i + rows] for i, part in enumerate(jnp.split(taps, size, axis=-1)))
    return sum(part[:, :, j : j + columns] for j, part in enumerate(jnp.split(down, size, axis=-1)))


def with_border(x: Images, box: Int[Array, "2 2"], zeros: bool) -> Images:
    """`x` with everything outside the box replaced by zeros, or by the box's nearest pixel."""
    for axis in (1, 2):
        places = jnp.arange(x.shape[axis])
        nearest = places.clip(box[0, axis - 1], box[1, axis - 1])
        if zeros:
            other_axes = [other for other in range(x.ndim) if other != axis]
            x = jnp.where(jnp.expand_dims(places == nearest, other_axes), x, 0)
        else:
            x = jnp.take(x, nearest, axis, mode="clip")
    return x


def _filled(key: jax.Array, shape: tuple[int, ...], weights: Filler, biases: Filler) -> dict[str, Array]:
    def fill(key: jax.Array, shape: tuple[int, ...], kind: str, a: float, b: float) -> Array:
        if kind == "uniform":
            return jax.random.uniform(key, shape, float, a, b)
        return a + b * jax.random.normal(key, shape)

    kernel_key, bias_key = jax.random.split(key)
    return {"kernel": fill(kernel_key, shape, *weights), "bias": fill(bias_key, shape[-1:], *biases)}


def _whitening(sample: Images, size: int) -> Float[Array, "taps taps"]:
    """ZCA whitening: the inverse square root of the second moments of the sample's patches."""
    patches = _patches(sample - 0.5, size).reshape(-1, size * size * sample.shape[-1])
    with jax.default_matmul_precision("highest"):
        variances, directions = jnp.linalg.eigh(patches.T @ patches / len(patches))
        return (directions / jnp.sqrt(jnp.abs(variances) + WHITENING_FLOOR)) @ directions.T
