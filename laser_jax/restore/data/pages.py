"""Image files as pages, and the depth and range that a set of them has."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from laser_jax.media import images
from laser_jax.media.images import ImageInfo, Pixels
from laser_jax.messages import UserError

TWELVE_BIT_WHITE = 4095.0
SIXTEEN_BIT_WHITE = 65535.0
MAX_UNIT_FLOAT = 1.5  # Floats that pass this are not on a scale of 0 to 1.


@dataclasses.dataclass(frozen=True)
class Page:
    """An image file, or one slice of a stack."""

    path: Path
    file_name: str  # The path from the folder that was given, which may lead through subfolders.
    number: int
    info: ImageInfo

    @property
    def name(self) -> str:
        return f"{self.file_name}#{self.number}" if self.info.pages > 1 else self.file_name

    @property
    def group(self) -> str:
        """Its subfolder, which is usually one scene or clip, or else its file."""
        folder, _, file = self.file_name.rpartition("/")
        return folder or file

    def read(self) -> Pixels:
        return images.split_alpha(images.read(self.path, self.number))[0]


def of_files(paths: Sequence[Path], names: Sequence[str]) -> list[list[Page]]:
    """The pages of each file."""
    found = []
    for path, name, info in zip(paths, names, images.survey(paths), strict=True):
        if info.dtype == "int16":
            raise UserError(f"{path} is int16, which only `predict` takes. Add an offset, and save it as uint16.")
        found.append([Page(path, name, number, info) for number in range(info.pages)])
    return found


def common_dtype(pages: Sequence[Page]) -> str:
    first = pages[0]
    for page in pages:
        if page.info.dtype != first.info.dtype:
            raise UserError(
                f"{first.path} is {first.info.dtype} and {page.path} is {page.info.dtype}. Save all at one depth."
            )
    return first.info.dtype


def peak(pages: Sequence[Page], stated: float | None) -> float:
    """The value of white in these pages."""
    dtype = common_dtype(pages)
    if dtype == "uint8":
        if stated not in (None, 255):
            raise UserError(f"data.peak is for deep images, and {pages[0].path} has 8 bits. Unset it.")
        return 255.0
    if stated is not None:
        return stated
    brightest = max(pages, key=lambda page: page.info.brightest)
    if dtype == "uint16":
        return TWELVE_BIT_WHITE if brightest.info.brightest <= TWELVE_BIT_WHITE else SIXTEEN_BIT_WHITE
    if brightest.info.brightest > MAX_UNIT_FLOAT:
        raise UserError(
            f"{brightest.path} holds floats up to {brightest.info.brightest:g}. Set data.peak to white's value."
        )
    return 1.0


def mean_and_deviation(pages: Sequence[Page]) -> tuple[float, float]:
    """Of all the pixels, with each page counting the same."""
    moments = []
    for page in pages:
        pixels = page.read()
        moments.append((pixels.mean(dtype=float), pixels.var(dtype=float)))
    means, variances = np.transpose(moments)
    return float(means.mean()), float(np.sqrt(variances.mean() + means.var()))


def any_colour(pages: Sequence[Page]) -> bool:
    return any(page.info.colour for page in pages)
