"""From what was drawn to the truth of a frame: which classes count, which shapes suit the target, and do they fit."""

import dataclasses
import re
from collections.abc import Iterable, Sequence

import numpy as np

from laser_jax.detect import geometry
from laser_jax.detect.data import centre_lines, outlines
from laser_jax.detect.data.formats.label import INCOMPLETE, Label, LabelOptions, Mark, corners, ellipse, plain_name
from laser_jax.detect.geometry import Crop, Points
from laser_jax.detect.targets import Target
from laser_jax.detect.truth import Shape, Truth
from laser_jax.media.images import ImageInfo
from laser_jax.messages import UserError, say, some

LASER_CLASS = re.compile("la[sz]er|beam|spot|dot|stripe|激光", re.IGNORECASE)
MIN_VERTICES = {"line": 2, "linestrip": 2, "polygon": 3}
# Tools round, and overshoot the image by a hair: a pixel, or this share of its side.
OVERSHOOT_SHARE = 0.005
MAX_FRACTION = 1.05  # A set with no coordinate above this is in fractions of the image.


def target_classes(labels: Sequence[Label], target: Target) -> set[str]:
    """The classes that are named as a laser is, or else all. Of those, the ones that are drawn as the target is."""
    drawn = {(mark.name, mark.kind) for label in labels for mark in label.marks or () if not mark.is_ignored_area}
    names = {name for name, _ in drawn}
    listed = {name for classes in {label.listed_classes for label in labels} for name in classes}
    candidates = {name for name in names | listed if LASER_CLASS.search(plain_name(name))} or names
    # A shape with no class can't be of another one, so it counts if it is drawn as the target is.
    candidates = candidates | {name for name, kind in drawn if not name.strip() and kind in target.labelme_shapes}
    suited = {name for name, kind in drawn if name in candidates and kind in target.labelme_shapes}
    chosen = suited or candidates
    if others := sorted(names - chosen):
        say(f"These classes are not named or drawn as a {target.name} is, so they don't count: {some(others)}")
    elif len(names) > 1:
        say(f"All {len(names)} classes count as the target: {some(sorted(names))}")
    return chosen


def select(label: Label, classes: set[str], options: LabelOptions) -> Label:
    """The label with only its targets and ignored areas, or else with the reason why it can't be used."""
    if not label.marks:
        return label
    target = options.target
    ignored = [mark for mark in label.marks if mark.is_ignored_area]
    ours = [mark for mark in label.marks if mark.name in classes and not mark.is_ignored_area]
    if any(mark.kind == INCOMPLETE for mark in ours):
        return _left_out(label, "a key point is marked as missing")
    # A lone target may well lie in an ignored area, so such an area alone does not show that there is none.
    is_empty_but_for_ignored = len(ignored) == len(label.marks) and target.many_per_frame
    if not ours and not is_empty_but_for_ignored:
        return _left_out(label, "only other classes")
    ours = [mark for mark in ours if not _is_a_box_around_a_point(mark, ours)]
    if target.point_count == len(ours) and all(mark.kind == "point" for mark in ours):
        points = np.concatenate([mark.points[:1] for mark in ours])
        ours = [dataclasses.replace(ours[0], kind=target.labelme_shapes[0], points=points)]
    suited = [mark for mark in ours if _suits(mark.kind, target)]
    # Beside a lone target, a shape of another kind is a note. Among many, it could be one more target.
    if len(suited) < len(ours) and (target.many_per_frame or not suited):
        odd = next(mark for mark in ours if not _suits(mark.kind, target))
        raise options.wrong_target(odd.where or label.where, f"a {odd.kind}", odd.kind)
    if len(suited) > 1 and not (target.many_per_frame or (target.may_repeat and options.repeats)):
        return _left_out(label, "two or more targets")
    return dataclasses.replace(label, marks=suited + ignored)


def refuse_fractions_as_pixels(labels: Iterable[Label]) -> None:
    in_pixels = [label for label in labels if label.marks and not label.units.fractions]
    marks = (mark for label in in_pixels for mark in label.marks or ())
    if in_pixels and all(mark.points.size and np.abs(mark.points).max() <= MAX_FRACTION for mark in marks):
        raise UserError(
            f"{in_pixels[0].where}: no coordinate in this set is above 1, so these look like fractions of the image, "
            "where pixels are expected. Multiply them by the width and the height."
        )


