"""Applying a detector's nets: as they are for an export, or compiled for prediction."""

import contextlib
import functools
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import flax
import flax.linen as nn
import jax
from jax import export

from laser_jax import runtime
from laser_jax.detect.arrays import AnyArray
from laser_jax.media import files
from laser_jax.models.modules import Variables

Apply = Callable[..., Any]  # `traced` or `compiled`.
# It changes with any line of this package, so a kept program is never out of date.
SOURCE_DIGEST = files.combined_digest(map(files.digest, sorted(Path(__file__).parents[1].rglob("*.py"))))
_one_writer = threading.Lock()  # Frames in two threads often need the same program at once.


def traced(net: nn.Module, method: Callable[..., Any], variables: Variables, *inputs: AnyArray, **fixed: Any) -> Any:
    return net.apply(variables, *inputs, method=method, **fixed)


@functools.partial(jax.jit, static_argnums=(0, 1), static_argnames=("recipe", "slots"))
def compiled(net: nn.Module, method: Callable[..., Any], *arguments: Any, recipe: str = "", **fixed: Any) -> Any:
    """A net that is all this package's own code may come with a `recipe`, which says all that sets it apart.

    JAX's cache saves compiling, but each command would still trace the net for each shape of input, which takes as
    long as 20 frames do. So where that cache is in use, the traced program is kept too.
    """

    def program(*arguments: Any) -> Any:
        with jax.default_matmul_precision("highest"):  # Otherwise a GPU or a TPU would round float32 to fewer bits.
            return traced(net, method, *arguments, **fixed)

    if not (recipe and jax.config.values["jax_compilation_cache_dir"]):
        return program(*arguments)
    shapes = jax.tree.map(lambda array: jax.ShapeDtypeStruct(array.shape, array.dtype), arguments)
    software = SOURCE_DIGEST, jax.__version__, flax.__version__, jax.default_backend()
    name = files.combined_digest([software, recipe, method.__qualname__, fixed, shapes])
    return _kept(program, shapes, runtime.cache_folder() / "traced" / name).call(*arguments)


def _kept(program: Callable[..., Any], shapes: Any, path: Path) -> export.Exported:
    with _one_writer:
        if path.exists():
            return export.deserialize(bytearray(path.read_bytes()))
        stored = export.export(jax.jit(program))(*shapes).serialize()
        with contextlib.suppress(OSError), files.atomic_write(path) as partial:  # Prediction can do without a cache.
            partial.write_bytes(stored)
        return export.deserialize(stored)
