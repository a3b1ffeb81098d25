"""Find laser beams and dots in camera frames, and learn image-to-image mappings."""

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
    from laser_jax import api, comparison

    return comparison.compare if name == "compare" else getattr(api, name)
