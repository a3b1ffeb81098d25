"""Training the original detector, which reads whole frames of one size just as they are."""

import jax
from ml_collections import ConfigDict

from laser_jax import defaults
from laser_jax.detect.card import DetectorCard
from laser_jax.detect.data import windows
from laser_jax.detect.data.configured import target_of
from laser_jax.detect.data.frames import Frame
from laser_jax.detect.method import Method
from laser_jax.detect.original.net import MODELS, RegressionDetector
from laser_jax.detect.original.predictor import OriginalDetector
from laser_jax.messages import UserError
from laser_jax.models import modules
from laser_jax.models.modules import Variables
from laser_jax.training import devices
from laser_jax.training.task import Batch, LossTerms, Sampler

IDLE_KEYS = ("augment.flips", "augment.light", "augment.zoom", "calibration_frames", "data.window", "search_megapixels")


class Regression(Method):
    detector = OriginalDetector
    models = MODELS
    net: RegressionDetector
    extra_model_keys = frozenset({"size"})

    def __init__(self, config: ConfigDict, card: DetectorCard) -> None:
        self._config = config
        self.net = RegressionDetector.from_card(card, devices.compute_dtype(config.dtype))
        for key in IDLE_KEYS:
            if config[key] != defaults.detection()[key]:
                raise UserError(f"{key} does nothing for the original detector, which reads whole frames. Unset it.")

    def prepare(self, train: list[Frame], val: list[Frame]) -> Sampler:
        for frame in train + val:
            try:
                self.net.check_size(frame.width, frame.height)
            except UserError as error:
                raise UserError(f"{frame.name}: {error}") from None
        config = self._config
        return windows.whole_frames(train, target_of(config), config.batch_size, config.seed, config.data.pool_mb)

    def init(self, key: jax.Array) -> Variables:
        return self.net.initial_variables(key)

    def loss(self, variables: Variables, batch: Batch, key: jax.Array) -> tuple[LossTerms, Variables]:
        loss, changed = modules.apply_in_training(self.net, variables, key, batch)
        return {"squared_error": loss}, changed
