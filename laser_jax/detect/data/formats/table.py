"""`labels.csv`: a row a frame, with `file`, then `x,y` or `x1,y1,x2,y2`, and optionally `present` and `frame`."""

import csv
import dataclasses
import io
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from laser_jax.detect import targets
from laser_jax.detect.data.formats.folder import Folder, ImageFinder, with_unlabelled
from laser_jax.detect.data.formats.label import Label, LabelOptions, Mark, key_points
from laser_jax.detect.data.formats.numbers import decimal_marks, number_among
from laser_jax.detect.geometry import top_first
from laser_jax.detect.truth import Truth
from laser_jax.media import files, images, video
from laser_jax.messages import UserError

NAME = "labels.csv"
MAX_TITLE_LINES = 50  # How far down the header is looked for.
MAX_HEADER_LENGTH = 10_000  # Well under the csv module's limit for a cell.
SYNONYMS = {"xtop": "x1", "ytop": "y1", "xbottom": "x2", "ybottom": "y2"} | dict.fromkeys(
    ("filename", "image", "source", "video", "path"), "file"
)
PRESENT = dict.fromkeys(("1", "true", "yes", "y"), True) | dict.fromkeys(("0", "false", "no", "n"), False)


class Header(NamedTuple):
    line: int  # Counted from 1.
    delimiter: str
    names: list[str]


def read(folder: Folder, options: LabelOptions) -> list[Label] | None:
    path = files.child(folder.path, NAME)
    return read_file(path, options) if path else None


def read_file(path: Path, options: LabelOptions) -> list[Label]:
    columns = options.target.label_columns
    if not columns:
        raise UserError(
            f"{path} is a table, which can't label a {options.target_name}. Use LabelMe, CVAT or masks, and move the "
            "table out of the folder. See docs/data.md."
        )
    lines = io.StringIO(files.read_text(path, options.encoding)).readlines()
    header = _header(path, lines, options)
    rows = list(_rows(path, lines, header))
    decimals = decimal_marks(row[column] for _, row in rows for column in columns)
    if header.delimiter == "," and decimals != {","}:  # Where commas part the cells, decimals have a point.
        decimals = {"."}

    finder = ImageFinder(path.parent, images.SUFFIXES | video.SUFFIXES)
    labels: dict[tuple[Path, int | None], Label] = {}
    for where, row in rows:
        source = finder.find(row["file"], where)
        frame_number = _frame_number(row, where) if source.suffix.lower() in video.SUFFIXES else None
        marks = _marks(row, columns, decimals, where)
        if earlier := labels.get((source, frame_number)):
            known = earlier.marks or []
            if bool(known) != bool(marks):
                raise UserError(f"{where} and {earlier.where} disagree on whether {source.name} has a target.")
            new = [mark for mark in marks if not any((mark.points == other.points).all() for other in known)]
            labels[source, frame_number] = dataclasses.replace(earlier, marks=known + new)
        else:
            labels[source, frame_number] = Label(source, marks, where, video_frame=frame_number)
    pictures = [picture for picture in finder.paths if picture.suffix.lower() in images.SUFFIXES]
    return with_unlabelled(labels.values(), pictures)


def write(path: Path, target_name: str, rows: Iterable[tuple[str, Truth]]) -> None:
    columns = targets.named(target_name).label_columns
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["file", *columns, "present"])
    for name, truth in rows:
        for shape in truth.shapes:
            writer.writerow([name, *(f"{value:.2f}" for value in top_first(shape.points).flat), 1])
        if not truth.present:
            writer.writerow([name, *[""] * len(columns), 0])
    files.write_text(path, text.getvalue())


def _rows(path: Path, lines: list[str], header: Header) -> Iterator[tuple[str, dict[str, str]]]:
    """The rows below the header, without empty ones and repeats of the header."""
    names = header.names
    reader = csv.reader(lines[header.line :], delimiter=header.delimiter, skipinitialspace=header.delimiter != "\t")
    try:
        for cells in reader:
            where = f"{path}, line {header.line + reader.line_num}"
            if any(cell.strip() for cell in cells[len(names) :]):
                raise UserError(f"{where} has more cells than the header. Quote any name or number that holds a comma.")
            if any(cell.strip() for cell in cells) and _names(cells)[: len(names)] != names:
                yield where, dict.fromkeys(names, "") | dict(zip(names, map(str.strip, cells), strict=False))
    except csv.Error as error:
        raise UserError(f"{path}, line {header.line + reader.line_num}: {error}. Check its quotes.") from None


def _header(path: Path, lines: list[str], options: LabelOptions) -> Header:
    """The first line that names the columns. It also shows the delimiter."""
    wanted = ("file", *options.target.label_columns)
    for line_number, line in enumerate(lines[:MAX_TITLE_LINES], 1):
        where = f"{path}, line {line_number}"
        for delimiter in ",;\t|":
            names = _names(next(csv.reader([line[:MAX_HEADER_LENGTH]], delimiter=delimiter), []))
            while names and not names[-1]:
                names.pop()
            if set(wanted) <= set(names):
                if twice := [name for name in (*wanted, "present", "frame") if names.count(name) > 1]:
                    raise UserError(f"{where}: two columns could be `{twice[0]}`. Rename one.")
                return Header(line_number, delimiter, names)
            for other in targets.TARGETS.values():
                if other.label_columns and {"file", *other.label_columns} <= set(names):
                    raise options.wrong_target(where, f"the columns of a {other.name}", other.labelme_shapes[0])
    raise UserError(f"{path}, line 1: no header found. Start the file with `{','.join(wanted)},present`.")


def _names(cells: list[str]) -> list[str]:
    plain = [re.sub(r"[\W_]", "", cell.casefold()) for cell in cells]
    return [SYNONYMS.get(name, name) for name in plain]


def _marks(row: dict[str, str], columns: tuple[str, ...], decimals: set[str], where: str) -> list[Mark]:
    cells = [row[column] for column in columns]
    stated = re.sub(r"[.,]0*$", "", row.get("present", "").casefold())
    if stated and stated not in PRESENT:
        raise UserError(f"{where}: present is {row['present']!r}. Write 1 or 0.")
    if not PRESENT.get(stated, any(cells)):
        return []
    if not all(cells):
        raise UserError(f"{where}: a coordinate is missing. Fill it in, or set present to 0.")
    return [key_points(np.reshape([number_among(cell, decimals, where) for cell in cells], (-1, 2)))]


def _frame_number(row: dict[str, str], where: str) -> int:
    if not (digits := re.fullmatch(r"([0-9]+)([.,]0{1,2})?", row.get("frame", ""))):
        raise UserError(f"{where} names a video, so its `frame` column must hold a frame's number, counted from 0.")
    return int(digits[1])
