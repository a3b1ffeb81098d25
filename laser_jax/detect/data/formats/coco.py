"""COCO JSON, as CVAT, Label Studio and Roboflow export it: key points, or else an outline or a box."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from laser_jax.detect.data.formats import areas, label
from laser_jax.detect.data.formats.folder import Folder, ImageFinder, each_image_once, with_unlabelled
from laser_jax.detect.data.formats.label import CORNER_PIXELS, INCOMPLETE, Label, LabelOptions, Mark
from laser_jax.detect.data.formats.numbers import as_points, number
from laser_jax.media import files, images
from laser_jax.messages import UserError
from laser_jax.runs import splits

KEYS = ("images", "annotations")
LOOSE_KEY_POINTS = "default"


def read(folder: Folder, options: LabelOptions) -> list[Label] | None:
    labels = []
    for path, document in folder.json_documents(KEYS):
        beside_images = bool(files.listing(path.parent, images.SUFFIXES, deep=True))
        labels += _labels(path, document, path.parent if beside_images else folder.path, options)
    return with_unlabelled(each_image_once(labels), folder.pictures) if labels else None


def read_file(root: Path, path: Path, options: LabelOptions) -> list[Label] | None:
    """The labels of one file, if it is COCO. Its images are in `root`, in `images`, or in its subset's folder there."""
    document = files.read_json(path, options.encoding)
    if not (isinstance(document, dict) and all(key in document for key in KEYS)):
        return None
    pictures = files.child(root, "images") or root
    return _labels(path, document, files.child(pictures, _subset(path)) or pictures, options)


def read_subsets(root: Path, options: LabelOptions) -> dict[str, list[Label]]:
    """Labels by split, given one file for each: `annotations/instances_train.json`, or `train.json` and `val.json`."""
    folder = files.child(root, "annotations")
    paths = files.listing(folder or root, {".json"})
    if not (folder or splits.held_out_names(map(_subset, paths))):
        return {}
    subsets: dict[str, list[Label]] = {}
    for path in paths:
        if (labels := read_file(root, path, options)) is not None:
            if _subset(path) in subsets:
                raise UserError(f"{path.parent} holds two files for the subset {_subset(path)!r}. Keep one.")
            subsets[_subset(path)] = labels
    if not subsets:
        return {}
    listed = [one for labels in subsets.values() for one in labels]
    unlisted = with_unlabelled(listed, Folder(root, options.encoding).pictures)[len(listed) :]
    held = splits.held_out_names(subsets, numbered=True)
    by_split = {split: subsets.pop(subset) for split, subset in held.items()}
    return {"train": [one for labels in subsets.values() for one in labels] + unlisted} | by_split


def _subset(path: Path) -> str:
    return path.stem.rpartition("_")[2].casefold()


def _labels(path: Path, document: dict[str, Any], pictures: Path, options: LabelOptions) -> list[Label]:
    """An image that is listed and has no annotation has no target."""
    finder = ImageFinder(pictures, images.SUFFIXES)
    with label.expecting("COCO", path):
        annotations = defaultdict(list)
        for annotation in document["annotations"]:
            annotations[annotation["image_id"]].append(annotation)
        if unknown := annotations.keys() - {entry["id"] for entry in document["images"]}:
            raise UserError(f"{path}: an annotation is of image {unknown.pop()!r}, which `images` does not list.")
        names = {category["id"]: str(category["name"]) for category in document.get("categories") or []}
        labels = []
        for entry in document["images"]:
            where = f"{path}, image {entry['file_name']}"
            marks = []
            for annotation, name in _named(annotations[entry["id"]], names, where):
                marks += _marks(annotation, name, where, options)
            size = (int(entry["width"]), int(entry["height"])) if entry.get("width") else None
            labels.append(Label(finder.find(entry["file_name"], where), marks, where, CORNER_PIXELS, stated_size=size))
    return labels


def _named(annotations: list[dict[str, Any]], names: dict[Any, str], where: str) -> list[tuple[dict[str, Any], str]]:
    """Label Studio files key points apart from their box, under a class of its own. They replace that box."""
    named = [(annotation, names.get(annotation.get("category_id"), "")) for annotation in annotations]
    boxes = [(one, name) for one, name in named if one.get("bbox") and not one.get("keypoints")]
    boxes = [(one, name) for one, name in boxes if label.plain_name(name) != label.IGNORE]
    kept, replaced = [], []
    for annotation, name in named:
        if annotation.get("keypoints"):
            middle = np.reshape([number(value, where) for value in annotation["keypoints"]], (-1, 3))[:, :2].mean(
                axis=0
            )
            around = [
                (box, own) for box, own in boxes if name in (own, LOOSE_KEY_POINTS) and _holds(box, middle, where)
            ]
            box, name = min(around, key=lambda pair: np.prod(pair[0]["bbox"][2:]), default=(None, name))
            replaced.append(box)
        kept.append((annotation, "" if name == LOOSE_KEY_POINTS else name))
    return [(annotation, name) for annotation, name in kept if not any(annotation is box for box in replaced)]


def _holds(annotation: dict[str, Any], point: np.ndarray, where: str) -> bool:
    corner, size = as_points(annotation["bbox"], where)
    return bool(((point >= corner) & (point <= corner + size)).all())


def _marks(annotation: dict[str, Any], name: str, where: str, options: LabelOptions) -> list[Mark]:
    if annotation.get("keypoints"):
        rows = np.reshape([number(value, where) for value in annotation["keypoints"]], (-1, 3))
        points, visible = rows[:, :2], rows[:, 2]
        return [label.key_points(points, name) if visible.all() else Mark(INCOMPLETE, points, name)]
    outlines = annotation.get("segmentation")
    if outlines and ("rectangle" not in options.target.labelme_shapes or label.plain_name(name) == label.IGNORE):
        if isinstance(outlines, dict):  # Its runs go down the columns.
            runs, (height, width) = outlines["counts"], outlines["size"]
            area = areas.of_runs(areas.run_lengths(runs) if isinstance(runs, str) else runs, width, height).T
            return areas.marks(area, (0, 0), name, options)
        return [Mark("polygon", as_points(outline, where), name) for outline in outlines]
    corner, size = as_points(annotation["bbox"], where)
    return [label.box(corner + size / 2, size, name)]
