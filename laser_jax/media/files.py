"""Listing folders as people see them, reading their text, and writing files whole or not at all."""

import contextlib
import hashlib
import json
import os
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

from laser_jax.messages import UserError

MAX_TEXT_BYTES = 64 << 20


def natural_order(path: Path | str) -> list[Any]:
    """A sort key that puts `10.jpg` after `9.jpg`."""
    text = Path(path).as_posix()
    return [[int(part) if i % 2 else part.casefold() for i, part in enumerate(re.split(r"([0-9]+)", text))], text]


def listing(folder: Path, suffixes: Collection[str] | None, *, deep: bool = False) -> list[Path]:
    """The files with these endings, or with any, in natural order, without what operating systems leave lying about."""
    found = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if deep and not name.startswith((".", "__MACOSX"))]
        found += [Path(parent, name) for name in names if not name.startswith(".")]
    if suffixes is not None:
        found = [path for path in found if path.suffix.lower() in suffixes]
    return sorted(found, key=natural_order)


def child(folder: Path, *names: str) -> Path | None:
    """The first of these names that the folder holds, in any letter case."""
    entries = {path.name.casefold(): path for path in folder.iterdir()} if folder.is_dir() else {}
    return next((entries[name.casefold()] for name in names if name.casefold() in entries), None)


def read_text(path: Path, encoding: str | None = "utf-8") -> str:
    """A user's text file, less its byte-order mark. With no `encoding`, users can't name one, and it is UTF-8."""
    if not path.is_file():
        raise UserError(f"{path}: no such file.")
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise UserError(f"{path} is over the limit of {MAX_TEXT_BYTES >> 20} MB for a text file. Split it.")
    try:
        return path.read_text(encoding=encoding or "utf-8").removeprefix("\ufeff")
    except UnicodeError:
        if encoding is None:
            raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
        raise UserError(
            f"{path} is not {encoding} text. Save it as UTF-8, or name its encoding (such as gbk, cp1252 or utf-16): "
            "with --encoding for `eval`, and with --config.data.encoding in training."
        ) from None
    except LookupError:
        raise UserError(f"The encoding is {encoding!r}, which Python does not know. Try utf-8 or gbk.") from None


def read_json(path: Path, encoding: str | None = "utf-8") -> Any:
    try:
        return json.loads(read_text(path, encoding))
    except json.JSONDecodeError as error:
        raise UserError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}). Save it again.") from None
    except (RecursionError, ValueError):
        raise UserError(f"{path} is nested too deeply, or holds too long a number. Save it again.") from None


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def combined_digest(parts: Iterable[object]) -> str:
    return hashlib.sha256("\n".join(map(str, parts)).encode()).hexdigest()[:16]


@contextlib.contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Give a hidden name to write to, which becomes `path` only if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{os.getpid()}-{path.name}")
    try:
        yield partial
        sync_and_rename(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def sync_and_rename(partial: Path, path: Path) -> None:
    """Without the sync, a power cut could leave an empty file where the old one was."""
    with partial.open("r+b") as file:
        os.fsync(file.fileno())
    partial.replace(path)


def write_text(path: Path, text: str) -> None:
    with atomic_write(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="replace", newline="")
