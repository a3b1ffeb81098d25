"""LabelMe JSON, one file beside each image. Its canvas puts (0, 0) at the corner of the top-left pixel."""

import json
import os
import re
from collections import defaultdict
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from laser_jax.detect import targets
from laser_jax.detect.data.formats import areas
from laser_jax.detect.data.formats.folder import Folder, with_unlabelled
from laser_jax.detect.data.formats.label import CORNER_PIXELS, IGNORE, Label, LabelOptions, Mark, expecting
from laser_jax.detect.data.formats.numbers import as_points, number
from laser_jax.detect.geometry import Points
from laser_jax.detect.targets import Target
from laser_jax.detect.truth import Truth
from laser_jax.messages import UserError

CONFIRMED = "confirmed"  # A flag, which LabelMe shows as a check box.
WIDTH = re.compile(r"width(?:_px)?\s*[=:]\s*([0-9]+(?:[.,][0-9]+)?)", re.IGNORECASE)  # In a shape's description.


def read(folder: Folder, options: LabelOptions) -> list[Label] | None:
    by_stem = defaultdict(list)
    for picture in folder.pictures:
        by_stem[picture.with_suffix("")].append(picture)
    labels = {}
    for path, content in folder.json_documents(["shapes"]):
        with expecting("LabelMe", path):
            image = _image(path, content, by_stem[path.with_suffix("")])
            labels[image] = _label(str(path), image, content, options)
    return with_unlabelled(labels.values(), folder.pictures) if labels else None


def document(image_name: str, size: tuple[int, int], target: Target | str, truth: Truth, confirmed: bool) -> str:
    """The text of a label file. One that is not confirmed is not trained on until someone ticks its flag."""
    target = targets.named(target) if isinstance(target, str) else target
    shapes = [_entry(target.name, target.labelme_shapes[0], shape.points, shape.width_px) for shape in truth.shapes]
    shapes += [_entry(IGNORE, "polygon", polygon) for polygon in truth.ignored]
    content = {
        "version": "5.0.1",
        "flags": {CONFIRMED: confirmed},
        "shapes": shapes,
        "imagePath": image_name,
        "imageData": None,
        "imageWidth": int(size[0]),
        "imageHeight": int(size[1]),
    }
    return json.dumps(content) + "\n"


def _entry(name: str, kind: str, points: Points, width_px: float | None = None) -> dict[str, Any]:
    return {
        "label": name,
        "points": (np.asarray(points, float) + 0.5).round(3).tolist(),
        "group_id": None,
        "description": "" if width_px is None else f"width={width_px:.2f}",
        "shape_type": kind,
        "flags": {},
    }


def _image(path: Path, content: dict[str, Any], namesakes: list[Path]) -> Path:
    """The image of the same name, since files get renamed in pairs, or else the one that the label names."""
    if len(namesakes) == 1:
        return namesakes[0]
    named = Path(os.path.normpath(path.parent.joinpath(*PureWindowsPath(content.get("imagePath") or "").parts)))
    if not named.is_file():
        raise UserError(f"{path}: its image {content.get('imagePath')!r} is missing. Put it beside the label.")
    return named


def _label(where: str, image: Path, content: dict[str, Any], options: LabelOptions) -> Label:
    if not (content.get("flags") or {}).get(CONFIRMED, True):
        return Label(image, None, where, unusable=f"a guess whose `{CONFIRMED}` flag is not ticked")
    marks = [mark for shape in content["shapes"] for mark in _marks(shape, where, options)]
    size = (int(content["imageWidth"]), int(content["imageHeight"])) if content.get("imageWidth") else None
    return Label(image, marks, where, CORNER_PIXELS, stated_size=size)


def _marks(shape: dict[str, Any], where: str, options: LabelOptions) -> list[Mark]:
    kind, name = str(shape.get("shape_type") or "polygon"), str(shape.get("label") or "")
    points, width = as_points(shape["points"], where), WIDTH.search(shape.get("description") or "")
    if kind == "mask":
        return areas.marks(areas.of_png(shape["mask"]), points.min(axis=0).astype(int).tolist(), name, options)
    kind = "polygon" if kind == "oriented_rectangle" else kind
    return [Mark(kind, points, name, number(width[1], where) if width else None)]
