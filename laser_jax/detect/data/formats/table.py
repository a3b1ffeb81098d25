"""`labels.csv`: a row a frame, with `file`, then `x,y` or `x1,y1,x2,y2`, and optionally `present` and `frame`."""

import csv
import dataclasses
import io
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from laser_jax.detect.data.formats.label import ImageFinder, Label, LabelOptions, as_points, number, unlabelled
from laser_jax.detect.geometry import Points, top_first
from laser_jax.media import files, images, video
from laser_jax.messages import UserError

NAME = "labels.csv"
COLUMNS = {"beam": ("x1", "y1", "x2", "y2"), "spot": ("x", "y")}
SYNONYMS = {"xtop": "x1", "ytop": "y1", "xbottom": "x2", "ybottom": "y2"} | dict.fromkeys(
    ("filename", "image", "source", "video", "path"), "file"
)
PRESENT = dict.fromkeys(("1", "true", "yes", "y"), True) | dict.fromkeys(("0", "false", "no", "n"), False)


def read(path: Path, reading: LabelOptions) -> list[Label]:
    finder = ImageFinder(path.parent, images.SUFFIXES | video.SUFFIXES)
    labels: dict[tuple[Path, int | None], Label] = {}
    for where, row in _rows(path, reading):
        source = finder.find(row["file"], where)
        key = source, _frame_number(row, where) if source.suffix.lower() in video.SUFFIXES else None
        targets = _targets(row, where, reading)
        if earlier := labels.get(key):
            known = earlier.targets or []
            if bool(known) != bool(targets):
                raise UserError(f"{where} and {earlier.where} disagree on whether {source.name} has a target.")
            new = [points for points in targets if not any((points == other).all() for other in known)]
            labels[key] = dataclasses.replace(earlier, targets=known + new)
        else:
            labels[key] = Label(source, targets, where, video_frame=key[1])
    pictures = [picture for picture in finder.paths if picture.suffix.lower() in images.SUFFIXES]
    return [*labels.values(), *unlabelled(pictures, labels.values())]


def write(path: Path, target: str, rows: Iterable[tuple[str, Points | None]]) -> None:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["file", *COLUMNS[target], "present"])
    for name, points in rows:
        cells = [""] * len(COLUMNS[target]) if points is None else [f"{v:.2f}" for v in top_first(points).flat]
        writer.writerow([name, *cells, int(points is not None)])
    files.write_text(path, text.getvalue())


def _rows(path: Path, reading: LabelOptions) -> Iterator[tuple[str, dict[str, str]]]:
    """The rows below the header. The header is the first line that names the columns, and it shows the delimiter."""
    lines = io.StringIO(files.read_text(path, reading.encoding)).readlines()
    start, delimiter, header = _header(path, lines, reading)
    reader = csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=delimiter != "\t")
    try:
        for cells in reader:
            where = f"{path}, line {start + 1 + reader.line_num}"
            if any(cell.strip() for cell in cells[len(header) :]):
                raise UserError(f"{where} has more cells than the header. Quote any name or number that holds a comma.")
            if any(cell.strip() for cell in cells) and _names(cells)[: len(header)] != header:
                row = dict.fromkeys(header, "") | dict(zip(header, map(str.strip, cells), strict=False))
                for cell in (row[column] for column in COLUMNS[reading.target_name]):
                    if delimiter != ";" and re.fullmatch(r"[1-9],[0-9]{3}", cell):
                        raise UserError(
                            f"{where}: the comma in {cell} could mark thousands or decimals. Use none, or a point."
                        )
                yield where, row
    except csv.Error as error:
        raise UserError(f"{path}, line {start + 1 + reader.line_num}: {error}. Check its quotes.") from None


def _header(path: Path, lines: list[str], reading: LabelOptions) -> tuple[int, str, list[str]]:
    wanted = ("file", *COLUMNS[reading.target_name])
    for index, line in enumerate(lines[:50]):
        for delimiter in ",;\t|":
            names = _names(next(csv.reader([line[:10_000]], delimiter=delimiter), []))
            while names and not names[-1]:
                names.pop()
            if set(wanted) <= set(names):
                if twice := [name for name in (*wanted, "present", "frame") if names.count(name) > 1]:
                    raise UserError(f"{path}, line {index + 1}: two columns could be `{twice[0]}`. Rename one.")
                return index, delimiter, names
            for other, columns in COLUMNS.items():
                if {"file", *columns} <= set(names):
                    raise reading.wrong_target(f"{path}, line {index + 1}", f"the columns of a {other}")
    raise UserError(f"{path}, line 1: no header found. Start the file with `{','.join(wanted)},present`.")


def _names(cells: list[str]) -> list[str]:
    plain = [re.sub(r"[\W_]", "", cell.casefold()) for cell in cells]
    return [SYNONYMS.get(name, name) for name in plain]


def _targets(row: dict[str, str], where: str, reading: LabelOptions) -> list[Points]:
    cells = [row[column] for column in COLUMNS[reading.target_name]]
    stated = re.sub(r"[.,]0*$", "", row.get("present", "").casefold())
    if stated and stated not in PRESENT:
        raise UserError(f"{where}: present is {row['present']!r}. Write 1 or 0.")
    if not PRESENT.get(stated, any(cells)):
        return []
    if not all(cells):
        raise UserError(f"{where}: a coordinate is missing. Fill it in, or set present to 0.")
    return [as_points([number(cell, where) for cell in cells])]


def _frame_number(row: dict[str, str], where: str) -> int:
    if not (digits := re.fullmatch(r"([0-9]+)([.,]0{1,2})?", row.get("frame", ""))):
        raise UserError(f"{where} names a video, so its `frame` column must hold a frame's number, counted from 0.")
    return int(digits[1])
