"""The original detector's weights, as PyTorch wrote them into a `.safetensors` file."""

import math
from pathlib import Path
from typing import NoReturn

import numpy as np
import safetensors

from laser_jax.detect.card import DetectorCard
from laser_jax.detect.original.net import KERNELS, SMALLEST_SIDE
from laser_jax.messages import UserError, choose, say
from laser_jax.models.saved import MAX_MODEL_BYTES, Saved

PICKLE_SUFFIXES = (".pkl", ".pt", ".pth")
THRESHOLD = 0.6  # As in configs/detect_original.py.
OUTPUTS = 5  # The two ends, and presence.
STRIDE = 64  # Of the three blocks together.
CONVERSION = """\
import torch
from safetensors.torch import save_file

net = torch.load({source!r}, map_location="cpu", weights_only=False)
weights = net if isinstance(net, dict) else net.state_dict()
frames = {{"channels": "bgr", "axes": "xy"}}  # As the original scripts feed the net. Most others use "rgb" and "yx".
save_file({{name: array.contiguous() for name, array in weights.items()}}, {destination!r}, frames)"""

Layer = tuple[np.ndarray, np.ndarray]  # Its weight and its bias.


def refuse_pickle(path: Path) -> NoReturn:
    destination = path.with_suffix(".safetensors")
    lines = CONVERSION.format(source=str(path.resolve()), destination=str(destination.resolve()))
    raise UserError(
        f"{path} is a pickle, which can run any code as it loads, so laser_jax never opens one. If it is your own "
        "checkpoint of the original detector, run this in your PyTorch, from the folder that holds net.py "
        f"(pip install safetensors):\n\n{lines}\n\nThen give {destination} as --model or as init."
    )


def read(path: Path) -> Saved:
    """Layers are known by their shapes, whatever their names.

    The file's metadata may say how the net was fed: "channels" (rgb or bgr), "axes" (yx, or xy for transposed
    frames) and "size". The weights are rearranged so that the model takes ordinary RGB frames.
    """
    arrays, metadata = _read_arrays(path)
    is_bgr = choose({"rgb": False, "bgr": True}, metadata.get("channels", "rgb"), f"`channels` in {path}")
    is_transposed = choose({"yx": False, "xy": True}, metadata.get("axes", "yx"), f"`axes` in {path}")
    convolutions, (hidden, hidden_bias), (last, last_bias) = _layers(arrays, path)
    height, width = (3, 2) if is_transposed else (2, 3)  # Their axes in PyTorch's arrays.

    params = {
        f"conv{number}": {"kernel": weight.transpose(height, width, 1, 0), "bias": bias}
        for number, (weight, bias) in enumerate(convolutions, 1)
    }
    if is_bgr:
        params["conv1"]["kernel"] = params["conv1"]["kernel"][:, :, ::-1]
    widths = [len(bias) for _, bias in convolutions] + [len(hidden)]
    cells = math.isqrt(hidden.shape[1] // widths[2])
    maps = hidden.reshape(len(hidden), widths[2], cells, cells)  # PyTorch flattens the channel first.
    params["dense1"] = {"kernel": maps.transpose(height, width, 1, 0).reshape(-1, len(hidden)), "bias": hidden_bias}
    params["dense2"] = {"kernel": last.T, "bias": last_bias}

    model = {"name": "original", "size": _frame_side(cells, metadata.get("size"), path), "widths": widths}
    if not metadata.keys() & {"channels", "axes"}:
        say(f"{path} does not say how its net was fed, so RGB frames with the row first are assumed.")
    card = DetectorCard("beam", "regression", THRESHOLD, model, encoding="utf-8", crop=None)
    return Saved(card.as_card(), {"params": {"net": params}})


def _read_arrays(path: Path) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    if path.stat().st_size > MAX_MODEL_BYTES:
        raise UserError(f"{path} is over the limit of {MAX_MODEL_BYTES >> 30} GB of weights.")
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            names, metadata = file.keys(), file.metadata() or {}
            arrays = {name: file.get_tensor(name).astype(np.float32, copy=False) for name in names}
    except (safetensors.SafetensorError, TypeError, ValueError, AttributeError) as error:
        raise UserError(f"{path} is damaged, or is no .safetensors file of float weights ({error}).") from None
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise UserError(f"{path} holds weights that are NaN or infinite: its training diverged.")
    return arrays, metadata


def _layers(arrays: dict[str, np.ndarray], path: Path) -> tuple[list[Layer], Layer, Layer]:
    """The three convolutions and the two dense layers, each in the order in which they run."""
    misfit = UserError(
        f"{path} does not hold the original detector: convolutions of sides {KERNELS}, then two dense layers that "
        f"end in {OUTPUTS} outputs, each with a weight and a bias."
    )
    names = [name.removesuffix("weight") for name in arrays if name.endswith("weight")]
    layers = [(arrays[f"{name}weight"], arrays[f"{name}bias"]) for name in names if f"{name}bias" in arrays]
    convolutions = sorted((layer for layer in layers if layer[0].ndim == 4), key=lambda layer: -layer[0].shape[-1])
    dense = [layer for layer in layers if layer[0].ndim == 2]
    if (len(convolutions), len(dense), len(arrays)) != (3, 2, 10) or not all(a.size for a in arrays.values()):
        raise misfit
    hidden, last = dense if dense[1][0].shape == (OUTPUTS, len(dense[0][0])) else dense[::-1]

    channels = [3, *(len(weight) for weight, _ in convolutions)]
    cells = max(1, math.isqrt(hidden[0].shape[1] // channels[-1]))
    shapes: list[tuple[int, ...]] = [(channels[i + 1], channels[i], side, side) for i, side in enumerate(KERNELS)]
    shapes += [(len(hidden[0]), channels[-1] * cells**2), (OUTPUTS, len(hidden[0]))]
    for (weight, bias), shape in zip([*convolutions, hidden, last], shapes, strict=True):
        if weight.shape != shape or bias.shape != shape[:1]:
            raise misfit
    return convolutions, hidden, last


def _frame_side(cells: int, stated: str | None, path: Path) -> int:
    """The weights fit a range of sides. Unless the file states one, it is the roundest, as the original's 1000 is."""
    smallest = SMALLEST_SIDE + STRIDE * (cells - 1)
    fitting = range(smallest, smallest + STRIDE)
    if stated is None:
        return next((side for side in fitting if side % 100 == 0), smallest)
    if stated not in map(str, fitting):
        raise UserError(f"{path} states a size of {stated!r}, and its weights fit {fitting[0]} to {fitting[-1]}.")
    return int(stated)
