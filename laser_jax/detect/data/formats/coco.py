"""COCO JSON, as CVAT and Roboflow export it. Key points where an annotation has them, or else its box's centre."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from laser_jax.detect.data.formats.label import ImageFinder, Label, LabelOptions, number
from laser_jax.detect.geometry import Points
from laser_jax.media import images
from laser_jax.messages import UserError


def recognises(document: Any) -> bool:
    return isinstance(document, dict) and {"images", "annotations"} <= document.keys()


def read(path: Path, document: dict[str, Any], pictures: Path, reading: LabelOptions) -> list[Label]:
    """An image that is listed and has no annotation has no target."""
    finder = ImageFinder(pictures, images.SUFFIXES)
    try:
        annotations = defaultdict(list)
        for annotation in document["annotations"]:
            annotations[annotation["image_id"]].append(annotation)
        if unknown := annotations.keys() - {entry["id"] for entry in document["images"]}:
            raise UserError(f"{path}: an annotation is of image {unknown.pop()!r}, which `images` does not list.")
        names = {category["id"]: str(category["name"]) for category in document.get("categories") or []}
        labels = []
        for entry in document["images"]:
            where = f"{path}, image {entry['file_name']}"
            image = finder.find(entry["file_name"], where)
            found = [_points(annotation, where, reading) for annotation in annotations[entry["id"]]]
            targets = [points for points in found if points is not None]
            size = (int(entry["width"]), int(entry["height"])) if entry.get("width") else None
            if len(targets) < len(found):
                labels.append(Label(image, None, where, unusable="a key point is marked as missing"))
            else:
                classes = tuple(names.get(annotation.get("category_id"), "") for annotation in annotations[entry["id"]])
                labels.append(Label(image, targets, where, "corner pixels", stated_size=size, classes=classes))
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise UserError(f"{path} is not COCO as expected ({error!r}). Export it again.") from None
    return labels


def _points(annotation: dict[str, Any], where: str, reading: LabelOptions) -> Points | None:
    if annotation.get("keypoints"):
        points = np.reshape([number(value, where) for value in annotation["keypoints"]], (-1, 3))
        if len(points) != reading.count:
            raise reading.wrong_target(where, f"{len(points)} key points")
        return points[:, :2] if points[:, 2].all() else None
    if reading.count == 2:
        raise reading.wrong_target(where, "a box without key points")
    x, y, width, height = (number(value, where) for value in annotation["bbox"])
    return np.array([[x + width / 2, y + height / 2]])
