"""Recognising restoration data: pairs of folders, clean images, Caffe's `.h5` files, or a TFDS name."""

import dataclasses
import io
from pathlib import Path
from typing import Any

from PIL import Image

from laser_jax.media import files, images
from laser_jax.media.images import ImageInfo, Pixels
from laser_jax.messages import UserError, some
from laser_jax.restore import hdf5, pairing
from laser_jax.synthetic import catalog
from laser_jax.training import splits

BUILT_IN = "dusty_pairs"
PAIRED_FOLDERS = {"train": ("TrainPhotos", "TrainLabels"), "test": ("TestPhotos", "TestLabels")}


@dataclasses.dataclass(frozen=True)
class Page:
    path: Path
    number: int
    survey: ImageInfo

    def read(self) -> Pixels:
        return images.split_alpha(images.read(self.path, self.number))[0]


@dataclasses.dataclass(frozen=True)
class Picture:
    """A label and its input. A clean image has no input: one is made by degrading it."""

    label: Page
    input: Page | None = None

    @property
    def name(self) -> str:
        page = self.input or self.label
        return page.path.name + (f"#{page.number}" if page.survey.pages > 1 else "")

    @property
    def digest(self) -> str:
        return f"{self.input and self.input.survey.digest} {self.label.survey.digest} {self.label.number}"


Item = Picture | hdf5.Block


def read(path: str, wanted: tuple[str, ...], h5_order: str, encoding: str) -> dict[str, list[Item]]:
    """The wanted splits, or else whatever there is. Data that is not split is all `train`."""
    root = catalog.locate(path, "pairs", _unpack)
    places = {"train": (root,)} if root.is_file() and wanted in (("train",), ("val",)) else _splits(root)
    roles = splits.roles(places, wanted, path)
    return {role: _items(places[split], h5_order, encoding) for split, role in roles.items()}


def _splits(root: Path) -> dict[str, tuple[Path, ...]]:
    if root.is_file():
        beside = files.child(root.parent, f"test{root.suffix}") if root.stem == "train" else None
        return {"train": (root,)} | ({"test": (beside,)} if beside else {})
    paired = {split: _both(root, *names) for split, names in PAIRED_FOLDERS.items()}
    if any(paired.values()):
        return {split: folders for split, folders in paired.items() if folders}
    found = {}
    for split, names in {"train": splits.TRAIN_NAMES, **splits.HELD_OUT_NAMES}.items():
        stored = [name + suffix for suffix in (".txt", ".h5") for name in names if files.listing(root, hdf5.SUFFIXES)]
        if place := files.child(root, *names, *stored):
            found[split] = _both(place, "Photos", "Labels") or (place,)
    return found or {"train": _both(root, "Photos", "Labels") or (root,)}


def _both(root: Path, photos: str, labels: str) -> tuple[Path, ...]:
    found = tuple(folder for name in (photos, labels) if (folder := files.child(root, name)))
    if len(found) == 1:
        raise UserError(f"{root} needs both {photos} and {labels}, and has only {found[0].name}.")
    return found


def _items(place: tuple[Path, ...], h5_order: str, encoding: str) -> list[Item]:
    first = place[0]
    if len(place) == 2:
        return list(_pairs(*place))
    if first.is_file() and first.suffix.lower() not in images.SUFFIXES:
        return list(hdf5.blocks(hdf5.listed(first, encoding), h5_order))
    if first.is_dir() and (stored := files.listing(first, hdf5.SUFFIXES)):
        return list(hdf5.blocks(stored, h5_order))
    return [Picture(page) for page in _pages([first] if first.is_file() else _listing(first))]


def _listing(folder: Path) -> list[Path]:
    if not (paths := files.listing(folder, images.SUFFIXES)):
        raise UserError(
            f"{folder} holds no images. Give a folder of clean images, one with TrainPhotos and TrainLabels, "
            "or a list of .h5 files. See docs/data.md."
        )
    return paths


def _pages(paths: list[Path]) -> list[Page]:
    surveys = list(zip(paths, images.survey(paths), strict=True))
    if signed := [path for path, survey in surveys if survey.dtype == "int16"]:
        raise UserError(f"{signed[0]} is int16, which only `predict` takes. Add an offset, and save it as uint16.")
    return [Page(path, number, survey) for path, survey in surveys for number in range(survey.pages)]


def _pairs(photo_folder: Path, label_folder: Path) -> list[Picture]:
    photos, labels = _listing(photo_folder), _listing(label_folder)
    stems = [{path.stem.casefold() for path in paths} for paths in (photos, labels)]
    if len(photos) != len(labels):
        unmatched = f" Without a partner: {some(sorted(stems[0] ^ stems[1]))}." if stems[0] & stems[1] else ""
        raise UserError(f"{photo_folder} holds {len(photos)} images and {label_folder} holds {len(labels)}.{unmatched}")
    by_name = stems[0] == stems[1] and len(stems[0]) == len(photos)
    if by_name:
        partners = {path.stem.casefold(): path for path in labels}
        labels = [partners[path.stem.casefold()] for path in photos]
    for path, partner in zip(photos, labels, strict=True):
        if partner.stem.casefold() != path.stem.casefold() and path.stem.casefold() in stems[1]:
            raise UserError(
                f"By order, {path} pairs with {partner.name}, though a label has its very name. Give each pair one "
                f"name. Without a partner: {some(sorted(stems[0] ^ stems[1]))}."
            )
    pictures = []
    for photo, label in zip(_pages(photos), _pages(labels), strict=False):
        sizes = [f"{s.width}×{s.height}" + f"×{s.pages} pages" * (s.pages > 1) for s in (photo.survey, label.survey)]
        if sizes[0] != sizes[1]:
            raise UserError(
                f"{photo.path} is {sizes[0]}, and its label {label.path} is {sizes[1]}. A pair must be of one size. "
                "For super-resolution, give the large images alone, with data.scale."
            )
        pictures.append(Picture(label, photo))
    pages = [(picture.input or picture.label, picture.label) for picture in pictures]
    paths = [(photo.path, label.path) for photo, label in pages]
    pairing.refuse_slips([photo.read for photo, _ in pages], [label.read for _, label in pages], paths, by_name)
    return pictures


def _unpack(examples: catalog.Examples, info: Any, folder: Path) -> None:
    """Two supervised images of one size are a pair. Otherwise the label, or the one image, is a clean image."""
    keys: list[str] = []
    for index, example in enumerate(examples):
        if not keys:
            pictured = [key for key in example if type(info.features[key]).__name__ == "Image"]
            keys = [key for key in info.supervised_keys or () if key in pictured] or pictured[:1]
            if not keys:
                raise UserError(f"The TFDS set {info.name} has no image feature.")
            if len({Image.open(io.BytesIO(example[key])).size for key in keys}) > 1:
                keys = keys[-1:]
        for key, name in zip(keys, ("Photos", "Labels") if len(keys) == 2 else ("",), strict=True):
            catalog.save_image(example[key], folder / name, index)
