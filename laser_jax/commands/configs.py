"""The config that a command line names, with its overrides, and the run's folder."""

import ast
import difflib
import hashlib
import re
import traceback
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

from absl import flags
from ml_collections import ConfigDict, config_flags

from laser_jax import api, defaults
from laser_jax.commands import parsing
from laser_jax.messages import UserError
from laser_jax.runs.folder import flatten

LONGEST_RUN_NAME_BYTES = 100  # A longer name is cut, and ends in a digest of the whole.


def chosen(values: flags.FlagValues, overrides: Sequence[str]) -> tuple[ConfigDict, str]:
    """`overrides` are the arguments that the verb's own flags left, as a config's keys are known only once it loads."""
    config = _load(values.config)
    known = flatten(config.to_dict())
    keys = [match[1] for argument in overrides if (match := re.match(r"--?(?:no)?config\.([^=]*)", argument))]
    rest = [argument for argument in overrides if not _add_own_key(config, argument)]
    for key in keys:
        if key not in flatten(config.to_dict()):
            near = difflib.get_close_matches(key, known, n=2) or [k for k in known if k.endswith(f".{key}")]
            hint = f"Did you mean {' or '.join(near)}?" if near else f"Its keys are: {', '.join(known)}."
            raise UserError(f"The config {values.config} has no key {key}. {hint}")
    with_keys = flags.FlagValues()
    for name in set(values) - {"config"}:  # So that a mistyped flag gets a suggestion.
        with_keys[name] = values[name]
    config_flags.DEFINE_config_dict("config", config, "", flag_values=with_keys, sys_argv=["laser-jax", *rest])
    try:
        parsing.fill(with_keys, rest)
    except (TypeError, ValueError, SyntaxError) as error:
        raise UserError(f"A value after --config. has the wrong type: {error}") from None
    config = with_keys.config
    changed = {
        key: config[key]
        for key in sorted(keys)
        if config[key] != known.get(key) and not defaults.is_free_on_resume(key)
    }
    return config, values.workdir or str(Path("runs", run_name(values.config, changed)))


def run_name(config_name: str, overrides: dict[str, Any]) -> str:
    """Such as `detect-path=shaft-seed=1`. Keys that may change on resuming are not part of it."""
    file, arguments = defaults.find_config(config_name)
    parts = [file.stem, *(PureWindowsPath(argument).stem for argument in arguments)]
    for key, value in overrides.items():
        text = Path(value).resolve().name if key in (*defaults.LOCATIONS, "init") and value else str(value)
        if key == "data.noise" and isinstance(value, int):  # 25 and 25.0 are one run.
            text = str(float(value))
        parts.append(f"{key.removeprefix('data.').removeprefix('optimizer.')}={text}")
    name = "-".join(re.sub(r"[^\w.=,-]+", "", part.replace(":", ".")) for part in parts)
    if len(name.encode()) <= LONGEST_RUN_NAME_BYTES:
        return name
    return f"{name[:60]}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def _add_own_key(config: ConfigDict, argument: str) -> bool:
    """Take `--config.KEY=VALUE` if it gives a new key to a model, an optimiser or the like. Training checks those."""
    match = re.fullmatch(r"--?config\.([^=]*)=(.*)", argument, re.DOTALL)
    if not match or not match[1].startswith(defaults.OPEN):
        return False
    key, text = match.groups()
    group_name, _, name = key.rpartition(".")
    try:
        group = config[group_name]
    except (KeyError, TypeError):
        return False
    if not isinstance(group, ConfigDict) or name in group:
        return False
    with group.unlocked():
        group[name] = text if group_name == "data.eval_sets" else _literal(text)
    return True


def _literal(text: str) -> Any:
    """A number, a truth value or a tuple where the text is one, and otherwise the text."""
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text


def _load(name: str) -> ConfigDict:
    try:
        return api.get_config(name)
    except UserError:
        raise
    except Exception as error:  # A config is the user's own code.
        file = str(defaults.find_config(name)[0])
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
        place = f"{file}, line {lines[-1]}" if lines else file
        raise UserError(f"{place}: {error!r}. A config defines get_config(), which returns a ConfigDict.") from None
