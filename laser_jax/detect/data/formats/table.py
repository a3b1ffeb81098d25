"""`labels.csv`: a row a frame, with `file`, then `x,y` or `x1,y1,x2,y2`, and optionally `present` and `frame`."""

import csv
import dataclasses
import io
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from laser_jax.detect import targets
from laser_jax.detect.data.formats.folder import Folder, ImageFinder, with_unlabelled
from laser_jax.detect.data.formats.label import Label, LabelOptions, Mark, key_points
from laser_jax.detect.data.formats.numbers import number_among
from laser_jax.detect.data.formats.spreadsheet import FILE_SYNONYMS, Header, Sheet
from laser_jax.detect.geometry import top_first
from laser_jax.detect.truth import Truth
from laser_jax.media import files, images, video
from laser_jax.messages import UserError

NAME = "labels.csv"
SYNONYMS = {"xtop": "x1", "ytop": "y1", "xbottom": "x2", "ybottom": "y2"} | FILE_SYNONYMS
PRESENT = dict.fromkeys(("1", "true", "yes", "y"), True) | dict.fromkeys(("0", "false", "no", "n"), False)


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
    sheet = Sheet(path, options.encoding, SYNONYMS)
    header = _header(sheet, path, options)
    decimals = sheet.decimals(header, columns)

    finder = ImageFinder(path.parent, images.SUFFIXES | video.SUFFIXES)
    labels: dict[tuple[Path, int | None], Label] = {}
    for where, row in sheet.rows(header):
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


def _header(sheet: Sheet, path: Path, options: LabelOptions) -> Header:
    wanted = ("file", *options.target.label_columns)
    if header := sheet.header(wanted, ("present", "frame")):
        return header
    for other in targets.TARGETS.values():
        if other.label_columns and (header := sheet.header(("file", *other.label_columns))):
            where = f"{path}, line {header.line}"
            raise options.wrong_target(where, f"the columns of a {other.name}", other.labelme_shapes[0])
    raise UserError(f"{path}, line 1: no header found. Start the file with `{','.join(wanted)},present`.")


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
