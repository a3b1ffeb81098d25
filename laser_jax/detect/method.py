"""What differs between the ways to detect, which `config.method` names."""

import abc
from collections.abc import Mapping
from typing import ClassVar

import flax.linen as nn
import jax
from ml_collections import ConfigDict

from laser_jax.detect.card import DetectorCard
from laser_jax.detect.data.frames import Frame
from laser_jax.detect.predictor import Detector
from laser_jax.models.modules import Variables
from laser_jax.training.task import Batch, LossTerms, Sampler


class Method(abc.ABC):
    """One config's net, its batches and its loss. `DetectionTask` has the rest, which is the same for every method."""

    detector: ClassVar[type[Detector]]
    models: ClassVar[Mapping[str, type[nn.Module]]]  # The built-in nets, by name.
    extra_model_keys: ClassVar[frozenset[str]] = frozenset()  # Those of `config.model` that are no fields of the net.
    net: nn.Module

    @abc.abstractmethod
    def __init__(self, config: ConfigDict, card: DetectorCard) -> None: ...

    @abc.abstractmethod
    def prepare(self, train: list[Frame], val: list[Frame]) -> Sampler:
        """Check the cropped frames, and give the batches."""

    @abc.abstractmethod
    def init(self, key: jax.Array) -> Variables: ...

    @abc.abstractmethod
    def loss(self, variables: Variables, batch: Batch, key: jax.Array) -> tuple[LossTerms, Variables]: ...

    def finish(self, variables: Variables, real: list[Frame], rendered: list[Frame]) -> Variables:
        """Fit whatever is fitted once, on these training frames."""
        return variables
