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
    def reach(self) -> int:
        return sum(size // 2 for size in self.kernels)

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
                x, box = _with_border(x, box, layer.padded), box - radius
            elif layer.padded:
                x = jnp.pad(x, ((0, 0), (radius, radius), (radius, radius), (0, 0)))
            x = correlate(x, layer.kernel) + layer.bias
            if layer.slope != 1:
                x = jnp.where(x > 0, x, layer.slope * x) if layer.slope else nn.relu(x)
        return x

    @nn.compact
    def layers(self, x: Images) -> list[Layer]:
        layers = []
        for i, shape in enumerate(self._shapes(x.shape[-1], self.widths)):
            fillers = self.fillers[i] if self.fillers else (("normal", 0, 0.001), ("normal", 0, 0))
            weights = self.param(f"conv{i + 1}", _filled, shape, *fillers)
            slope = self.slopes[i] if self.slopes else float(i == len(self.widths))
            layers.append(Layer(weights["kernel"], weights["bias"], slope, bool(self.padded and self.padded[i])))
        return layers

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
            deviation = 0.0 if i == last else (2 / fan_in) ** 0.5
            weights = self.param(f"conv{i + 1}", _filled, shape, ("normal", 0, deviation), ("normal", 0, 0))
            kernel, bias = weights["kernel"], weights["bias"]
            if i == 0:
                kernel = jnp.matmul(whitening, kernel.reshape(fan_in, -1), precision="highest").reshape(shape)
                bias = bias - kernel.sum(axis=(0, 1, 2)) / 2
            if i == last:
                kernel, bias = kernel / (10 * size), bias / (10 * size)
            kernel = jnp.pad(kernel, ((0, 0), (0, 0), (carried * (i > 0), 0), (carried * (i < last), 0)))
            bias = jnp.pad(bias, (carried * (i < last), 0))
            # Lifted by 1 on the way, the input passes each ReLU even where bicubic has undershot zero.
            through = np.zeros(kernel.shape, np.float32)
            through[size // 2, size // 2, :carried, :carried] = np.eye(carried)
            lift = ((i == 0) - (i == last)) * (np.arange(len(bias)) < carried)
            layers.append(Layer(kernel + through, bias + lift, float(i == last)))
        return layers


def correlate(x: Images, kernel: Float[Array, "size size inputs outputs"]) -> Images:
    """An unpadded correlation. Thin layers are far quicker as matrix products, most of all inside a loop of steps."""
    size, _, inputs, outputs = kernel.shape
    if size == 1:
        return x @ kernel[0, 0]
    if inputs <= 3:
        return _patches(x, size) @ kernel.reshape(-1, outputs)
    if outputs <= 3:
        taps = x @ kernel.transpose(2, 0, 1, 3).reshape(inputs, -1)
        return _gathered(taps, size)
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
    rows, columns = x.shape[1] - size + 1, x.shape[2] - size + 1
    across = jnp.concatenate([x[:, :, j : j + columns] for j in range(size)], axis=-1)
    return jnp.concatenate([across[:, i : i + rows] for i in range(size)], axis=-1)


def _gathered(taps: Images, size: int) -> Any:
    rows, columns = taps.shape[1] - size + 1, taps.shape[2] - size + 1
    down: Any = sum(part[:, i : i + rows] for i, part in enumerate(jnp.split(taps, size, axis=-1)))
    return sum(part[:, :, j : j + columns] for j, part in enumerate(jnp.split(down, size, axis=-1)))


def _with_border(x: Images, box: Int[Array, "2 2"], zeros: bool) -> Images:
    for axis in (1, 2):
        places = jnp.arange(x.shape[axis])
        nearest = places.clip(box[0, axis - 1], box[1, axis - 1])
        x = x * (places == nearest).reshape(-1, *[1] * (3 - axis)) if zeros else jnp.take(x, nearest, axis, mode="clip")
    return x


def _filled(key: jax.Array, shape: tuple[int, ...], weights: Filler, biases: Filler) -> dict[str, Array]:
    def fill(key: jax.Array, shape: tuple[int, ...], kind: str, a: float, b: float) -> Array:
        return (
            jax.random.uniform(key, shape, float, a, b) if kind == "uniform" else a + b * jax.random.normal(key, shape)
        )

    kernel_key, bias_key = jax.random.split(key)
    return {"kernel": fill(kernel_key, shape, *weights), "bias": fill(bias_key, shape[-1:], *biases)}


def _whitening(sample: Images, size: int) -> Float[Array, "taps taps"]:
    """Makes the sample's patches about equally varied in every direction, short of amplifying rounding noise."""
    patches = _patches(sample - 0.5, size).reshape(-1, size * size * sample.shape[-1])
    with jax.default_matmul_precision("highest"):
        variances, directions = jnp.linalg.eigh(patches.T @ patches / len(patches))
        return (directions / jnp.sqrt(jnp.abs(variances) + 1e-4)) @ directions.T
