"""LabelMe JSON, one file beside each image. Its canvas puts (0, 0) at the corner of the top-left pixel."""

import json
import os
import re
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from laser_jax.detect import targets
from laser_jax.detect.data.formats.label import Label, LabelOptions, as_points, number, numbers, unlabelled
from laser_jax.detect.geometry import Points
from laser_jax.detect.targets import Target
from laser_jax.detect.truth import Truth
from laser_jax.media import files, images
from laser_jax.messages import UserError

CONFIRMED = "confirmed"  # A flag, which LabelMe shows as a check box.
IGNORE = "ignore"
WIDTH = re.compile(r"width\s*[=:]\s*([0-9]+(?:[.,][0-9]+)?)", re.IGNORECASE)


def recognises(document: Any) -> bool:
    return isinstance(document, dict) and "shapes" in document


def read(folder: Path, reading: LabelOptions) -> list[Label]:
    pictures = files.listing(folder, images.SUFFIXES, deep=True)
    by_stem: dict[Path, list[Path]] = {}
    for picture in pictures:
        by_stem.setdefault(picture.with_suffix(""), []).append(picture)
    labels = {}
    for path in files.listing(folder, {".json"}, deep=True):
        if recognises(document := files.read_json(path, reading.encoding)):
            try:
                image = _image(path, document, by_stem.get(path.with_suffix(""), []))
                labels[image] = _label(path, image, document, reading)
            except (KeyError, TypeError, ValueError, AttributeError, IndexError) as error:
                raise UserError(f"{path} is not LabelMe as expected ({error!r}). Save it again.") from None
    return [*labels.values(), *unlabelled(pictures, labels.values())]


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


def _image(path: Path, document: dict[str, Any], namesakes: list[Path]) -> Path:
    """The image of the same name, since files get renamed in pairs, or else the one that the label names."""
    named = Path(os.path.normpath(path.parent.joinpath(*PureWindowsPath(document.get("imagePath") or "").parts)))
    if len(namesakes) == 1:
        return namesakes[0]
    if not named.is_file():
        raise UserError(f"{path}: its image {document.get('imagePath')!r} is missing. Put it beside the label.")
    return named


def _label(path: Path, image: Path, document: dict[str, Any], reading: LabelOptions) -> Label:
    if not (document.get("flags") or {}).get(CONFIRMED, True):
        return Label(image, None, str(path), unusable=f"a guess whose `{CONFIRMED}` flag is not ticked")
    where, target = str(path), reading.target
    found, classes, widths, ignored, others = [], [], [], [], []
    for shape in document["shapes"]:
        name, kind = str(shape.get("label", "")), shape.get("shape_type", "polygon")
        points = as_points(numbers(shape["points"], where))
        if name.strip().casefold() == IGNORE and kind in ("polygon", "rectangle", "circle"):
            ignored.append(_outline(kind, points))
        elif kind in target.labelme_shapes:
            found.append(points if target.point_count is None else _target(kind, points))
            classes.append(name)
            width = WIDTH.search(shape.get("description") or "")
            widths.append(number(width[1], where) if width else None)
        else:
            others.append((kind, points))
    if target.point_count == 2 and not found and [kind for kind, _ in others] == ["point", "point"]:
        found = [np.concatenate([points for _, points in others])]
    if others and not found:
        raise reading.wrong_target(where, f"a {others[0][0]}")
    size = (int(document["imageWidth"]), int(document["imageHeight"])) if document.get("imageWidth") else None
    details = {"classes": tuple(classes), "widths": tuple(widths), "ignored": tuple(ignored)}
    return Label(image, found, where, "corner pixels", stated_size=size, **details)


def _target(kind: str, points: Points) -> Points:
    if kind == "rectangle":
        return points.mean(axis=0, keepdims=True)
    return points[[0, -1]] if kind in ("line", "linestrip") else points[:1]  # A circle's first point is its centre.


def _outline(kind: str, points: Points) -> Points:
    if kind == "circle":
        angles = np.linspace(0, 2 * np.pi, 32, endpoint=False)
        return points[0] + np.linalg.norm(points[1] - points[0]) * np.column_stack([np.cos(angles), np.sin(angles)])
    if kind == "rectangle" and len(points) == 2:
        (left, top), (right, bottom) = points
        return np.array([[left, top], [right, top], [right, bottom], [left, bottom]])
    return points
