"""The original layout: `Image/N.jpg`, `Annotations/N.txt` or `labels/N.txt`, and `ImageSets/Main/{train,val}.txt`."""

from pathlib import Path, PureWindowsPath

import numpy as np

from laser_jax.detect.data.formats.label import FRACTIONS, PIXELS, Label, LabelOptions, Units, key_points
from laser_jax.detect.data.formats.numbers import number_lines
from laser_jax.media import files, images
from laser_jax.messages import UserError

# Pixels plotted against the fractions of a crop lie on a line, whose slope is the crop's side.
COMPARED_LABELS = 50  # Enough to fit that line.
COMPARED_SIZES = 10  # Images that are decoded, to see that all have one size.
MIN_SPREAD = 0.05  # Of the fractions. With less, the slope can't be told.
MAX_CROP_SHARE = 0.97  # Of the image's side. A slope above this is the whole image.
MAX_MISFIT_PX = 2  # Labels are rounded, so they stray this far from the line.


def recognises(root: Path) -> bool:
    return bool(files.child(root, "Image") and (_label_files(root, "Annotations") or _label_files(root, "labels")))


def read(root: Path, options: LabelOptions, with_test: bool) -> dict[str, list[Label]]:
    folder = files.child(root, "Image")
    assert folder
    pictures = _by_stem(files.listing(folder, images.SUFFIXES))
    in_pixels, in_fractions = (_label_files(root, name) for name in ("Annotations", "labels"))
    # `Image` may hold crops while `Annotations` counts in the full frame. `labels` always matches the images.
    texts, units = (in_fractions, FRACTIONS) if in_fractions else (in_pixels, PIXELS)
    labels = {stem: _label(path, texts.get(stem), units, options) for stem, path in pictures.items()}
    if in_fractions and in_pixels:
        _refuse_uncropped_images(labels, in_pixels, options)

    sets = files.child(root, "ImageSets")
    lists = files.child(sets, "Main") if sets else None
    splits = {}
    for split in ("train", "val"):
        if lists and (path := files.child(lists, f"{split}.txt")):
            splits[split] = _listed(path, labels, options.encoding)
    if "train" not in splits:
        held = {label.image for label in splits.get("val", [])}
        splits["train"] = [label for label in labels.values() if label.image not in held]
    if with_test and lists and (path := files.child(lists, "test.txt")):
        splits["test"] = _listed(path, labels, options.encoding)
    return splits


def _label(image: Path, text: Path | None, units: Units, options: LabelOptions) -> Label:
    if text is None:
        return Label(image, None)
    if not (lines := number_lines(text, options.encoding)):
        return Label(image, None, unusable="an empty label file, where `present` 0 would mean no target")
    marks = []
    for where, (*coordinates, present) in lines:
        if len(coordinates) not in (2, 4) or present not in (0, 1):
            raise UserError(
                f"{where}: expected `x_top y_top x_bottom y_bottom present` or `x y present`, with present 0 or 1, "
                f"and found {[*coordinates, present]}."
            )
        if present:
            marks.append(key_points(np.reshape(coordinates, (-1, 2)), where=where))
    return Label(image, marks, f"{text}, line 1", units)


def _refuse_uncropped_images(labels: dict[str, Label], in_pixels: dict[str, Path], options: LabelOptions) -> None:
    """Fractions of a crop would land in the wrong place on a full frame. The two folders together reveal that."""
    stems = [stem for stem, label in labels.items() if label.marks and stem in in_pixels][:COMPARED_LABELS]
    pairs = [(labels[stem], _label(labels[stem].image, in_pixels[stem], PIXELS, options)) for stem in stems]
    marked = [(share.marks[0], pixel.marks[0]) for share, pixel in pairs if share.marks and pixel.marks]
    both = [np.hstack([share.points, pixel.points]) for share, pixel in marked if share.kind == pixel.kind]
    if not both:
        return
    points = np.concatenate(both)
    size = np.array(images.read(pairs[0][0].image).shape[1::-1])
    if len({images.read(label.image).shape[:2] for label, _ in pairs[:COMPARED_SIZES]}) > 1:
        return
    for axis in (0, 1):
        fractions, pixels = points[:, axis], points[:, 2 + axis]
        if np.ptp(fractions) > MIN_SPREAD and (points[:, 2:] < size).all():
            side, offset = np.polyfit(fractions, pixels, 1)
            misfit = np.abs(fractions * side + offset - pixels).max()
            if 1 < side < MAX_CROP_SHARE * size[axis] and misfit < MAX_MISFIT_PX:
                folder = pairs[0][0].image.parent
                raise UserError(
                    f"{folder} holds full frames of {size[0]}×{size[1]}, but `labels` beside it holds fractions of a "
                    "smaller crop. Move `labels` away so that `Annotations` is read, and give the crop in data.crop."
                )


def _label_files(root: Path, name: str) -> dict[str, Path]:
    folder = files.child(root, name)
    return _by_stem(files.listing(folder, {".txt"})) if folder else {}


def _by_stem(paths: list[Path]) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for path in paths:
        if found.setdefault(path.stem, path) != path:
            raise UserError(f"{found[path.stem]} and {path.name} would share one label. Rename or remove one.")
    return found


def _listed(path: Path, labels: dict[str, Label], encoding: str) -> list[Label]:
    listed = {}
    for index, line in enumerate(files.read_text(path, encoding).splitlines(), 1):
        if name := line.strip():
            stem = name if name in labels else PureWindowsPath(name).stem
            if stem not in labels:
                raise UserError(f"{path}, line {index}: there is no image {name!r}. Add it, or remove the line.")
            listed[stem] = labels[stem]
    return list(listed.values())
