"""A Caffe solver and its net, as a config."""

from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from laser_jax import defaults
from laser_jax.media import files
from laser_jax.messages import UserError, say
from laser_jax.restore.caffe import nets, schema
from laser_jax.restore.chains import Filler
from laser_jax.restore.data import hdf5

POLICIES = ("fixed", "step", "multistep", "exp", "inv", "poly", "sigmoid")
TRAIN, TEST = range(2)  # Caffe's phases.
STEPS_PER_CALL = 100  # Caffe's nets are so small that dispatching a step costs as much as taking it.
LABEL_SIDE, TEST_STRIDE = 3, 30  # As the MATLAB scripts cut patches. Nothing in a net says.
SHORT_RUN = 1000  # Without a `display`, a run of no more steps than this logs every one.


def to_config(solver_path: str) -> ConfigDict:
    """Where Caffe would write, and on which device it would run, change no result and are ignored."""
    if not solver_path:
        raise UserError("Name the solver after a colon: --config=configs/caffe.py:solver.prototxt")
    path = Path(solver_path)
    solver = schema.read_text(path, "Solver")
    if not (solver.net or solver.train_net):
        raise UserError(f"{path} names no `net`.")
    net_path = hdf5.resolve(solver.net or solver.train_net, path)
    test_path = hdf5.resolve(solver.test_net[0], path) if solver.test_net else net_path

    config = defaults.restoration()
    config.dtype = "float32"
    config.loss = "euclidean"
    config.seed = max(0, solver.random_seed)
    config.num_steps = solver.max_iter
    config.steps_per_call = STEPS_PER_CALL
    config.log_every = solver.display or (1 if solver.max_iter <= SHORT_RUN else STEPS_PER_CALL)
    config.eval_every = solver.test_interval
    config.checkpoint_every = solver.snapshot or config.checkpoint_every
    config.data.hold_out = False
    _set_optimizer(config.optimizer, solver, path)

    layers = _in_phase(net_path, TRAIN)
    data = _data_layer(layers, net_path)
    config.batch_size = data.batch_size * solver.iter_size  # Caffe averages the gradients of that many batches.
    try:
        config.data.path = str(hdf5.resolve(data.source, net_path))
        stored = hdf5.listed(Path(config.data.path), "utf-8")
    except UserError:
        _use_images(config, layers, data.source, net_path)
    else:
        config.data.order = "shuffled" if data.shuffle else "file"
        tested = _in_phase(test_path, TEST)
        if solver.test_iter and any(layer.type == "HDF5Data" for layer in tested):
            config.data.eval_path = str(hdf5.resolve(_data_layer(tested, test_path).source, test_path))
        first = hdf5.blocks(stored[:1], "matlab")[0]
        _set_model(config, layers, (first.input_shape[2], first.target_shape[2]), net_path)
    if solver.weights:
        config.init = str(_first_weights(solver, layers, path))
    return config


def _use_images(config: ConfigDict, layers: list[Any], source: str, path: Path) -> None:
    """With no `.h5` files, patches are cut from the images that they would have been made of."""
    chain = nets.convolutions(layers, path)
    channels = chain[-1].source.convolution_param.num_output
    _set_model(config, layers, (channels, channels), path)
    config.data.channels = "rgb" if channels == 3 else "luma"
    config.data.window = LABEL_SIDE + sum(convolution.size - 1 for convolution in chain if not convolution.padded)
    config.data.eval_stride, config.augment.flips, config.augment.zooms = TEST_STRIDE, "none", (1.0,)
    folders = (*path.resolve().parents[:3], Path.cwd())
    config.data.path = next((str(folder) for folder in folders if files.child(folder, "TrainPhotos")), None) or source
    where = "data.path, which must hold TrainPhotos and TrainLabels" if config.data.path == source else config.data.path
    say(f"{source} or a file that it lists is missing, so patches are cut from {where}.")


def _first_weights(solver: Any, layers: list[Any], path: Path) -> Path:
    if len(solver.weights) > 1:
        raise UserError(f"{path}: more than one `weights` file is not supported.")
    weights = hdf5.resolve(solver.weights[0], path)
    ours = [layer.name for layer in layers if layer.type == "Convolution"]
    theirs = [layer.name for layer in schema.read_weights(weights).layer if layer.type == "Convolution"]
    if ours != theirs:  # Caffe copies by name, and starts the other layers afresh.
        raise UserError(
            f"{path}: `weights` has the layers {theirs} and the net {ours}. Only a full match is supported."
        )
    return weights


