"""What a task hands over so that its model can be converted to ONNX or TFLite."""

import dataclasses
from collections.abc import Callable, Mapping

import jax
import numpy as np


@dataclasses.dataclass(frozen=True)
class Exportable:
    """All of prediction for 8-bit frames of one shape, with a trial that the converted model must pass."""

    function: Callable[[jax.Array], Mapping[str, jax.Array]]  # From a frame to the outputs, by name.
    frame: np.ndarray
    expected: Mapping[str, np.ndarray]  # What the model gives for `frame`.
    tolerances: Mapping[str, float]  # How far each output that is compared may be off.
    metadata: Mapping[str, str] = dataclasses.field(default_factory=dict)  # For a program that has only the file.
