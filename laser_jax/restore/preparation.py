"""From files to what a net sees: which channels, what counts as white, and how clean images are degraded."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from laser_jax.media import images
from laser_jax.media.images import Pixels
from laser_jax.messages import UserError
from laser_jax.restore import colour, degradations, resizing
from laser_jax.restore.degradations import Level

MAX_SCALE = 8
FLOAT_HEADROOM = 3  # Floats may overshoot white, as after resizing or added noise, by up to this factor.


class Pair(NamedTuple):
    """One example as arrays. The input has its own size, channels and range."""

    input: Pixels
    target: Pixels  # In the model's channels.
    peak: float  # White in the target.

    @property
    def scale(self) -> int:
        return max(1, len(self.target) // len(self.input))  # A stored patch may have a smaller target.


@dataclasses.dataclass(frozen=True)
class Preparation:
    """Fixed once from the training set, and kept in the model's card."""

    inputs: int = 1
    outputs: int = 1
    keeps_colour: bool = True  # Whether one output channel is the luma of a colour image, or a picture of its own.
    red_label: bool = False
    dtype: str = "uint8"  # Of the targets.
    peak: float = 255.0
    scale: int = 1
    upsample: bool = True  # Whether a small input is enlarged by bicubic before the net sees it.
    blur: Level = 0.0
    poisson: Level = 0.0
    noise: Level = 0.0
    clip_noise: bool = True
    jpeg: Level = 0.0
    degradation: str = ""
    # Inputs with a range of their own have a type here. `gain * input + offset` is in the targets' range.
    input_dtype: str | None = None
    input_gain: float = 1.0
    input_offset: float = 0.0

    def __post_init__(self) -> None:
        if not 1 <= self.scale <= MAX_SCALE:
            raise UserError(f"The scale is {self.scale}. It must be a whole number from 1 to {MAX_SCALE}.")
        if self.peak <= 0:
            raise UserError("data.peak must be above 0.")
        for key in degradations.LARGEST:
            object.__setattr__(self, key, degradations.level(getattr(self, key), key))

    @property
    def degrades(self) -> bool:
        return self.scale > 1 or self.spoils

    @property
    def spoils(self) -> bool:
        """Whether it does more to a clean image than shrink it."""
        return any(getattr(self, key) for key in degradations.KEYS)

    @property
    def adds_noise(self) -> bool:
        return bool(self.noise or self.poisson or self.degradation == "any_noise")

    @property
    def net_scale(self) -> int:
        """How many times the net itself enlarges."""
        return 1 if self.upsample else self.scale

    def as_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def peak_of(self, dtype: np.dtype | str) -> float:
        """White in an image of this type: the training set's where the type is the same, or else the type's own."""
        return self.peak if same_depth(dtype, self.dtype) else images.full_scale(dtype)

    def with_16_bit_peak(self, peak: float) -> "Preparation":
        """With `peak` as white in 16-bit images, unless the model has levels of its own for them."""
        if self.dtype == "uint16" or self.input_dtype:
            return self
        return dataclasses.replace(self, dtype="uint16", peak=float(peak))

    def check_range(self, brightest: float, dtype: np.dtype | str, name: object) -> None:
        peak = self.peak_of(dtype)
        limit = FLOAT_HEADROOM * peak if np.dtype(dtype).kind == "f" else peak
        if not brightest <= limit:
            raise UserError(
                f"{name} reaches {brightest:g}, but this model takes {peak:g} as white. "
                "Scale the image, or train with a data.peak that covers every image."
            )

    def check_own_range(self, pixels: Pixels, name: object) -> None:
        """Refuse an input that is not in the range of the training inputs. A few hot pixels do no harm."""
        assert self.input_dtype
        if not same_depth(pixels.dtype, self.input_dtype):
            raise UserError(f"{name} is {pixels.dtype}, and this model was trained on inputs of {self.input_dtype}.")
        median = float(np.median(pixels))
        if not -self.peak <= self.input_gain * median + self.input_offset <= FLOAT_HEADROOM * self.peak:
            black, white = ((level - self.input_offset) / self.input_gain for level in (0, self.peak))
            raise UserError(
                f"{name} has values around {median:g}, and this model takes inputs from {black:.4g} to {white:.4g}. "
                "Give it images that were recorded as its training inputs were."
            )

    def in_target_range(self, pixels: Pixels) -> Pixels:
        if not self.input_dtype:
            return pixels
        return pixels.astype(np.float32) * np.float32(self.input_gain) + np.float32(self.input_offset)

    def model_input(self, pair: Pair) -> Pixels:
        """The input in the model's channels and the target's range, still at its own size."""
        return colour.with_channels(self.in_target_range(pair.input), self.inputs, pair.peak)

    def enlarged_input(self, pair: Pair) -> Pixels:
        """The same at the target's size. This is the baseline that a model has to beat."""
        small = self.model_input(pair)
        return small if pair.scale == 1 else resizing.resize(small.astype(np.float32), pair.scale)

    def paired(self, input_pixels: Pixels, target: Pixels, scale: int) -> Pair:
        """Two images as a pair. A target need not be a whole multiple of its input, so the excess is cut off."""
        peak = self.peak_of(target.dtype)
        height, width = target.shape[0] // scale, target.shape[1] // scale
        target = target[: height * scale, : width * scale]
        if self.red_label:
            target = target[..., :1]
        return Pair(input_pixels[:height, :width], colour.with_channels(target, self.outputs, peak), peak)

    def clean(self, image: Pixels, zoom: float = 1.0) -> Pixels:
        """The image that is degraded: resized by `zoom`, and cut to a multiple of the scale."""
        peak = self.peak_of(image.dtype)
        # JPEG works on colour, so luma is taken afterwards. Otherwise it is taken first, as in the papers.
        clean = image if self.jpeg else colour.with_channels(image, self.inputs, peak)
        if zoom != 1:
            clean = resizing.resize(clean.astype(np.float32), zoom).clip(0, peak)
        height, width = (side - side % self.scale for side in clean.shape[:2])
        return clean[:height, :width]

    def degraded(self, clean: Pixels, peak: float, rng: np.random.Generator) -> Pair:
        """With an input that is made by blur, shrinking, noise, JPEG and a function, in that order."""
        image = degradations.blurred(clean.astype(np.float32), degradations.drawn(self.blur, rng))
        if self.scale > 1:
            image = resizing.resize(image, 1 / self.scale)
        image = degradations.with_shot_noise(image, peak, degradations.drawn(self.poisson, rng), rng)
        if self.noise:
            deviation = np.float32(degradations.drawn(self.noise, rng) * peak / 255)
            image = image + deviation * rng.standard_normal(image.shape, np.float32)
        if self.clip_noise and (self.noise or self.poisson):
            image = image.clip(0, peak)
        if self.jpeg:
            image = degradations.compressed(image, peak, degradations.drawn(self.jpeg, rng))
        if self.degradation:
            image = degradations.by_function(image, peak, self.degradation, rng)
        return Pair(image, colour.with_channels(clean, self.outputs, peak), peak)


def same_depth(first: np.dtype | str, second: np.dtype | str) -> bool:
    """Floats of any precision count as one depth."""
    first, second = np.dtype(first), np.dtype(second)
    return first == second or first.kind == second.kind == "f"
