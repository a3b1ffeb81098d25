"""Areas that are stored pixel by pixel: LabelMe's and CVAT's masks, and COCO's run lengths."""

import base64
import io
from collections.abc import Sequence

import numpy as np
from PIL import Image

from laser_jax.detect.data import centre_lines, outlines
from laser_jax.detect.data.formats.label import IGNORE, LabelOptions, Mark, plain_name, traced_marks
from laser_jax.detect.data.outlines import Area
from laser_jax.media import images


def marks(area: Area, corner: Sequence[float], name: str, options: LabelOptions) -> list[Mark]:
    """Centre lines for stripes, and otherwise outlines. `corner` is the column and row of the area's first pixel."""
    x, y = np.add(corner, 0.5)  # These formats count from a pixel's corner.
    if options.target.point_count is None and plain_name(name) != IGNORE:
        return traced_marks(centre_lines.of_mask(area.astype(np.float32)).shifted(x, y), name)
    return [Mark("polygon", polygon + np.array([x, y]), name) for polygon in outlines.of_area(area)]


def of_png(text: str) -> Area:
    try:
        with Image.open(io.BytesIO(base64.b64decode(text)), formats=["PNG"]) as picture:
            _require_size(*picture.size)
            return np.asarray(picture.convert("L")) > 0
    except (OSError, Image.DecompressionBombError) as error:
        raise ValueError(f"its mask is no PNG: {error}") from None


def of_runs(lengths: Sequence[int], rows: int, columns: int) -> Area:
    """Runs of background and of area by turns, row by row."""
    _require_size(rows, columns)
    if sum(lengths) != rows * columns or min(lengths) < 0:
        raise ValueError("a mask's runs don't add up to its size")
    return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(rows, columns)


def run_lengths(text: str) -> list[int]:
    """COCO packs numbers in signed groups of five bits. From the fourth on, each is a change since two before."""
    lengths: list[int] = []
    value = shift = 0
    for code in (ord(letter) - ord("0") for letter in text):
        value, shift = value | (code & 0x1F) << shift, shift + 5
        if not code & 0x20:
            value -= (1 << shift) if code & 0x10 else 0
            lengths.append(value + (lengths[-2] if len(lengths) > 2 else 0))
            value = shift = 0
    return lengths


def _require_size(width: int, height: int) -> None:
    if not images.is_within_limits(width, height):
        raise ValueError(f"a mask is {images.OVER_THE_LIMITS}")
