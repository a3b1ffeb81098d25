"""The original detector, loaded."""

from collections.abc import Sequence

import jax
import numpy as np

from laser_jax.detect.arrays import AnyArray
from laser_jax.detect.detection import Detection
from laser_jax.detect.original.net import RegressionDetector
from laser_jax.detect.predictor import Detector, Picture
from laser_jax.detect.programs import Apply
from laser_jax.detect.targets.base import Outputs
from laser_jax.messages import UserError
from laser_jax.models.modules import Variables
from laser_jax.models.saved import Saved


class OriginalDetector(Detector):
    def __init__(self, saved: Saved, crop: Sequence[int | str] | None = None, threshold: float | None = None) -> None:
        super().__init__(saved, crop, threshold)
        self.model = RegressionDetector.from_card(self.card)

    def against(self, laser_off: Picture) -> Detector:
        raise UserError("The original detector has no maps, so it can't use a frame without the laser.")

    def initial_variables(self) -> Variables:
        return self.model.initial_variables(jax.random.key(0))

    def _detect(self, pixels: np.ndarray) -> Detection:
        return self.target.detection(self._decode(pixels, self._compiled), pixels, self.threshold)

    def _decode(self, pixels: AnyArray, apply: Apply) -> Outputs:
        self.model.check_size(pixels.shape[1], pixels.shape[0])
        outputs = apply(self.model, RegressionDetector.locate, self.variables, pixels)
        return jax.device_get(outputs) if isinstance(pixels, np.ndarray) else outputs
