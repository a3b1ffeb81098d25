"""Tying a `ResNet`'s weights so that a flipped or turned input gives the flipped or turned output.

A net that trains on randomly flipped patches has to learn each filter in eight orientations. With tied weights it
learns each once, from all eight, which is quicker. This is the group convolution of Cohen and Welling, "Group
Equivariant Convolutional Networks" (2016). The net itself stays a plain one: its first weights are made symmetric, and
so is each gradient.

A flip or a turn of a square reorders its cells. That one rule says what happens to a kernel's taps, to the pixels that
a block has moved into channels, and to the features, whose eight copies are counted as cells of a 4 × 4 square.
"""

import functools
import itertools
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Int

ORIENTATIONS = 8
Orders = Int[np.ndarray, "orientations items"]  # How each flip or turn reorders some items.


def symmetrised(params: dict[str, Any], block: int, output_block: int) -> dict[str, Any]:
    """The mean of the weights, or of their gradients, over the eight orientations.

    The first layer reads blocks of `block` pixels a side, and the last one writes blocks of `output_block`.
    """
    last = len(params) - 1
    result = {}
    for index in range(len(params)):
        layer = params[f"Conv_{index}"]
        size, _, inputs, outputs = layer["kernel"].shape
        input_orders = _of_pixels(block, inputs) if index == 0 else _of_features(inputs)
        output_orders = _of_pixels(output_block, outputs) if index == last else _of_features(outputs)
        kernel_orders = functools.reduce(_nested, [_of_cells(size), input_orders, output_orders])
        result[f"Conv_{index}"] = {
            "kernel": _mean_over(layer["kernel"], kernel_orders),
            "bias": _mean_over(layer["bias"], output_orders),
        }
    return result


def first_weights(params: dict[str, Any], block: int, output_block: int) -> dict[str, Any]:
    """Random weights made symmetric. The mean of eight has an eighth of the variance, which is put back."""
    return jax.tree.map(lambda weight: weight * ORIENTATIONS**0.5, symmetrised(params, block, output_block))


@functools.partial(jax.custom_vjp, nondiff_argnums=(1, 2))
def with_symmetric_gradient(params: dict[str, Any], block: int, output_block: int) -> dict[str, Any]:
    """The same weights. What is computed from them has its gradient symmetrised."""
    return params


with_symmetric_gradient.defvjp(
    fwd=lambda params, block, output_block: (params, None),
    bwd=lambda block, output_block, _, gradients: (symmetrised(gradients, block, output_block),),
)


def _of_cells(side: int) -> Orders:
    cells = np.arange(side**2).reshape(side, side)
    turned = [np.rot90(square, turns) for square, turns in itertools.product((cells, cells.T), range(4))]
    return np.reshape(turned, (ORIENTATIONS, -1))


def _of_pixels(block: int, channels: int) -> Orders:
    return _nested(_of_cells(block), _unmoved(channels // block**2))


def _of_features(channels: int) -> Orders:
    """The eight cells that lie on neither diagonal of a 4 × 4 square are each other's flips and turns."""
    copies = np.sort(_of_cells(4)[:, 1])
    return _nested(np.searchsorted(copies, _of_cells(4)[:, copies]), _unmoved(channels // ORIENTATIONS))


def _unmoved(count: int) -> Orders:
    return np.tile(np.arange(count), (ORIENTATIONS, 1))


def _nested(outer: Orders, inner: Orders) -> Orders:
    """The orders of two axes that are flattened into one."""
    return (outer[:, :, None] * inner.shape[1] + inner[:, None, :]).reshape(ORIENTATIONS, -1)


def _mean_over(values: Array, orders: Orders) -> Array:
    """Eight values share each mean, so it is worked out only for the first of them."""
    firsts, which_first = np.unique(orders.min(axis=0), return_inverse=True)
    return values.ravel()[orders[:, firsts]].mean(axis=0)[which_first].reshape(values.shape)
