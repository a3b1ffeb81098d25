"""Training the heat-map detector: both stages at once on windows, and then the weighing of their evidence."""

import dataclasses
import functools
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from laser_jax.detect.card import DetectorCard
from laser_jax.detect.data import augment, configured, windows
from laser_jax.detect.data.frames import Frame
from laser_jax.detect.method import Method
from laser_jax.detect.model import grey, nets, scanning
from laser_jax.detect.model.heatmaps import HeatMapNet
from laser_jax.detect.model.predictor import HeatMapDetector, bundled_reader
from laser_jax.media.images import Rgb
from laser_jax.messages import UserError, choose, say
from laser_jax.models import modules, saved
from laser_jax.models.modules import Variables
from laser_jax.training import devices
from laser_jax.training.sampling import spread
from laser_jax.training.task import Batch, LossTerms, Sampler


class HeatMaps(Method):
    detector = HeatMapDetector
    models = nets.MODELS
    net: HeatMapNet

    def __init__(self, config: ConfigDict, card: DetectorCard) -> None:
        self._config, self._card = config, card
        self.net = HeatMapNet.from_card(card, devices.compute_dtype(config.dtype))
        self._target, self._flips = self.net.target, config.augment.flips
        choose(dict.fromkeys(augment.FLIPS), self._flips, "augment.flips")
        if config.data.window % scanning.BLOCK:
            raise UserError(f"data.window is {config.data.window}. Make it a multiple of {scanning.BLOCK}.")

    def prepare(self, train: list[Frame], val: list[Frame]) -> Sampler:
        config, target = self._config, self._target
        if all(frame.truth.present for frame in train) and target.initial_calibration() is not None:
            say(f"Every training frame has a {target.name}, so presence is not calibrated.")
        if self._flips == "auto":
            self._flips = target.safe_flips([frame.truth for frame in train])
        rehearsed = configured.rehearsed_frames(config, train)  # Their beams lean both ways, so they choose no flips.
        searched = [self._as_searched(frame) for frame in train + rehearsed]
        settings = config.data.window, config.batch_size, config.seed, config.data.pool_mb
        return windows.around_targets(searched, target, *settings)

    def init(self, key: jax.Array) -> Variables:
        """A reader suits any backbone. So unless `init` is empty, it starts as the bundled one, if `init` has none."""
        variables = self.net.initial_variables(key)
        if self._config.init and self.net.has_reader:
            variables["params"] = variables["params"] | bundled_reader(self._target)
        return variables

    def loss(self, variables: Variables, batch: Batch, key: jax.Array) -> tuple[LossTerms, Variables]:
        augment_key, dropout_key, loss_key, reader_key = jax.random.split(key, 4)
        settings = self._config.augment
        run: Any = functools.partial(self.net.apply, variables)
        batch = augment.augment(batch, augment_key, self._flips, settings.light, settings.zoom)
        maps, changed = modules.apply_in_training(self.net, variables, dropout_key, batch["pixels"])
        terms = self._target.loss(maps, batch, loss_key, functools.partial(run, method=HeatMapNet.close_up))
        if self.net.has_reader:
            terms |= self._target.reader_loss(maps, batch, reader_key, functools.partial(run, method=HeatMapNet.read))
        return terms, changed

    def finish(self, variables: Variables, real: list[Frame], rendered: list[Frame]) -> Variables:
        """Calibrate on training frames, real ones first."""
        if "calibration" not in variables:
            return variables
        count = self._config.calibration_frames
        sample = spread(real, count // 2 if rendered else count)
        sample += spread(rendered, count - len(sample))
        detector = HeatMapDetector(saved.Saved(dataclasses.replace(self._card, crop=None).as_card(), variables))

        def examine(frame: Frame) -> np.ndarray:
            return self._target.calibration_table(detector.scan(frame.read()), frame.truth)

        tables = devices.map_across_hosts(examine, sample, "Calibrating")
        weights = self._target.calibrate(tables, [frame.truth for frame in sample])
        return variables | {"calibration": {"weights": weights}}

    def _as_searched(self, frame: Frame) -> Frame:
        """The frame as the nets that look closely will see it in prediction."""
        factor = self._target.search_factor((frame.width, frame.height), self._card.search_megapixels)

        def read() -> Rgb:
            pixels = grey.with_grey_marked(frame.read()) if self._card.mark_grey else frame.read()
            return scanning.reduced(pixels, factor)

        truth = frame.truth if factor == 1 else frame.truth.scaled(1 / factor)
        return dataclasses.replace(
            frame, width=frame.width // factor, height=frame.height // factor, truth=truth, read=read
        )
