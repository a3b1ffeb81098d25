"""Finding the linen module that a config names, and calling it the same way whoever wrote it."""

import dataclasses
import importlib
import inspect
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax

from laser_jax.messages import UserError, choose
from laser_jax.training.task import Variables


def build(known: Mapping[str, type[nn.Module]], settings: Mapping[str, Any], **offered: Any) -> nn.Module:
    """Make the module `settings["name"]`, from those of the settings and offers that it has fields for."""
    name = settings["name"]
    kind = find(known, name)
    arguments = {key: _hashable(value) for key, value in {**settings, **offered}.items() if key in fields(kind)}
    try:
        return kind(**arguments)
    except TypeError as error:
        raise UserError(
            f"{name} can't be built ({error}). Give each field a default, or a key in config.model."
        ) from None


def find(known: Mapping[str, type[nn.Module]], name: str) -> type[nn.Module]:
    return import_class(name) if is_import_path(name) else choose(known, name, "model.name")


def is_import_path(name: str) -> bool:
    return ":" in name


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


def import_class(name: str) -> type[nn.Module]:
    module, _, attribute = name.partition(":")
    if str(Path.cwd()) not in sys.path:  # `python -m` looks there, and an installed command should too.
        sys.path.append(str(Path.cwd()))
    try:
        kind = getattr(importlib.import_module(module), attribute)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"The model {name} can't be imported ({error}). Run from its folder, or install it.") from None
    if not (isinstance(kind, type) and issubclass(kind, nn.Module)):
        raise UserError(f"The model {name} is not a flax.linen.Module.")
    return kind


def _hashable(value: Any) -> Any:
    """JSON turns tuples into lists, which can't be a module's fields under jit."""
    return tuple(map(_hashable, value)) if isinstance(value, list | tuple) else value
