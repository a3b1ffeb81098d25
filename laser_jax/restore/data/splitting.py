"""A config's training and validation items."""

from collections import Counter

import numpy as np
from jaxtyping import Bool
from ml_collections import ConfigDict

from laser_jax.messages import UserError, say, some
from laser_jax.restore.data import dataset, layouts
from laser_jax.restore.data.dataset import Item
from laser_jax.runs import splits
from laser_jax.training.membership import EarlierSplit

MAX_HELD_OUT = 50  # Whole images are slow to score, and this many settle the mean.


def read(
    config: ConfigDict, earlier: EarlierSplit | None = None, own: Item | None = None
) -> tuple[list[Item], list[Item]]:
    """Training and validation data, with the latter held out if the user gave none. `own` stands in for the former."""
    data = config.data
    options = layouts.Options(data.h5_order, data.encoding, data.scale)
    source = data.inputs or data.path or layouts.BUILT_IN
    if own:
        found = {"train": [own], "val": []}
    elif data.inputs or data.targets:
        if data.path or not (data.inputs and data.targets):
            raise UserError("Give data.inputs and data.targets together, and without data.path.")
        found = {"train": layouts.read_pairs(data.inputs, data.targets, options)}
    else:
        found = layouts.read(source, ("train",) if data.eval_path else ("train", "val"), options)
    if "train" not in found:
        raise UserError(f"{source} holds validation data only. Add TrainPhotos and TrainLabels, or a train folder.")
    items = found["train"]

    if data.eval_path:
        scale = data.scale or dataset.of(items).own_scale()
        others = layouts.read(data.eval_path, ("val",), layouts.Options(data.h5_order, data.encoding, scale))
        return items, next(iter(others.values()))
    if "val" in found or not data.hold_out:
        return items, found.get("val", [])

    held = earlier.held_out([item.name for item in items]) if earlier else None
    if held is None:
        held = _held_out(items)
    train = [item for item, is_held in zip(items, held, strict=True) if not is_held]
    val = [item for item, is_held in zip(items, held, strict=True) if is_held]
    say(f"{source} has no validation split, so {len(val)} are held out: {some([item.name for item in val])}")
    return train, val


def near_copies(train: list[Item], val: list[Item]) -> dict[str, str]:
    """The name of each validation item that has a near copy in training, with that copy's."""
    return dataset.of(val).near_copies(dataset.of(train)) if train and val else {}


def _held_out(items: list[Item]) -> Bool[np.ndarray, " items"]:
    """Whole stacks or subfolders, as their slices are near copies. A lone stack can only give its last slices."""
    groups = [item.group for item in items]
    if len(set(groups)) == 1:
        groups = [item.name for item in items]
    sizes = Counter(groups)
    candidates = [group for group, is_held in zip(sizes, splits.hold_out(list(sizes)), strict=True) if is_held]
    chosen: set[str] = set()
    for group in reversed(candidates):
        if chosen and sum(sizes[other] for other in chosen) + sizes[group] > MAX_HELD_OUT:
            break
        chosen.add(group)
    return np.array([group in chosen for group in groups])
