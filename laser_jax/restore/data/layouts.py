"""Recognising restoration data on disk: its splits, and whether it is pairs, clean images or `.h5` files."""

import dataclasses
import re
from collections.abc import Collection
from pathlib import Path

from laser_jax.media import files, images
from laser_jax.messages import UserError, some
from laser_jax.restore.data import hdf5, pages, pairing, tfds
from laser_jax.restore.data.clean import CleanImage
from laser_jax.restore.data.dataset import Item
from laser_jax.runs import splits
from laser_jax.synthetic import catalog

BUILT_IN = "dusty_pairs"
ORIGINAL_FOLDERS = {"train": ("TrainPhotos", "TrainLabels"), "test": ("TestPhotos", "TestLabels")}
# Words in a folder's name, as published sets use them: GoPro's blur and sharp, DIV2K_valid_HR, LOL's our485.
INPUT_WORDS = {"input", "inputs", "source", "low", "lq", "lr", "blur", "blurry", "noisy", "hazy"}
TARGET_WORDS = {"target", "targets", "high", "hq", "hr", "gt", "groundtruth", "sharp", "clean", "clear"}
SPLIT_WORDS = splits.NAMES | {"val": (*splits.NAMES["val"], "eval")}
SCALE_FOLDER = re.compile(r"x\d", re.IGNORECASE)


@dataclasses.dataclass(frozen=True)
class Options:
    h5_order: str = "matlab"
    encoding: str = "utf-8"
    scale: int | None = None  # Picks among the inputs of a set that ships X2, X3 and X4.


@dataclasses.dataclass(frozen=True)
class Place:
    """Where one split lies: in `path` itself, or in some of its subfolders."""

    path: Path
    subfolders: tuple[Path, ...] = ()
    paired: tuple[Path, Path] | None = None  # The folders of inputs and of targets, if their names have settled it.


def read(path: str, wanted: tuple[str, ...], options: Options) -> dict[str, list[Item]]:
    """The wanted splits, or else whatever there is. Data that is not split is all `train`."""
    root = catalog.locate(path, "pairs", tfds.unpack)
    is_named_file = root.is_file() and wanted in (("train",), ("val",))
    places = {"train": Place(root)} if is_named_file else _splits(root)
    roles = splits.roles(places, wanted, path)
    return {role: _items(places[split], options) for split, role in roles.items()}


def read_pairs(inputs: str, targets: str, options: Options) -> list[Item]:
    """The pairs in two folders, or in two stacks."""
    input_path, target_path = Path(inputs).expanduser(), Path(targets).expanduser()
    for path in (input_path, target_path):
        if not path.exists():
            raise UserError(f"{path}: no such folder or file.")
    if input_path.resolve() == target_path.resolve():
        raise UserError(f"data.inputs and data.targets are both {inputs}. For clean images, give data.path.")
    return list(pairing.read(_of_one_scale(input_path, options.scale), target_path))


def _splits(root: Path) -> dict[str, Place]:
    if root.is_file():
        test_file = files.child(root.parent, f"test{root.suffix}") if root.stem == "train" else None
        return {"train": Place(root), "test": Place(test_file)} if test_file else {"train": Place(root)}
    return _original_splits(root) or _named_splits(root) or _splits_by_words(root) or {"train": Place(root)}


def _original_splits(root: Path) -> dict[str, Place]:
    found = {split: _both(root, *names) for split, names in ORIGINAL_FOLDERS.items()}
    return {split: Place(root, paired=folders) for split, folders in found.items() if folders}


def _named_splits(root: Path) -> dict[str, Place]:
    """Folders such as `train` and `val`, or Caffe's files of those names."""
    suffixes = ("", ".txt", ".h5") if files.listing(root, hdf5.SUFFIXES) else ("",)
    found = {}
    for split, names in splits.NAMES.items():
        if path := files.child(root, *(name + suffix for suffix in suffixes for name in names)):
            found[split] = Place(path)
    return found


def _splits_by_words(root: Path) -> dict[str, Place]:
    """Folders such as `DIV2K_train_HR` and `eval15`. Where none is named for training, the others are for it."""
    if files.listing(root, images.SUFFIXES | hdf5.SUFFIXES) or _both(root, "Photos", "Labels"):
        return {}
    folders = _subfolders(root)
    found = {split: _with_word(folders, words) for split, words in SPLIT_WORDS.items()}
    if not any(found.values()):
        return {}
    found["train"] = found["train"] or [folder for folder in folders if folder not in found["val"] + found["test"]]
    return {split: Place(root, tuple(members)) for split, members in found.items() if members}


