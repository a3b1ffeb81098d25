"""Code from outside the package, which a config names as `module:name`."""

import functools
import importlib
import inspect
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeGuard

from laser_jax.messages import UserError


def is_import_path(name: object) -> TypeGuard[str]:
    return isinstance(name, str) and ":" in name


def find[T](known: Mapping[str, T], name: str, setting: str) -> T:
    """The built-in option of this name, or what the import path names. `setting` is the config's key."""
    if is_import_path(name):
        return resolve(name, setting)
    if name not in known:
        raise UserError(f"{setting} is {name!r}. Use one of: {', '.join(known)}. Or name your own as module:name.")
    return known[name]


def resolve(path: str, setting: str) -> Any:
    """Import it, which runs its module. A path from a saved model must have been trusted first."""
    module, _, attribute = path.partition(":")
    if str(Path.cwd()) not in sys.path:  # `python -m` looks there, and an installed command should too.
        sys.path.append(str(Path.cwd()))
    try:
        return functools.reduce(getattr, attribute.split("."), importlib.import_module(module))
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(
            f"{setting} is {path}, which can't be imported ({error}). Run from its folder, or install it."
        ) from None


def require_subclass(found: object, base: type, name: str) -> Any:
    if not (isinstance(found, type) and issubclass(found, base)):
        raise UserError(f"{name} is not a subclass of {base.__module__}.{base.__name__}.")
    return found


def accepted(function: Callable[..., Any], offers: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the offered keyword arguments that the function takes."""
    parameters = inspect.signature(function).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    return {key: value for key, value in offers.items() if takes_any or key in parameters}


def bound[T](function: Callable[..., T], settings: Mapping[str, Any], name: str) -> Callable[..., T]:
    """The function or class with its settings filled in. One that it does not take is refused."""
    if unknown := sorted(set(settings) - set(accepted(function, settings))):
        arguments = ", ".join(inspect.signature(function).parameters) or "nothing"
        raise UserError(f"{name} has no setting {unknown[0]}. It takes: {arguments}.")
    return functools.partial(function, **{key: hashable(value) for key, value in settings.items()})


def hashable(value: Any) -> Any:
    """JSON turns tuples into lists, which can't be static under jit."""
    return tuple(map(hashable, value)) if isinstance(value, list | tuple) else value
