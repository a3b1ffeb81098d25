"""A trained model at rest: the last step of a run, or one `.npz` file that travels without the rest."""

import contextlib
import dataclasses
import json
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import flax.errors
import jax
import numpy as np
from flax import traverse_util

from laser_jax.media import files
from laser_jax.messages import UserError, say
from laser_jax.training import runs
from laser_jax.training.task import Variables

MAX_MODEL_BYTES = 1 << 30


@dataclasses.dataclass(frozen=True)
class Saved:
    card: dict[str, Any]
    variables: Variables


def from_run(run: runs.RunFolder) -> Saved:
    from laser_jax.training import checkpoints  # Orbax is slow to import, and a bundled model does without it.

    card = run.description()["card"]
    step, items = checkpoints.read_newest(run.checkpoints)
    if step < (planned := run.read("config.json")["num_steps"]):
        say(f"{run.name} is unfinished, at step {step} of {planned}. Its train command resumes it.")
    return Saved(card, items["variables"])


def write_npz(saved: Saved, path: Path) -> None:
    arrays = traverse_util.flatten_dict(jax.device_get(saved.variables), sep="/")
    description = json.dumps({"format_version": runs.FORMAT_VERSION, "card": saved.card})
    with files.atomic_write(path) as partial, partial.open("wb") as file:
        np.savez_compressed(file, description=description, **arrays)


def read_npz(path: Path) -> Saved:
    try:
        with np.load(path, allow_pickle=False) as archive:
            if sum(entry.file_size for entry in archive.zip.infolist()) > MAX_MODEL_BYTES:
                raise UserError(f"{path} claims more than the limit of {MAX_MODEL_BYTES >> 30} GB of weights.")
            arrays = dict(archive)
        description = json.loads(str(arrays.pop("description")))
    except (
        ValueError,
        KeyError,
        EOFError,
        TypeError,
        MemoryError,
        RecursionError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise UserError(f"{path} is damaged, or was not written by `laser-jax export` ({error}).") from None
    card = runs.checked_format(description, str(path)).get("card", {})
    with described_by(path):
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise UserError(f"{path} holds weights that are NaN or infinite. Export it again.")
        variables = traverse_util.unflatten_dict(arrays, sep="/")
        if not (card["task"] and isinstance(card["model"]["name"], str) and variables["params"]):
            raise ValueError("it names no task, no model or no weights")
    return Saved(card, variables)


@contextlib.contextmanager
def described_by(name: object) -> Iterator[None]:
    """Blame the saved model for what goes wrong while a net is built from its description."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, flax.errors.FlaxError) as error:
        reason = f"{type(error).__name__}: {error}".splitlines()[0]
        raise _misfit(name, reason) from None


def check_fits(variables: Variables, expected: Variables, name: object) -> None:
    """Refuse weights that the net lacks, as well as those that it misses. Flax would ignore the former."""
    stored = _shapes({collection: variables.get(collection, {}) for collection in expected})
    needed = _shapes(expected)
    for key in sorted(stored.keys() | needed.keys()):
        if stored.get(key) != needed.get(key):
            holds, takes = stored.get(key, "nothing"), needed.get(key, "nothing")
            raise _misfit(name, f"for {key} it holds {holds}, and the model takes {takes}")


def starting_from(start: Saved, fresh: Variables) -> Variables:
    """The fresh variables, with the weights and running statistics of another model of the same shape."""
    if jax.tree.map(np.shape, start.variables["params"]) != jax.tree.map(np.shape, fresh["params"]):
        raise UserError("The model named by `init` has other layers than this config's. Match them, or set init to ''.")
    return {name: start.variables.get(name, collection) for name, collection in fresh.items()}


def _misfit(name: object, reason: str) -> UserError:
    return UserError(
        f"The description of {name} does not fit its weights ({reason}). Has it, or its model's code, been changed?"
    )


def _shapes(variables: Variables) -> dict[str, tuple[int, ...]]:
    leaves = jax.tree.leaves_with_path(variables)
    return {jax.tree_util.keystr(path, simple=True, separator="/"): np.shape(leaf) for path, leaf in leaves}
