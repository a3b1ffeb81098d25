"""Checks of a config before training: its keys, their ranges, and that each setting has an effect."""

import copy
from collections.abc import Collection
from pathlib import Path

from ml_collections import ConfigDict

from laser_jax import defaults
from laser_jax.messages import UserError, some
from laser_jax.models import imports
from laser_jax.runs.folder import flatten
from laser_jax.training import optimizers

SUPPLIED_FIELDS = ("outputs", "dtype")  # A model gets these from the task, and not from config.model.
AS_LOADED, NOTED = "as_loaded", ("model.", "optimizer.")  # That key is no setting, and no run stores it.


def checked(config: ConfigDict) -> ConfigDict:
    """A copy whose paths hold from any working folder."""
    config = copy.deepcopy(config)
    if AS_LOADED in config:
        with config.unlocked():
            del config[AS_LOADED]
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


def note_as_loaded(config: ConfigDict) -> None:
    """Note the model and the optimiser that a config's file holds, so that later choices can be told from them."""
    values = {key: repr(value) for key, value in flatten(config.to_dict()).items() if key.startswith(NOTED)}
    with config.unlocked():
        config[AS_LOADED] = config.get(AS_LOADED, tuple(values.items()))  # A file may build on another config.


def refuse_idle(config: ConfigDict, model_fields: Collection[str]) -> None:
    """Refuse a setting that would do nothing, in a config as the user gave it."""
    optimizers.refuse_idle_multipliers(config.optimizer)
    optimizers.build(config.optimizer, config.num_steps)  # It refuses arguments that the optimiser lacks.
    for part in ("task", "target", "loss"):
        if config.get(f"{part}_settings") and not imports.is_import_path(config.get(part)):
            raise UserError(f"{part}_settings are for a {part} of your own, and {part} is {config.get(part)!r}.")
    settable = sorted(set(model_fields) - set(SUPPLIED_FIELDS))
    for key in config.model:
        if key not in ("name", *settable) and _is_chosen(config, f"model.{key}", "model.name"):
            others = f"It has: {', '.join(settable)}." if settable else "It has none."
            raise UserError(f"The model {config.model.name} has no setting {key}. {others}")
    for key, reader in optimizers.unread_settings(config.optimizer).items():
        if _is_chosen(config, f"optimizer.{key}", "optimizer.name", "optimizer.schedule"):
            raise UserError(f"optimizer.{key} does nothing with {reader}. Leave it out.")


def _is_chosen(config: ConfigDict, key: str, *readers: str) -> bool:
    """A flag can't remove a key. So where its reader has been replaced, what the file held is only left over."""
    loaded, default = dict(config.get(AS_LOADED, ())), flatten(defaults.for_task(config.task).to_dict())
    is_replaced = any(loaded.get(reader) != repr(config[reader]) for reader in readers)
    is_left_over = is_replaced and loaded.get(key) == repr(config[key])
    return not is_left_over and (key not in default or config[key] != default[key])


def unread_keys(config: ConfigDict, model_fields: Collection[str]) -> list[str]:
    """The keys that the chosen model and optimiser pass over."""
    of_optimizer = [f"optimizer.{key}" for key in optimizers.unread_settings(config.optimizer)]
    return unread_model_keys(config, model_fields) + of_optimizer


def unread_model_keys(config: ConfigDict, model_fields: Collection[str]) -> list[str]:
    return [f"model.{key}" for key in config.model if key not in ("name", *model_fields)]
