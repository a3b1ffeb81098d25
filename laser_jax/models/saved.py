"""A trained model at rest, and the `.npz` file in which it travels without its run."""

import contextlib
import dataclasses
import json
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import einops
import flax.errors
import jax
import numpy as np
from flax import traverse_util
from ml_collections import ConfigDict

from laser_jax.media import files
from laser_jax.messages import UserError
from laser_jax.models.card import Card
from laser_jax.models.modules import Variables

FORMAT_VERSION = 1  # Of model files and of runs.
MAX_MODEL_BYTES = 1 << 30
BUNDLED_MODELS = Path(__file__).parents[1] / "bundled"


@dataclasses.dataclass(frozen=True)
class Saved:
    card: Card
    variables: Variables


def bundled() -> dict[str, Path]:
    return {file.stem: file for file in sorted(BUNDLED_MODELS.glob("*.npz"))}


def bundled_with_layers(name: str, model: ConfigDict) -> Saved | None:
    """The bundled model of this name, if there is one and it has the layers of this config's `model`."""
    found = read_npz(bundled()[name]) if name in bundled() else None
    if found and ConfigDict(found.card.model).to_json(sort_keys=True) == model.to_json(sort_keys=True):
        return found
    return None


def write_npz(saved: Saved, path: Path) -> None:
    with files.atomic_write(path) as partial, partial.open("wb") as file:
        dump(saved, file)


def read_npz(path: Path) -> Saved:
    with path.open("rb") as file:
        return parse(file, str(path))[0]


def dump(saved: Saved, file: BinaryIO, **notes: Any) -> None:
    """`notes` join the description, which `parse` gives back."""
    arrays = traverse_util.flatten_dict(jax.device_get(saved.variables), sep="/")
    description = json.dumps({"format_version": FORMAT_VERSION, "card": saved.card.as_json(), **notes})
    np.savez_compressed(file, description=description, **arrays)


def parse(file: BinaryIO, path: str) -> tuple[Saved, dict[str, Any]]:
    try:
        with np.load(file, allow_pickle=False) as archive:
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
    checked_format(description, path)
    with described_by(path):
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise UserError(f"{path} holds weights that are NaN or infinite. Export it again.")
        variables = traverse_util.unflatten_dict(arrays, sep="/")
        if not variables["params"]:
            raise ValueError("it holds no weights")
        return Saved(Card.from_json(description["card"]), variables), description


def checked_format(description: Any, name: str) -> dict[str, Any]:
    version = description.get("format_version") if isinstance(description, dict) else None
    if version != FORMAT_VERSION:
        raise UserError(f"{name} is in format {version}, and this laser_jax reads format {FORMAT_VERSION}. Upgrade it.")
    return description


@contextlib.contextmanager
def described_by(name: object) -> Iterator[None]:
    """Blame the saved model for what goes wrong while a net is built from its description."""
    try:
        yield
    except (
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
        ArithmeticError,
        flax.errors.FlaxError,
        einops.EinopsError,
    ) as error:
        reason = f"{type(error).__name__}: {error}".splitlines()[0]
        raise _misfit(name, reason) from None


def check_fits(variables: Variables, expected: Variables, name: object) -> None:
    """Refuse weights that the net lacks, as well as those that it misses. Flax would ignore the former."""
    stored = shapes({collection: variables.get(collection, {}) for collection in expected})
    needed = shapes(expected)
    for key in sorted(stored.keys() | needed.keys()):
        if stored.get(key) != needed.get(key):
            holds, takes = stored.get(key, "nothing"), needed.get(key, "nothing")
            raise _misfit(name, f"for {key} it holds {holds}, and the model takes {takes}")


def _misfit(name: object, reason: str) -> UserError:
    return UserError(
        f"The description of {name} does not fit its weights ({reason}). Has it, or its model's code, been changed?"
    )


def shapes(variables: Variables) -> dict[str, tuple[int, ...]]:
    return {key_name(path): np.shape(leaf) for path, leaf in jax.tree.leaves_with_path(variables)}


def key_name(path: jax.tree_util.KeyPath) -> str:
    """Such as `params/conv1/kernel`."""
    return jax.tree_util.keystr(path, simple=True, separator="/")
