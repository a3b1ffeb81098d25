"""YOLO: `images/` beside `labels/`, or a `.txt` beside each image. A line is a box, key points or an outline."""

import dataclasses
import re
from pathlib import Path

import numpy as np
import yaml

from laser_jax.detect.data.formats import label
from laser_jax.detect.data.formats.folder import Folder
from laser_jax.detect.data.formats.label import CORNER_FRACTIONS, INCOMPLETE, Label, LabelOptions, Mark
from laser_jax.detect.data.formats.numbers import number_lines
from laser_jax.detect.geometry import Points
from laser_jax.media import files, images
from laser_jax.messages import UserError

# By the count of numbers after the box: how many key points, and how many numbers each has.
KEY_POINT_SHAPES = {2: (1, 2), 3: (1, 3), 4: (2, 2), 6: (2, 3)}
VISIBILITIES = (0, 1, 2)  # A key point is not labelled, hidden or visible.
BOX_MARGIN = 0.05  # How far outside its box a key point may lie, as a share of the image.
# How far the middle of two key points may be from their box's centre, as a share of their distance. Read as a box and
# key points, four corners give at least a half, because the "centre" is then a corner.
MAX_OFF_CENTRE = 0.25
PATH_LINES = re.compile(r"^(path|train|val|test)\s*:.*$", re.MULTILINE)  # Windows paths in quotes are not valid YAML.


@dataclasses.dataclass(frozen=True)
class SetDescription:
    """What the files beside the labels say of them."""

    names: dict[str, str]  # Of the classes, by their numbers.
    key_point_shape: tuple[int, ...] = ()


def read(folder: Folder, options: LabelOptions) -> list[Label] | None:
    texts = files.child(folder.path, "labels") or folder.mirror("labels")
    if texts and texts.is_dir() and not _holds_masks(texts):
        pictures = files.child(folder.path, "images") or folder.path
    elif any(path.with_suffix(".txt").exists() for path in folder.pictures):
        pictures = texts = folder.path
    else:
        return None
    description = _description(pictures, texts, options.encoding)
    by_name = {path.relative_to(texts).with_suffix(""): path for path in files.listing(texts, {".txt"}, deep=True)}
    classes = frozenset(description.names.values())
    labels = []
    for image in files.listing(pictures, images.SUFFIXES, deep=True):
        if text := by_name.get(image.relative_to(pictures).with_suffix("")):
            marks = [_mark(values, description, where) for where, values in number_lines(text, options.encoding)]
            labels.append(
                Label(image, marks, str(text), CORNER_FRACTIONS, listed_classes=classes, either_orientation=True)
            )
        else:
            labels.append(Label(image, [], no_file=True))
    if labels and by_name and all(one.no_file for one in labels):
        raise UserError(f"No file in {texts} is named after an image in {pictures}. Give each its image's name.")
    return labels


def _holds_masks(texts: Path) -> bool:
    found = files.listing(texts, {".txt", *images.SUFFIXES}, deep=True)
    return sum(path.suffix.lower() != ".txt" for path in found) > len(found) / 2


def _mark(line: list[float], description: SetDescription, where: str) -> Mark:
    class_number, values = line[0], np.array(line[1:])
    name = description.names.get(f"{class_number:g}", f"{class_number:g}")
    if class_number.is_integer() and len(values) >= 4:
        centre, size, rest = values[:2], values[2:4], values[4:]
        if not len(rest):
            return label.box(centre, size, name, where)
        stated = description.key_point_shape
        shape = stated or KEY_POINT_SHAPES.get(len(rest))
        if shape and np.prod(shape) == len(rest):
            rows = rest.reshape(shape)
            points, visibility = rows[:, :2], rows[:, 2:]
            flagged = bool(visibility.size) and np.isin(visibility, VISIBILITIES).all()
            if not rows.any() or ((stated or flagged) and not visibility.all()):
                return Mark(INCOMPLETE, points, name, where=where)
            if stated or flagged or _belong_to_box(points, centre, size):
                return label.key_points(points, name, where)
        if not stated and len(values) % 2 == 0:
            if len(values) == 8:
                where += " (if it is a box with two key points, add `kpt_shape: [2, 2]` to data.yaml)"
            return Mark("polygon", values.reshape(-1, 2), name, where=where)
    raise UserError(
        f"{where}: found {len(line)} numbers, from {class_number:g}. Expected a class, and then `x y width height` "
        "with at most two key points, or an outline. Export boxes or key points."
    )


def _belong_to_box(points: Points, centre: np.ndarray, size: np.ndarray) -> bool:
    """An outline can have just as many numbers as a box with key points."""
    inside = (np.abs(points - centre) <= size / 2 + BOX_MARGIN).all()
    off_centre = np.linalg.norm(points.mean(axis=0) - centre)
    centred = len(points) == 1 or off_centre <= MAX_OFF_CENTRE * np.linalg.norm(points[-1] - points[0])
    return bool(inside and centred)


def _description(pictures: Path, texts: Path, encoding: str) -> SetDescription:
    """From the nearest `data.yaml`, or else from LabelImg's `classes.txt` or Darknet's `obj.names`."""
    nearby = (texts, pictures, *pictures.resolve().parents[:2])

    def nearest(*names: str) -> Path | None:
        return next(filter(None, (files.child(folder, *names) for folder in nearby)), None)

    path = nearest("data.yaml", "dataset.yaml")
    description = _read_yaml(path, encoding) if path else SetDescription({})
    if not description.names and (path := nearest("classes.txt", "obj.names", "classes.names")):
        names = files.read_text(path, encoding).strip().splitlines()
        return dataclasses.replace(description, names={str(index): name.strip() for index, name in enumerate(names)})
    return description


def _read_yaml(path: Path, encoding: str) -> SetDescription:
    """The paths in it are skipped, as they are usually another machine's."""
    text = PATH_LINES.sub(r"\1:", files.read_text(path, encoding))
    with label.expecting("YOLO's data.yaml", path):
        try:
            # This loader gives only text, lists and dicts, and never copies what an alias stands for.
            document = yaml.load(text, yaml.BaseLoader) or {}
        except yaml.YAMLError as error:
            raise UserError(f"{path} is not valid YAML ({' '.join(str(error).split()):.200}). Mend it.") from None
        names = document.get("names") or []
        if isinstance(names, str):
            names = [names]
        if isinstance(names, list):
            names = {str(index): name for index, name in enumerate(names)}
        if not all(isinstance(name, str) for name in names.values()):
            raise UserError(f"{path}: `names` must list the classes by name, as in `names: [laser]`. Mend it.")
        shape = tuple(map(int, document.get("kpt_shape") or ()))
    if shape and (len(shape) != 2 or shape[1] not in (2, 3)):
        raise UserError(f"{path}: `kpt_shape` must be the count of key points and then 2 or 3, as in [2, 3]. Mend it.")
    return SetDescription(names, shape)
