"""Writing a TFDS split as a labelled folder. Its examples have `image`, and `stripes`, `points` or a box."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from laser_jax.detect.data.formats import labelme, table
from laser_jax.detect.data.formats.label import LabelOptions
from laser_jax.detect.truth import Shape, Truth
from laser_jax.messages import UserError
from laser_jax.synthetic import catalog


def unpack(options: LabelOptions, examples: catalog.Examples, info: Any, folder: Path) -> None:
    where = f"The TFDS set {info.name}"
    rows: list[tuple[str, np.ndarray | None]] = []
    for index, example in enumerate(examples):
        if "image" not in example:
            raise UserError(f"{where} needs the feature `image`.")
        path = catalog.save_image(example["image"], folder, index)
        with Image.open(path) as image:
            size = image.size
        truth = _truth(example, size, options, where)
        if options.target.label_columns:
            rows += [(path.name, shape.points) for shape in truth.shapes] or [(path.name, None)]
        else:
            text = labelme.document(path.name, size, options.target, truth, confirmed=True)
            path.with_suffix(".json").write_text(text, encoding="utf-8")
    if rows:
        table.write(folder / table.NAME, options.target_name, rows)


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
