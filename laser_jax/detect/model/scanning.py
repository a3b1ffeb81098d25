"""Running the nets over a frame of any size: reduced to a working resolution, and cut into tiles of one shape."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from laser_jax.detect import arrays
from laser_jax.detect.arrays import AnyArray
from laser_jax.detect.card import DetectorCard
from laser_jax.detect.model.grey import with_grey_marked

MARGIN = 8  # Black around the frame, so that a beam which leaves it ends at a border that the net has seen.
BLOCK = 64  # Canvases, tiles and training windows are multiples of this, so any stride up to it divides them.
NOTHING_LOGIT = -30.0
# In a frame without the laser, a logit above this is taken as a sign of something that only looks like one.
LOOKALIKE_LOGIT = -4.0
LOOKALIKE_PENALTY = 2.0  # Above 1, so that a lookalike goes even if it shows a little better with the laser on.


@dataclasses.dataclass(frozen=True)
class Nets:
    """A trained detector's parts. Images are 0..255."""

    maps: Callable[[AnyArray], AnyArray]  # From height × width × 3 to rows × columns × maps.
    close_up: Callable[[AnyArray], AnyArray]  # From windows to their heat maps.
    read: Callable[..., Any]  # The target's reader.
    calibration: np.ndarray | None  # The weights of a point target's evidence.
    reduction: int = 1  # How many times smaller `maps` sees a frame than the other two do.
    has_reader: bool = False  # Whether the model was trained with a second stage.


@dataclasses.dataclass(frozen=True)
class Tiling:
    side: int
    overlap: int  # Half of it is the least context that a cell gets from its own tile.


@dataclasses.dataclass(frozen=True)
class Maps:
    """The backbone's maps of a frame that has been reduced by `factor` and given a margin."""

    values: AnyArray  # Rows × columns × maps.
    stride: int
    factor: int
    size: tuple[int, int]  # The reduced frame's width and height.
    reduction: int = 1  # The part of `factor` that is the backbone's own.

    def to_reduced(self, cells: AnyArray) -> AnyArray:
        """From x and y in cells to pixels of the reduced frame."""
        return cells * self.stride + (self.stride - 1) / 2 - MARGIN // self.reduction

    def to_frame(self, cells: AnyArray) -> AnyArray:
        return enlarged_points(self.to_reduced(cells), self.factor)

    def from_frame(self, points: AnyArray) -> AnyArray:
        return (enlarged_points(points, 1 / self.factor) - self.to_reduced(0)) / self.stride

    def outside(self) -> np.ndarray:
        """Which cells lie more than a cell beyond the frame."""
        x, y = (self.to_reduced(np.arange(count)) for count in self.values.shape[1::-1])
        beyond_x, beyond_y = (
            np.abs(centres - (side - 1) / 2) > side / 2 + self.stride
            for centres, side in ((x, self.size[0]), (y, self.size[1]))
        )
        return beyond_y[:, None] | beyond_x


