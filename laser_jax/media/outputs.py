"""The one rule for writing results: a command replaces only what laser_jax wrote, and that nobody has changed since."""

import contextlib
import csv
import io
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self, TextIO

import numpy as np

from laser_jax.media import files, images, video
from laser_jax.messages import UserError, say

# A hidden file in each output folder. It maps a file's name to its digest, or to null while a command is writing it.
RECORD = ".laser_jax_outputs.json"


class Table:
    """Call it with a row's values."""

    def __init__(self, file: TextIO, header: Sequence[str]) -> None:
        self._file, self._writer = file, csv.writer(file)
        self._writer.writerow(header)
        self.row_count = 0

    def __call__(self, row: Iterable[Any]) -> None:
        self._writer.writerow(row)
        self.row_count += 1

    def add_numbers(self, first_cells: Sequence[Any], numbers: np.ndarray) -> None:
        """A row for each row of the array, all of which start with the same cells."""
        import pyarrow.csv  # It takes a moment to load, and most tables are short.

        start, body = io.StringIO(), io.BytesIO()
        csv.writer(start).writerow([*first_cells, ""])
        prefix = start.getvalue().removesuffix("\r\n")
        columns = pyarrow.table({str(number): column for number, column in enumerate(numbers.T.copy())})
        pyarrow.csv.write_csv(columns, body, pyarrow.csv.WriteOptions(include_header=False))
        self._file.write(prefix + body.getvalue().decode()[:-1].replace("\n", "\r\n" + prefix) + "\r\n")
        self.row_count += len(numbers)


class Folder:
    """A command's output folder. Claim the files before the work, and leaving the block records them as ours."""

    def __init__(self, path: Path, overwrite: bool = False, inputs: Iterable[Path] = ()) -> None:
        self.path = path
        self._overwrite = overwrite
        self._inputs = {file.resolve() for file in inputs}
        self._input_folders = {file.parent for file in self._inputs}
        self._earlier = self._read_record()
        self._claimed: dict[Path, tuple[int, int] | None] = {}  # Each file's version when it was claimed.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        record = self._read_record()  # Another command may have added to it meanwhile.
        before = dict(record)
        for path, version in self._claimed.items():
            if not path.is_file():
                record.pop(self._name(path), None)
            elif _version(path) != version:
                record[self._name(path)] = files.digest(path)
        if record != before:
            self._write_record(record)

    def check(self, paths: Sequence[Path]) -> None:
        """Refuse any path that is an input, lies among the inputs, or holds someone else's file."""
        for path in paths:
            is_foreign = path.exists() and not self._overwrite and not self._is_ours(path)
            if self._is_among_inputs(path, is_foreign):
                raise UserError(f"{path} would be written among the inputs. Choose another --output.")
            if is_foreign:
                raise UserError(
                    f"{path} is no earlier output of laser-jax, or has been changed since. "
                    "Move it, write somewhere else, or replace it with --overwrite."
                )
        self._claimed |= {path: _version(path) for path in paths}

    def claim(self, paths: Sequence[Path]) -> None:
        """Check the paths and note the new ones at once, so that the command can run again after a kill."""
        self.check(paths)
        if new := [self._name(path) for path in paths if not path.exists()]:
            self._write_record(self._read_record() | dict.fromkeys(new))

    @contextlib.contextmanager
    def table(self, name: str, header: Sequence[str]) -> Iterator[Table]:
        """A CSV file to add rows to. Until the block ends well, the rows are in `STEM.partial.csv`."""
        path = self.path / name
        partial = path.with_suffix(".partial.csv")
        self.claim([path, partial])
        table = None
        try:
            with partial.open("w", buffering=1, encoding="utf-8", errors="replace", newline="") as file:
                table = Table(file, header)
                yield table
        except BaseException:
            if table and table.row_count:
                say(f"What was finished, up to row {table.row_count}, is in {partial}")
            else:
                partial.unlink(missing_ok=True)
            raise
        try:
            files.sync_and_rename(partial, path)
        except PermissionError:
            raise UserError(f"{path} can't be replaced. Is it open in Excel? All the rows are in {partial}") from None

    def _is_ours(self, path: Path) -> bool:
        name = self._name(path)
        return name in self._earlier and path.is_file() and self._earlier[name] in (None, files.digest(path))

    def _is_among_inputs(self, path: Path, is_foreign: bool) -> bool:
        """A picture that is written into a folder of inputs would be an input the next time."""
        path = path.resolve()
        is_picture = path.suffix.lower() in images.SUFFIXES | video.SUFFIXES
        is_beside_inputs = is_picture and path.parent in self._input_folders
        return path in self._inputs or (is_beside_inputs and (len(self._inputs) > 1 or is_foreign))

    def _name(self, path: Path) -> str:
        return path.relative_to(self.path).as_posix()

    def _read_record(self) -> dict[str, str | None]:
        if not (self.path / RECORD).is_file():
            return {}
        record = files.read_json(self.path / RECORD)
        return dict.fromkeys(record) if isinstance(record, list) else record  # Format 1 lists the names alone.

    def _write_record(self, record: dict[str, str | None]) -> None:
        files.write_text(self.path / RECORD, json.dumps(record, sort_keys=True))


@contextlib.contextmanager
def single_file(path: Path, overwrite: bool = False) -> Iterator[None]:
    """Apply the rule to the one file that the block writes."""
    with Folder(path.parent, overwrite) as folder:
        folder.check([path])
        yield


def _version(path: Path) -> tuple[int, int] | None:
    """Changes whenever the file is written or replaced."""
    if not path.is_file():
        return None
    status = path.stat()
    return status.st_ino, status.st_mtime_ns
