"""The original layout: `Image/N.jpg`, `Annotations/N.txt` or `labels/N.txt`, and `ImageSets/Main/{train,val}.txt`."""

from pathlib import Path, PureWindowsPath

import numpy as np

from laser_jax.detect.data.formats.label import Label, LabelOptions, Units, as_points, number_lines
from laser_jax.media import files, images
from laser_jax.messages import UserError


def recognises(root: Path) -> bool:
    return bool(files.child(root, "Image") and files.child(root, "Annotations", "labels"))


def read(root: Path, reading: LabelOptions) -> dict[str, list[Label]]:
    folder = files.child(root, "Image")
    assert folder
    pictures = _by_stem(files.listing(folder, images.SUFFIXES))
    in_pixels, in_fractions = (_label_files(root, name) for name in ("Annotations", "labels"))
    # `Image` may hold crops while `Annotations` counts in the full frame. `labels` always matches the images.
    texts, units = (in_fractions, "fractions") if in_fractions else (in_pixels, "pixels")
    labels = {stem: _label(path, texts.get(stem), units, reading) for stem, path in pictures.items()}  # type: ignore[arg-type]
    if in_fractions and in_pixels:
        _refuse_uncropped_images(labels, in_pixels, reading)

    sets = files.child(root, "ImageSets")
    lists = files.child(sets, "Main") if sets else None
    splits = {}
    for split in ("train", "val"):
        if lists and (path := files.child(lists, f"{split}.txt")):
            splits[split] = _listed(path, labels, reading.encoding)
    if "train" not in splits:
        held = {label.image for label in splits.get("val", [])}
        splits["train"] = [label for label in labels.values() if label.image not in held]
    return splits


def _label(image: Path, text: Path | None, units: Units, reading: LabelOptions) -> Label:
    if text is None:
        return Label(image, None)
    if not (lines := number_lines(text, reading.encoding)):
        return Label(image, None, unusable="an empty label file, where `present` 0 would mean no target")
    targets = []
    for where, values in lines:
        if len(values) == 7 - 2 * reading.count:
            raise reading.wrong_target(where, f"{len(values)} numbers")
        if len(values) != 2 * reading.count + 1 or values[-1] not in (0, 1):
            layout = "x_top y_top x_bottom y_bottom" if reading.count == 2 else "x y"
            raise UserError(f"{where}: expected `{layout} present`, with present 0 or 1, and found {values}.")
        if values[-1]:
            targets.append(as_points(values[:-1]))
    return Label(image, targets, f"{text}, line 1", units)


def _refuse_uncropped_images(labels: dict[str, Label], in_pixels: dict[str, Path], reading: LabelOptions) -> None:
    """Fractions of a crop would land in the wrong place on a full frame. The two folders together reveal that."""
    stems = [stem for stem, label in labels.items() if label.targets and stem in in_pixels][:50]
    pairs = [(labels[stem], _label(labels[stem].image, in_pixels[stem], "pixels", reading)) for stem in stems]
    both = [np.hstack([a.targets[0], b.targets[0]]) for a, b in pairs if a.targets and b.targets]
    if not both:
        return
    points = np.concatenate(both)
    size = np.array(images.read(pairs[0][0].image).shape[1::-1])
    if len({images.read(label.image).shape[:2] for label, _ in pairs[:10]}) > 1:
        return
    for axis in (0, 1):
        fractions, pixels = points[:, axis], points[:, 2 + axis]
        if np.ptp(fractions) > 0.05 and (points[:, 2:] < size).all():
            side, offset = np.polyfit(fractions, pixels, 1)
            if 1 < side < 0.97 * size[axis] and np.abs(fractions * side + offset - pixels).max() < 2:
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
