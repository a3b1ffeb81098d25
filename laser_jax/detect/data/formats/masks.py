"""Mask images of stripes: `images/` beside `masks/`, or `NAME_mask.png` beside `NAME.jpg`."""

import dataclasses
import re
from pathlib import Path

import numpy as np

from laser_jax.detect.data import centre_lines, outlines
from laser_jax.detect.data.formats.folder import Folder, each_image_once, with_unlabelled
from laser_jax.detect.data.formats.label import IGNORE, Label, LabelOptions, Mark, traced_marks
from laser_jax.media import files, images
from laser_jax.media.images import Pixels
from laser_jax.messages import UserError, progress
from laser_jax.runs import splits

MASK_FOLDERS = ("masks", "mask", "labels", "label", "annotations", "gt", "ground_truth", "segmentationclass")
IMAGE_FOLDERS = ("images", "image", "imgs", "img", "frames", "jpegimages")
MASK_AFFIX = re.compile(r"[\W_](mask|label|gt|seg)$|^mask[\W_]")
MAX_CLASSES = 16  # More colours than this, or a larger grey level, are soft edges or JPEG noise.
VOID_LEVEL = 255  # Among class numbers, it marks pixels to ignore.
VOID_COLOUR = "224,224,192"  # The same, in Pascal VOC's palette.

Key = tuple[str, ...]


def read(folder: Folder, options: LabelOptions) -> list[Label] | None:
    pictures, masks = _find(folder)
    if not (pictures and masks):
        return None
    if options.target.point_count is not None:
        raise options.wrong_target(str(folder.path), "mask images, which label stripes")
    by_key: dict[Key, list[Path]] = {}
    for path, key in pictures.items():
        by_key.setdefault(key, []).append(path)
    for path, key in masks.items():
        if key not in by_key:
            raise UserError(f"{path} is a mask, and no image has its name. Add the image, or remove the mask.")
        if len(by_key[key]) > 1:
            raise UserError(f"{by_key[key][0]} and {by_key[key][1]} would share the mask {path}. Rename one.")

    names = _class_names(folder.path, options.encoding)
    has_void = any(_mixes_void_with_classes(images.read(path)) for path in masks)
    labels = []
    for path, key in progress(masks.items(), "Tracing masks", len(masks)):
        pixels = images.read(path)
        marks = [mark for value, area in _classes(pixels, has_void).items() for mark in _marks(area, value, names)]
        label = Label(by_key[key][0], marks, str(path), stated_size=(pixels.shape[1], pixels.shape[0]))
        if marks and all(mark.is_ignored_area for mark in marks):
            label = dataclasses.replace(label, marks=None, unusable="a mask with no line in it")
        labels.append(dataclasses.replace(label, subset=splits.subset_in(key[:-1])))
    return with_unlabelled(each_image_once(labels), pictures)


def _find(folder: Folder) -> tuple[dict[Path, Key], dict[Path, Key]]:
    """The pictures and the masks, each with what is left of its path without the words that say which it is."""
    pictures, masks = {}, {}
    mirror = folder.mirror(*MASK_FOLDERS)
    found = [(path, path.relative_to(folder.path).parts) for path in folder.pictures]
    if mirror:
        mirrored = files.listing(mirror, images.SUFFIXES, deep=True)
        found += [(path, (MASK_FOLDERS[0], *path.relative_to(mirror).parts)) for path in mirrored]
    for path, parts in found:
        folders = [part.casefold() for part in parts[:-1]]
        stem, affixes = MASK_AFFIX.subn("", path.stem.casefold())
        if Path(stem).suffix in images.SUFFIXES:  # As in 7.jpg.png.
            stem = Path(stem).stem
        key = (*(name for name in folders if name not in MASK_FOLDERS + IMAGE_FOLDERS), stem)
        if affixes or any(name in MASK_FOLDERS for name in folders):
            masks[path] = key
        else:
            pictures[path] = key
    return pictures, masks


def _class_names(root: Path, encoding: str) -> dict[str, str]:
    """By colour, from the `labelmap.txt` that CVAT writes. Its lines are like `laser:250,50,83::`."""
    path = files.child(root, "labelmap.txt")
    rows = [line.split(":") for line in files.read_text(path, encoding).splitlines()] if path else []
    return {row[1].replace(" ", ""): row[0].strip() for row in rows if len(row) > 1}


def _marks(area: np.ndarray, value: str, names: dict[str, str]) -> list[Mark]:
    name = names.get(value, value)
    if name.casefold() == IGNORE or name == VOID_COLOUR:
        return [Mark("polygon", polygon, IGNORE) for polygon in outlines.of_area(area > 0)]
    return traced_marks(centre_lines.of_mask(area), name)


def _mixes_void_with_classes(pixels: Pixels) -> bool:
    levels = np.unique(pixels[pixels > 0])
    return len(levels) > 1 and levels[-1] == VOID_LEVEL and levels[-2] <= MAX_CLASSES


def _classes(pixels: Pixels, has_void: bool) -> dict[str, np.ndarray]:
    """How far each pixel belongs to each class, from 0 to 1, by the class's number or colour.

    The commonest colour is the background, so black lines on white are read too.
    """
    colours, alpha = images.split_alpha(pixels)
    if alpha is not None and alpha.min() < alpha.max():
        colours = alpha
    elif (colours == colours[..., :1]).all():
        colours = colours[..., :1]
    background = np.median(colours, axis=(0, 1))
    contrast = np.abs(colours - background.astype(np.float32)).max(axis=2)
    if not contrast.any():
        return {}
    values = np.unique(colours[contrast > 0], axis=0)
    if colours.shape[2] == 1:
        numbers = values[values != VOID_LEVEL] if has_void else values
        are_classes = colours.dtype.kind != "f" and (numbers <= MAX_CLASSES).all() and not background.any()
    else:
        are_classes = len(values) <= MAX_CLASSES
    if not are_classes:
        return {"": contrast / contrast.max()}
    areas = {",".join(map(str, value)): (colours == value).all(axis=2).astype(np.float32) for value in values}
    return {IGNORE if value == str(VOID_LEVEL) else value: area for value, area in areas.items()}
