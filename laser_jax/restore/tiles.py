"""Running a net on one tile. Everything here can be traced, so prediction and export share it."""

import itertools
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from laser_jax.models import modules
from laser_jax.models.modules import Variables
from laser_jax.restore import colour, resizing
from laser_jax.restore.chains import Chain
from laser_jax.restore.nets import ResNet
from laser_jax.restore.preparation import Preparation

Tile = Float[Array | np.ndarray, "height width channels"]
Box = Int[np.ndarray, "2 2"]  # The row and column of the image's first and last pixels, counted from the tile's first.


def restore(net: nn.Module, preparation: Preparation, variables: Variables, tile: Tile, box: Box) -> Tile:
    """Grey comes back grey and colour as colour, unless the net was trained to turn one into the other."""
    channels, scale = tile.shape[2], preparation.net_scale
    with jax.default_matmul_precision("highest"):
        net_input = _with_channels(tile, preparation.inputs)
        needs_box = isinstance(net, Chain) or (type(net) is ResNet and preparation.adds_noise)
        arguments = {"box": box} if needs_box else modules.mode(net, False)
        batch: Any = net.apply(variables, net_input[None], **arguments)
    border = (len(tile) * scale - batch.shape[1]) // 2  # What an unpadded net leaves off. It lies in the margin.
    output = jnp.pad(batch[0].astype(jnp.float32), ((border, border), (border, border), (0, 0)))

    if channels == 3 and preparation.inputs == preparation.outputs == 1 and preparation.keeps_colour:
        if scale > 1:
            tile, net_input = resizing.enlarged(tile, scale), resizing.enlarged(net_input, scale)
        return tile + (output - net_input) / colour.LUMA_SPAN  # This changes Y, and leaves Cb and Cr as they are.
    if channels == 1 and preparation.inputs == 3:
        return output.mean(axis=2, keepdims=True)
    return output


compiled_restore = jax.jit(restore, static_argnums=(0, 1))


def self_ensemble(run: Callable[[Tile, Box], Tile], tile: Tile, box: Box) -> Tile:
    """The mean of `run` over the eight flips and turns of a tile, each turned back (Timofte et al., 2016)."""
    outputs = []
    for flipped_axes, transposed in itertools.product([(), (0,), (1,), (0, 1)], (False, True)):
        turned, turned_box = _flipped(tile, flipped_axes), box.copy()
        for axis in flipped_axes:
            turned_box[:, axis] = tile.shape[axis] - 1 - box[::-1, axis]
        if transposed:
            output = run(turned.swapaxes(0, 1), turned_box[:, ::-1]).swapaxes(0, 1)
        else:
            output = run(turned, turned_box)
        outputs.append(_flipped(output, flipped_axes))
    return sum(outputs[1:], outputs[0]) / len(outputs)


def _flipped(tile: Tile, axes: tuple[int, ...]) -> Tile:
    return tile[:: -1 if 0 in axes else 1, :: -1 if 1 in axes else 1]


def _with_channels(tile: Tile, count: int) -> Tile:
    if tile.shape[2] == count:
        return tile
    return colour.luma(tile) if count == 1 else tile.repeat(3, axis=2)
