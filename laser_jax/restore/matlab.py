"""`x.mat`: `weights_convN` as (in, k², out) with the flat index `row + k·column`, and `biases_convN` as (out, 1)."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from laser_jax.media import files
from laser_jax.messages import UserError
from laser_jax.restore.chains import LINEAR, RELU, Layer

MAX_VALUES = 20_000_000
NAMES = re.compile(r"(weights|biases)_conv\d+")


def read(path: Path) -> list[Layer]:
    arrays = _arrays(path)
    count = sum(name.startswith("weights") for name in arrays)
    layers: list[Layer] = []
    for i in range(1, max(count, 1) + 1):
        if missing := [name for name in (f"weights_conv{i}", f"biases_conv{i}") if name not in arrays]:
            raise UserError(f"{path} has no variable {missing[0]}.")
        weights, bias = arrays[f"weights_conv{i}"], arrays[f"biases_conv{i}"].ravel()
        # MATLAB drops dimensions of 1, so the sizes come from the neighbours.
        own_inputs = weights.shape[0] if weights.ndim == 3 else 1
        inputs = len(layers[-1].bias) if layers else own_inputs
        size = math.isqrt(weights.size // max(1, inputs * len(bias)))
        shape = (inputs, size * size, len(bias))
        if size % 2 == 0 or np.squeeze(weights).shape != tuple(side for side in shape if side != 1):
            raise UserError(
                f"{path}: weights_conv{i} is {weights.shape}, not ({inputs}, k², {len(bias)}) for an odd k."
            )
        kernel = weights.reshape(inputs, size, size, -1).transpose(2, 1, 0, 3)
        layers.append(Layer(kernel, bias, LINEAR if i == count else RELU))
    return layers


def write(layers: Sequence[Layer], path: Path) -> None:
    from scipy import io

    slopes = [layer.slope for layer in layers]
    refusals = {
        f"it has {len(layers)} layers, not three": len(layers) != 3,
        "it works on colour, not on one channel": layers[0].kernel.shape[2] != 1 or len(layers[-1].bias) != 1,
        "it does not have a plain ReLU after just the first two layers": slopes != [RELU, RELU, LINEAR],
        "it pads with zeros": any(layer.padded for layer in layers),
    }
    for reason, found in refusals.items():
        if found:
            raise UserError(f"x.mat can't hold this net: {reason}. Export it to .onnx or .tflite.")
    arrays = {}
    for i, layer in enumerate(layers, 1):
        size, _, inputs, outputs = layer.kernel.shape
        weights = np.asarray(layer.kernel, float).transpose(2, 1, 0, 3).reshape(inputs, size * size, outputs)
        if i == 1:  # The authors' files leave out the first layer's one input, and the last layer's one output.
            weights = weights[0]
        elif outputs == 1:
            weights = weights[..., 0]
        arrays[f"weights_conv{i}"] = weights
        arrays[f"biases_conv{i}"] = np.asarray(layer.bias, float)[:, None]
    with files.atomic_write(path) as partial:
        io.savemat(partial, arrays)


def _arrays(path: Path) -> dict[str, np.ndarray]:
    import h5py
    from scipy import io

    def check(sizes: Sequence[int]) -> None:
        if sum(sizes) > MAX_VALUES:
            raise UserError(f"{path} claims {sum(sizes):,} weights, past the limit of {MAX_VALUES:,}.")

    try:
        if h5py.is_hdf5(path):  # Version 7.3, which stores each array transposed.
            with h5py.File(path) as file:
                stored = {name: file[name] for name in file if NAMES.fullmatch(name)}
                check([math.prod(array.shape) for array in stored.values()])
                return {name: np.asarray(array, np.float32).T for name, array in stored.items()}
        shapes = {name: shape for name, shape, _ in io.whosmat(path) if NAMES.fullmatch(name)}
        check([math.prod(shape) for shape in shapes.values()])
        loaded = io.loadmat(path, variable_names=list(shapes))
        return {name: np.asarray(loaded[name], np.float32) for name in shapes}
    except UserError:
        raise
    except Exception as error:  # SciPy reports a damaged file with whatever its parser runs into.
        raise UserError(f"{path} can't be read as a MATLAB file ({error}). Save it again with -v7.") from None
