"""The names of splits, and holding out validation data where the user gave none.

Neighbours in a video are near copies, so nothing is held out at random.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from pathlib import PurePosixPath

import numpy as np

from laser_jax.media import files
from laser_jax.messages import UserError

# Each split, with what folders and data sets call it.
NAMES = {"train": ("train", "training"), "val": ("val", "valid", "validation"), "test": ("test",)}
# What `eval --split` may be, and the splits that each stands for. None at all stands for every split.
WANTED = {"val": ("val",), "train": ("train",), "test": ("test",), "all": ()}

SHARE = 0.15  # Of the items, those that are held out.
ENOUGH_CLIPS = 5  # With fewer, one whole clip would be much more than that share.
MAX_CLIPS_SHARE = 2.5 * SHARE  # Whole clips are not held out if they are more than this of the data.
MIN_MEAN_CLIP_FOR_BLOCKS = 4  # Shorter clips have no block to spare, so they are taken together.
ITEMS_PER_BLOCK = 100  # A clip gives one more held-out block for this many items, to cover more of its time.
MAX_BLOCKS = 3
HASH_PREFIX = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}[-_]|[0-9a-f]{6,}[-_]", re.IGNORECASE)
ROBOFLOW_SUFFIX = re.compile(r"_[a-z]+\.rf\.[0-9a-f]+$")

Kinds = Sequence[object] | None  # Of each item, such as whether it has a target. Training must keep some of each.


def held_out_names(names: Iterable[str], numbered: bool = False) -> dict[str, str]:
    """Which of these folders or subsets is `val` and which is `test`, in that order. `numbered` allows `val2017`.

    A second name for one of them gets a key of its own, so that it is neither validated on nor trained on.
    """
    plain = {name: name.casefold().rstrip("0123456789") if numbered else name.casefold() for name in names}
    found: dict[str, str] = {}
    for split in ("val", "test"):
        for name in (name for choice in NAMES[split] for name in plain if plain[name] == choice):
            found[f"spare {name}" if split in found else split] = name
    return found


def subset_in(folders: Iterable[str]) -> str:
    """The first of these nested folders that is named as a held-out split is, if any is."""
    return next((name for name in folders if held_out_names([name])), "")


def roles(available: Collection[str], wanted: Collection[str], source: object) -> dict[str, str]:
    """The wanted splits, or else all that there are, each with the part it plays: `train`, `val` or `test`.

    `test` is validated on where there is no `val`.
    """
    parts = dict.fromkeys(available, "test") | {"train": "train", "val" if "val" in available else "test": "val"}
    chosen = [split for split in available if split in wanted or (parts[split] == "val" and "val" in wanted)]
    if "test" in wanted and not chosen and "val" in available:
        raise UserError(f"{source} has no test split. Use --split=val, or put the test data in a folder named test.")
    return {split: parts[split] for split in chosen or available}


def hold_out(names: Sequence[str], kinds: Kinds = None) -> np.ndarray:
    """Mark the items to validate on. `names` are in natural order."""
    plain = without_hashes(names)
    if plain == list(names):
        return _in_order(names, kinds)
    order = sorted(range(len(names)), key=lambda index: files.natural_order(plain[index]))
    held = np.zeros(len(names), bool)
    held[order] = _in_order([plain[i] for i in order], [kinds[i] for i in order] if kinds else None)
    return held


def _in_order(names: Sequence[str], kinds: Kinds = None) -> np.ndarray:
    """Mark whole clips if there are enough, or else contiguous blocks of each."""
    by_clip = defaultdict(list)
    for index, name in enumerate(names):
        by_clip[clip_of(name)].append(index)
    clips = list(by_clip.values())
    held = np.zeros(len(names), bool)
    if ENOUGH_CLIPS <= len(clips) <= len(names) / 2:
        for stretch in np.array_split(np.arange(len(clips)), max(1, round(SHARE * len(clips)))):
            held[clips[stretch[len(stretch) // 2]]] = True
        keeps_kinds = kinds is None or set(kinds) == {kind for kind, out in zip(kinds, held, strict=True) if not out}
        if held.mean() <= MAX_CLIPS_SHARE and keeps_kinds:
            return held
        held[:] = False
    if len(clips) * MIN_MEAN_CLIP_FOR_BLOCKS > len(names):
        clips = [list(range(len(names)))]
    for clip in clips:
        for stretch in np.array_split(clip, min(MAX_BLOCKS, 1 + len(clip) // ITEMS_PER_BLOCK)):
            held[_block(stretch.tolist(), kinds)] = True
    if len(names) > 1 and not held.any():
        held[-1] = True
    return held


def _block(stretch: list[int], kinds: Kinds) -> list[int]:
    """The latest block that leaves training every kind, and itself shows as many as it can."""
    size = round(SHARE * len(stretch))
    ours = [kinds[index] if kinds else None for index in stretch]

    def variety(start: int) -> tuple[int, int]:
        return len({*ours[:start], *ours[start + size :]}), len(set(ours[start : start + size]))

    start = max(range(len(stretch) - size, -1, -max(1, size // 8)), key=variety)
    return stretch[start : start + size]


def without_hashes(names: Sequence[str]) -> list[str]:
    """Label Studio saves `frame_0071.jpg` as `3fa85f64-frame_0071.jpg`, which hides its clip and its place there.

    A hash, unlike a date or a clip's own code, is on one file only, and most hashes have letters in them.
    """
    parts = [name.rpartition("/") for name in names]
    prefixes = [match[0] if (match := HASH_PREFIX.match(file)) else "" for _, _, file in parts]
    hashes = {prefix for prefix, count in Counter(prefixes).items() if prefix and count == 1}
    if sum(not prefix[:-1].isdigit() for prefix in hashes) <= len(hashes) / 2:
        return list(names)
    return [
        folder + slash + (file.removeprefix(prefix) if prefix in hashes else file)
        for (folder, slash, file), prefix in zip(parts, prefixes, strict=True)
    ]


def clip_of(name: str) -> str:
    """`day1/clip07_0014.jpg` is in the clip `day1/clip07`, and `shift.mp4#120` in `shift.mp4`."""
    video, is_frame, number = name.rpartition("#")
    if is_frame and number.isdecimal():
        return video
    path = PurePosixPath(name)
    return str(path.parent / re.sub(r"[\W_]*[0-9]+\W*$", "", ROBOFLOW_SUFFIX.sub("", path.stem)))
