"""Labelled frames: labels of any format, checked against their images and split for training."""

import dataclasses
import functools
import itertools
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from PIL import ExifTags, Image

from laser_jax.detect import geometry
from laser_jax.detect.data import marks
from laser_jax.detect.data.formats.label import Label, LabelOptions
from laser_jax.detect.geometry import Crop, Points
from laser_jax.detect.truth import Truth
from laser_jax.media import files, images, video
from laser_jax.media.images import ImageInfo, Rgb
from laser_jax.messages import UserError, say, some
from laser_jax.runs import splits
from laser_jax.training.membership import EarlierSplit

MIN_TARGETS_TO_HOLD_OUT = 6  # With fewer frames that have a target, training can't spare one.


@dataclasses.dataclass(frozen=True)
class Frame:
    """One labelled example. Its pixels are decoded only when `read` is called."""

    name: str
    width: int
    height: int
    truth: Truth
    digest: str  # Of the image's file.
    read: Callable[[], Rgb]
    no_file: bool = False  # Whether "no target" is only implied by a missing label file.
    weight: float = 1  # How often training draws it, against other frames.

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
    test: list[Frame] = dataclasses.field(default_factory=list)  # Read only on request.

    @property
    def everything(self) -> list[Frame]:
        return self.train + self.val + self.test

    def usable(self) -> "FrameSet":
        """Say what was left out, and refuse a set with faults."""
        if len(self.faults) > 1:
            raise UserError(
                f"{self.faults[0]} ({len(self.faults) - 1} more such labels: `laser-jax check` lists them.)"
            )
        if self.faults:
            raise UserError(self.faults[0])
        for reason, names in self.left_out.items():
            say(f"Left out {len(names)} frames ({reason}): {some(names)}")
        return self


def read(path: str, options: LabelOptions, wanted: tuple[str, ...] = ("train", "val")) -> FrameSet:
    """The data with its own split, if it has one. If it has none of the wanted splits, all that it has."""
    from laser_jax.detect.data.formats import layout  # It loads every label parser, and prediction needs none.

    root, by_split = layout.read(path, options, wanted)
    classes = marks.target_classes(list(itertools.chain(*by_split.values())), options.target)
    left_out: dict[str, list[str]] = defaultdict(list)
    faults: list[str] = []
    readable: list[Label] = []
    frames: dict[str, list[Frame]] = defaultdict(list)
    for split, role in splits.roles([split for split in by_split if by_split[split]], wanted, path).items():
        usable = []
        for label in sorted(by_split[split], key=_natural_order):
            selected = marks.select(label, classes, options)
            if selected.marks is None:
                left_out[selected.unusable].append(_name(label, root))
            else:
                usable.append(selected)
        marks.refuse_fractions_as_pixels(usable)
        stills = _stills(usable)
        for label, still, image in zip(usable, stills, images.survey(stills), strict=True):
            try:
                frames[role].append(_frame(label, still, image, root, options))
            except UserError as fault:
                faults.append(str(fault))
        readable += usable
    faults += _orientation_faults(readable, root)
    data = FrameSet(frames["train"], frames["val"], dict(left_out), faults, frames["test"])
    if not (data.everything or faults):
        raise UserError(f"{path} holds no labelled frame.{_reasons(data)}")
    return data


def for_training(
    path: str, eval_path: str | None, options: LabelOptions, earlier: EarlierSplit | None = None
) -> FrameSet:
    """Training and validation frames, with the latter held out if the user gave none.

    `earlier` is the split of the run that this data is read for, if that run exists already.
    """
    data = read(path, options, ("train",) if eval_path else ("train", "val"))
    target_count = sum(frame.truth.present for frame in data.train)
    if data.train and not (target_count or data.faults or earlier):
        raise UserError(
            f"No label of the {len(data.train)} training frames in {path} has a target.{_reasons(data)} Check that "
            f"the labels were exported. Frames that show no {options.target_name} belong in data.backgrounds."
        )
    if eval_path:
        other = read(eval_path, options, ("val",))
        reasons = data.left_out | other.left_out
        left_out = {reason: data.left_out.get(reason, []) + other.left_out.get(reason, []) for reason in reasons}
        return FrameSet(data.train, other.val or other.train, left_out, data.faults + other.faults)
    if data.val or not data.train:
        return data
    if target_count < MIN_TARGETS_TO_HOLD_OUT and not earlier:
        say(
            f"{path} has only {target_count} frames with a {options.target_name}, so all are trained on and none is "
            "held out. To get scores, give other labelled frames in data.eval_path."
        )
        return data
    names = [frame.name for frame in data.train]
    held = earlier.held_out(names) if earlier else None
    if held is None:
        held = splits.hold_out(names, [frame.truth.present for frame in data.train])
    train, val = list(itertools.compress(data.train, ~held)), list(itertools.compress(data.train, held))
    if val:
        say(f"{path} has no validation split, so {len(val)} frames are held out: {some([frame.name for frame in val])}")
    return dataclasses.replace(data, train=train, val=val)


def identity(frames: list[Frame]) -> dict[str, str]:
    return {
        "images": files.combined_digest(frame.digest for frame in frames),
        "labels": files.combined_digest(_label_values(frame.truth) for frame in frames),
    }


def read_rgb(path: Path) -> Rgb:
    return images.to_rgb(images.read(path))


def _reasons(data: FrameSet) -> str:
    return "".join(f" {len(names)} are left out: {reason}." for reason, names in data.left_out.items())


def _label_values(truth: Truth) -> object:
    """What is digested of a frame's labels. Stored runs hold these digests, so the form can't change."""
    if len(truth.shapes) > 1 or any(shape.width_px or len(shape.points) > 2 for shape in truth.shapes):
        shapes = [(shape.points.round(3).tolist(), shape.width_px) for shape in truth.shapes]
        return shapes, [polygon.round(3).tolist() for polygon in truth.ignored]
    return truth.points is not None and geometry.top_first(truth.points).round(3).tolist()


def _frame(label: Label, still: Path, image: ImageInfo, root: Path, options: LabelOptions) -> Frame:
    truth = marks.to_truth(label, image, options.target)
    reader = functools.partial(read_rgb, still)
    return Frame(_name(label, root), image.width, image.height, truth, image.digest, reader, label.no_file)


def _orientation_faults(labels: list[Label], root: Path) -> list[str]:
    """Some labelling tools show an image as EXIF turns it, and others as it is stored."""
    doubtful = [label for label in labels if label.marks and label.either_orientation]
    turned = [_name(label, root) for label in doubtful if _is_turned(label.image)]
    if not turned:
        return []
    return [
        f"{len(turned)} images are EXIF-rotated ({some(turned)}), so their labels may be of either orientation. "
        "`laser-jax check` draws them on the upright images. If they fit there, save the images upright "
        "(`mogrify -auto-orient`), and otherwise remove the rotation (`exiftool -Orientation=`)."
    ]


def _is_turned(path: Path) -> bool:
    """Whether EXIF rotates or mirrors the image. A TIFF has no EXIF of that kind, and Pillow can't open every one."""
    if path.suffix.lower() in images.TIFF_SUFFIXES:
        return False
    with Image.open(path) as image:
        return image.getexif().get(ExifTags.Base.Orientation) in range(2, 9)  # 1 is upright.


def _natural_order(label: Label) -> tuple[object, int]:
    return files.natural_order(label.image), label.video_frame or 0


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
