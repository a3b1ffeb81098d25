"""A Caffe net as a chain of convolutions, and a `.caffemodel` as its layers."""

import dataclasses
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from laser_jax.messages import UserError, choose
from laser_jax.restore.caffe import schema
from laser_jax.restore.chains import LINEAR, Layer

AROUND_THE_CHAIN = ("HDF5Data", "EuclideanLoss", "Input", "Split")
# A blob is out, in, height, width. Patches from MATLAB were transposed, so the filters learnt from them are too.
KERNEL_AXES = {"matlab": (3, 2, 1, 0), "python": (2, 3, 1, 0)}


@dataclasses.dataclass
class Convolution:
    source: Any  # The layer's message.
    size: int
    padded: bool
    slope: float = LINEAR


def convolutions(layers: Iterable[Any], path: Path) -> list[Convolution]:
    """The chain, with each ReLU joined to its convolution. Anything that a chain can't express is refused."""
    chain: list[Convolution] = []
    latest_blobs: list[str] = []  # The names of the chain's latest output.
    for layer in layers:
        where = f"{path}, layer {layer.name!r}"
        if layer.type in AROUND_THE_CHAIN:
            if layer.type == "EuclideanLoss" and not set(latest_blobs) & set(layer.bottom):
                raise UserError(f"{where} does not read the last layer's output. Only a plain chain is supported.")
            if layer.type == "Split" and layer.bottom[0] in latest_blobs:
                latest_blobs += layer.top
            continue
        if layer.type not in ("Convolution", "ReLU"):
            raise UserError(f"{where}: the type {layer.type} is not supported. Only Convolution and ReLU are.")
        if len(layer.bottom) != 1 or len(layer.top) != 1 or (latest_blobs and layer.bottom[0] not in latest_blobs):
            raise UserError(f"{where} does not read the layer before it. Only a plain chain is supported.")
        latest_blobs = list(layer.top)
        if layer.type == "Convolution":
            chain.append(_convolution(layer, where))
        elif chain and chain[-1].slope == LINEAR:
            chain[-1].slope = layer.relu_param.negative_slope
        else:
            raise UserError(f"{where}: a ReLU is supported only straight after a Convolution.")
    if not chain:
        raise UserError(f"{path} holds no Convolution layer.")
    return chain


def read_caffemodel(path: Path, h5_order: str) -> list[Layer]:
    axes = choose(KERNEL_AXES, h5_order, "h5_order")
    layers = []
    for convolution in convolutions(schema.read_weights(path).layer, path):
        source, size = convolution.source, convolution.size
        blobs = [np.array(blob.data or blob.double_data, np.float32) for blob in source.blobs]
        outputs = source.convolution_param.num_output
        if not blobs or not blobs[0].size or blobs[0].size % (outputs * size * size):
            raise UserError(f"{path}, layer {source.name!r}: its weights don't fit its stated size.")
        bias = blobs[1] if len(blobs) > 1 else np.zeros(outputs, np.float32)
        kernel = blobs[0].reshape(outputs, -1, size, size).transpose(axes)
        layers.append(Layer(kernel, bias, convolution.slope, convolution.padded))
    return layers


def _convolution(layer: Any, where: str) -> Convolution:
    settings = layer.convolution_param
    sizes = set(settings.kernel_size) or {settings.kernel_h, settings.kernel_w}
    pads = set(settings.pad) or {settings.pad_h, settings.pad_w}
    size = max(sizes)
    refusals = {
        "a kernel_size that is not square and odd": len(sizes) > 1 or size % 2 == 0,
        "a pad other than 0 or half the kernel": pads not in ({0}, {size // 2}),
        "a stride other than 1": {*settings.stride, settings.stride_h, settings.stride_w} != {1},
        "a dilation other than 1": set(settings.dilation) - {1},
        "a group other than 1": settings.group != 1,
        "a num_output of 0": not settings.num_output,
    }
    for setting, found in refusals.items():
        if found:
            raise UserError(f"{where}: {setting} is not supported.")
    return Convolution(layer, size, pads != {0})
