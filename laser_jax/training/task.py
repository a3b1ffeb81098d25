"""What the trainer needs to know of a job."""

import abc
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from jaxtyping import Array, Float, Int, Shaped
from ml_collections import ConfigDict

from laser_jax.models.card import Card
from laser_jax.models.modules import Variables
from laser_jax.training.membership import Membership

Batch = dict[str, Any]  # Arrays by name, each with a row for each example.
Scores = dict[str, Any]
LossTerms = dict[str, Float[Array, ""]]  # Each already weighted: the trainer minimises their sum.
WORDS_FOR_FAULTS = ("error", "loss", "miss", "false", "brier")


@dataclasses.dataclass(frozen=True)
class Plan:
    """Which windows make one batch. A window may overhang its record, and is zero there."""

    records: Int[np.ndarray, " batch"]
    corners: Int[np.ndarray, "batch 2"]  # Row and column of each window's first pixel.
    labels: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class Sampler:
    """Training data as windows of images. `plan` is a pure function of the step, so no iterator needs saving."""

    plan: Callable[[int], Plan]
    load: Callable[[int], Shaped[np.ndarray, "height width channels"]]
    window: tuple[int, int]
    record_bytes: Sequence[int]
    cached_records: int  # How many decoded records `plan` expects to find at hand.
    # From windows, in numpy or JAX, to the arrays that join the plan's labels in a batch.
    arrays: Callable[[Any], Batch] = lambda windows: {"pixels": windows}
    # A random change to one window, on the host, as a pure function of the step and its row in the batch.
    degrade: Callable[[np.ndarray, int, int], np.ndarray] | None = None


@dataclasses.dataclass(frozen=True)
class Evaluation:
    scores: Scores
    illustrate: Callable[[], list[str]]  # Sections for the report. They are slow to draw, so only on request.
    rows: Sequence[Scores] = ()  # One for each item, which starts with its "name".
    # The scores of the items with these indices, for the bootstrap. Without it, a score is the mean of its column.
    rescore: Callable[[Sequence[int]], Scores] | None = None

    def noting(self, caveats: Scores) -> "Evaluation":
        return dataclasses.replace(self, scores=self.scores | caveats)


class Trainable(abc.ABC):
    """A model, its loss, its data and its scores. `laser_jax.tasks.Task` adds what the other verbs need."""

    card: Card
    net: nn.Module
    data_identity: dict[str, Any]  # Changes with the data's content, and not with its location.
    membership: Membership  # The names of the training and validation items.
    sampler: Sampler

    @abc.abstractmethod
    def init(self, key: jax.Array) -> Variables: ...

    @abc.abstractmethod
    def loss(self, variables: Variables, batch: Batch, key: jax.Array) -> tuple[LossTerms, Variables]:
        """The batch's loss as named terms, and the collections that the forward pass changed."""

    @abc.abstractmethod
    def evaluate(self, variables: Variables) -> Evaluation:
        """The final scores on the validation set."""

    def validate(self, variables: Variables) -> Scores:
        """Scores for the curves, while training goes on."""
        return self.evaluate(variables).scores

    def finish(self, variables: Variables) -> Variables:
        """Fit whatever is fitted once, after the last step."""
        return variables

    @abc.abstractmethod
    def validation_set(self, path: str, config: ConfigDict, variables: Variables) -> Callable[[Variables], Scores]:
        """Read one of `data.eval_sets`, and give a function that scores on it. `variables` are any that fit."""

    def lower_is_better(self, score: str) -> bool:
        """Which way `keep_best` ranks this score."""
        return any(word in score for word in WORDS_FOR_FAULTS)


def numbers(scores: Scores) -> dict[str, float]:
    """The measurements among the scores, without the counts and the notes."""
    return {name: value for name, value in scores.items() if isinstance(value, float)}