def _items(place: Place, options: Options) -> list[Item]:
    path = place.path
    if paired := place.paired or _both(path, "Photos", "Labels"):
        return list(pairing.read(*paired))
    if path.is_file() and path.suffix.lower() not in images.SUFFIXES:
        return list(hdf5.blocks(hdf5.listed(path, options.encoding), options.h5_order))
    if stored := files.listing(path, hdf5.SUFFIXES):
        return list(hdf5.blocks(stored, options.h5_order))
    if clean := [path] if path.is_file() else files.listing(path, images.SUFFIXES):
        return [CleanImage(page) for file in pages.of_files(clean, [file.name for file in clean]) for page in file]
    return _items_in_subfolders(path, list(place.subfolders) or _subfolders(path), options)


def _items_in_subfolders(path: Path, folders: list[Path], options: Options) -> list[Item]:
    if paired := _paired(folders):
        return list(pairing.read(_of_one_scale(paired[0], options.scale), paired[1]))
    if len(folders) == 1 and not _with_word(folders, INPUT_WORDS):
        return _items(Place(folders[0]), options)
    scenes = {folder.name: _paired(_subfolders(folder)) for folder in folders}  # As GoPro has them.
    if not any(scenes.values()):
        raise UserError(
            f"{path} holds no images. Give a folder of clean images, one with TrainPhotos and TrainLabels or with "
            "input and target, or a list of .h5 files. data.inputs and data.targets name any two folders of pairs. "
            "See docs/data.md."
        )
    items: list[Item] = []
    for name, paired in scenes.items():
        if paired is None:
            raise UserError(f"{path / name} lacks the folders of inputs and targets that its neighbours have.")
        items += pairing.read(_of_one_scale(paired[0], options.scale), paired[1], prefix=f"{name}/")
    return items


def _paired(folders: list[Path]) -> tuple[Path, Path] | None:
    """The folder of inputs and the folder of targets among these, if both are there."""
    inputs, targets = _with_word(folders, INPUT_WORDS), _with_word(folders, TARGET_WORDS)
    inputs = [folder for folder in inputs if folder not in targets]
    if not (inputs and targets):
        return None
    return _only(inputs, INPUT_WORDS), _only(targets, TARGET_WORDS)


def _only(folders: list[Path], words: Collection[str]) -> Path:
    """A plain name wins, as `blur` does over `blur_gamma`."""
    choices = [folder for folder in folders if folder.name.casefold() in words] or folders
    if len(choices) > 1:
        raise UserError(
            f"{choices[0].parent} holds {some([folder.name for folder in choices])}, and only one can be used. "
            "Name the two folders of pairs in data.inputs and data.targets."
        )
    return choices[0]


def _of_one_scale(inputs: Path, scale: int | None) -> Path:
    """DIV2K keeps its inputs in a subfolder for each scale."""
    by_scale = {folder.name.upper(): folder for folder in _subfolders(inputs) if SCALE_FOLDER.fullmatch(folder.name)}
    if len(by_scale) <= 1:
        return next(iter(by_scale.values()), inputs)
    if f"X{scale}" not in by_scale:
        raise UserError(f"{inputs} holds inputs for {', '.join(by_scale)}. Pick one with data.scale.")
    return by_scale[f"X{scale}"]


def _both(root: Path, inputs: str, targets: str) -> tuple[Path, Path] | None:
    found = [folder for name in (inputs, targets) if (folder := files.child(root, name))]
    if len(found) == 1:
        raise UserError(f"{root} needs both {inputs} and {targets}, and has only {found[0].name}.")
    return (found[0], found[1]) if found else None


def _subfolders(folder: Path) -> list[Path]:
    found = [path for path in folder.glob("*") if path.is_dir() and not path.name.startswith((".", "__MACOSX"))]
    return sorted(found, key=files.natural_order)


def _with_word(folders: list[Path], words: Collection[str]) -> list[Path]:
    return [folder for folder in folders if set(re.findall("[a-z]+", folder.name.casefold())) & set(words)]
