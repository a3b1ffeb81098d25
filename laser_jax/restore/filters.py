"""Filter files from MATLAB and Caffe as models, and a model as such a file."""

from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np

from laser_jax.messages import UserError
from laser_jax.models.card import Card
from laser_jax.models.saved import Saved
from laser_jax.restore import chains, matlab
from laser_jax.restore.predictor import Restorer
from laser_jax.restore.preparation import Preparation

MAX_RADIUS, MAX_WIDTH = 64, 512  # Past these a tile would not fit in memory.


def read(path: Path, h5_order: str) -> Saved:
    """The file does not say which scale it was trained for, so it restores at the input's size unless told."""
    if path.suffix.lower() == ".mat":
        layers = matlab.read(path)
    else:
        from laser_jax.restore.caffe import nets

        layers = nets.read_caffemodel(path, h5_order)
    ins = [layer.kernel.shape[2] for layer in layers]
    outs = [layer.kernel.shape[3] for layer in layers]
    are_joined = ins[1:] == outs[:-1] and outs == [len(layer.bias) for layer in layers]
    if not (are_joined and ins[0] in (1, 3) and outs[-1] in (1, 3)):
        raise UserError(
            f"{path}: layers that take {ins} channels and give {outs} don't lead from an image to an image."
        )
    receptive_radius = sum(layer.kernel.shape[0] // 2 for layer in layers)
    if receptive_radius > MAX_RADIUS or max(outs) > MAX_WIDTH:
        raise UserError(
            f"{path} is past the limit of {MAX_WIDTH} filters a layer, or a receptive radius of {MAX_RADIUS} pixels."
        )
    if not all(np.isfinite(layer.kernel).all() and np.isfinite(layer.bias).all() for layer in layers):
        raise UserError(f"{path} holds weights that are NaN or infinite: its training diverged.")
    settings, variables = chains.as_model(layers)
    preparation = Preparation(inputs=ins[0], outputs=outs[-1]).as_json()
    return Saved(Card("restore", settings, settings={"preparation": preparation}), variables)


def write_mat(restorer: Restorer, path: Path) -> None:
    if not isinstance(restorer.model, chains.Chain):
        raise UserError(
            f"x.mat holds three plain convolutions, and this model is a {restorer.saved.card.model['name']}. "
            "Export it to .onnx or .tflite, or train configs/srcnn.py."
        )
    side = 2 * restorer.model.receptive_radius + 1
    blank = jnp.zeros((1, side, side, restorer.preparation.inputs))
    layers: Any = restorer.model.apply(restorer.saved.variables, blank, method="layers")
    matlab.write(layers, path)
