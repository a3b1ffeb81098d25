"""Telling a bucket that can't be reached from any other fault. Each client has its own exceptions, so we ask it."""

import contextlib
import os
from collections.abc import Iterator

from etils import epath

from laser_jax.messages import UserError


@contextlib.contextmanager
def explained(location: str | os.PathLike[str]) -> Iterator[None]:
    """If anything fails and the bucket does not answer, say so in one message."""
    try:
        yield
    except UserError:
        raise
    except Exception:
        if os.fspath(location).startswith("gs://"):
            _require_an_answer(location)
        raise


def copy_folder(source: epath.Path, destination: epath.Path) -> None:
    destination.mkdir()
    for path in source.iterdir():
        if path.is_dir():
            copy_folder(path, destination / path.name)
        else:
            (destination / path.name).write_bytes(path.read_bytes())


def _require_an_answer(location: str | os.PathLike[str]) -> None:
    try:
        epath.Path(location, "run.json").exists()
    except Exception as error:
        raise UserError(
            f"Can't reach {location} ({' '.join(str(error).split())}). Check the network, the bucket's name and your "
            "credentials (gcloud auth application-default login), and run the same command again."
        ) from None
