"""Finding the linen module that a config names, and calling it the same way whoever wrote it."""

import dataclasses
import inspect
from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax

from laser_jax.messages import UserError
from laser_jax.models import imports

Variables = dict[str, Any]  # A linen module's collections: "params", and others such as "batch_stats".


def build(known: Mapping[str, type[nn.Module]], settings: Mapping[str, Any], **offered: Any) -> nn.Module:
    """Make the module `settings["name"]`, from those of the settings and offers that it has fields for."""
    name = settings["name"]
    kind = find(known, name)
    arguments = {key: imports.hashable(value) for key, value in {**settings, **offered}.items() if key in fields(kind)}
    try:
        return kind(**arguments)
    except TypeError as error:
        raise UserError(
            f"{name} can't be built ({error}). Give each field a default, or a key in config.model."
        ) from None


def find(known: Mapping[str, type[nn.Module]], name: str) -> type[nn.Module]:
    return imports.require_subclass(imports.find(known, name, "model.name"), nn.Module, f"The model {name}")


def mode(module: nn.Module, train: bool) -> dict[str, Any]:
    """The keyword that tells a module whether it is training, if it takes one."""
    parameters = inspect.signature(module.__call__).parameters
    spellings = {"train": train, "training": train, "deterministic": not train}
    return {name: value for name, value in spellings.items() if name in parameters}


def apply_in_training(module: nn.Module, variables: Variables, key: jax.Array, *args: Any) -> tuple[Any, Variables]:
    """The module's output, with dropout on, and its updated running statistics."""
    changing = [name for name in variables if name != "params"]
    output, changed = module.apply(variables, *args, **mode(module, True), rngs={"dropout": key}, mutable=changing)
    return output, dict(changed)


def fields(kind: type[nn.Module]) -> set[str]:
    return {field.name for field in dataclasses.fields(kind)} - {"name", "parent"}
