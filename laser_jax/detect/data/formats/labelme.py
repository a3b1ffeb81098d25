"""LabelMe JSON, one file beside each image. Its canvas puts (0, 0) at the corner of the top-left pixel."""

import json
import os
from pathlib import Path, PureWindowsPath
from typing import Any

from laser_jax.detect.data.formats.label import Label, LabelOptions, as_points, number, unlabelled
from laser_jax.detect.geometry import Points
from laser_jax.media import files, images
from laser_jax.messages import UserError

CONFIRMED = "confirmed"  # A flag, which LabelMe shows as a check box.
SHAPES = {"beam": ("line", "linestrip"), "spot": ("point", "circle", "rectangle")}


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


def guess(image_name: str, size: tuple[int, int], target: str, points: Points | None) -> str:
    """A label file that is not trained on until someone ticks its flag."""
    shapes = []
    if points is not None:
        corners = (points + 0.5).round(2).tolist()
        shapes.append(
            {"label": target, "points": corners, "group_id": None, "shape_type": SHAPES[target][0], "flags": {}}
        )
    document = {
        "version": "5.0.1",
        "flags": {CONFIRMED: False},
        "shapes": shapes,
        "imagePath": image_name,
        "imageData": None,
        "imageWidth": size[0],
        "imageHeight": size[1],
    }
    return json.dumps(document, indent=2) + "\n"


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
    kinds = [shape.get("shape_type", "polygon") for shape in document["shapes"]]
    drawn = [
        (kind, as_points([number(value, str(path)) for point in shape["points"] for value in point]))
        for kind, shape in zip(kinds, document["shapes"], strict=True)
    ]
    targets = [_target(kind, points) for kind, points in drawn if kind in SHAPES[reading.target]]
    names = [str(shape.get("label", "")) for shape in document["shapes"]]
    classes = tuple(name for name, kind in zip(names, kinds, strict=True) if kind in SHAPES[reading.target])
    if reading.count == 2 and kinds == ["point", "point"]:
        targets = [as_points([*drawn[0][1][0], *drawn[1][1][0]])]
    if drawn and not targets:
        raise reading.wrong_target(str(path), f"a {kinds[0]}")
    size = (int(document["imageWidth"]), int(document["imageHeight"])) if document.get("imageWidth") else None
    return Label(image, targets, str(path), "corner pixels", stated_size=size, classes=classes)


def _target(kind: str, points: Points) -> Points:
    if kind == "rectangle":
        return points.mean(axis=0, keepdims=True)
    return points[[0, -1]] if kind in SHAPES["beam"] else points[:1]  # A circle's first point is its centre.
