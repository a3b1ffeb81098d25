"""CSV files as people and spreadsheets save them: under a title, with any delimiter, and with empty rows."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from laser_jax.detect.data.formats.numbers import decimal_marks
from laser_jax.media import files
from laser_jax.messages import UserError

MAX_TITLE_LINES = 50  # How far down the header is looked for.
MAX_HEADER_LENGTH = 10_000  # Well under the csv module's limit for a cell.
FILE_SYNONYMS = dict.fromkeys(("filename", "image", "source", "video", "path"), "file")


class Header(NamedTuple):
    line: int  # Counted from 1.
    delimiter: str
    names: list[str]


class Sheet:
    """A column's name counts without its case and its punctuation, so `Height (mm)` is `heightmm`."""

    def __init__(self, path: Path, encoding: str | None, synonyms: Mapping[str, str] = FILE_SYNONYMS) -> None:
        self._path, self._synonyms = path, synonyms
        self._lines = io.StringIO(files.read_text(path, encoding)).readlines()

    def header(self, wanted: Sequence[str], optional: Sequence[str] = ()) -> Header | None:
        """The first line that names these columns. It also shows the delimiter."""
        for number, line in enumerate(self._lines[:MAX_TITLE_LINES], 1):
            for delimiter in ",;\t|":
                names = self._names(next(csv.reader([line[:MAX_HEADER_LENGTH]], delimiter=delimiter), []))
                while names and not names[-1]:
                    names.pop()
                if set(wanted) <= set(names):
                    if twice := [name for name in (*wanted, *optional) if names.count(name) > 1]:
                        raise UserError(f"{self._path}, line {number}: two columns could be `{twice[0]}`. Rename one.")
                    return Header(number, delimiter, names)
        return None

    def rows(self, header: Header) -> Iterator[tuple[str, dict[str, str]]]:
        """Each row's place and cells, without empty rows and repeats of the header."""
        names, delimiter = header.names, header.delimiter
        reader = csv.reader(self._lines[header.line :], delimiter=delimiter, skipinitialspace=delimiter != "\t")
        try:
            for cells in reader:
                where = f"{self._path}, line {header.line + reader.line_num}"
                if any(cell.strip() for cell in cells[len(names) :]):
                    raise UserError(
                        f"{where} has more cells than the header. Quote any name or number that holds a comma."
                    )
                if any(cell.strip() for cell in cells) and self._names(cells)[: len(names)] != names:
                    yield where, dict.fromkeys(names, "") | dict(zip(names, map(str.strip, cells), strict=False))
        except csv.Error as error:
            raise UserError(f"{self._path}, line {header.line + reader.line_num}: {error}. Check its quotes.") from None

    def decimals(self, header: Header, columns: Sequence[str]) -> set[str]:
        """The marks that these columns use for decimals. Where commas part the cells, it is the point."""
        marks = decimal_marks(row[column] for _, row in self.rows(header) for column in columns)
        return {"."} if header.delimiter == "," and marks != {","} else marks

    def _names(self, cells: list[str]) -> list[str]:
        plain = [re.sub(r"[\W_]", "", cell.casefold()) for cell in cells]
        return [self._synonyms.get(name, name) for name in plain]
