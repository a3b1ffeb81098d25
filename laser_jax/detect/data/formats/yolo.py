"""YOLO: `images/` beside `labels/`. A box's centre or one key point is a spot, and two key points are a beam."""

import contextlib
from pathlib import Path

import numpy as np
import yaml

from laser_jax.detect.data.formats.label import Label, LabelOptions, as_points, number_lines
from laser_jax.media import files, images
from laser_jax.messages import UserError

# By the count of numbers after the class and the box: how many key points, and how many numbers each has.
KEY_POINT_SHAPES = {0: (0, 2), 2: (1, 2), 3: (1, 3), 4: (2, 2), 6: (2, 3)}


def read(pictures: Path, texts: Path, reading: LabelOptions) -> list[Label]:
    """The paths in `data.yaml` are ignored, as they are usually another machine's."""
    stated, names = _description(pictures, reading.encoding)
    by_name = {path.relative_to(texts).with_suffix(""): path for path in files.listing(texts, {".txt"}, deep=True)}
    labels = []
    for image in files.listing(pictures, images.SUFFIXES, deep=True):
        text = by_name.get(image.relative_to(pictures).with_suffix(""))
        labels.append(_label(image, text, stated, names, reading) if text else Label(image, [], no_file=True))
    if labels and all(label.no_file for label in labels) and by_name:
        raise UserError(f"No file in {texts} is named after an image in {pictures}. Give each its image's name.")
    return labels


def _label(image: Path, text: Path, stated: tuple[int, ...], names: dict[int, str], reading: LabelOptions) -> Label:
    targets, classes, where = [], [], str(text)
    for where, values in number_lines(text, reading.encoding):
        count, width = shape = KEY_POINT_SHAPES.get(len(values) - 5, (-1, 0))
        if count < 0 or values[0] % 1 or (stated and shape != stated):
            raise UserError(
                f"{where}: found {len(values)} numbers, from {values[0]:g}. Expected `class x y width height`, "
                "then at most two key points. Export boxes or key points, not outlines."
            )
        if max(count, 1) != reading.count:
            raise reading.wrong_target(where, "two key points" if count == 2 else "a box or one key point")
        points = np.reshape(values[5:], (count, width)) if count else as_points(values[1:3])
        if width == 3 and not points[:, 2].all():
            return Label(image, None, where, unusable="a key point is marked as missing")
        if not stated and count and _is_an_outline(np.array(values[1:]), points[:, :2]):
            raise UserError(f"{where}: these are not key points inside their box. Export boxes or key points.")
        targets.append(points[:, :2])
        classes.append(str(names.get(int(values[0]), int(values[0]))))
    return Label(image, targets, where, "corner fractions", classes=tuple(classes))


def _is_an_outline(values: np.ndarray, points: np.ndarray) -> bool:
    """A polygon or a turned box can have just as many numbers as a box with key points."""
    is_turned_box = len(values) == 8 and np.abs((1, -1, 1, -1) @ values.reshape(4, 2)).max() < 1e-4
    return bool(is_turned_box or (np.abs(points - values[:2]) > values[2:4] / 2 + 0.05).any())


def _description(pictures: Path, encoding: str) -> tuple[tuple[int, ...], dict[int, str]]:
    """`kpt_shape` and the classes' names, where a `data.yaml` gives them."""
    for folder in (pictures, *pictures.resolve().parents[:2]):
        if path := files.child(folder, "data.yaml", "dataset.yaml"):
            # It only confirms what the label files show, and Windows paths in quotes often break it.
            with contextlib.suppress(yaml.YAMLError, AttributeError, TypeError, ValueError):
                document = yaml.safe_load(files.read_text(path, encoding))
                names = document.get("names") or []
                shape = tuple(map(int, document.get("kpt_shape") or ()))
                return shape, names if isinstance(names, dict) else dict(enumerate(names))
    return (), {}
