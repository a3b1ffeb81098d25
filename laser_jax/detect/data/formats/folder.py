"""Finding the files of a labelled folder."""

import functools
from collections.abc import Collection, Iterable
from pathlib import Path, PureWindowsPath
from typing import Any

from laser_jax.detect.data.formats.label import Label
from laser_jax.media import files, images
from laser_jax.messages import UserError


class Folder:
    """A folder with its subfolders. It is listed once, however many formats look at it."""

    def __init__(self, path: Path, encoding: str) -> None:
        self.path = path
        self._encoding = encoding

    @functools.cached_property
    def pictures(self) -> list[Path]:
        return files.listing(self.path, images.SUFFIXES, deep=True)

    @functools.cached_property
    def _json_files(self) -> list[Path]:
        return files.listing(self.path, {".json"}, deep=True)

    def json_documents(self, keys: Collection[str]) -> Iterable[tuple[Path, dict[str, Any]]]:
        """The JSON files that hold an object with these keys, one at a time."""
        for path in self._json_files:
            document = files.read_json(path, self._encoding)
            if isinstance(document, dict) and all(key in document for key in keys):
                yield path, document

    def mirror(self, *names: str) -> Path | None:
        """Where this folder is `images` or `images/train`, the same place under one of these names instead."""
        absolute = self.path.resolve()
        if absolute.name.casefold() == "images":
            return files.child(absolute.parent, *names)
        if absolute.parent.name.casefold() == "images" and (sibling := files.child(absolute.parents[1], *names)):
            return files.child(sibling, absolute.name)
        return None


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
        # A name that starts in this folder states its subfolders. Only one from elsewhere may lose its folders.
        starts_elsewhere = len(parts) > 1 and (parts[0] == ".." or not (self.folder / name.parts[0]).exists())
        foreign = bool(name.root) or starts_elsewhere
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


def with_unlabelled(labels: Iterable[Label], pictures: Iterable[Path]) -> list[Label]:
    """The labels, and then the pictures that none of them names."""
    labels = list(labels)
    named = {label.image for label in labels}
    return labels + [Label(path, None) for path in pictures if path not in named]


def each_image_once(labels: Iterable[Label]) -> list[Label]:
    """Refuse an image that two label files describe."""
    by_image: dict[Path, Label] = {}
    for label in labels:
        first = by_image.setdefault(label.image, label)
        if first is not label:
            raise UserError(f"{label.where} is labelled twice: see {first.where}. Keep one.")
    return list(by_image.values())
