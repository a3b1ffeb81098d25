"""Find laser lines, beams and dots in camera frames, and learn image-to-image mappings."""

import importlib
from typing import TYPE_CHECKING, Any

from laser_jax.messages import UserError

if TYPE_CHECKING:
    from laser_jax.api import build, evaluate, get_config, load, train
    from laser_jax.comparison import compare
    from laser_jax.measure.rig import load_rig

__all__ = ["UserError", "build", "compare", "evaluate", "get_config", "load", "load_rig", "train"]
_HOMES = {"compare": "comparison", "load_rig": "measure.rig"}


def __getattr__(name: str) -> Any:
    """The API loads JAX, which must wait until the command line has set the process up."""
    if name not in __all__:
        raise AttributeError(f"module 'laser_jax' has no attribute {name!r}")
    return getattr(importlib.import_module(f"laser_jax.{_HOMES.get(name, 'api')}"), name)
