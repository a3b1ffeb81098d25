"""An optimiser that a config names by its import path, such as `optax:lion`."""

import difflib
import inspect
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from ml_collections import ConfigDict

from laser_jax import defaults
from laser_jax.messages import UserError
from laser_jax.models import imports

SHARED_ARGUMENTS = ("weight_decay", "momentum", "nesterov")  # An imported optimiser gets those that it names.


def build(settings: ConfigDict, rate: optax.Schedule) -> optax.GradientTransformation:
    """A function such as `optax.lion`, called with its own arguments and each step's `learning_rate`."""
    function = imports.resolve(settings.name, "optimizer.name")

    def at_rate(learning_rate: jax.Array) -> optax.GradientTransformation:
        arguments = {key: settings[key] for key in [*_shared_arguments(function), *_own_arguments(settings)]}
        make = imports.bound(function, arguments, settings.name)
        return optax.with_extra_args_support(make(**imports.accepted(function, {"learning_rate": learning_rate})))

    rule = _with_plain_keys(optax.inject_hyperparams(at_rate)(rate))  # Not every optimiser takes a schedule.
    trial = {"layer": {"kernel": jax.ShapeDtypeStruct((2, 2), jnp.float32)}}
    try:
        jax.eval_shape(lambda params: rule.update(params, rule.init(params), params, value=jnp.ones(())), trial)
    except (TypeError, ValueError, AttributeError) as error:
        raise UserError(
            f"{settings.name} can't be used as the optimiser ({error}). It must give an optax transformation that "
            "needs only the gradients, the weights and the loss."
        ) from None
    return rule


def _with_plain_keys(rule: optax.GradientTransformationExtraArgs) -> optax.GradientTransformationExtraArgs:
    """Hold any random key in the state as numbers, which a checkpoint can store."""

    def is_key(leaf: Any) -> bool:
        return jax.dtypes.issubdtype(jnp.result_type(leaf), jax.dtypes.prng_key)

    def plain(state: Any) -> Any:
        return jax.tree.map(lambda leaf: jax.random.key_data(leaf) if is_key(leaf) else leaf, state)

    def update(gradients: Any, state: Any, params: Any = None, **extra: Any) -> tuple[Any, Any]:
        kinds = jax.eval_shape(rule.init, params)
        state = jax.tree.map(lambda leaf, kind: jax.random.wrap_key_data(leaf) if is_key(kind) else leaf, state, kinds)
        updates, state = rule.update(gradients, state, params, **extra)
        return updates, plain(state)

    return optax.GradientTransformationExtraArgs(lambda params: plain(rule.init(params)), update)


def _shared_arguments(make: Callable[..., Any]) -> list[str]:
    """`nesterov` goes only with `momentum`. It is on by default, and would turn optax's Adam into NAdam."""
    parameters = inspect.signature(make).parameters
    named = [key for key in SHARED_ARGUMENTS if key in parameters]
    return [key for key in named if key != "nesterov" or "momentum" in named]


def _own_arguments(settings: ConfigDict) -> list[str]:
    return sorted(set(settings) - set(defaults.detection().optimizer))


def refuse_own_arguments(settings: ConfigDict) -> None:
    if own := _own_arguments(settings):
        near = difflib.get_close_matches(own[0], list(defaults.detection().optimizer), n=1)
        hint = f"Did you mean optimizer.{near[0]}?" if near else "One of optax's takes its own, as optax:adamw does."
        raise UserError(f"The optimiser {settings.name} has no setting {own[0]}. {hint}")


def unread_keys(settings: ConfigDict) -> list[str]:
    function = imports.resolve(settings.name, "optimizer.name")
    passed = [*_shared_arguments(function), *imports.accepted(function, {"learning_rate": None})]
    return [key for key in ("learning_rate", *SHARED_ARGUMENTS) if key not in passed]
