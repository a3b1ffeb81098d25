"""How far a score would move on another sample of the same data: Efron's percentile bootstrap, over the items."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from laser_jax.training.task import Evaluation, Scores, numbers

TAIL = 0.025  # On each side, so the intervals hold 95%.
MOST_RESAMPLES, FEWEST_RESAMPLES = 1000, 200
MOST_DRAWS = 1_000_000  # Large sets get fewer resamples, to stay within seconds.


def with_intervals(evaluation: Evaluation) -> Evaluation:
    """Add "intervals" to the scores: for each, its lower and upper end. The same scores give the same intervals."""
    count = len(evaluation.rows)
    if count < 2:
        return evaluation
    rescore = evaluation.rescore or _column_means(evaluation)
    rng = np.random.default_rng(0)
    resample_count = np.clip(MOST_DRAWS // count, FEWEST_RESAMPLES, MOST_RESAMPLES)
    resamples = [rescore(rng.integers(count, size=count).tolist()) for _ in range(resample_count)]
    intervals = {}
    for name in numbers(evaluation.scores):
        if values := [scores[name] for scores in resamples if scores.get(name) is not None]:
            low, high = np.quantile(values, [TAIL, 1 - TAIL]).tolist()
            intervals[name] = _at_the_limits(evaluation.scores.get("counts", {}).get(name)) or [low, high]
    return evaluation.noting({"intervals": intervals})


def _at_the_limits(rate: dict[str, int] | None) -> list[float] | None:
    """Resampling no faults gives no faults, so a rate of 0 or 1 gets Clopper and Pearson's exact interval."""
    if rate is None or 0 < rate["count"] < rate["of"]:
        return None
    bound = TAIL ** (1 / rate["of"])
    return [bound, 1.0] if rate["count"] else [0.0, 1 - bound]


def _column_means(evaluation: Evaluation) -> Callable[[Sequence[int]], Scores]:
    """Rescores those scores that are the mean of their column. Of the others, nothing is known."""
    columns = {}
    for name, score in numbers(evaluation.scores).items():
        column = np.array([row.get(name) for row in evaluation.rows], float)
        mean = _mean(column)
        if mean is not None and np.isclose(mean, score):
            columns[name] = column
    return functools.partial(_means_at, columns)


def _means_at(columns: dict[str, np.ndarray], indices: Sequence[int]) -> Scores:
    return {name: _mean(column[indices]) for name, column in columns.items()}


def _mean(values: np.ndarray) -> float | None:
    known = values[np.isfinite(values)]
    return float(known.mean()) if len(known) else None
