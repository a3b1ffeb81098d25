"""A trained detector as a function from an image to a detection."""

import dataclasses
import functools
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, UInt8

from laser_jax import polylines
from laser_jax.detect import targets
from laser_jax.detect.arrays import AnyArray
from laser_jax.detect.card import DetectorCard
from laser_jax.detect.detection import Detection
from laser_jax.detect.geometry import Crop, Points
from laser_jax.detect.heatmaps import HeatMapNet
from laser_jax.detect.original import RegressionDetector
from laser_jax.detect.scanning import Nets, Scan
from laser_jax.detect.targets.base import Outputs
from laser_jax.media import images
from laser_jax.media.images import Rgb
from laser_jax.messages import UserError, choose, some
from laser_jax.models.modules import Variables
from laser_jax.models.saved import Saved

Net = HeatMapNet | RegressionDetector
METHODS: dict[str, type[Net]] = {"heatmaps": HeatMapNet, "regression": RegressionDetector}
Apply = Callable[[Net, Callable[..., Any], Variables, AnyArray], Any]


class Detector:
    """Call it with an RGB or grey array. Coordinates are in pixels of that whole array, whatever the crop.

    `laser_off` is the same view without the laser. Whatever passes for a laser there is not taken for one.
    """

    def __init__(
        self,
        saved: Saved,
        crop: Sequence[int | str] | None = None,
        threshold: float | None = None,
        laser_off: str | os.PathLike[str] | np.ndarray | None = None,
    ) -> None:
        card = DetectorCard.of(saved.card)
        if crop is not None:
            card = dataclasses.replace(card, crop=Crop.parse(crop), frame_sizes=())
        if threshold is not None:
            card = dataclasses.replace(card, threshold=threshold)
        if not 0 <= card.threshold <= 1:
            raise UserError(f"The threshold is a probability from 0 to 1, not {card.threshold}.")
        self.card, self.crop, self.threshold = card, card.crop, card.threshold
        self.target = targets.named(card.target, card.target_settings)
        self.saved = Saved(saved.card.with_settings(**card.as_card().settings), saved.variables)
        self.net = build_net(card)
        self._variables = jax.device_put(saved.variables)

        self.laser_off = laser_off
        self._laser_off: Scan | None = None
        self._laser_off_size: tuple[int, ...] | None = None
        if laser_off is not None:
            if isinstance(self.net, RegressionDetector):
                raise UserError("The original detector has no maps, so it can't use a frame without the laser.")
            unlit = images.to_rgb(laser_off if isinstance(laser_off, np.ndarray) else images.read(Path(laser_off)))
            self._laser_off, self._laser_off_size = self.scan(unlit), unlit.shape[1::-1]

    def __call__(self, image: np.ndarray, near: Sequence[Points] | None = None) -> Detection:
        """With `near`, only the surroundings of those polylines are searched."""
        pixels, origin = self._cropped(images.to_rgb(image))
        paths = None if near is None else [polylines.resampled(np.asarray(path) - origin) for path in near]
        outputs = self._decode(pixels, _compiled, paths)
        return self.target.detection(outputs, pixels, self.threshold).shifted(*origin)

    def outputs(self, image: np.ndarray) -> Outputs:
        """What an export gives for this image, whether or not a target is present."""
        return self._exported_outputs(images.to_rgb(image), _compiled)

    def traceable(self, frame: UInt8[Array, "height width #3"]) -> Outputs:
        """The same as one JAX function, for export."""
        return self._exported_outputs(jnp.broadcast_to(frame.astype(jnp.float32), (*frame.shape[:2], 3)), _traced)

    def initial_variables(self) -> Variables:
        return self.net.initial_variables(jax.random.key(0))

    def scan(self, frame: Rgb) -> Scan:
        """The nets' view of the frame's crop."""
        return self._scan(self._cropped(frame)[0], _compiled)

    def _exported_outputs(self, frame: AnyArray, apply: Apply) -> Outputs:
        pixels, origin = self._cropped(frame)
        outputs = self._decode(pixels, apply)
        return outputs | {"points": outputs["points"] + origin, "present": outputs["confidence"] > self.threshold}

    def _decode(self, pixels: AnyArray, apply: Apply, near: Sequence[Points] | None = None) -> Outputs:
        if isinstance(self.net, HeatMapNet):
            return self.target.decode(self._scan(pixels, apply, near))
        self.net.check_size(pixels.shape[1], pixels.shape[0])
        outputs = apply(self.net, RegressionDetector.locate, self._variables, pixels)
        return jax.device_get(outputs) if isinstance(pixels, np.ndarray) else outputs

    def _scan(self, pixels: AnyArray, apply: Apply, near: Sequence[Points] | None = None) -> Scan:
        calibration = self.saved.variables.get("calibration")
        nets = Nets(
            maps=functools.partial(apply, self.net, _maps, self._variables),
            close_up=functools.partial(apply, self.net, _close_up, self._variables),
            calibration=None if calibration is None else np.asarray(calibration["weights"]),
        )
        return Scan(pixels, nets, self.card, self.target.tiling, self._laser_off, near)

    def _cropped(self, frame: AnyArray) -> tuple[AnyArray, np.ndarray]:
        """The crop's pixels, and the x and y of its corner."""
        height, width, _ = frame.shape
        if self.card.frame_sizes and (width, height) not in self.card.frame_sizes:
            sizes = some(
                [f"{trained_width}×{trained_height}" for trained_width, trained_height in self.card.frame_sizes]
            )
            raise UserError(
                f"This frame is {width}×{height}, but the model's crop {self.crop} was made for frames of {sizes}, so "
                "it would look at the wrong place. Set the camera back, or give --crop and limits for this size."
            )
        if self._laser_off_size not in (None, (width, height)):
            size = "×".join(map(str, self._laser_off_size or ()))
            raise UserError(
                f"This frame is {width}×{height}, and the one without the laser is {size}. They must match."
            )
        crop = self.crop or Crop(0, 0, width, height)
        crop.check_inside(width, height, "the frame")
        pixels = crop.cut(frame)
        if isinstance(pixels, np.ndarray):
            pixels = np.ascontiguousarray(pixels)  # Or else each lookup of a few pixels would copy them all.
        return pixels, np.array(crop[:2], np.float32)


def build_net(card: DetectorCard, dtype: Any = jnp.float32) -> Net:
    return choose(METHODS, card.method, "method").from_card(card, dtype)


def _maps(net: HeatMapNet, image: UInt8[Array, "height width 3"]) -> Array:
    return net(image[None].astype(jnp.float32) / 255, train=False)[0]


def _close_up(net: HeatMapNet, windows: Array) -> Array:
    return net.close_up(windows / 255)


def _traced(net: Net, method: Callable[..., Any], variables: Variables, pixels: AnyArray) -> Any:
    return net.apply(variables, pixels, method=method)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _compiled(net: Net, method: Callable[..., Any], variables: Variables, pixels: AnyArray) -> Any:
    with jax.default_matmul_precision("highest"):  # Otherwise a GPU or a TPU would round float32 to fewer bits.
        return _traced(net, method, variables, pixels)
