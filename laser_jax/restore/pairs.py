"""From files to what a net sees: which channels, what counts as white, and how clean images are degraded."""

import dataclasses
import io
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from ml_collections import ConfigDict
from PIL import Image

from laser_jax.media import images
from laser_jax.media.images import Pixels
from laser_jax.messages import UserError, choose
from laser_jax.restore import colour, hdf5, resizing
from laser_jax.restore.sources import Item, Page, Picture

MAX_SCALE = 8


@dataclasses.dataclass(frozen=True)
class Preparation:
    """Fixed once from the training set, and kept in the model's card."""

    inputs: int = 1
    outputs: int = 1
    keeps_colour: bool = True  # Whether one output channel is the luma of a colour image, or a picture of its own.
    red_label: bool = False
    dtype: str = "uint8"
    peak: float = 255.0
    scale: int = 1
    noise: float = 0.0
    jpeg: int = 0

    def __post_init__(self) -> None:
        if not 1 <= self.scale <= MAX_SCALE:
            raise UserError(f"The scale is {self.scale}. It must be a whole number from 1 to {MAX_SCALE}.")
        if self.noise < 0 or not 0 <= self.jpeg <= 100 or self.peak <= 0:
            raise UserError("data.noise can't be negative, data.jpeg runs from 0 to 100, and data.peak is above 0.")

    @property
    def degrades(self) -> bool:
        return bool(self.scale > 1 or self.noise or self.jpeg)

    def peak_of(self, dtype: np.dtype | str) -> float:
        """White in an image of this type: the training set's where the type is the same, or else the type's own."""
        both_float = np.dtype(dtype).kind == np.dtype(self.dtype).kind == "f"
        return self.peak if both_float or np.dtype(dtype) == self.dtype else images.full_scale(dtype)

    def check_range(self, brightest: float, dtype: np.dtype | str, name: object) -> None:
        peak = self.peak_of(dtype)
        if not brightest <= peak * (2 if np.dtype(dtype).kind == "f" else 1):  # Floats may overshoot white.
            raise UserError(
                f"{name} reaches {brightest:g}, but this model takes {peak:g} as white. "
                "Scale the image, or train with a data.peak that covers every image."
            )

    def pair(self, picture: Picture, zoom: float = 1.0, seed: int = 0) -> tuple[Pixels, Pixels]:
        """The input and the label, both of the label's size and in its units."""
        peak, label = self.peak_of(picture.label.survey.dtype), picture.label.read()
        if picture.input:
            label = label[..., :1] if self.red_label else label
            return colour.planes(picture.input.read(), self.inputs, peak), colour.planes(label, self.outputs, peak)
        # JPEG works on colour, so luma is taken afterwards. Otherwise it is taken first, as in the papers.
        clean = label if self.jpeg else colour.planes(label, self.inputs, peak)
        if zoom != 1:
            clean = resizing.resize(clean.astype(np.float32), zoom).clip(0, peak)
        height, width = (side - side % self.scale for side in clean.shape[:2])
        clean = clean[:height, :width]
        degraded = self._degrade(clean.astype(np.float32), peak, seed)
        return colour.planes(degraded, self.inputs, peak), colour.planes(clean, self.outputs, peak)

    def size(self, picture: Picture, zoom: float = 1.0) -> tuple[int, int]:
        """The height and width that `pair` gives."""
        survey, step = picture.label.survey, 1 if picture.input else self.scale
        height, width = (int(np.ceil(side * zoom - 1e-9)) // step * step for side in (survey.height, survey.width))
        return height, width

    def _degrade(self, clean: Float[np.ndarray, "height width channels"], peak: float, seed: int) -> Pixels:
        small = resizing.resize(clean, 1 / self.scale)
        if self.noise:
            grain = np.random.default_rng(seed).standard_normal(small.shape, np.float32)
            small = (small + grain * np.float32(self.noise * peak / 255)).clip(0, peak)
        if self.jpeg:
            file, levels = io.BytesIO(), (small * (255 / peak)).round().clip(0, 255).astype(np.uint8)
            Image.fromarray(levels[..., 0] if levels.shape[2] == 1 else levels).save(file, "JPEG", quality=self.jpeg)
            small = np.atleast_3d(np.asarray(Image.open(file), np.float32)) * np.float32(peak / 255)
        return resizing.resize(small, self.scale)


def prepare_for(items: Sequence[Item], data: ConfigDict) -> Preparation:
    first = items[0]
    if (data.noise or data.jpeg) and (isinstance(first, hdf5.Block) or first.input):
        raise UserError("data.noise and data.jpeg degrade clean images, and this data is pairs already. Unset them.")
    if isinstance(first, hdf5.Block):
        if data.peak not in (None, 1):
            raise UserError("data.peak is for deep images, and .h5 patches run from 0 to 1. Unset it.")
        return Preparation(first.input_shape[2], first.label_shape[2], scale=data.scale or 1)
    pictures = [item for item in items if isinstance(item, Picture)]
    labels, inputs = [picture.label for picture in pictures], [picture.input or picture.label for picture in pictures]
    only_enlarges = not (first.input or data.noise or data.jpeg)
    scale = (3 if only_enlarges else 1) if data.scale is None else data.scale
    if only_enlarges and scale == 1:
        raise UserError("Clean images need data.scale above 1, data.noise or data.jpeg, or there is nothing to learn.")
    red = choose({"same": False, "red": True}, data.label_channel, "data.label_channel") and bool(first.input)
    colour_in, colour_out = (any(page.survey.colour for page in pages) for pages in (inputs, labels))
    in_colour = choose({"auto": not only_enlarges, "luma": False, "rgb": True}, data.channels, "data.channels")
    return Preparation(
        inputs=3 if in_colour and colour_in else 1,
        outputs=3 if in_colour and colour_out and not red else 1,
        keeps_colour=not (colour_in and (red or not colour_out)),
        red_label=red,
        dtype=first.label.survey.dtype,
        peak=_peak(inputs + labels, data.peak),
        scale=scale,
        noise=data.noise,
        jpeg=data.jpeg,
    )


def _peak(pages: Sequence[Page], stated: float | None) -> float:
    dtype, brightest = pages[0].survey.dtype, max(pages, key=lambda page: page.survey.brightest)
    if other := next((page for page in pages if page.survey.dtype != dtype), None):
        raise UserError(f"{pages[0].path} is {dtype} and {other.path} is {other.survey.dtype}. Save all at one depth.")
    if dtype == "uint8":
        if stated not in (None, 255):
            raise UserError(f"data.peak is for deep images, and {pages[0].path} has 8 bits. Unset it.")
        return 255.0
    if stated is not None:
        return stated
    if dtype == "uint16":
        return 4095.0 if brightest.survey.brightest <= 4095 else 65535.0
    if brightest.survey.brightest > 1.5:
        raise UserError(
            f"{brightest.path} holds floats up to {brightest.survey.brightest:g}. Set data.peak to white's value."
        )
    return 1.0
