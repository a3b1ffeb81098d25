"""From a verb's arguments to its flags' values. Every mistake in them is caught here."""

import inspect
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from absl import flags

from laser_jax.commands.options import VERBS, Options
from laser_jax.messages import UserError


def parse(verb: str, arguments: Sequence[str]) -> tuple[Any, ...]:
    """What the verb's `run` takes: the values and, if it has a use for them, the arguments that belong to no flag."""
    options = Options()
    VERBS[verb](options)
    values = options.values
    if {"-h", "--help"} & set(arguments):
        print(inspect.getdoc(VERBS[verb]), end="\n\n")
        for name in values:
            default = values[name].default
            print(f"  --{name}: {values[name].help}" + (f" (default: {default})" if default not in (None, "") else ""))
        raise SystemExit(0)
    _refuse_repeats(arguments, values)
    takes_config = "config" in values
    takes_rest = takes_config or options.takes_names
    rest = fill(values, arguments, takes_rest, known_only=takes_config)
    if missing := [f"--{name}" for name in options.required if not values[name].value]:
        raise UserError(f"Give {' and '.join(missing)}. --help has an example.")
    return (values, rest) if takes_rest else (values,)


def fill(
    values: flags.FlagValues, arguments: Sequence[str], takes_rest: bool = False, known_only: bool = False
) -> list[str]:
    try:
        _, *rest = values(["laser-jax", *arguments], known_only=known_only)
    except flags.Error as error:
        raise UserError(f"{str(error).rstrip('.? ')}. --help lists the flags.") from None
    if rest and not takes_rest:
        raise UserError(f"{rest[0]!r} belongs to no flag. Write --flag=value, and quote a value that has spaces.")
    return rest


def model_options(values: flags.FlagValues) -> dict[str, Any]:
    names = "step", "crop", "threshold", "scale", "ensemble", "h5_order", "trust_code"
    return {name: values[name].value for name in names if name in values}


def size(
    text: str, least: int, most: int, flag: str = "--size", form: str = "WIDTHxHEIGHT, such as 1280x720"
) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]+)[x×,]([0-9]+)", text.lower())
    if not match or not all(least <= int(side) <= most for side in match.groups()):
        raise UserError(f"{flag} is {text!r}. Write {form}, with sides of {least} to {most}.")
    return int(match[1]), int(match[2])


def lengths(text: str, separators: str, flag: str, example: str) -> tuple[float, float]:
    """Two lengths, or one that stands for both."""
    parts = re.split(f"[{separators}]", text.lower())
    if len(parts) > 2 or not all(re.fullmatch(r"[0-9]+\.?[0-9]*|\.[0-9]+", part) for part in parts):
        raise UserError(f"{flag} is {text!r}. Write millimetres with a point for decimals, such as {example}.")
    return float(parts[0]), float(parts[-1])


def _refuse_repeats(arguments: Sequence[str], values: flags.FlagValues) -> None:
    """absl would keep the last value without a word. Only a flag defined as a multiple one may be repeated."""
    names = [match[1] for argument in arguments if (match := re.match(r"--?([a-z][\w.]*)(=|$)", argument))]
    negatable = {f"no{name}" for name in [*values, *names]}
    counts = Counter(name.removeprefix("no") if name in negatable else name for name in names)
    for name, count in counts.items():
        if count > 1 and not (name in values and isinstance(values[name], flags.MultiFlag)):
            raise UserError(f"--{name} is given {count} times, and takes one value. Give it once.")
