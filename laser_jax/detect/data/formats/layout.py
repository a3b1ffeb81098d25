"""Recognising how a folder is labelled, and how it is split."""

import itertools
from pathlib import Path
from typing import Any

import numpy as np

from laser_jax.detect.data.formats import coco, labelme, original, table, yolo
from laser_jax.detect.data.formats.label import Label, LabelOptions, unlabelled
from laser_jax.detect.geometry import Points
from laser_jax.media import files, images
from laser_jax.messages import UserError
from laser_jax.synthetic import catalog
from laser_jax.training.splits import TRAIN_NAMES, VALIDATION_NAMES

SPLIT_NAMES = {"train": TRAIN_NAMES, "val": VALIDATION_NAMES}


def read(path: str, reading: LabelOptions) -> tuple[Path, dict[str, list[Label]]]:
    """The data's folder, and its labels by split. Data that is not split is all `train`."""
    root = catalog.locate(path, f"{reading.target_name}s", lambda *split: _unpack(reading, *split))
    if root.suffix.lower() == ".csv":
        return root.parent, _split_by_folder(root.parent, table.read(root, reading))
    if root.is_file():
        if root.suffix.lower() not in (".yaml", ".json"):
            raise UserError(f"{root} is a file. Give the folder that holds the images and their labels.")
        file, root = root, root.parent.parent if root.parent.name.casefold() == "annotations" else root.parent
        if file.suffix.lower() == ".json" and coco.recognises(document := files.read_json(file, reading.encoding)):
            return root, {"train": coco.read(file, document, _coco_pictures(root, file), reading)}
    if original.recognises(root):
        return root, original.read(root, reading)
    if splits := _coco_subsets(root, reading):
        return root, splits
    for parent in () if files.child(root, table.NAME) else (root, files.child(root, "images")):
        folders = {split: parent and files.child(parent, *names) for split, names in SPLIT_NAMES.items()}
        if parent and any(folders.values()):
            splits = {split: _folder(folder, reading) for split, folder in folders.items() if folder}
            held = _validation_folders(parent)
            if "train" not in splits and not all(_inside(path, held) for path in _pictures(parent)):
                splits["train"] = [label for label in _folder(parent, reading) if not _inside(label.image, held)]
            return root, splits
    return root, _split_by_folder(root, _folder(root, reading))


def _folder(folder: Path, reading: LabelOptions) -> list[Label]:
    if path := files.child(folder, table.NAME):
        return table.read(path, reading)
    listed: dict[Path, Label] = {}
    for path in files.listing(folder, {".json"}, deep=True):
        document = files.read_json(path, reading.encoding)
        if labelme.recognises(document):
            return labelme.read(folder, reading)
        if coco.recognises(document):
            for label in coco.read(path, document, path.parent if _pictures(path.parent) else folder, reading):
                if listed.setdefault(label.image, label) is not label:
                    raise UserError(f"{label.where} is labelled twice: see {listed[label.image].where}. Keep one.")
    if listed:
        return [*listed.values(), *unlabelled(_pictures(folder), listed.values())]
    # YOLO mirrors the path to `images` in a path to `labels`, with the split above them or below.
    absolute = folder.resolve()
    pictures = files.child(folder, "images") or folder
    for texts in (
        files.child(folder, "labels"),
        absolute.name.casefold() == "images" and files.child(absolute.parent, "labels"),
        absolute.parent.name.casefold() == "images" and absolute.parents[1] / "labels" / absolute.name,
    ):
        if texts and texts.is_dir():
            return yolo.read(pictures, texts, reading)
    if any(path.with_suffix(".txt").exists() for path in _pictures(folder)):
        return yolo.read(folder, folder, reading)
    raise UserError(
        f"{folder} holds no labels that are recognised. Give it a labels.csv, LabelMe or COCO JSON, YOLO's images/ "
        "and labels/, or Image/ and Annotations/. See docs/data.md."
    )


def _coco_subsets(root: Path, reading: LabelOptions) -> dict[str, list[Label]]:
    """COCO with one file a subset: `annotations/instances_train.json`, or `train.json` beside `val.json`."""
    folder = files.child(root, "annotations")
    paths = files.listing(folder or root, {".json"})
    if not (folder or any(_subset(path) in VALIDATION_NAMES for path in paths)):
        return {}
    subsets: dict[str, list[Label]] = {}
    for path in paths:
        if coco.recognises(document := files.read_json(path, reading.encoding)):
            if _subset(path) in subsets:
                raise UserError(f"{path.parent} holds two files for the subset {_subset(path)!r}. Keep one.")
            subsets[_subset(path)] = coco.read(path, document, _coco_pictures(root, path), reading)
    if not subsets:
        return {}
    held = [subset for name in VALIDATION_NAMES for subset in subsets if subset.rstrip("0123456789") == name]
    train = [label for subset in subsets if subset not in held for label in subsets[subset]]
    splits = {"train": train + unlabelled(_pictures(root), itertools.chain(*subsets.values()))}
    return splits | {"val": subsets[held[0]]} if held else splits


def _subset(coco_file: Path) -> str:
    return coco_file.stem.rpartition("_")[2].casefold()


def _coco_pictures(root: Path, coco_file: Path) -> Path:
    pictures = files.child(root, "images") or root
    return files.child(pictures, _subset(coco_file)) or pictures


def _split_by_folder(root: Path, labels: list[Label]) -> dict[str, list[Label]]:
    """One label file may cover images in `train/` and `val/`."""
    held = _validation_folders(root)
    return {
        "train": [label for label in labels if not _inside(label.image, held)],
        "val": [label for label in labels if _inside(label.image, held[:1])],
    }


def _validation_folders(root: Path) -> list[Path]:
    return [folder for name in VALIDATION_NAMES if (folder := files.child(root, name))]


def _inside(path: Path, folders: list[Path]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)


def _pictures(folder: Path) -> list[Path]:
    return files.listing(folder, images.SUFFIXES, deep=True)


def _unpack(reading: LabelOptions, examples: catalog.Examples, info: Any, folder: Path) -> None:
    """Write a TFDS split as images and a `labels.csv`. It has `image`, and `points` or a box."""
    rows: list[tuple[str, Points | None]] = []
    for index, example in enumerate(examples):
        boxes = example.get("objects", example).get("bbox")
        if "image" not in example or ("points" not in example and (boxes is None or reading.count == 2)):
            raise UserError(f"The TFDS set {info.name} needs the features `image` and `points` (or `bbox`, for spots).")
        path = catalog.save_image(example["image"], folder, index)
        if "points" in example:
            points = np.reshape(example["points"], (-1, 2)) if example.get("present", True) else np.zeros((0, 2))
        else:
            points = np.reshape(boxes, (-1, 2, 2)).mean(axis=1)[:, ::-1] * images.read(path).shape[1::-1] - 0.5
        if len(points) % reading.count:
            raise reading.wrong_target(f"The TFDS set {info.name}", "single points")
        rows += [(path.name, target) for target in points.reshape(-1, reading.count, 2)] or [(path.name, None)]
    table.write(folder / table.NAME, reading.target_name, rows)
