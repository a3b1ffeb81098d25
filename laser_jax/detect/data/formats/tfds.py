"""TFDS sets, whose examples have `image`, and `stripes`, `points` or a box.

Training reads frames in any order, which a TFRecord does not allow. So each split is unpacked once, into its images as
they were encoded and one file of their labels.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from laser_jax.detect.data.formats.folder import Folder
from laser_jax.detect.data.formats.label import IGNORE, Label, LabelOptions, Mark, expecting, key_points
from laser_jax.detect.data.formats.numbers import as_points
from laser_jax.detect.geometry import Points
from laser_jax.detect.truth import Shape, Truth
from laser_jax.media import files
from laser_jax.messages import UserError
from laser_jax.synthetic import catalog

NAME = "tfds_labels.jsonl"  # A line for each image.
DECIMALS = 2  # Stored runs hold a digest of labels that were rounded to this, so it can't change.


def unpack(options: LabelOptions, examples: catalog.Examples, info: Any, folder: Path) -> None:
    where = f"The TFDS set {info.name}"
    entries = []
    for index, example in enumerate(examples):
        if "image" not in example:
            raise UserError(f"{where} needs the feature `image`.")
        path = catalog.save_image(example["image"], folder, index)
        with Image.open(path) as image:
            size = image.size
        truth = _truth(example, size, options, where)
        shapes = [{"points": _rounded(shape.points), "width_px": shape.width_px} for shape in truth.shapes]
        ignored = [_rounded(polygon) for polygon in truth.ignored]
        entries.append({"image": path.name, "size": size, "shapes": shapes, "ignored": ignored})
    files.write_text(folder / NAME, "".join(json.dumps(entry) + "\n" for entry in entries))


def read(folder: Folder, options: LabelOptions) -> list[Label] | None:
    """The labels of a folder that `unpack` wrote."""
    path = folder.path / NAME
    if not path.is_file():
        return None
    with expecting("an unpacked TFDS split", path), path.open(encoding="utf-8") as lines:
        return [
            _label(json.loads(line), folder.path, f"{path}, line {number}", options)
            for number, line in enumerate(lines, 1)
        ]


def _rounded(points: Points) -> list[list[float]]:
    """Python's `round` is exact, where numpy's can fall on the other side of a half."""
    return [[round(x, DECIMALS), round(y, DECIMALS)] for x, y in points.tolist()]


def _label(entry: dict[str, Any], folder: Path, where: str, options: LabelOptions) -> Label:
    image, shapes = folder / entry["image"], entry["shapes"]
    if options.target.point_count is not None:
        distinct = [shape for index, shape in enumerate(shapes) if shape not in shapes[:index]]
        return Label(image, [key_points(as_points(shape["points"], where)) for shape in distinct], where)
    lines = [Mark("linestrip", as_points(shape["points"], where), width_px=shape["width_px"]) for shape in shapes]
    areas = [Mark("polygon", as_points(polygon, where), IGNORE) for polygon in entry["ignored"]]
    width, height = entry["size"]
    return Label(image, lines + areas, where, stated_size=(width, height))


def _truth(example: dict[str, Any], size: tuple[int, int], options: LabelOptions, where: str) -> Truth:
    point_count = options.target.point_count
    boxes = example.get("objects", example).get("bbox")
    if "stripes" in example:
        if point_count is not None:
            raise options.wrong_target(where, "stripes")
        lines = _ragged_rows(example["stripes"]["points"])
        widths = example["stripes"].get("width_px", np.zeros(len(lines)))
        shapes = [Shape(line, float(width) if width > 0 else None) for line, width in zip(lines, widths, strict=True)]
        return Truth(tuple(shapes), tuple(_ragged_rows(example.get("ignored", []))))
    if "points" in example:
        points = np.reshape(example["points"], (-1, 2))
        if not (len(points) and example.get("present", True)):
            return Truth()
    elif boxes is not None and "rectangle" in options.target.labelme_shapes:
        centres = np.reshape(boxes, (-1, 2, 2)).mean(axis=1)  # As fractions, with y first.
        points = centres[:, ::-1] * size - 0.5
    else:
        raise UserError(f"{where} needs the feature `points`, `stripes` or, for spots, `bbox`.")
    per_target = point_count or len(points)
    if len(points) % per_target or (point_count is None and len(points) == 1):
        raise options.wrong_target(where, "single points", "point")
    return Truth(tuple(Shape(one) for one in points.reshape(-1, per_target, 2)))


def _ragged_rows(sequence: Any) -> list[np.ndarray]:
    """A sequence of polylines, which TensorFlow gives as a ragged tensor where their lengths differ."""
    rows = sequence.to_list() if hasattr(sequence, "to_list") else sequence
    return [np.reshape(row, (-1, 2)).astype(float) for row in rows]
