"""What a config trains with. The trainer is built from these, and so can a loop of your own be."""

import dataclasses
import functools
import os
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import optax
from ml_collections import ConfigDict

from laser_jax.models import saved
from laser_jax.models.modules import Variables
from laser_jax.training import feed, optimizers, transfer
from laser_jax.training.task import Batch, LossTerms, Trainable


@dataclasses.dataclass(frozen=True)
class Parts:
    task: Trainable
    config: ConfigDict
    start: Variables | None = None  # The model that `config.init` names.

    @property
    def model(self) -> nn.Module:
        return self.task.net

    @functools.cached_property
    def dataset(self) -> Any:
        """A `tf.data.Dataset` with a dict of arrays for each of `num_steps` steps. It is the same at every pass."""
        return feed.dataset(feed.batch_maker(self.task.sampler), range(self.config.num_steps))

    @functools.cached_property
    def optimizer(self) -> optax.GradientTransformationExtraArgs:
        return optimizers.build(self.config.optimizer, self.config.num_steps)

    def init(self, key: jax.Array) -> Variables:
        """Random variables, with whatever fits of `config.init` in their place."""
        variables = self.task.init(key)
        return variables if self.start is None else transfer.taken(self.start, variables)

    def save(self, variables: Variables, path: str | os.PathLike[str]) -> None:
        """Write an `.npz` model, which `load` and `--model` take. A beam or a spot is calibrated first."""
        saved.write_npz(saved.Saved(self.task.card, self.task.finish(variables)), Path(path))

    def loss(self, variables: Variables, batch: Batch, key: jax.Array) -> tuple[LossTerms, Variables]:
        """The named terms, whose sum is minimised, and the statistics that the forward pass changed."""
        # Left alone, a TPU rounds float32 to bfloat16, which can't tell 256 levels apart. Layers opt in by their dtype.
        with jax.default_matmul_precision("highest"):
            return self.task.loss(variables, batch, key)
