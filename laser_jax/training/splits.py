"""Holding out validation data where the user gave none. Neighbours in a video are near copies, so never at random."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath

import numpy as np

from laser_jax.messages import say, some

SHARE = 0.15
ENOUGH_CLIPS = 5
TRAIN_NAMES = ("train", "training")
VALIDATION_NAMES = ("val", "valid", "validation", "test")


def hold_out(names: Sequence[str], kinds: Sequence[object] | None = None) -> np.ndarray:
    """Mark whole clips if there are enough, or else contiguous blocks of each. `names` are in natural order.

    Whole clips are not taken if training would be left with none of some kind, such as frames without a target.
    """
    clips = defaultdict(list)
    for index, name in enumerate(names):
        clips[clip_of(name)].append(index)
    held = np.zeros(len(names), bool)
    groups = list(clips.values())
    if len(groups) >= ENOUGH_CLIPS:
        count = max(1, round(SHARE * len(groups)))
        for run in np.array_split(np.arange(len(groups)), count) if len(groups) * 2 <= len(names) else []:
            held[groups[run[len(run) // 2]]] = True
        kept_kinds = kinds is None or set(kinds) == {kind for kind, out in zip(kinds, held, strict=True) if not out}
        if 0 < held.mean() <= 2.5 * SHARE and kept_kinds:
            return held
        held[:] = False
    for group in groups if len(groups) * 4 <= len(names) else [list(range(len(names)))]:
        for stretch in np.array_split(group, min(3, 1 + len(group) // 100)):
            held[_block(stretch.tolist(), kinds)] = True
    held[-1] |= len(names) > 1 and not held.any()
    return held


def _block(stretch: list[int], kinds: Sequence[object] | None) -> list[int]:
    """The latest block that leaves training every kind, and itself shows as many as it can."""
    size = round(SHARE * len(stretch))
    ours = [kinds[index] if kinds else None for index in stretch]

    def variety(start: int) -> tuple[int, int]:
        return len({*ours[:start], *ours[start + size :]}), len(set(ours[start : start + size]))

    start = max(range(len(stretch) - size, -1, -max(1, size // 8)), key=variety)
    return stretch[start : start + size]


def warn_of_copies(train: Sequence[tuple[str, str]], val: Sequence[tuple[str, str]]) -> None:
    """Given each item's name and digest, name the validation items that are also trained on."""
    seen = {digest for _, digest in train}
    if copies := [name for name, digest in val if digest in seen]:
        say(f"{len(copies)} of {len(val)} validation items are also trained on, which flatters scores: {some(copies)}")


def clip_of(name: str) -> str:
    """`day1/clip07_0014.jpg` is in the clip `day1/clip07`, and `shift.mp4#120` in `shift.mp4`."""
    video, is_frame, _ = name.rpartition("#")
    if is_frame:
        return video
    path = PurePosixPath(name)
    stem = re.sub(r"_[a-z]+\.rf\.[0-9a-f]+$", "", path.stem)  # Roboflow's mark on each copy of an image.
    return str(path.parent / re.sub(r"[\W_]*[0-9]+\W*$", "", stem))
