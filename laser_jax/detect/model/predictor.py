"""The heat-map detector, loaded."""

import copy
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, UInt8

from laser_jax.detect.arrays import AnyArray
from laser_jax.detect.detection import Detection
from laser_jax.detect.model.heatmaps import HeatMapNet
from laser_jax.detect.model.scanning import Nets, Scan
from laser_jax.detect.predictor import Detector, Picture
from laser_jax.detect.programs import Apply
from laser_jax.detect.targets.base import Outputs, Target
from laser_jax.media import images
from laser_jax.media.images import Rgb
from laser_jax.messages import UserError
from laser_jax.models import saved
from laser_jax.models.modules import Variables


class HeatMapDetector(Detector):
    def __init__(
        self, saved: saved.Saved, crop: Sequence[int | str] | None = None, threshold: float | None = None
    ) -> None:
        super().__init__(saved, crop, threshold)
        self.model = HeatMapNet.from_card(self.card)
        if all(type(part).__module__.startswith("laser_jax.") for part in (self.target, self.model.backbone)):
            self._recipe = repr((self.card.target, self.card.target_settings, self.card.model, self.card.second_stage))
        self._laser_off_scan: Scan | None = None
        if self.target.measures_with_reader and not self.model.has_reader:
            params = self.variables["params"] | jax.device_put(bundled_reader(self.target))
            self.variables = self.variables | {"params": params}

    def against(self, laser_off: Picture) -> "HeatMapDetector":
        unlit = images.to_rgb(laser_off if isinstance(laser_off, np.ndarray) else images.read(Path(laser_off)))
        told = copy.copy(self)
        told.laser_off, told._laser_off_scan = None, None
        told.laser_off, told._laser_off_scan = unlit, told.scan(unlit)
        return told

    def initial_variables(self) -> Variables:
        return self.model.initial_variables(jax.random.key(0))

    def scan(self, frame: Rgb) -> Scan:
        """The nets' view of the frame's crop."""
        return self._scan(self._cropped(frame)[0], self._compiled)

    def _detect(self, pixels: np.ndarray) -> Detection:
        return self.target.detect(self._scan(pixels, self._compiled, self.threshold), self.threshold)

    def _decode(self, pixels: AnyArray, apply: Apply) -> Outputs:
        return self.target.decode(self._scan(pixels, apply))

    def _scan(self, pixels: AnyArray, apply: Apply, threshold: float | None = None) -> Scan:
        calibration = self.saved.variables.get("calibration")
        nets = Nets(
            maps=functools.partial(apply, self.model, _maps, self.variables),
            close_up=functools.partial(apply, self.model, _close_up, self.variables),
            read=functools.partial(apply, self.model, _read, self.variables),
            calibration=None if calibration is None else np.asarray(calibration["weights"]),
            reduction=self.model.reduction,
            has_reader=self.model.has_reader,
        )
        return Scan(pixels, nets, self.card, self.target.tiling, self._laser_off_scan, threshold)

    def _cropped(self, frame: AnyArray) -> tuple[AnyArray, np.ndarray]:
        if self.laser_off is not None and self.laser_off.shape != frame.shape:
            ours, theirs = (f"{each.shape[1]}×{each.shape[0]}" for each in (frame, self.laser_off))
            raise UserError(f"This frame is {ours}, and the one without the laser is {theirs}. They must match.")
        return super()._cropped(frame)


def bundled_reader(target: Target) -> Variables:
    """The weights of the reader that the bundled model for this kind of target has, by their name among a net's."""
    path = saved.bundled().get(target.name)
    params = saved.read_npz(path).variables["params"] if path else {}
    return {name: weights for name, weights in params.items() if name == "reader"}


def _maps(net: HeatMapNet, image: UInt8[Array, "height width 3"]) -> Array:
    return net.search(image[None].astype(jnp.float32) / 255, train=False)[0]


def _close_up(net: HeatMapNet, windows: Array) -> Array:
    return net.close_up(windows / 255)


def _read(net: HeatMapNet, pixels: Array, *inputs: Any, **fixed: Any) -> Any:
    return net.reader(pixels.astype(jnp.float32) / 255, *inputs, **fixed)
