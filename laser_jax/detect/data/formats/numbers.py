"""Numbers as people and spreadsheets write them."""

import math
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from laser_jax.lines.polylines import Points
from laser_jax.media import files
from laser_jax.messages import UserError

PLAIN_THOUSANDS_MARK = re.compile(r"^([0-9]{1,2})(?: (?=[0-9]{3}\b)|,(?=[0-9]{3}\.)|\.(?=[0-9]{3},))")  # As in 1.301,5.
EITHER_MARK = re.compile(r"[1-9][0-9]?([.,])[0-9]{3}")  # 1.309 is 1309 in one country, and about 1.3 in the next.
LAST_MARK = re.compile(r"([.,])[0-9]+$")


def number(text: object, where: str) -> float:
    plain = unicodedata.normalize("NFKC", str(text)).replace("\N{MINUS SIGN}", "-")
    try:
        value = float(PLAIN_THOUSANDS_MARK.sub(r"\1", plain).replace(",", "."))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise UserError(f"{where}: {str(text)[:40]!r} is not a number. Mend it.")
    return value


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """Which of the point and the comma these numbers plainly use for decimals."""
    return {mark[1] for cell in cells if not EITHER_MARK.fullmatch(cell) and (mark := LAST_MARK.search(cell))}


def number_among(cell: str, known_marks: set[str], where: str) -> float:
    """A number whose one mark is read as the numbers around it show: `known_marks` are their `decimal_marks`."""
    either = EITHER_MARK.fullmatch(cell)
    if not either or known_marks == {either[1]}:
        return number(cell, where)
    if known_marks == {","}:
        return number(cell.replace(".", ""), where)
    mark = "comma" if either[1] == "," else "point"
    raise UserError(
        f"{where}: the {mark} in {cell} could mark thousands or decimals. "
        "Save the numbers without thousands marks, and with one or two decimals."
    )


def as_points(values: Iterable, where: str) -> Points:
    """A list of coordinates, or of pairs of them, as rows of x and y."""
    array = np.asarray(values).ravel()
    if array.dtype.kind not in "if" or not np.isfinite(array).all():
        array = np.array([number(value, where) for value in array])
    return array.astype(float).reshape(-1, 2)


def number_lines(path: Path, encoding: str) -> list[tuple[str, list[float]]]:
    """Each line's place and numbers. A comma separates them, unless blanks or semicolons already do."""
    rows = []
    lines = files.read_text(path, encoding).splitlines()
    for index, line in enumerate(lines, 1):
        words = re.split(r",?[\s;]+,?\s*", line.strip(" \t,;\N{NO-BREAK SPACE}"))
        one_a_line = len(lines) > 2 and words[0].count(",") == 1 and "." not in words[0]
        if len(words) == 1 and not one_a_line:
            words = words[0].split(",")
        if words != [""]:
            rows.append((f"{path}, line {index}", words))
    marks = decimal_marks(word for _, words in rows for word in words) or {"."}
    parsed = [(where, [number_among(word, marks, where) for word in words]) for where, words in rows]
    if len(parsed) > 1 and all(len(values) == 1 for _, values in parsed):
        return [(str(path), [values[0] for _, values in parsed])]
    return parsed
