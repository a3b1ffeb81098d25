"""CVAT's own XML, exported as "CVAT for images". Its canvas puts (0, 0) at the corner of the top-left pixel."""

import dataclasses
import functools
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from laser_jax.detect.data.formats import areas, label
from laser_jax.detect.data.formats.folder import Folder, ImageFinder, each_image_once, with_unlabelled
from laser_jax.detect.data.formats.label import CORNER_PIXELS, INCOMPLETE, Label, LabelOptions, Mark
from laser_jax.detect.data.formats.numbers import as_points, number
from laser_jax.detect.geometry import Points
from laser_jax.media import files, images
from laser_jax.messages import UserError

NAME = "annotations.xml"
KINDS = {"polyline": "linestrip", "polygon": "polygon"}
WIDTH_ATTRIBUTES = ("width", "width_px")
ROOT_TAG_BYTES = 4096  # The root tag lies within this much, so other XML files need not be read whole.


def read(folder: Folder, options: LabelOptions) -> list[Label] | None:
    labels: list[Label] = []
    for path in files.listing(folder.path, {".xml"}, deep=True):
        if b"<annotations" in _beginning(path):
            with label.expecting("CVAT XML", path):
                labels += _labels(path, folder, options)
    return with_unlabelled(each_image_once(labels), folder.pictures) if labels else None


def _beginning(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(ROOT_TAG_BYTES)


def _labels(path: Path, folder: Folder, options: LabelOptions) -> Iterator[Label]:
    """An image that is listed and has no shape has no target."""
    text = files.read_text(path, options.encoding).lstrip()
    if "<!DOCTYPE" in text:  # Its entities could expand without bound.
        raise UserError(f"{path} has a DOCTYPE, which CVAT does not write. Export it again.")
    try:
        root = ElementTree.fromstring(text)
    except ElementTree.ParseError as error:
        raise UserError(f"{path} is not valid XML ({error}). Export it again.") from None
    if root.find("track") is not None:
        raise UserError(f'{path} holds the tracks of a video. Export it as "CVAT for images", with the images.')

    @functools.cache
    def finder_for(subset: str) -> ImageFinder:
        pictures = files.child(path.parent, "images") or folder.path
        return ImageFinder(files.child(pictures, subset) or pictures, images.SUFFIXES)

    for entry in root.iterfind("image"):
        name, subset = entry.attrib["name"], entry.get("subset", "")
        where = f"{path}, image {name}"
        finder = finder_for(subset)
        if not Path(name).suffix:  # A video's frames are listed as frame_000007, and saved as PNG.
            name += ".png"
        marks = [mark for element in entry for mark in _marks(element, where, options)]
        size = (int(entry.attrib["width"]), int(entry.attrib["height"])) if entry.get("width") else None
        yield Label(finder.find(name, where), marks, where, CORNER_PIXELS, stated_size=size, subset=subset)


def _marks(element: ElementTree.Element, where: str, options: LabelOptions) -> list[Mark]:
    name = element.get("label", "")

    def stated(*keys: str) -> Points:
        return as_points([element.attrib[key] for key in keys], where)

    match element.tag:
        case "tag":  # It describes the whole image.
            return []
        case "points":
            return [Mark("point", point[None], name) for point in _vertices(element, where)]
        case "polyline" | "polygon":
            return [Mark(KINDS[element.tag], _vertices(element, where), name, _width(element, where))]
        case "box":
            outline = label.corners(stated("xtl", "ytl", "xbr", "ybr"))
            return [Mark("rectangle", _rotated(outline, element, where), name)]
        case "ellipse":
            outline = label.ellipse(*stated("cx", "cy", "rx", "ry"))
            return [Mark("polygon", _rotated(outline, element, where), name)]
        case "mask":
            left, top, width, height = (int(element.attrib[key]) for key in ("left", "top", "width", "height"))
            area = areas.of_runs([int(run) for run in element.attrib["rle"].split(",")], height, width)
            return areas.marks(area, (left, top), name, options)
        case "skeleton":
            joints = element.findall("points")
            mark = label.key_points(np.concatenate([_vertices(joint, where) for joint in joints]), name)
            missing = any(joint.get("outside") == "1" for joint in joints)
            return [dataclasses.replace(mark, kind=INCOMPLETE) if missing else mark]
    return [Mark(element.tag, np.zeros((1, 2)), name)]


def _vertices(element: ElementTree.Element, where: str) -> Points:
    return as_points([pair.split(",") for pair in element.attrib["points"].strip("; ").split(";")], where)


def _width(element: ElementTree.Element, where: str) -> float | None:
    for attribute in element.iterfind("attribute"):
        if attribute.get("name", "").casefold() in WIDTH_ATTRIBUTES and (attribute.text or "").strip():
            return number(attribute.text, where)
    return None


def _rotated(outline: Points, element: ElementTree.Element, where: str) -> Points:
    """CVAT turns a shape clockwise about its centre."""
    angle = np.radians(number(element.get("rotation", 0), where))
    centre = outline.mean(axis=0)
    return centre + (outline - centre) @ np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
