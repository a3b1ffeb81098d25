"""The two tables that people write: the gauges' heights, and a scan's measured positions."""

import re
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from laser_jax.detect.data.formats.numbers import number_among
from laser_jax.detect.data.formats.spreadsheet import Sheet
from laser_jax.measure.movement import Movement
from laser_jax.media.inputs import Source
from laser_jax.messages import UserError


def heights(path: Path, sources: Sequence[Source]) -> dict[Source, float]:
    values = _column(Sheet(path, encoding=None), "file", "height_mm")
    if values is None:
        raise UserError(f"{path}: no header found. Start the file with `file,height_mm`.")
    source_of = _Names(sources)
    found = {source_of(name, where): height for name, (where, height) in values.items()}
    if below := [where for where, height in values.values() if height < 0]:
        raise UserError(f"{below[0]}: a block's height can't be negative.")
    return found


def positions(path: Path, sources: Sequence[Source]) -> Movement:
    """A video's frames go by their numbers. Stills go by their names, or else by their numbers in order."""
    keys = ("frame",) if sources[0].is_video else ("file", "frame")
    sheet = Sheet(path, encoding=None)
    for key in keys:
        tables = {unit: _column(sheet, key, unit) for unit in ("travel_mm", "turn_deg")}
        if found := [(unit, values) for unit, values in tables.items() if values is not None]:
            break
    if len(found) != 1:
        named = " or ".join(f"`{key}`" for key in keys)
        raise UserError(f"{path} needs a header with {named}, and with one of `travel_mm` and `turn_deg`.")
    unit, values = found[0]
    source_of, measured = _Names(sources), dict[Path | int, float]()
    for name, (where, value) in values.items():
        measured[_frame_number(name, where) if key == "frame" else source_of(name, where).name] = value
    return Movement(is_turn=unit == "turn_deg", measured=measured)


def _frame_number(text: str, where: str) -> int:
    number = re.fullmatch(r"([0-9]+)([.,]0{1,2})?", text)  # A spreadsheet may give it decimals.
    if not number:
        raise UserError(f"{where}: `frame` must hold a frame's number, counted from 0.")
    return int(number[1])


def _column(sheet: Sheet, key: str, name: str) -> dict[str, tuple[str, float]] | None:
    """Each key's place in the file and its number, or None if the table lacks these columns."""
    column = name.replace("_", "")
    header = sheet.header((key, column))
    if header is None:
        return None
    decimals, values = sheet.decimals(header, [column]), dict[str, tuple[str, float]]()
    for where, row in sheet.rows(header):
        if row[key] in values:
            raise UserError(f"{where} names {row[key]} again. Delete one of the two rows.")
        values[row[key]] = where, number_among(row[column], decimals, where)
    return values


class _Names:
    """A name may have either slash, and any letter case where that tells no two files apart."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self._exact = {source.name.as_posix(): source for source in sources}
        self._loose = {PureWindowsPath(source.name): source for source in sources}

    def __call__(self, name: str, where: str) -> Source:
        written = PureWindowsPath(name)
        if written not in self._loose:
            raise UserError(f"{where}: {name!r} is not in --input. Give its name from that folder, with its ending.")
        return self._exact.get(written.as_posix(), self._loose[written])
