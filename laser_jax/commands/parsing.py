"""Each verb has flags of its own, and every mistake in them is caught here."""

import ast
import difflib
import hashlib
import re
import traceback
from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

from absl import flags
from ml_collections import ConfigDict, config_flags

from laser_jax import api, defaults
from laser_jax.messages import UserError
from laser_jax.training import runs

LONGEST_RUN_NAME_BYTES = 100  # A longer name is cut, and ends in a digest of the whole.


def parse(
    values: flags.FlagValues,
    arguments: Sequence[str],
    usage: str | None,
    required: Sequence[str] = (),
    takes_names: bool = False,
) -> list[str]:
    """Fill `values` in. A verb that `takes_names` gets back the arguments that belong to no flag."""
    if {"-h", "--help"} & set(arguments):
        print(usage)
        for name in (name for name in values if values[name].name == name):
            default = values[name].default
            print(f"  --{name}: {values[name].help}" + (f" (default: {default})" if default not in (None, "") else ""))
        raise SystemExit(0)
    _refuse_repeats(arguments, values)
    try:
        _, *stray = values(["laser-jax", *arguments])
    except flags.Error as error:
        raise UserError(f"{error}".rstrip(".") + ". --help lists the flags.") from None
    if stray and not takes_names:
        raise UserError(f"{stray[0]!r} belongs to no flag. Write --flag=value, and quote a value that has spaces.")
    if missing := [f"--{name}" for name in required if not values[name].value]:
        raise UserError(f"Give {' and '.join(missing)}. --help has an example.")
    return stray


def define_model_flags(values: flags.FlagValues, *, detects: bool = True, restores: bool = True) -> None:
    flags.DEFINE_string(
        "model", None, "A run's folder, a model file, or a bundled model: beam, spot, stripe.", flag_values=values
    )
    about = "Which of a run's checkpoints: its step, or best. Unset: the last."
    flags.DEFINE_string("step", None, about, flag_values=values)
    _define_trust_flag(values)
    if detects:
        flags.DEFINE_list("crop", None, "x,y,width,height: where a detector looks.", flag_values=values)
        flags.DEFINE_float("threshold", None, "The confidence above which a target is present.", flag_values=values)
    if restores:
        about = "Give a restorer's mean over the eight flips and turns of the image."
        flags.DEFINE_bool("ensemble", None, about, flag_values=values)
        flags.DEFINE_integer("scale", None, "The scale of super-resolution, for a filter file.", flag_values=values)
        flags.DEFINE_string(
            "h5_order", "matlab", "Who wrote a .caffemodel's patches: matlab or python.", flag_values=values
        )


def define_overwrite_flag(values: flags.FlagValues) -> None:
    about = "Replace files that are not laser-jax's own earlier output."
    flags.DEFINE_bool("overwrite", False, about, flag_values=values)


def model_options(values: flags.FlagValues) -> dict[str, Any]:
    names = "step", "crop", "threshold", "scale", "ensemble", "h5_order", "trust_code"
    return {name: values[name].value for name in names if name in values}


def size(text: str, least: int, most: int) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]+)[x×,]([0-9]+)", text.lower())
    if not match or not all(least <= int(side) <= most for side in match.groups()):
        raise UserError(f"--size is {text!r}. Write WIDTHxHEIGHT, such as 1280x720, with sides of {least} to {most}.")
    return int(match[1]), int(match[2])


def parse_config(
    arguments: Sequence[str], usage: str | None, values: flags.FlagValues | None = None
) -> tuple[ConfigDict, str]:
    """The config with its overrides, and the run's folder. The shared flags are left in `values`."""
    values = flags.FlagValues() if values is None else values
    _refuse_repeats(arguments, values)  # Before --config is taken out.
    define_overwrite_flag(values)
    _define_trust_flag(values)
    flags.DEFINE_string(
        "workdir", None, "The run's folder. Unset: under runs/, named after the config.", flag_values=values
    )
    # The config has to be loaded before its keys can be flags.
    early = flags.FlagValues()
    flags.DEFINE_string("config", "detect", "", flag_values=early)
    try:
        _, *rest = early(["laser-jax", *arguments], known_only=True)
    except flags.Error as error:
        raise UserError(str(error)) from None
    config = _load(early.config)
    known = runs.flatten(config.to_dict())
    keys = [match[1] for argument in rest if (match := re.match(r"--?(?:no)?config\.([^=]*)", argument))]
    rest = [argument for argument in rest if not _add_own_key(config, argument)]
    for key in keys:
        if key not in runs.flatten(config.to_dict()):
            near = difflib.get_close_matches(key, known, n=2) or [k for k in known if k.endswith(f".{key}")]
            hint = f"Did you mean {' or '.join(near)}?" if near else f"Its keys are: {', '.join(known)}."
            raise UserError(f"The config {early.config} has no key {key}. {hint}")
    about = "A config's file or name. Change any key with --config.KEY=VALUE."
    config_flags.DEFINE_config_dict("config", config, about, flag_values=values, sys_argv=["laser-jax", *rest])
    values["config"].default = "detect"
    try:
        parse(values, rest, usage)
    except (TypeError, ValueError, SyntaxError) as error:
        raise UserError(f"A value after --config. has the wrong type: {error}") from None
    config = values.config
    changed = {
        key: config[key]
        for key in sorted(keys)
        if config[key] != known.get(key) and not defaults.is_free_on_resume(key)
    }
    return config, values.workdir or str(Path("runs", run_name(early.config, changed)))


def run_name(config_name: str, overrides: dict[str, Any]) -> str:
    """Such as `detect-path=shaft-seed=1`. Keys that may change on resuming are not part of it."""
    file, arguments = defaults.find_config(config_name)
    parts = [file.stem, *(PureWindowsPath(argument).stem for argument in arguments)]
    for key, value in overrides.items():
        text = Path(value).resolve().name if key in (*defaults.LOCATIONS, "init") and value else str(value)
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


def _define_trust_flag(values: flags.FlagValues) -> None:
    about = "Let a saved model import, and so run, the Python code that it names."
    flags.DEFINE_bool("trust_code", False, about, flag_values=values)


def _refuse_repeats(arguments: Sequence[str], values: flags.FlagValues) -> None:
    """absl would keep the last value without a word. Only a flag defined as a multiple one may be repeated."""
    names = [match[1] for argument in arguments if (match := re.match(r"--?([a-z][\w.]*)(=|$)", argument))]
    negatable = {f"no{name}" for name in [*values, *names]}
    counts = Counter(name.removeprefix("no") if name in negatable else name for name in names)
    for name, count in counts.items():
        if count > 1 and not (name in values and isinstance(values[name], flags.MultiFlag)):
            raise UserError(f"--{name} is given {count} times, and takes one value. Give it once.")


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
