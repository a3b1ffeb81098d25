"""What the trainer needs to know of a job."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import jax
import numpy as np
from jaxtyping import Array, Float, Int, Shaped

from laser_jax.training.membership import Membership

Variables = dict[str, Any]  # A linen module's collections: "params", and others such as "batch_stats".
Batch = dict[str, Any]  # "pixels", the windows, beside the labels of their Plan.
Scores = dict[str, Any]
LossTerms = dict[str, Float[Array, ""]]  # Each already weighted: the trainer minimises their sum.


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


@dataclasses.dataclass(frozen=True)
class Evaluation:
    scores: Scores
    illustrate: Callable[[], list[str]]  # Sections for the report. They are slow to draw, so only on request.

    def noting(self, caveats: Scores) -> "Evaluation":
        return dataclasses.replace(self, scores=self.scores | caveats)


class Task(Protocol):
    """A model, its loss, its data and its scores."""

    card: dict[str, Any]  # All that prediction needs besides the weights, as JSON.
    data_identity: dict[str, Any]  # Changes with the data's content, and not with its location.
    membership: Membership  # The names of the training and validation items.
    sampler: Sampler

    def init(self, key: jax.Array) -> Variables: ...

    def loss(self, variables: Variables, batch: Batch, key: jax.Array) -> tuple[LossTerms, Variables]:
        """The batch's loss as named terms, and the collections that the forward pass changed."""

    def finish(self, variables: Variables) -> Variables:
        """Fit whatever is fitted once, after the last step."""

    def validate(self, variables: Variables) -> Scores:
        """Scores for the curves, while training goes on."""

    def evaluate(self, variables: Variables) -> Evaluation:
        """The final scores on the validation set."""