def to_truth(label: Label, image: ImageInfo, target: Target) -> Truth:
    """The truth, in pixels, of a label that `select` gave. One that does not fit its image is refused."""
    if image.pages > 1:
        raise UserError(f"{label.image} is a stack of {image.pages} pages, and a label is of one image. Split it.")
    if label.stated_size not in (None, (image.width, image.height)):
        raise UserError(
            f"{label.where} was drawn on an image of {label.stated_size}, but upright it is {image.width}×"
            f"{image.height}. Label the image as it is now."
        )
    shapes, ignored = [], []
    for mark in label.marks or ():
        if len(mark.points) < MIN_VERTICES.get(mark.kind, 1):
            raise UserError(f"{mark.where or label.where}: a {mark.kind} has too few points. Mend it, or delete it.")
        if mark.is_ignored_area:
            ignored.append(_in_pixels(_outline(mark), label, image))
        elif target.point_count is not None:
            shapes.append(Shape(_fixed_points(mark, label, image, target)))
        else:
            lines = _centre_lines(mark, label, image)
            shapes += lines.shapes
            ignored += lines.ignored
    return Truth(tuple(shapes), tuple(ignored))


def _is_a_box_around_a_point(box: Mark, marks: Sequence[Mark]) -> bool:
    """Both mark the same target, and the point is the more exact."""
    points = (mark.points[:1] for mark in marks if mark.kind == "point")
    return (
        box.kind == "rectangle"
        and len(box.points) > 1
        and any(((point >= box.points.min(axis=0)) & (point <= box.points.max(axis=0))).all() for point in points)
    )


def _left_out(label: Label, reason: str) -> Label:
    return dataclasses.replace(label, marks=None, unusable=reason)


def _suits(kind: str, target: Target) -> bool:
    """An outline has a centre as a box does, and a centre line as a mask does."""
    takes_outlines = "rectangle" in target.labelme_shapes or target.point_count is None
    return kind in target.labelme_shapes or (kind == "polygon" and takes_outlines)


def _outline(mark: Mark) -> Points:
    if mark.kind == "circle":  # Its centre, and a point on its rim.
        return ellipse(mark.points[0], geometry.length(mark.points))
    if mark.kind == "rectangle" and len(mark.points) == 2:
        return corners(mark.points)
    return mark.points


def _in_pixels(stated: Points, label: Label, image: ImageInfo) -> Points:
    points = stated * (image.width, image.height) if label.units.fractions else stated
    return points - 0.5 if label.units.from_corner else points


def _on_image(stated: Points, mark: Mark, label: Label, image: ImageInfo) -> Points:
    size = np.array([image.width, image.height])
    points = _in_pixels(stated, label, image)
    inside = points.clip(-0.5, size - 0.5)
    outside = (np.abs(points - inside) > np.maximum(1, OVERSHOOT_SHARE * size)).any(axis=1)
    if outside.any():
        units = "fractions" if label.units.fractions else "pixels"
        raise UserError(
            f"{mark.where or label.where}: {stated[outside][0].tolist()} lies outside {label.image.name}, which is "
            f"{image.width}×{image.height}. Coordinates here are {units} of the upright image."
        )
    return inside


def _fixed_points(mark: Mark, label: Label, image: ImageInfo, target: Target) -> Points:
    """A line's two ends, or the centre of any other shape."""
    match mark.kind:
        case "line" | "linestrip":
            stated = mark.points[[0, -1]]
        case "rectangle":
            stated = mark.points.mean(axis=0, keepdims=True)
        case "polygon":
            stated = outlines.centroid(mark.points)[None]
        case _:
            stated = mark.points[:1]
    points = _on_image(stated, mark, label, image)
    if len(points) > 1 and geometry.length(points) < 1:
        raise UserError(
            f"{mark.where or label.where}: the {target.name}'s two ends are one point. "
            f"Mend it, or mark the {target.name} as absent."
        )
    return geometry.top_first(points)


def _centre_lines(mark: Mark, label: Label, image: ImageInfo) -> Truth:
    # A label that states its image's size was drawn on this very image, so whatever lies outside was meant to.
    points = _in_pixels(mark.points, label, image) if label.stated_size else _on_image(mark.points, mark, label, image)
    if mark.kind == "polygon":
        area, corner = outlines.fill(points, image.width, image.height)
        return centre_lines.of_mask(area).shifted(*corner)
    line = Truth((Shape(points, mark.width_px or None),))
    overshoots = points.min() < -0.5 or (points.max(axis=0) > (image.width - 0.5, image.height - 0.5)).any()
    return line.inside(Crop(0, 0, image.width, image.height)) if overshoots else line
