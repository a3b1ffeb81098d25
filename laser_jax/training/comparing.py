"""Runs side by side. Those that differ only in their seed are repeats of one experiment."""

import dataclasses
import json
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from laser_jax import defaults
from laser_jax.media import files
from laser_jax.runs import metrics
from laser_jax.runs.folder import RunFolder, flatten
from laser_jax.training.task import numbers

STARTED_FROM = "started from"
DIGEST_LENGTH = 8  # Enough characters to tell runs apart in a table.
# Of what a config only names. A digest is shown where it alone tells two experiments apart.
DIGESTS = ("digest of the data", "digest of init", "digest of the code")


@dataclasses.dataclass(frozen=True)
class Run:
    name: str
    seed: int
    recipe: dict[str, Any]  # The settings and digests that decide the result, besides the seed.
    validation_data: str  # A digest.
    scores: dict[str, float] | None  # None until the run has finished.
    metrics: list[dict[str, Any]]
    parameters: int | None

    @property
    def training_s(self) -> float:
        """By its log, which leaves out validation."""
        timed = [row for row in self.metrics if row.get("steps_per_s")]
        starts = [0, *(row["step"] for row in timed)]
        return sum((row["step"] - start) / row["steps_per_s"] for row, start in zip(timed, starts, strict=False))

    @classmethod
    def read(cls, folder: RunFolder) -> "Run":
        config, data, origin = flatten(folder.config().to_dict()), folder.description()["data"], folder.origin()
        recipe = {
            key: value for key, value in config.items() if _decides_the_result(key) and key not in origin.unread_keys
        }
        init = recipe.pop("init")
        recipe[STARTED_FROM] = origin.started_from or {"": "random weights", "auto": "auto, not recorded"}.get(
            init, init
        )
        contents = data, origin.init, (origin.model_source, origin.recipe_source)
        recipe |= {name: _digest(content) for name, content in zip(DIGESTS, contents, strict=True)}
        validation_data = _digest({key: value for key, value in data.items() if key.startswith("validation")})
        scores = numbers(folder.read("scores.json")) if (folder.path / "scores.json").exists() else None
        return cls(
            folder.name,
            config["seed"],
            recipe,
            validation_data,
            scores,
            metrics.read(folder),
            folder.description().get("parameters"),
        )


@dataclasses.dataclass(frozen=True)
class Experiment:
    runs: list[Run]

    @property
    def recipe(self) -> dict[str, Any]:
        return self.runs[0].recipe

    @property
    def finished(self) -> list[Run]:
        return [run for run in self.runs if run.scores is not None]

    def mean_and_spread(self, score: str) -> tuple[float | None, float | None]:
        """Over the finished runs. The spread is the sample standard deviation, which takes two."""
        values = [run.scores[score] for run in self.runs if run.scores and score in run.scores]
        return statistics.fmean(values) if values else None, statistics.stdev(values) if len(values) > 1 else None


def grouped(runs: Sequence[Run]) -> list[Experiment]:
    """Where the data lies does not matter, as its digest says whether it is the same."""
    groups: dict[str, list[Run]] = {}
    for run in runs:
        essentials = {key: value for key, value in run.recipe.items() if key not in defaults.LOCATIONS}
        groups.setdefault(json.dumps(essentials, sort_keys=True), []).append(run)
    return [Experiment(members) for members in groups.values()]


def differing_keys(experiments: Sequence[Experiment]) -> list[str]:
    recipes = [experiment.recipe for experiment in experiments]
    settings = sorted({key for recipe in recipes for key in recipe} - set(DIGESTS))
    keys = [key for key in settings if _variety(recipes, [key]) > 1]
    for digest in DIGESTS:
        if _variety(recipes, [*keys, digest]) > _variety(recipes, keys):
            keys.append(digest)
    return keys


def score_names(runs: Sequence[Run]) -> list[str]:
    return list(dict.fromkeys(name for run in runs for name in run.scores or {}))


def caveats(experiments: Sequence[Experiment]) -> list[str]:
    runs = [run for experiment in experiments for run in experiment.runs]
    found = [f"{run.name} is unfinished, so it has curves but no scores." for run in runs if run.scores is None]
    if len({run.validation_data for run in runs}) > 1:
        found.append("These runs were scored on different data. To rank them, eval each on one set.")
    if len({run.recipe[STARTED_FROM] for run in runs}) > 1:
        found.append("These runs started from different weights. To compare nets fairly, train each with init=''.")
    for experiment in experiments:
        for score in score_names(experiment.runs):
            if lacking := [run.name for run in experiment.finished if score not in (run.scores or {})]:
                found.append(f"The mean of {score} leaves out {', '.join(lacking)}, which has none.")
        if len({run.seed for run in experiment.finished}) < len(experiment.finished):
            names = ", ".join(run.name for run in experiment.finished)
            found.append(f"Some of {names} share a seed, so their spread is too small.")
    return found


def _decides_the_result(key: str) -> bool:
    return key == "num_steps" or not (key == "seed" or defaults.is_free_on_resume(key))


def _variety(recipes: Sequence[Mapping[str, Any]], keys: Sequence[str]) -> int:
    """How many different combinations of values these keys have."""
    return len({json.dumps([recipe.get(key) for key in keys]) for recipe in recipes})


def _digest(content: Any) -> str:
    return files.combined_digest([json.dumps(content, sort_keys=True)])[:DIGEST_LENGTH]