def _set_optimizer(settings: ConfigDict, solver: Any, path: Path) -> None:
    refusals = {
        f"type {solver.type!r}": solver.type != "SGD",
        f"solver_type {schema.enum_name(solver, 'solver_type')}": solver.solver_type,
        f"regularization_type {solver.regularization_type!r}": solver.regularization_type != "L2",
        f"lr_policy {solver.lr_policy!r}": solver.lr_policy not in POLICIES,
        "lr_policy 'step' without a stepsize": solver.lr_policy == "step" and solver.stepsize < 1,
    }
    for setting, found in refusals.items():
        if found:
            raise UserError(f"{path}: {setting} is not supported.")
    settings.update(name="caffe_sgd", schedule=solver.lr_policy, warmup_steps=0, nesterov=False)
    settings.update(
        stepsize=solver.stepsize, stepvalues=tuple(solver.stepvalue), learning_rate=_as_decimal(solver.base_lr)
    )
    settings.update({key: _as_decimal(getattr(solver, key)) for key in ("momentum", "weight_decay", "gamma", "power")})
    settings.clip_norm = max(0.0, _as_decimal(solver.clip_gradients)) / solver.iter_size  # Caffe clips the sum.


def _set_model(config: ConfigDict, layers: list[Any], channels: tuple[int, int], path: Path) -> None:
    chain = nets.convolutions(layers, path)
    tops = next(list(layer.top) for layer in layers if layer.type == "HDF5Data")
    losses = [layer for layer in layers if layer.type == "EuclideanLoss"]
    if set(tops) != {"data", "label"} or chain[0].source.bottom[0] != "data":
        raise UserError(f"{path}: the HDF5Data layer must give `data`, to the first convolution, and `label`.")
    if len(losses) != 1 or "label" not in losses[0].bottom:
        raise UserError(f"{path} must end in one EuclideanLoss, against `label`.")
    for layer in layers:
        usual_weight = 1.0 if layer is losses[0] else 0.0
        if any(weight != usual_weight for weight in layer.loss_weight):
            raise UserError(f"{path}: loss_weight is not supported. Scale base_lr instead.")
    shared = [spec.name for layer in layers for spec in layer.param if spec.name]
    if len(set(shared)) < len(shared):
        raise UserError(f"{path}: weights shared through a param's `name` are not supported.")
    widths = [channels[0], *(c.source.convolution_param.num_output for c in chain)]
    if widths[-1] != channels[1]:
        raise UserError(f"{path}: the last num_output is {widths[-1]}, and labels have {channels[1]} channels.")

    fillers = []
    for i, convolution in enumerate(chain):
        settings = convolution.source.convolution_param
        where = f"{path}, layer {convolution.source.name!r}"
        inputs, outputs, taps = widths[i], widths[i + 1], convolution.size**2
        weights = _filler(settings.weight_filler, inputs * taps, outputs * taps, where)
        biases = _filler(settings.bias_filler, 1, outputs, where)
        fillers.append((weights, biases if settings.bias_term else ("normal", 0.0, 0.0)))
        for key in ("lr_mult", "decay_mult"):
            stated = [_as_decimal(getattr(spec, key)) for spec in convolution.source.param]
            for_weights, for_biases, *_ = *stated, 1.0, 1.0
            # A layer without biases has zeros that never change.
            config.optimizer[key][f"conv{i + 1}"] = for_weights, for_biases if settings.bias_term else 0.0
    config.model.update(name="chain", widths=tuple(widths[1:-1]), fillers=tuple(fillers))
    config.model.kernels = tuple(convolution.size for convolution in chain)
    config.model.slopes = tuple(_as_decimal(convolution.slope) for convolution in chain)
    config.model.padded = tuple(convolution.padded for convolution in chain)


def _filler(filler: Any, fan_in: int, fan_out: int, where: str) -> Filler:
    fans = {"FAN_IN": fan_in, "FAN_OUT": fan_out, "AVERAGE": (fan_in + fan_out) / 2}
    fan = fans[schema.enum_name(filler, "variance_norm")]
    known = {
        "constant": ("normal", _as_decimal(filler.value), 0.0),
        "gaussian": ("normal", _as_decimal(filler.mean), _as_decimal(filler.std)),
        "uniform": ("uniform", _as_decimal(filler.min), _as_decimal(filler.max)),
        "xavier": ("uniform", -((3 / fan) ** 0.5), (3 / fan) ** 0.5),
        "msra": ("normal", 0.0, (2 / fan) ** 0.5),
    }
    if filler.type not in known:
        raise UserError(f"{where}: the filler {filler.type!r} is not supported. Use one of: {', '.join(known)}.")
    return known[filler.type]


def _in_phase(path: Path, phase: int) -> list[Any]:
    def applies(rules: Any) -> bool:
        return any(rule.phase == phase or not rule.HasField("phase") for rule in rules)

    layers = schema.read_text(path, "Net").layer
    return [layer for layer in layers if (not layer.include or applies(layer.include)) and not applies(layer.exclude)]


def _data_layer(layers: list[Any], path: Path) -> Any:
    found = [layer.hdf5_data_param for layer in layers if layer.type == "HDF5Data"]
    if len(found) != 1:
        nets.convolutions(layers, path)  # Names a data layer of another type.
        raise UserError(f"{path} needs one HDF5Data layer a phase, and has {len(found)}.")
    return found[0]


def _as_decimal(value: float) -> float:
    """A float32 as the decimal that was typed: 0.01, not 0.009999999776."""
    return float(str(np.float32(value)))
