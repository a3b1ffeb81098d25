"""Which items a run trained on and which it validated on, kept in its `split.json`."""

import dataclasses
import json
from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from laser_jax.messages import UserError, say, some
from laser_jax.runs.folder import SPLIT, RunFolder

FORMAT_VERSION = 1


class Item(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def digest(self) -> str: ...


Caveats = dict[str, int | str]  # Entries for the scores, which reports show beside them.
Entry = tuple[str, str]  # An item's name and digest.
type FindCopies[T] = Callable[[list[T], list[T]], dict[str, str]]  # From training and validation items to `copies`.


@dataclasses.dataclass(frozen=True)
class Membership:
    train: list[Entry]
    val: list[Entry]
    copies: dict[str, str]  # The names of validation items that have a near copy in training, with that copy's.

    @classmethod
    def of[T: Item](cls, train: list[T], val: list[T], near_copies: dict[str, str]) -> "Membership":
        trained = {item.digest: item.name for item in train}
        exact = {item.name: trained[item.digest] for item in val if item.digest in trained}
        return cls(_entries(train), _entries(val), near_copies | exact)

    @classmethod
    def for_training[T: Item](
        cls, train: list[T], val: list[T], find_copies: FindCopies[T] | None, earlier: "EarlierSplit | None"
    ) -> "Membership":
        """Copies are looked for once in a run's life, and not at all without `find_copies`. Any found are said."""
        membership = cls.of(train, val, {})
        stored = earlier and earlier.stored
        if stored and (stored.train, stored.val) == (membership.train, membership.val):
            membership = stored
        elif find_copies:
            membership = cls.of(train, val, find_copies(train, val))
        if membership.copies:
            say(f"Validation items with a near copy in training, which flatters scores: {membership.describe_copies()}")
        return membership

    def write(self, run: RunFolder) -> None:
        run.write(SPLIT, json.dumps({"format_version": FORMAT_VERSION, **vars(self)}) + "\n")

    def caveats(self) -> Caveats:
        """What must stand beside scores on the validation items."""
        if not self.copies:
            return {}
        return {
            "near_copies": len(self.copies),
            "warning": f"Near copies of training items flatter these scores. Of the {len(self.val)} validation items, "
            f"they are {self.describe_copies()}. Validate on another recording, through data.eval_path.",
        }

    def describe_copies(self) -> str:
        pairs = [f"{name} ~ {copy}" for name, copy in self.copies.items()]
        return f"{len(pairs)} ({some(pairs)})" if pairs else "0"


class EarlierSplit:
    """How an existing run split its data. One that does not list its items is split as a new run is."""

    def __init__(self, run: RunFolder) -> None:
        self.run = run
        self.stored = _read(run) if (run.path / SPLIT).exists() else None

    def held_out(self, names: Sequence[str]) -> np.ndarray | None:
        """Which of these items the run held out, if their names can tell."""
        if self.stored is None:
            return None
        val = {name for name, _ in self.stored.val}
        were_renamed = len(names) == len(self.stored.train) + len(self.stored.val) and not val <= set(names)
        return None if were_renamed else np.array([name in val for name in names], bool)

    def recall[T: Item](
        self, split: str, train: list[T], val: list[T], find_copies: FindCopies[T]
    ) -> tuple[list[T], Caveats]:
        """The run's own items of `train`, `val` or `all`, as found in today's data, and caveats for their scores."""
        stored = self.stored or Membership.of(train, val, find_copies(train, val))
        entries = {"train": stored.train, "val": stored.val, "all": stored.train + stored.val}[split]
        if not entries:
            raise UserError(f"{self.run.name} has no {split} split of its own. Give labelled data with --input.")
        by_entry = dict(zip(_entries(train + val), train + val, strict=True))
        by_digest = {item.digest: item for item in train + val}  # Finds an item that was renamed.
        found = [by_entry.get(entry) or by_digest.get(entry[1]) for entry in entries]
        items = [item for item in found if item is not None]
        if not items:
            raise UserError(
                f"None of the {split} items of {self.run.name} is left in its data. Give data with --input."
            )

        caveats = stored.caveats() if split == "val" else {}
        if self.stored is None:
            caveats["unlisted"] = "The run does not list its items, so today's split of its data is scored."
        if gone := [name for (name, _), item in zip(entries, found, strict=True) if item is None]:
            caveats["missing"] = f"{len(gone)} of the run's {len(entries)} items are gone or changed: {some(gone)}"
        known = {digest for _, digest in stored.train + stored.val}
        if added := [item.name for item in train + val if item.digest not in known]:
            say(f"{len(added)} items are new since training, and are not scored ({some(added)}). --input scores them.")
        return items, caveats

    def overlap(self, items: Sequence[Item]) -> Caveats:
        """A caveat for scores on other data, if the run trained on some of it."""
        trained = {digest for _, digest in self.stored.train} if self.stored else set()
        if names := [item.name for item in items if item.digest in trained]:
            return {"warning": f"{len(names)} of these {len(items)} items were trained on: {some(names)}"}
        return {}


def _entries(items: Sequence[Item]) -> list[Entry]:
    return [(item.name, item.digest) for item in items]


def _read(run: RunFolder) -> Membership:
    content = run.read(SPLIT)
    try:
        if content["format_version"] != FORMAT_VERSION:
            raise UserError(f"{run.path / SPLIT} is in a newer format than this laser_jax reads. Upgrade it.")
        train, val = ([(str(name), str(digest)) for name, digest in content[split]] for split in ("train", "val"))
        return Membership(train, val, dict(content["copies"]))
    except (KeyError, TypeError, ValueError) as error:
        raise UserError(f"{run.path / SPLIT} is damaged ({error!r}). Restore it from a copy.") from None
