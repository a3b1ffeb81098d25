"""Find laser lines, beams and dots in camera frames, and learn image-to-image mappings."""

import importlib
from typing import TYPE_CHECKING, Any

from laser_jax.messages import UserError

if TYPE_CHECKING:
    from laser_jax.api import evaluate, get_config, load, train
    from laser_jax.comparison import compare

__all__ = ["UserError", "compare", "evaluate", "get_config", "load", "train"]


def __getattr__(name: str) -> Any:
    """The API loads JAX, which must wait until the command line has set the process up."""
    if name not in __all__:
        raise AttributeError(f"module 'laser_jax' has no attribute {name!r}")
    return getattr(importlib.import_module("laser_jax.comparison" if name == "compare" else "laser_jax.api"), name)
