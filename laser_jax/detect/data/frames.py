"""Labelled frames: labels of any format, checked against their images and split for training."""

import dataclasses
import functools
import re
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np

from laser_jax.detect import geometry
from laser_jax.detect.data.formats import layout
from laser_jax.detect.data.formats.label import Label, LabelOptions
from laser_jax.detect.geometry import Crop, Points
from laser_jax.detect.targets import Target
from laser_jax.detect.truth import Shape, Truth
from laser_jax.media import files, images, video
from laser_jax.media.images import Rgb
from laser_jax.messages import UserError, say, some
from laser_jax.training import splits

BUILT_IN = {"beam": "laser_beams", "spot": "laser_spots"}
LASER_CLASS = re.compile("la[sz]er|beam|spot|dot|stripe|激光", re.IGNORECASE)


@dataclasses.dataclass(frozen=True)
class Frame:
    name: str
    width: int
    height: int
    truth: Truth
    digest: str
    read: Callable[[], Rgb]
    no_file: bool = False

    @property
    def points(self) -> Points | None:
        return self.truth.points

    def cropped(self, crop: Crop | None) -> "Frame":
        """The crop as a frame of its own."""
        if crop is None:
            return self
        crop.check_inside(self.width, self.height, self.name)
        return dataclasses.replace(
            self,
            width=crop.width,
            height=crop.height,
            truth=self.truth.inside(crop).shifted(-crop.x, -crop.y),
            read=lambda: crop.cut(self.read()).copy(),
        )


@dataclasses.dataclass(frozen=True)
class FrameSet:
    train: list[Frame]
    val: list[Frame]
    left_out: dict[str, list[str]]  # Names, by the reason.
    faults: list[str]  # Labels that don't fit their images.

    def usable(self) -> "FrameSet":
        """Say what was left out, and refuse a set with faults."""
        if self.faults:
            more = f" ({len(self.faults) - 1} more such labels: `laser-jax check` lists them.)" * (len(self.faults) > 1)
            raise UserError(self.faults[0] + more)
        for reason, names in self.left_out.items():
            say(f"Left out {len(names)} frames ({reason}): {some(names)}")
        return self


def read(path: str, reading: LabelOptions, wanted: tuple[str, ...] = ("train", "val")) -> FrameSet:
    """The data with its own split, if it has one. If it has none of the wanted splits, all that it has."""
    root, labels = layout.read(path, reading)
    labels = _without_other_classes(labels)
    chosen = [split for split in wanted if labels.get(split)] or list(labels)
    left_out: dict[str, list[str]] = defaultdict(list)
    faults: list[str] = []
    frames: dict[str, list[Frame]] = {"train": [], "val": []}
    for split in chosen:
        usable = []
        for label in sorted(
            labels[split], key=lambda label: (files.natural_order(label.image), label.video_frame or 0)
        ):
            if label.targets is None or (len(label.targets) > 1 and not reading.target.many_per_frame):
                left_out[label.unusable if label.targets is None else "two or more targets"].append(_name(label, root))
            else:
                usable.append(label)
        _refuse_fractions_as_pixels(usable)
        stills = _stills(usable)
        for label, still, survey in zip(usable, stills, images.survey(stills), strict=True):
            try:
                truth = _to_pixels(label, survey, reading.target)
            except UserError as fault:
                faults.append(str(fault))
                continue
            reader = functools.partial(read_rgb, still)
            name = _name(label, root)
            frames[split].append(Frame(name, survey.width, survey.height, truth, survey.digest, reader, label.no_file))
    if not (frames["train"] or frames["val"] or faults):
        reasons = "".join(f" {len(names)} are left out: {reason}." for reason, names in left_out.items())
        raise UserError(f"{path} holds no labelled frame.{reasons}")
    return FrameSet(frames["train"], frames["val"], dict(left_out), faults)


def for_training(path: str, eval_path: str | None, reading: LabelOptions) -> FrameSet:
    """Training and validation frames, with the latter held out if the user gave none."""
    data = read(path, reading, ("train",) if eval_path else ("train", "val"))
    if eval_path:
        other = read(eval_path, reading, ("val",))
        reasons = data.left_out | other.left_out
        left_out = {reason: data.left_out.get(reason, []) + other.left_out.get(reason, []) for reason in reasons}
        return FrameSet(data.train, other.val or other.train, left_out, data.faults + other.faults)
    if data.val or not data.train:
        return data
    held = splits.hold_out([frame.name for frame in data.train], [frame.points is None for frame in data.train])
    train, val = ([f for f, out in zip(data.train, held, strict=True) if out == side] for side in (False, True))
    say(f"{path} has no validation split, so {len(val)} frames are held out: {some([frame.name for frame in val])}")
    return dataclasses.replace(data, train=train, val=val)


def identity(frames: list[Frame]) -> dict[str, str]:
    labels = [_label_values(frame.truth) for frame in frames]
    return {"images": files.combined_digest(frame.digest for frame in frames), "labels": files.combined_digest(labels)}


