"""Choosing the items that `eval` scores, for any task."""

import dataclasses
from collections.abc import Callable

from ml_collections import ConfigDict

from laser_jax import defaults
from laser_jax.messages import UserError, choose
from laser_jax.runs import splits
from laser_jax.runs.folder import RunFolder
from laser_jax.training.membership import EarlierSplit, FindCopies, Item
from laser_jax.training.task import Evaluation


@dataclasses.dataclass(frozen=True)
class Scoring[T: Item]:
    """How one model's task reads its data and scores it."""

    read_splits: Callable[[str, tuple[str, ...]], dict[str, list[T]]]  # A path's wanted splits, by `splits.roles`.
    read_run: Callable[[ConfigDict, EarlierSplit], tuple[list[T], list[T]]]  # A run's training and validation items.
    find_copies: FindCopies[T]
    score: Callable[[list[T]], Evaluation]
    built_in_data: str

    def read(self, path: str, split: str) -> list[T]:
        return [item for members in self.read_splits(path, splits.WANTED[split]).values() for item in members]


def evaluate[T: Item](scoring: Scoring[T], run: RunFolder | None, path: str | None, split: str) -> Evaluation:
    """Score a split of the data at `path`, or else of the run's own data. The model need not be a run."""
    wanted = choose(splits.WANTED, split, "The split")
    earlier = EarlierSplit(run) if run and run.exists() else None
    if path is not None:
        items = scoring.read(path, split)
        return scoring.score(items).noting(earlier.overlap(items) if earlier else {})
    if run is None:
        raise UserError("Give the labelled data to score on. Only a run's folder knows its own.")
    if earlier is None:
        raise UserError(f"{run.name} has no validation set of its own. Give labelled data with --input.")

    config = run.config()
    own_path = config.data.path or scoring.built_in_data
    uses_own_path = config.data.path or not defaults.training_sources(config)
    if split == "test":
        found = scoring.read_splits(own_path, wanted) if uses_own_path else {}
        if not (items := found.get("test") or found.get("val", [])):
            raise UserError(f"The data of {run.name} has no test split. Give test data with --input.")
        return scoring.score(items).noting(earlier.overlap(items))
    items, caveats = earlier.recall(split, *scoring.read_run(config, earlier), scoring.find_copies)
    if split == "all" and uses_own_path:
        seen = {item.digest for item in items}
        held = [members for role, members in scoring.read_splits(own_path, wanted).items() if role != "train"]
        items += [item for members in held for item in members if item.digest not in seen]
    return scoring.score(items).noting(caveats)
