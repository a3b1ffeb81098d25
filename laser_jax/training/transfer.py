"""Starting from another model, which may match only in part."""

import jax

from laser_jax.messages import UserError, some
from laser_jax.models import saved
from laser_jax.models.modules import Variables

LISTED_LAYERS = 6  # In a message.


def taken(start: Variables, fresh: Variables) -> Variables:
    """The fresh variables, with every array of `start` that has the same name and shape."""
    offered = {saved.key_name(path): leaf for path, leaf in jax.tree.leaves_with_path(start)}
    matching = _matching(start, fresh)

    def choose(path: jax.tree_util.KeyPath, leaf: jax.Array) -> jax.Array:
        name = saved.key_name(path)
        return offered[name].astype(leaf.dtype) if name in matching else leaf

    return jax.tree.map_with_path(choose, fresh)


def describe(start: Variables, fresh: Variables) -> str:
    """What `taken` takes of the weights. A model that has none to give is refused."""
    start, fresh = start["params"], fresh["params"]
    needed, offered, matching = saved.shapes(fresh), saved.shapes(start), _matching(start, fresh)
    if not matching:
        raise UserError("The model named by `init` has other layers than this config's. Match them, or set init to ''.")
    if len(matching) == len(needed) == len(offered):
        return f"Took all {len(needed)} weight arrays from init."
    lines = [f"Took {len(matching)} of {len(needed)} weight arrays from init: {some(matching, LISTED_LAYERS)}."]
    if new := [name for name in needed if name not in matching]:
        lines.append(f"These start afresh, as init lacks them or has another shape: {some(new, LISTED_LAYERS)}.")
    if unused := [name for name in offered if name not in needed]:
        lines.append(f"This model has no place for: {some(unused, LISTED_LAYERS)}.")
    return "\n".join(lines)


def _matching(start: Variables, fresh: Variables) -> list[str]:
    offered = saved.shapes(start)
    return [name for name, shape in saved.shapes(fresh).items() if offered.get(name) == shape]
