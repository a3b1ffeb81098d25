"""Recognising how a folder is labelled, and how it is split."""

import functools
from collections import defaultdict
from collections.abc import Callable, Collection
from pathlib import Path

from laser_jax.detect.data.formats import coco, cvat, labelme, masks, on_off, original, table, tfds, yolo
from laser_jax.detect.data.formats.folder import Folder, with_unlabelled
from laser_jax.detect.data.formats.label import Label, LabelOptions
from laser_jax.media import files
from laser_jax.messages import UserError
from laser_jax.runs import splits
from laser_jax.synthetic import catalog

Splits = dict[str, list[Label]]

# By what a user would call it. The first that recognises a folder reads it.
FORMATS: dict[str, Callable[[Folder, LabelOptions], list[Label] | None]] = {
    "a labels.csv": table.read,
    "LabelMe JSON": labelme.read,
    "COCO JSON": coco.read,
    "CVAT XML": cvat.read,
    "YOLO's images/ and labels/": yolo.read,
    "images/ and masks/": masks.read,
    "on/ and off/": on_off.read,
}


def read(path: str, options: LabelOptions, wanted: Collection[str]) -> tuple[Path, Splits]:
    """The data's folder, and its labels by split. Data that is not split is all `train`.

    Training and validation labels are always read, since together they show the classes. `wanted` may add `test`, and
    so does an empty `wanted`, which stands for every split.
    """
    with_test = not wanted or "test" in wanted
    root = catalog.locate(path, f"{options.target_name}_frames", functools.partial(tfds.unpack, options))
    if root.is_file():
        file, root = root, root.parent
        if file.suffix.lower() == ".csv":
            return root, _by_subset(root, table.read_file(file, options))
        if file.suffix.lower() not in (".yaml", ".json", ".xml"):
            raise UserError(f"{file} is a file. Give the folder that holds the images and their labels.")
        if root.name.casefold() == "annotations":
            root = root.parent
        if file.suffix.lower() == ".json" and (labels := coco.read_file(root, file, options)) is not None:
            return root, {"train": labels}
    if original.recognises(root):
        return root, original.read(root, options, with_test)
    by_split = coco.read_subsets(root, options) or _split_folders(root, options, with_test)
    return root, by_split or _by_subset(root, _read_folder(root, options))


def _read_folder(path: Path, options: LabelOptions, may_be_unlabelled: bool = False) -> list[Label]:
    folder = Folder(path, options.encoding)
    for reader in (tfds.read, *FORMATS.values()):
        if (labels := reader(folder, options)) is not None:
            return labels
    if may_be_unlabelled:
        return with_unlabelled([], folder.pictures)
    raise UserError(
        f"{path} holds no labels that are recognised. Give it {', '.join(FORMATS)}, or Image/ and Annotations/. "
        "See docs/data.md."
    )


def _split_folders(root: Path, options: LabelOptions, with_test: bool) -> Splits:
    """Where `root` or its `images` has a folder for each split, and each has labels of its own."""
    if files.child(root, table.NAME, cvat.NAME):
        return {}
    for parent in filter(None, (root, files.child(root, "images"))):
        held = splits.held_out_names(path.name for path in parent.iterdir() if path.is_dir())
        train = files.child(parent, *splits.NAMES["train"])
        if not (train or held):
            continue
        by_split = {"train": _read_folder(train, options)} if train else {}
        for index, (split, name) in enumerate(held.items()):
            is_spare = index > 0  # The first is validated on. A further `test` often comes without labels.
            if with_test or not is_spare:
                by_split[split] = _read_folder(parent / name, options, may_be_unlabelled=is_spare)
        if not train:
            by_split["train"] = _beside(parent, held.values(), options)
        return by_split
    return {}


def _beside(parent: Path, held: Collection[str], options: LabelOptions) -> list[Label]:
    """The labels of the images that lie beside the held-out folders."""

    def is_beside(image: Path) -> bool:
        return _top_folder(image, parent) not in held

    if not any(map(is_beside, Folder(parent, options.encoding).pictures)):
        return []
    return [label for label in _read_folder(parent, options) if is_beside(label.image)]


def _by_subset(root: Path, labels: list[Label]) -> Splits:
    """One label file may cover several splits, by naming them or by their folders."""
    subsets = [label.subset or _top_folder(label.image, root) for label in labels]
    split_of = {name: split for split, name in splits.held_out_names(dict.fromkeys(subsets)).items()}
    by_split = defaultdict(list)
    for label, subset in zip(labels, subsets, strict=True):
        by_split[split_of.get(subset, "train")].append(label)
    return dict(by_split)


def _top_folder(image: Path, root: Path) -> str:
    depth = len(root.parts)
    return image.parts[depth] if image.parts[:depth] == root.parts else ""
