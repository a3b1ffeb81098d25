"""One object for each task. It answers every verb, so nothing above it asks which task it has."""

import abc
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Protocol

import numpy as np
from ml_collections import ConfigDict

from laser_jax.media import outputs
from laser_jax.media.inputs import Source
from laser_jax.messages import UserError
from laser_jax.models import modules
from laser_jax.models.exportable import Exportable
from laser_jax.models.modules import Variables
from laser_jax.models.saved import Saved
from laser_jax.report.sheets import Findings
from laser_jax.training.evaluating import Scoring
from laser_jax.training.membership import EarlierSplit
from laser_jax.training.task import Batch, Scores, Trainable


class Predictor(Protocol):
    """A loaded model."""

    saved: Saved

    def __call__(self, image: np.ndarray) -> Any: ...

    def initial_variables(self) -> Variables:
        """What the card calls for. Only their shapes are used, to refuse weights that don't fit."""


class Task(Trainable):
    """An instance is one config's training. The class methods need no training data."""

    predicts_on: ClassVar[str] = "IMAGES"  # Stands for `--input` in the command that is suggested after training.
    # The further keyword arguments of these methods. A user who gives another is told that the task has no use for it.
    load_options: ClassVar[Collection[str]] = ()
    predict_options: ClassVar[Collection[str]] = ()
    scoring_of_options: ClassVar[Collection[str]] = ()
    reads_h5: ClassVar[bool] = False  # If so, `scoring` and the file readers take `h5_order`.
    # Model files of the task's own, by their endings.
    file_readers: ClassVar[Mapping[str, Callable[..., Saved]]] = {}
    file_writers: ClassVar[Mapping[str, Callable[[Any, Path], None]]] = {}

    @abc.abstractmethod
    def __init__(self, config: ConfigDict, earlier: EarlierSplit | None = None) -> None:
        """Read the data. A resumed run gives the split that it made `earlier`."""

    @classmethod
    def for_own_batches(cls, config: ConfigDict, earlier: EarlierSplit | None, first: Batch) -> "Task":
        """The task for training on a user's dataset, of which this is the first batch."""
        return cls(config, earlier)

    def validation_set(self, path: str, config: ConfigDict, variables: Variables) -> Callable[[Variables], Scores]:
        encoding, h5_options = config.data.get("encoding", "utf-8"), self.h5_options(config.data.get("h5_order"))

        def scoring(variables: Variables) -> Scoring[Any]:
            return self.scoring(self.load(Saved(self.card, variables)), encoding, **h5_options)

        items = scoring(variables).read(path, "val")
        return lambda variables: scoring(variables).score(items).scores

    @classmethod
    def h5_options(cls, h5_order: str) -> dict[str, str]:
        return {"h5_order": h5_order} if cls.reads_h5 else {}

    @classmethod
    def bundled_model(cls, config: ConfigDict) -> str:
        """The name of the bundled model that `init=auto` means, if there is one."""
        return ""

    @classmethod
    def model_fields(cls, config: ConfigDict) -> set[str]:
        """The keys of `config.model` that have an effect."""
        return modules.fields(modules.find({}, config.model.name))

    @classmethod
    @abc.abstractmethod
    def load(cls, saved: Saved) -> Predictor: ...

    @classmethod
    def scoring(cls, model: Any, encoding: str) -> Scoring[Any]:
        """How `eval` reads labelled data, and scores a loaded model on it."""
        raise cls._lacks("scoring", "eval")

    @classmethod
    def scoring_of(cls, function: Callable[[np.ndarray], Any], config: ConfigDict) -> Scoring[Any]:
        """The same for any function of an image. The config says what it is meant to do."""
        raise cls._lacks("scoring_of", "scoring a plain function")

    @classmethod
    def check(cls, config: ConfigDict) -> Findings:
        raise cls._lacks("check", "check")

    @classmethod
    def predict(cls, model: Any, sources: Sequence[Source], folder: outputs.Folder) -> list[str]:
        """Write the results for each file, and return the faults of those that failed."""
        raise cls._lacks("predict", "predict")

    @classmethod
    def exportable(cls, model: Any, shape: tuple[int, int, int]) -> Exportable:
        """Prediction as one JAX function of an 8-bit frame of this height, width and channels."""
        raise cls._lacks("exportable", "ONNX or TFLite")

    @classmethod
    def _lacks(cls, method: str, purpose: str) -> UserError:
        return UserError(f"The task {cls.__name__} has no method {method}, which {purpose} needs.")
