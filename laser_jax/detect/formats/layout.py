"""Recognising how a folder is labelled, and how it is split."""

from pathlib import Path
from typing import Any

import numpy as np

from laser_jax.detect.formats import coco, labelme, original, table, yolo
from laser_jax.detect.formats.label import Label, Reading
from laser_jax.media import files, images
from laser_jax.messages import UserError
from laser_jax.synthetic import catalog
from laser_jax.training.splits import TRAIN_NAMES, VALIDATION_NAMES

SPLIT_NAMES = {"train": TRAIN_NAMES, "val": VALIDATION_NAMES}


def read(path: str, reading: Reading) -> tuple[Path, dict[str, list[Label]]]:
    """The data's folder, and its labels by split. Data that is not split is all `train`."""
    root = catalog.locate(path, f"{reading.target}s", lambda *split: _unpack(reading, *split))
    if root.suffix.lower() == ".csv":
        return root.parent, _split_by_folder(root.parent, table.read(root, reading))
    if root.is_file():
        if root.suffix.lower() not in (".yaml", ".json"):
            raise UserError(f"{root} is a file. Give the folder that holds the images and their labels.")
        root = root.parent.parent if root.parent.name.casefold() == "annotations" else root.parent
    if original.recognises(root):
        return root, original.read(root, reading)
    if splits := _cvat(root, reading):
        return root, splits
    if not files.child(root, table.NAME):
        for parent in (root, files.child(root, "images")):
            folders = {split: parent and files.child(parent, *names) for split, names in SPLIT_NAMES.items()}
            if any(folders.values()):
                return root, {split: _folder(folder, reading) for split, folder in folders.items() if folder}
    return root, _split_by_folder(root, _folder(root, reading))


def _folder(folder: Path, reading: Reading) -> list[Label]:
    if path := files.child(folder, table.NAME):
        return table.read(path, reading)
    for path in files.listing(folder, {".json"}, deep=True):
        document = files.read_json(path, reading.encoding)
        if coco.recognises(document):
            return coco.read(path, document, folder, reading)
        if labelme.recognises(document):
            return labelme.read(folder, reading)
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
    raise UserError(
        f"{folder} holds no labels that are recognised. Give it a labels.csv, LabelMe or COCO JSON, YOLO's images/ "
        "and labels/, or Image/ and Annotations/. See docs/data.md."
    )


def _cvat(root: Path, reading: Reading) -> dict[str, list[Label]]:
    """COCO with one file a subset: `annotations/instances_train.json` and `images/train/`."""
    folder, pictures = files.child(root, "annotations"), files.child(root, "images") or root
    subsets: dict[str, list[Label]] = {}
    for path in files.listing(folder, {".json"}) if folder else []:
        if coco.recognises(document := files.read_json(path, reading.encoding)):
            subset = path.stem.rpartition("_")[2].casefold()
            if subset in subsets:
                raise UserError(f"{folder} holds two files for the subset {subset!r}. Keep one.")
            subsets[subset] = coco.read(path, document, files.child(pictures, subset) or pictures, reading)
    held = [subset for name in VALIDATION_NAMES for subset in subsets if subset.rstrip("0123456789") == name]
    splits = {"train": [label for subset in subsets if subset not in held for label in subsets[subset]]}
    return (splits | {"val": subsets[held[0]]} if held else splits) if subsets else {}


def _split_by_folder(root: Path, labels: list[Label]) -> dict[str, list[Label]]:
    """One label file may cover images in `train/` and `val/`."""
    others = {name: files.child(root, name) for name in VALIDATION_NAMES}
    held = [folder for folder in others.values() if folder]
    return {
        "train": [label for label in labels if not any(label.image.is_relative_to(folder) for folder in held)],
        "val": [label for label in labels if held and label.image.is_relative_to(held[0])],
    }


def _unpack(reading: Reading, examples: catalog.Examples, info: Any, folder: Path) -> None:
    """Write a TFDS split as images and a `labels.csv`. It has `image`, and `points` or a box."""
    rows = []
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
    table.write(folder / table.NAME, reading.target, rows)