class Scan:
    """One frame, and the nets' view of it at any reduction. Its pixels may be a numpy array or a JAX tracer."""

    def __init__(
        self,
        pixels: AnyArray,
        nets: Nets,
        card: DetectorCard,
        tiling: Tiling,
        laser_off: "Scan | None" = None,
        threshold: float | None = None,
    ) -> None:
        """Given a `threshold`, nobody will read the points of a target that is less sure. An export has none."""
        self.pixels, self.nets, self.threshold = pixels, nets, threshold
        self.size: tuple[int, int] = pixels.shape[1], pixels.shape[0]
        self.search_megapixels = card.search_megapixels
        self.laser_off, self._card, self._tiling = laser_off, card, tiling
        self._reduced: dict[int, AnyArray] = {}
        self._maps: dict[float, Maps] = {}

    def reduced(self, factor: int) -> AnyArray:
        """The frame as the nets take it."""
        if factor not in self._reduced:
            self._reduced[factor] = self._marked if factor == 1 else halved(self.reduced(factor // 2))
        return self._reduced[factor]

    def maps(self, factor: float, logit_count: int) -> Maps:
        """The maps of the frame reduced by `factor`, and again by the backbone's own reduction.

        The first `logit_count` maps are logits of laser light, which the frame without the laser can veto.
        """
        if factor not in self._maps:
            self._maps[factor] = self._run_backbone(round(factor * self.nets.reduction))
        if self.laser_off and logit_count:
            return _without_lookalikes(self._maps[factor], self.laser_off.maps(factor, 0), logit_count)
        return self._maps[factor]

    @functools.cached_property
    def _marked(self) -> AnyArray:
        return with_grey_marked(self.pixels) if self._card.mark_grey else self.pixels

    def _run_backbone(self, factor: int) -> Maps:
        image = self.reduced(factor)
        xp = arrays.namespace(image)
        height, width, _ = image.shape
        margin = MARGIN // self.nets.reduction
        lengths = height + 2 * margin, width + 2 * margin
        if self._card.tiled:
            rows, columns = (_tile_spans(length, self._tiling.side, self._tiling.overlap) for length in lengths)
        else:
            rows, columns = ([_whole_span(length, BLOCK // self.nets.reduction)] for length in lengths)
        canvas = arrays.padded(image, margin, rows[-1].stop - height - margin, columns[-1].stop - width - margin)

        # All tiles are dispatched before any is read, so that the device never waits for Python.
        tiles = {
            (row, column): self.nets.maps(canvas[row.start : row.stop, column.start : column.stop])
            for row in rows
            for column in columns
        }
        stride = (rows[0].stop - rows[0].start) // tiles[rows[0], columns[0]].shape[0]

        def kept_part(row: _Span, column: _Span) -> AnyArray:
            return xp.asarray(tiles[row, column])[row.kept_cells(stride), column.kept_cells(stride)]

        bands = [[kept_part(row, column) for column in columns] for row in rows]
        values = xp.concatenate([xp.concatenate(band, axis=1) for band in bands]) if len(tiles) > 1 else bands[0][0]
        return Maps(values, stride, factor, (width, height), self.nets.reduction)


def reduction(size: tuple[int, int], megapixels: float, most: int) -> int:
    """The least power of two that reduces a frame to this many megapixels. 0 megapixels means no limit."""
    factor = 1
    while megapixels and size[0] * size[1] > megapixels * 1e6 * factor**2 and 2 * factor <= min(most, *size):
        factor *= 2
    return factor


def reduced(image: AnyArray, factor: int) -> AnyArray:
    """The image, halved until it is a power of two smaller."""
    return image if factor == 1 else reduced(halved(image), factor // 2)


def halved(image: AnyArray) -> AnyArray:
    """The rounded mean of each 2 × 2 pixels. An odd row or column is dropped, unless it is the only one."""
    rows, columns = (max(1, side // 2) for side in image.shape[:2])
    even = image[: 2 * rows, : 2 * columns]
    if isinstance(image, np.ndarray):
        return cv2.resize(even, (columns, rows), interpolation=cv2.INTER_AREA)
    tall = even.reshape(rows, min(2, len(even)), -1).mean(axis=1)
    return arrays.namespace(image).floor(tall.reshape(rows, columns, -1, 3).mean(axis=2) + 0.5)


def enlarged_points(points: AnyArray, factor: float) -> AnyArray:
    """The same places in a frame that is `factor` times as large."""
    return (points + 0.5) * factor - 0.5


@dataclasses.dataclass(frozen=True)
class _Span:
    """Where a tile lies along one side of the canvas, and the part of it whose cells are kept."""

    start: int
    stop: int
    keep_from: int
    keep_to: int

    def kept_cells(self, stride: int) -> slice:
        return slice((self.keep_from - self.start) // stride, -(-(self.keep_to - self.start) // stride))


def _tile_spans(length: int, side: int, overlap: int) -> list[_Span]:
    starts = range(0, max(1, length - overlap), side - overlap)
    seams = [0, *(start + overlap // 2 for start in starts[1:]), length]
    return [_Span(start, start + side, seams[index], seams[index + 1]) for index, start in enumerate(starts)]


def _whole_span(length: int, block: int) -> _Span:
    """Lengths are rounded up to about an eighth of themselves, so that there are few shapes to compile."""
    step = max(block, 1 << (length.bit_length() - 4))
    padded = -(-length // step) * step
    return _Span(0, padded, 0, padded)


def _without_lookalikes(lit: Maps, unlit: Maps, logit_count: int) -> Maps:
    xp = arrays.namespace(lit.values)
    # A cell's neighbours count too, as the camera may have moved a little between the two frames.
    nearby = xp.stack([arrays.neighbourhood_max(unlit.values[..., index]) for index in range(logit_count)], axis=-1)
    logits = lit.values[..., :logit_count] - LOOKALIKE_PENALTY * xp.maximum(nearby - LOOKALIKE_LOGIT, 0)
    return dataclasses.replace(lit, values=xp.concatenate([logits, lit.values[..., logit_count:]], axis=-1))
