"""What every reader gives: one image's targets as its file states them, and the parsing that readers share."""

import dataclasses
import math
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath
from typing import Literal

import numpy as np

from laser_jax.detect import targets
from laser_jax.detect.geometry import Points
from laser_jax.detect.targets import Target
from laser_jax.media import files
from laser_jax.messages import UserError

# How a format's numbers become pixels: as they are, less half a pixel, times the image's size, or both.
Units = Literal["pixels", "corner pixels", "fractions", "corner fractions"]


@dataclasses.dataclass(frozen=True)
class Label:
    image: Path
    targets: list[Points] | None  # Empty where the frame is labelled as having none. None where it can't be used.
    where: str = ""  # The file and line, for messages.
    units: Units = "pixels"
    video_frame: int | None = None  # Set where `image` is a video.
    stated_size: tuple[int, int] | None = None
    unusable: str = "no label"  # Why `targets` is None.
    no_file: bool = False  # Whether "no target" is only implied by a missing file.
    classes: tuple[str, ...] = ()  # What each target is called, where the format has names.
    widths: tuple[float | None, ...] = ()  # Each target's width in pixels, where the format has widths.
    ignored: tuple[Points, ...] = ()  # Polygons, in the same units as the targets.


@dataclasses.dataclass(frozen=True)
class LabelOptions:
    """What a reader must be told."""

    target_name: str
    encoding: str = "utf-8"

    @property
    def target(self) -> Target:
        return targets.named(self.target_name)

    @property
    def count(self) -> int:
        return self.target.point_count or 0

    def wrong_target(self, where: str, found: str) -> UserError:
        other = "detect_spot.py" if self.target_name == "beam" else "detect.py"
        return UserError(f"{where} holds {found}, but a {self.target_name} is wanted. Mend it, or use configs/{other}.")


def number(text: object, where: str) -> float:
    plain = unicodedata.normalize("NFKC", str(text)).replace("\N{MINUS SIGN}", "-")
    plain = re.sub(r"^([0-9]{1,2})(?: (?=[0-9]{3}\b)|,(?=[0-9]{3}\.)|\.(?=[0-9]{3},))", r"\1", plain)  # Thousands.
    try:
        value = float(plain.replace(",", "."))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise UserError(f"{where}: {str(text)[:40]!r} is not a number. Mend the label.")
    return value


def numbers(values: list, where: str) -> np.ndarray:
    """A JSON list of numbers, or of lists of them, made flat."""
    array = np.asarray(values).ravel()
    if array.dtype.kind in "if" and np.isfinite(array).all():
        return array.astype(float)
    return np.array([number(value, where) for value in array])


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
            where = f"{path}, line {index}"
            rows.append((where, [number(word, where) for word in words]))
    if len(rows) > 1 and all(len(values) == 1 for _, values in rows):
        return [(str(path), [values[0] for _, values in rows])]
    return rows


def as_points(values: list[float] | np.ndarray) -> Points:
    return np.array(values, float).reshape(-1, 2)


class ImageFinder:
    """Finds the files that labels name, though the names were written on another machine."""

    def __init__(self, folder: Path, suffixes: set[str]) -> None:
        self.folder = folder
        self.paths = files.listing(folder, suffixes, deep=True)
        self._in_one_folder = len({path.parent for path in self.paths}) == 1
        self._by_ending: dict[tuple[str, ...], list[Path]] = {}
        self._names: dict[Path, PureWindowsPath] = {}
        self._by_name = {path.relative_to(folder).parts: path for path in self.paths}
        for parts, path in self._by_name.items():
            lower = tuple(part.casefold() for part in (folder.resolve().name, *parts))
            for start in range(len(lower)):
                self._by_ending.setdefault(lower[start:], []).append(path)

    def find(self, name: str, where: str) -> Path:
        """The file at that path from the folder, or else the one file whose path ends most like it."""
        written = PureWindowsPath(name.strip())
        path = self._by_name.get(written.parts) or self.folder / name.strip().replace("\\", "/")
        if not path.is_file():
            path = self._by_its_ending(written, where)
        if self._names.setdefault(path, written) != written:
            raise UserError(
                f"{where}: {name} and {self._names[path].as_posix()} would both be {path}. Mend their folders."
            )
        return path

    def _by_its_ending(self, name: PureWindowsPath, where: str) -> Path:
        parts = tuple(part.casefold() for part in name.parts)
        # A relative name states its folders, so only an absolute one may lose those of its own machine.
        foreign = bool(name.root) or (len(parts) > 1 and not (self.folder / name.parts[0]).exists())
        for start in range(len(parts) if foreign else 1):
            matches = self._by_ending.get(parts[start:], [])
            if start and not self._in_one_folder:  # Or else day2/1.jpg would stand in for a missing day1/1.jpg.
                matches = [path for path in matches if len(path.relative_to(self.folder).parts) <= len(parts) - start]
            if len(matches) == 1:
                return matches[0]
            if matches:
                raise UserError(
                    f"{where}: {name.as_posix()} could be {matches[0]} or {matches[1]}. Give its folder too."
                )
        raise UserError(f"{where}: {name.as_posix()!r} is not in {self.folder}. Add the file, or remove its label.")


def unlabelled(pictures: list[Path], labels: Iterable[Label]) -> list[Label]:
    """The pictures that none of the labels names."""
    named = {label.image for label in labels}
    return [Label(path, None) for path in pictures if path not in named]
