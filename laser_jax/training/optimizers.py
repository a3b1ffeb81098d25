"""Optimisers and learning-rate schedules, by their names in a config."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import optax
from ml_collections import ConfigDict

from laser_jax.messages import UserError, choose
from laser_jax.models import imports
from laser_jax.training import freezing, imported_optimizers

# Each gives a factor on the learning rate as a function of the step, from the settings and the run's length.
SCHEDULES: dict[str, Callable[[ConfigDict, int], optax.Schedule]] = {
    "cosine": lambda settings, steps: optax.cosine_decay_schedule(1.0, steps),
    "linear": lambda settings, steps: optax.linear_schedule(1.0, 0.0, steps),
    # The rest are Caffe's policies.
    "fixed": lambda settings, steps: optax.constant_schedule(1.0),
    "poly": lambda settings, steps: optax.polynomial_schedule(1.0, 0.0, settings.power, steps),
    # Optax lacks the last two of these. Unlike Caffe, it reads a gamma of 0 as no decay, and a step value only once.
    "step": lambda settings, steps: lambda step: settings.gamma ** (step // settings.stepsize),
    "multistep": lambda settings, steps: lambda step: settings.gamma ** _passed(step, settings.stepvalues),
    "exp": lambda settings, steps: lambda step: settings.gamma**step,
    "inv": lambda settings, steps: lambda step: (1 + settings.gamma * step) ** -settings.power,
    "sigmoid": lambda settings, steps: lambda step: jax.nn.sigmoid(settings.gamma * (step - settings.stepsize)),
}
# The settings that shape each schedule.
SCHEDULE_SETTINGS = {
    "step": ("gamma", "stepsize"),
    "multistep": ("gamma", "stepvalues"),
    "exp": ("gamma",),
    "inv": ("gamma", "power"),
    "poly": ("power",),
    "sigmoid": ("gamma", "stepsize"),
}
MULTIPLIERS = ("lr_mult", "decay_mult")
ADAM_B2 = 0.99  # The usual 0.999 averages over a thousand steps, which is as long as many of these runs.
ADAM_UPDATE_RMS = 0.2  # Muon's updates are scaled to this (Liu et al., 2025), so that Adam's learning rates suit it.


def schedule(settings: ConfigDict, num_steps: int) -> optax.Schedule:
    factor = choose(SCHEDULES, settings.schedule, "optimizer.schedule")(settings, num_steps)

    def rate(step: Any) -> jax.Array:
        warmup = jnp.minimum(1, (step + 1) / max(1, settings.warmup_steps))
        return settings.learning_rate * warmup * factor(step)

    return rate


def build(settings: ConfigDict, num_steps: int) -> optax.GradientTransformationExtraArgs:
    """The optimiser. Its `update` may be given the loss as `value`, which a few rules read."""
    rate, every = schedule(settings, num_steps), settings.accumulate
    rate_by_update = rate if every == 1 else lambda updates: rate((updates + 1) * every - 1)
    if imports.is_import_path(settings.name):
        rule = imported_optimizers.build(settings, rate_by_update)
    else:
        imported_optimizers.refuse_own_arguments(settings)
        rule = imports.find(RULES, settings.name, "optimizer.name")(settings, rate_by_update)
    optimizer = optax.chain(optax.stateless(lambda gradients, _: _clipped(gradients, settings)), rule)
    if settings.freeze:
        # Before, so that frozen layers don't count towards a norm. After, so that no decay moves them.
        hold = optax.stateless(lambda tree, _: freezing.zeroed(tree, settings.freeze))
        optimizer = optax.chain(hold, optimizer, hold)
    if every > 1:
        accumulating = optax.MultiSteps(optimizer, every)
        return optax.GradientTransformationExtraArgs(accumulating.init, accumulating.update)
    return optimizer


def unread_settings(settings: ConfigDict) -> dict[str, str]:
    """The keys that this optimiser and this schedule don't read, each with the setting that rules it out."""
    if settings.name == "caffe_sgd":  # A solver file gives every key a value, whatever its policy.
        return {}
    shaping = {key for keys in SCHEDULE_SETTINGS.values() for key in keys}
    idle = sorted(shaping - set(SCHEDULE_SETTINGS.get(settings.schedule, ())))
    unread = dict.fromkeys(idle, f"optimizer.schedule={settings.schedule}")
    if imports.is_import_path(settings.name):
        unread |= dict.fromkeys(imported_optimizers.unread_keys(settings), f"optimizer.name={settings.name}")
    elif settings.name != "sgd":
        unread["nesterov"] = f"optimizer.name={settings.name}"
    return unread


