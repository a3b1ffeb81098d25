"""A trained detector as a function from an image to a detection: what the two kinds of detector share."""

import abc
import dataclasses
import os
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, UInt8

from laser_jax.detect import targets
from laser_jax.detect.arrays import AnyArray
from laser_jax.detect.card import DetectorCard
from laser_jax.detect.detection import Detection
from laser_jax.detect.geometry import Crop
from laser_jax.detect.programs import Apply, compiled, traced
from laser_jax.detect.targets.base import Outputs
from laser_jax.media import images
from laser_jax.messages import UserError, some
from laser_jax.models.modules import Variables
from laser_jax.models.saved import Saved

Picture = str | os.PathLike[str] | np.ndarray  # An image, or its file.
FRAMES_AT_ONCE = 2  # In threads: the nets run on one while Python traces the other. A third would wait for Python.


class Detector(abc.ABC):
    """Call it with an RGB or grey array. Coordinates are in pixels of that whole array, whatever the crop."""

    model: Any  # The linen module, which takes `variables`.
    laser_off: np.ndarray | None = None  # The view without the laser, once `against` has given one.
    _recipe = ""  # All that sets the net apart, if its traced programs may be kept.

    def __init__(self, saved: Saved, crop: Sequence[int | str] | None = None, threshold: float | None = None) -> None:
        card = DetectorCard.of(saved.card)
        if crop is not None:
            card = dataclasses.replace(card, crop=Crop.parse(crop), frame_sizes=())
        if threshold is not None:
            card = dataclasses.replace(card, threshold=threshold)
        if not 0 <= card.threshold <= 1:
            raise UserError(f"The threshold is a probability from 0 to 1, not {card.threshold}.")
        self.card, self.crop, self.threshold = card, card.crop, card.threshold
        self.target = targets.named(card.target, card.target_settings)
        # A user's target may keep what it learns of one frame on itself, so it gets the frames one by one.
        self.threads = FRAMES_AT_ONCE if card.target in targets.TARGETS else 0
        self.saved = Saved(saved.card.with_settings(**card.as_card().settings), saved.variables)
        self.variables = jax.device_put(saved.variables)

    def __call__(self, image: np.ndarray) -> Detection:
        pixels, origin = self._cropped(images.to_rgb(image))
        if not images.is_within_limits(*pixels.shape[:2]):
            raise UserError(f"The image is {images.OVER_THE_LIMITS}. Crop it or shrink it.")
        return self._detect(pixels).shifted(*origin)

    def outputs(self, image: np.ndarray) -> Outputs:
        """What an export gives for this image, whether or not a target is present."""
        return self._exported_outputs(images.to_rgb(image), self._compiled)

    def traceable(self, frame: UInt8[Array, "height width #3"]) -> Outputs:
        """The same as one JAX function, for export."""
        return self._exported_outputs(jnp.broadcast_to(frame.astype(jnp.float32), (*frame.shape[:2], 3)), traced)

    @abc.abstractmethod
    def against(self, laser_off: Picture) -> "Detector":
        """This detector, told of the same view without the laser. Whatever passes for a laser there is not one."""

    @abc.abstractmethod
    def initial_variables(self) -> Variables: ...

    @abc.abstractmethod
    def _detect(self, pixels: np.ndarray) -> Detection:
        """In the pixels of the crop."""

    @abc.abstractmethod
    def _decode(self, pixels: AnyArray, apply: Apply) -> Outputs:
        """An export's outputs, likewise."""

    def _compiled(self, *arguments: Any, **fixed: Any) -> Any:
        return compiled(*arguments, recipe=self._recipe, **fixed)

    def _exported_outputs(self, frame: AnyArray, apply: Apply) -> Outputs:
        pixels, origin = self._cropped(frame)
        outputs = self._decode(pixels, apply)
        return outputs | {"points": outputs["points"] + origin, "present": outputs["confidence"] > self.threshold}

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
        crop = self.crop or Crop(0, 0, width, height)
        crop.check_inside(width, height, "the frame")
        pixels = crop.cut(frame)
        if isinstance(pixels, np.ndarray):
            pixels = np.ascontiguousarray(pixels)  # Or else each lookup of a few pixels would copy them all.
        return pixels, np.array(crop[:2], np.float32)
