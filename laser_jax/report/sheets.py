"""What `check` finds in a data set, and its sheet of samples."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from laser_jax.media.images import Rgb

COLUMNS, ROWS = 3, 4
CAPTION_HEIGHT, GAP = 24, 6
LEAST_TILE_WIDTH = 200  # Room for a caption.


@dataclasses.dataclass(frozen=True)
class Findings:
    lines: list[str]
    samples: list[tuple[str, Rgb]]
    faults: list[str]  # What would stop training.


def contact_sheet(samples: Sequence[tuple[str, Rgb]]) -> Rgb:
    height = max(pixels.shape[0] for _, pixels in samples) + CAPTION_HEIGHT
    width = max(LEAST_TILE_WIDTH, *(pixels.shape[1] + GAP for _, pixels in samples))
    sheet = Image.new("RGB", (width * min(COLUMNS, len(samples)), height * math.ceil(len(samples) / COLUMNS)), "white")
    for index, (caption, pixels) in enumerate(samples):
        tile = Image.new("RGB", (width, height), "white")
        tile.paste(Image.fromarray(pixels), (0, CAPTION_HEIGHT))
        ImageDraw.Draw(tile).text((2, 5), caption, "black", font_size=14)
        sheet.paste(tile, (index % COLUMNS * width, index // COLUMNS * height))
    return np.asarray(sheet)