def _label_values(truth: Truth) -> object:
    """What is digested of a frame's labels. Stored runs hold these digests, so the form can't change."""
    if len(truth.shapes) > 1 or truth.ignored or any(shape.width_px or len(shape.points) > 2 for shape in truth.shapes):
        shapes = [(shape.points.round(3).tolist(), shape.width_px) for shape in truth.shapes]
        return shapes, [polygon.round(3).tolist() for polygon in truth.ignored]
    return truth.points is not None and geometry.top_first(truth.points).round(3).tolist()


def read_rgb(path: Path) -> Rgb:
    return images.to_rgb(images.read(path))


def _without_other_classes(splits: dict[str, list[Label]]) -> dict[str, list[Label]]:
    """Where some classes are named as a laser is, the rest are not targets. Otherwise every class is."""
    classes = sorted({name for labels in splits.values() for label in labels for name in label.classes})
    others = [name for name in classes if not LASER_CLASS.search(name)]
    if len(others) in (0, len(classes)):
        if len(classes) > 1:
            say(f"All {len(classes)} classes count as the target: {some(classes)}")
        return splits
    say(f"These classes are not named as a laser is, so they don't count as the target: {some(others)}")

    def filtered(label: Label) -> Label:
        if not (label.targets and label.classes):
            return label
        kept = [index for index, name in enumerate(label.classes) if name not in others]
        widths = tuple(label.widths[index] for index in kept) if label.widths else ()
        targets = [label.targets[index] for index in kept]
        return dataclasses.replace(label, targets=targets or None, widths=widths, unusable="only other classes")

    return {split: list(map(filtered, labels)) for split, labels in splits.items()}


def _name(label: Label, root: Path) -> str:
    name = (label.image.relative_to(root) if label.image.is_relative_to(root) else label.image).as_posix()
    return name if label.video_frame is None else f"{name}#{label.video_frame}"


def _stills(labels: list[Label]) -> list[Path]:
    """Each label's image file. Frames of videos are cut out first."""
    wanted = defaultdict(set)
    for label in labels:
        if label.video_frame is not None:
            wanted[label.image].add(label.video_frame)
    cut = {path: video.extract(path, numbers) for path, numbers in wanted.items()}
    for label in labels:
        if label.video_frame is not None and label.video_frame not in cut[label.image]:
            raise UserError(f"{label.where}: {label.image} ends before frame {label.video_frame}. Frames count from 0.")
    return [label.image if label.video_frame is None else cut[label.image][label.video_frame] for label in labels]


def _refuse_fractions_as_pixels(labels: list[Label]) -> None:
    in_pixels = [label for label in labels if label.targets and label.units.endswith("pixels")]
    if in_pixels and all(np.abs(np.concatenate(label.targets or [])).max() <= 1.05 for label in in_pixels):
        raise UserError(
            f"{in_pixels[0].where}: no coordinate in this set is above 1, so these look like fractions of the image, "
            "where pixels are expected. Multiply them by the width and the height."
        )


def _to_pixels(label: Label, image: images.ImageInfo, target: Target) -> Truth:
    size = np.array([image.width, image.height])
    if image.pages > 1:
        raise UserError(f"{label.image} is a stack of {image.pages} pages, and a label is of one image. Split it.")
    if label.stated_size not in (None, (image.width, image.height)):
        raise UserError(
            f"{label.where} was drawn on an image of {label.stated_size}, but upright it is {image.width}×"
            f"{image.height}. Label the image as it is now."
        )
    scale = size if label.units.endswith("fractions") else 1
    shift = 0.5 if label.units.startswith("corner") else 0
    ignored = tuple(polygon * scale - shift for polygon in label.ignored)
    if not label.targets:
        return Truth((), ignored)
    if target.point_count is None:
        widths = label.widths or [None] * len(label.targets)
        shapes = [Shape(points * scale - shift, width) for points, width in zip(label.targets, widths, strict=True)]
        truth = Truth(tuple(shapes), ignored)
        vertices = np.concatenate([shape.points for shape in shapes])
        overshoots = (vertices < -0.5).any() or (vertices > size - 0.5).any()
        return truth.inside(Crop(0, 0, image.width, image.height)) if overshoots else truth
    stated = label.targets[0]
    points = stated * scale - shift
    inside = points.clip(-0.5, size - 0.5)
    if (np.abs(points - inside) > np.maximum(1, 0.005 * size)).any():  # Tools round, and overshoot by a hair.
        raise UserError(
            f"{label.where}: {stated.tolist()} lies outside {label.image.name}, which is {image.width}×{image.height}. "
            f"Coordinates here are {label.units.split()[-1]} of the upright image."
        )
    if len(points) == 2 and geometry.length(inside) < 1:
        raise UserError(f"{label.where}: the beam's two ends are one point. Mend it, or mark the beam as absent.")
    return Truth((Shape(geometry.top_first(inside)),), ignored)
