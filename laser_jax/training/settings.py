"""Checks of a config before training: its keys, their ranges, and that each setting has an effect."""

import copy
import functools
import runpy
from collections.abc import Collection
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from laser_jax import defaults
from laser_jax.messages import UserError, some
from laser_jax.models import imports
from laser_jax.runs.folder import flatten
from laser_jax.training import optimizers

SUPPLIED_FIELDS = ("outputs", "dtype")  # A model gets these from the task, and not from config.model.


def checked(config: ConfigDict) -> ConfigDict:
    """A copy whose paths hold from any working folder."""
    config = copy.deepcopy(config)
    expected, given = set(flatten(defaults.for_task(config.get("task")).to_dict())), set(flatten(config.to_dict()))
    hint = "laser_jax/defaults.py lists the keys, and a model's own go in config.model."
    unknown = sorted(key for key in given - expected if not key.startswith(defaults.OPEN))
    if unknown and not imports.is_import_path(config.task):  # Another task has keys of its own.
        raise UserError(f"The config has the unknown key {some(unknown)}. {hint}")
    if expected - given:
        raise UserError(f"The config lacks {some(sorted(expected - given))}. {hint}")
    if "name" not in config.model:
        raise UserError("The config lacks model.name. Name a built-in model, or your own as module:Class.")
    for key, least in defaults.MINIMA.items():
        if key in given and config[key] < least:
            raise UserError(f"{key} is {config[key]}, and must be at least {least}.")
    if not 0 <= config.ema < 1:
        raise UserError(f"ema is {config.ema}. It is a decay below 1, such as 0.999, or 0 for no average.")
    for key in defaults.LOCATIONS & given:
        if config[key] and (path := Path(config[key]).expanduser()).exists():
            config.update_from_flattened_dict({key: str(path.resolve())})
    return config


def refuse_idle(config: ConfigDict, model_fields: Collection[str]) -> None:
    """Refuse a setting that would do nothing.

    A flag can't remove a key. So a value that a bundled config holds is let be: it was left over from that config's
    own model or optimiser, and nobody chose it.
    """
    optimizers.refuse_idle_multipliers(config.optimizer)
    optimizers.build(config.optimizer, config.num_steps)  # It refuses arguments that the optimiser lacks.
    for part in ("task", "target", "loss"):
        if config.get(f"{part}_settings") and not imports.is_import_path(config.get(part)):
            raise UserError(f"{part}_settings are for a {part} of your own, and {part} is {config.get(part)!r}.")
    settable = sorted(set(model_fields) - set(SUPPLIED_FIELDS))
    for key, value in config.model.items():
        if key not in ("name", *settable) and value not in _bundled_values(f"model.{key}"):
            others = f"It has: {', '.join(settable)}." if settable else "It has none."
            raise UserError(f"The model {config.model.name} has no setting {key}. {others}")
    for key, reader in optimizers.unread_settings(config.optimizer).items():
        if config.optimizer[key] not in _bundled_values(f"optimizer.{key}"):
            raise UserError(f"optimizer.{key} does nothing with {reader}. Leave it out.")


def unread_keys(config: ConfigDict, model_fields: Collection[str]) -> list[str]:
    """The keys that the chosen model and optimiser pass over."""
    of_model = [f"model.{key}" for key in config.model if key not in ("name", *model_fields)]
    return of_model + [f"optimizer.{key}" for key in optimizers.unread_settings(config.optimizer)]


def _bundled_values(key: str) -> list[Any]:
    return [config[key] for config in _bundled_configs() if key in config]


@functools.cache
def _bundled_configs() -> list[dict[str, Any]]:
    paths = [path for path in defaults.bundled_configs() if path.stem != "caffe"]  # That one needs a solver.
    return [flatten(runpy.run_path(str(path))["get_config"]().to_dict()) for path in paths]