def refuse_idle_multipliers(settings: ConfigDict, layers: Collection[str] | None = None) -> None:
    """Only Caffe's rule has multipliers, and each must name one of the model's layers, once those are known."""
    for table in MULTIPLIERS:
        for layer, factors in settings[table].items():
            if all(factor == 1 for factor in factors):
                continue
            key = f"optimizer.{table}.{layer}"
            if settings.name != "caffe_sgd":
                raise UserError(f"{key} does nothing with {settings.name}. Use caffe_sgd, or set it to 1.0,1.0.")
            if layers is not None and layer not in layers:
                raise UserError(f"{key} names no layer of the model. Set it to 1.0,1.0, or use: {', '.join(layers)}.")


def _passed(step: Any, boundaries: Sequence[int]) -> jax.Array:
    """How many of the boundaries this step has reached."""
    return jnp.sum(step >= jnp.array(boundaries, int))


def _clipped(gradients: Any, settings: ConfigDict) -> Any:
    """As in Caffe, a frozen layer has no gradient to count towards the norm."""
    if not settings.clip_norm:
        return gradients
    gradients = jax.tree.map_with_path(lambda path, g: g if _multiplier(settings.lr_mult, path) else 0 * g, gradients)
    return optax.clip_by_global_norm(settings.clip_norm).update(gradients, optax.EmptyState())[0]


def _sgd(settings: ConfigDict, rate: optax.Schedule) -> optax.GradientTransformation:
    """PyTorch's rule: decay joins every gradient, and the rate stands outside the momentum."""
    return optax.chain(
        optax.add_decayed_weights(settings.weight_decay), optax.sgd(rate, settings.momentum, settings.nesterov)
    )


def _caffe_sgd(settings: ConfigDict, rate: optax.Schedule) -> optax.GradientTransformation:
    """Caffe's rule: the rate stands inside the momentum, and each layer has its own multipliers."""

    def decay_and_scale(gradients: Any, params: Any) -> Any:
        def one(path: Any, gradient: jax.Array, weight: jax.Array) -> jax.Array:
            decay = settings.weight_decay * _multiplier(settings.decay_mult, path)
            return _multiplier(settings.lr_mult, path) * (gradient + decay * weight)

        return jax.tree.map_with_path(one, gradients, params)

    return optax.chain(
        optax.stateless(decay_and_scale), optax.scale_by_learning_rate(rate), optax.trace(settings.momentum)
    )


def _multiplier(table: Mapping[str, Sequence[float]], path: Any) -> float:
    """The table has a factor for each layer's weights, and then one for its biases."""
    factors = table.get(path[0].key, (1, 1))
    return factors[1] if path[-1].key == "bias" else factors[0]


def _adam(settings: ConfigDict, rate: optax.Schedule) -> optax.GradientTransformation:
    return optax.adamw(rate, b1=settings.momentum, b2=ADAM_B2, weight_decay=settings.weight_decay)


def _muon(settings: ConfigDict, rate: optax.Schedule) -> optax.GradientTransformation:
    """Orthogonalised momentum for kernels, scaled to suit Adam's learning rates, and Adam for the rest."""

    def as_matrix(weight: jax.Array) -> Any:
        last = weight.ndim - 1
        return optax.contrib.MuonDimensionNumbers(tuple(range(last)), last) if last > 0 else None

    return optax.contrib.muon(
        rate,
        beta=settings.momentum,
        weight_decay=settings.weight_decay,
        muon_weight_dimension_numbers=lambda params: jax.tree.map(as_matrix, params),
        consistent_rms=ADAM_UPDATE_RMS,
    )


RULES = {"sgd": _sgd, "caffe_sgd": _caffe_sgd, "adam": _adam, "muon": _muon}
