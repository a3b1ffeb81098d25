"""Layers that keep their weights. `optimizer.freeze` names them, with commas between and * as a wildcard."""

import fnmatch
from typing import Any

import jax
import jax.numpy as jnp

from laser_jax.messages import UserError, some
from laser_jax.models import saved

LISTED_LAYERS = 30  # In a message.


def zeroed(tree: Any, freeze: str) -> Any:
    """Gradients or updates, with those of the frozen layers at zero."""

    def held(path: jax.tree_util.KeyPath, leaf: jax.Array) -> jax.Array:
        return jnp.zeros_like(leaf) if _is_frozen(saved.key_name(path), freeze) else leaf

    return jax.tree.map_with_path(held, tree)


def describe(params: Any, freeze: str) -> str:
    """What is frozen. A name that matches nothing is refused, and so is freezing everything."""
    names = list(saved.shapes(params))
    for pattern in freeze.split(","):
        if not any(_is_frozen(name, pattern) for name in names):
            layers = list(dict.fromkeys(name.rpartition("/")[0] or name for name in names))
            raise UserError(f"optimizer.freeze names {pattern!r}, and the layers are: {some(layers, LISTED_LAYERS)}.")
    frozen = [name for name in names if _is_frozen(name, freeze)]
    if frozen == names:
        raise UserError(f"optimizer.freeze={freeze} leaves nothing to train.")
    return f"Frozen: {len(frozen)} of {len(names)} weight arrays ({some(frozen)})."


def _is_frozen(name: str, freeze: str) -> bool:
    """A layer's name covers all that lies under it."""
    return any(fnmatch.fnmatchcase(f"{name}/", f"{pattern.strip()}/*") for pattern in freeze.split(","))
