"""Digests of what a config only names: the weights that a run starts from, and the source of a user's code."""

import ast
import hashlib
import importlib.util
import inspect
import sys
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from flax import traverse_util

from laser_jax.media import files
from laser_jax.models import imports
from laser_jax.models.modules import Variables

UNTRACKED = ("__main__", "laser_jax", "optax", "flax")  # An upgrade of a library must not stop a run.


def weights_digest(variables: Variables) -> str:
    """The same for a run and for its export."""
    arrays = sorted(traverse_util.flatten_dict(variables["params"], sep="/").items())
    return files.combined_digest((name, hashlib.sha256(np.asarray(a).tobytes()).hexdigest()) for name, a in arrays)


def model_code(config: Mapping[str, Any]) -> list[str]:
    """The import paths in a config that its saved model needs too."""
    return list(
        filter(
            imports.is_import_path,
            [config["task"], config.get("target"), config["model"]["name"], config["data"].get("degradation")],
        )
    )


def recipe_code(config: Mapping[str, Any]) -> list[str]:
    """Those that only training needs."""
    return list(filter(imports.is_import_path, [config.get("loss"), config["optimizer"]["name"]]))


def source_digest(*paths: str) -> str | None:
    """Covers the modules of these import paths and the user's own that they import, but not comments or layout.

    Code in a notebook or in the training script has none, as settings change beside it.
    """
    sources: dict[str, str] = {}
    for path in paths:
        module_name = path.partition(":")[0]
        if module_name.partition(".")[0] not in UNTRACKED:
            imports.resolve(path, "The code to run")
            sources |= _project_sources(sys.modules[module_name])
    return files.combined_digest(sorted(sources.values())) if sources else None


def _project_sources(first: ModuleType) -> dict[str, str]:
    sources: dict[str, str] = {}
    waiting = [first]
    while waiting:
        module = waiting.pop()
        if module.__name__ not in sources and _source_file(module) and _is_same_project(module, first):
            tree = ast.parse(Path(module.__file__ or "").read_bytes())
            sources[module.__name__] = ast.unparse(tree)
            waiting += _imported_modules(tree, module)
    return sources


def _source_file(module: ModuleType) -> Path | None:
    file = getattr(module, "__file__", None)
    return Path(file) if file and file.endswith(".py") else None


def _is_same_project(module: ModuleType, first: ModuleType) -> bool:
    """In the same package or, outside any, in the same folder."""
    same_package = module.__name__.partition(".")[0] == first.__name__.partition(".")[0]
    return same_package or Path(inspect.getfile(module)).parent == Path(inspect.getfile(first)).parent


def _imported_modules(tree: ast.Module, module: ModuleType) -> list[ModuleType]:
    """Those that the module's top level imports. One that a function imports may not have been loaded yet."""
    names = []
    for node in tree.body:
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), module.__package__)
            names += [base, *(f"{base}.{alias.name}" for alias in node.names)]
    return [sys.modules[name] for name in names if name in sys.modules]
