"""Running the nets over a frame of any size: reduced to a working resolution, and cut into tiles of one shape."""

import dataclasses
import functools
from collections.abc import Callable, Sequence

import numpy as np
from PIL import Image

from laser_jax.detect import arrays
from laser_jax.detect.arrays import AnyArray
from laser_jax.detect.card import DetectorCard
from laser_jax.detect.geometry import Points

MARGIN = 8  # Black around the frame, so that a beam which leaves it ends at a border that the net has seen.
BLOCK = 64  # Canvases, tiles and training windows are multiples of this, so any stride up to it divides them.
GREY_LEVELS = 3  # Codecs leave the channels of a grey picture up to this far apart.
GREY_MARK = np.array([0, 1, 1], np.uint8)
NOTHING_LOGIT = -30.0
# In a frame without the laser, a logit above this is taken as a sign of something that only looks like one.
LOOKALIKE_LOGIT = -4.0
LOOKALIKE_PENALTY = 2.0  # Above 1, so that a lookalike goes even if it shows a little better with the laser on.


@dataclasses.dataclass(frozen=True)
class Nets:
    """A trained detector's parts. Images are 0..255."""

    maps: Callable[[AnyArray], AnyArray]  # From height × width × 3 to rows × columns × maps.
    close_up: Callable[[AnyArray], AnyArray]  # From windows to their heat maps.
    calibration: np.ndarray | None  # The weights of a point target's evidence.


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

    def to_reduced(self, cells: AnyArray) -> AnyArray:
        """From x and y in cells to pixels of the reduced frame."""
        return cells * self.stride + (self.stride - 1) / 2 - MARGIN

    def to_frame(self, cells: AnyArray) -> AnyArray:
        return enlarged_points(self.to_reduced(cells), self.factor)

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
        near: Sequence[Points] | None = None,
    ) -> None:
        self.pixels, self.nets = pixels, nets
        self.size: tuple[int, int] = pixels.shape[1], pixels.shape[0]
        self.search_megapixels = card.search_megapixels
        self._card, self._tiling, self._laser_off, self._near = card, tiling, laser_off, near
        self._reduced: dict[int, AnyArray] = {}
        self._maps: dict[int, Maps] = {}

    def reduced(self, factor: int) -> AnyArray:
        """The frame as the nets take it."""
        if factor not in self._reduced:
            self._reduced[factor] = reduced(self._marked, factor)
        return self._reduced[factor]

    def maps(self, factor: int, logit_count: int) -> Maps:
        """The first `logit_count` maps are logits of laser light, which the frame without the laser can veto."""
        if factor not in self._maps:
            maps = self._run_backbone(factor)
            if self._laser_off:
                maps = _without_lookalikes(maps, self._laser_off.maps(factor, logit_count), logit_count)
            self._maps[factor] = maps
        return self._maps[factor]

    @functools.cached_property
    def _marked(self) -> AnyArray:
        return with_grey_marked(self.pixels) if self._card.mark_grey else self.pixels

    def _run_backbone(self, factor: int) -> Maps:
        image = self.reduced(factor)
        xp = arrays.namespace(image)
        height, width, _ = image.shape
        if self._card.tiled:
            side, overlap = self._tiling.side, self._tiling.overlap
            rows, columns = (_tile_spans(length + 2 * MARGIN, side, overlap) for length in (height, width))
        else:
            rows, columns = ([_whole_span(length + 2 * MARGIN)] for length in (height, width))
        padding = (MARGIN, rows[-1].stop - height - MARGIN), (MARGIN, columns[-1].stop - width - MARGIN), (0, 0)
        canvas = xp.pad(image, padding)

        # All tiles are dispatched before any is read, so that the device never waits for Python.
        wanted = [(row, column) for row in rows for column in columns if self._is_wanted(row, column, factor)]
        tiles = {
            (row, column): self.nets.maps(canvas[row.start : row.stop, column.start : column.stop])
            for row, column in wanted or [(rows[0], columns[0])]
        }
        any_tile = next(iter(tiles.values()))
        stride = (rows[0].stop - rows[0].start) // any_tile.shape[0]
        skipped = np.broadcast_to(np.float32(NOTHING_LOGIT), any_tile.shape)

        def kept_part(row: _Span, column: _Span) -> AnyArray:
            return xp.asarray(tiles.get((row, column), skipped))[row.kept_cells(stride), column.kept_cells(stride)]

        bands = [xp.concatenate([kept_part(row, column) for column in columns], axis=1) for row in rows]
        return Maps(xp.concatenate(bands), stride, factor, (width, height))

    def _is_wanted(self, row: "_Span", column: "_Span", factor: int) -> bool:
        if self._near is None:
            return True
        surround = self._tiling.overlap / 2
        low = np.array([column.keep_from, row.keep_from]) - MARGIN - surround
        high = np.array([column.keep_to, row.keep_to]) - MARGIN + surround
        return any(((path >= low * factor) & (path <= high * factor)).all(axis=1).any() for path in self._near)


def reduction(size: tuple[int, int], megapixels: float, most: int) -> int:
    """The least power of two that reduces a frame to this many megapixels. 0 megapixels means no limit."""
    factor = 1
    while megapixels and size[0] * size[1] > megapixels * 1e6 * factor**2 and 2 * factor <= min(most, *size):
        factor *= 2
    return factor


def reduced(image: AnyArray, factor: int) -> AnyArray:
    """The rounded mean of each block of pixels. Rows and columns that fill no block are dropped."""
    if factor == 1:
        return image
    rows, columns = image.shape[0] // factor, image.shape[1] // factor
    if isinstance(image, np.ndarray):
        return np.asarray(Image.fromarray(image).reduce(factor, (0, 0, columns * factor, rows * factor)))
    tall = image[: rows * factor, : columns * factor].reshape(rows, factor, -1).sum(axis=1)
    total = tall.reshape(rows, columns, factor, 3).sum(axis=2)
    return arrays.namespace(image).floor(total / factor**2 + 0.5)


def enlarged_points(points: AnyArray, factor: float) -> AnyArray:
    """The same places in a frame that is `factor` times as large."""
    return (points + 0.5) * factor - 0.5


def with_grey_marked(image: AnyArray) -> AnyArray:
    """A grey frame is shown to the nets in cyan, and a colour frame as it is.

    In a grey frame a white line may be a laser, and in a colour frame it is a rope. A net sees only a part of the
    frame, so it has to be told which kind this is. Hardly any real scene has no red at all.
    """
    if isinstance(image, np.ndarray):
        # A sparse look settles nearly every colour frame.
        is_grey = all(_colour_levels(part.astype(np.int16)) <= GREY_LEVELS for part in (image[::16, ::16], image))
        return image * GREY_MARK if is_grey else image
    is_grey = (_colour_levels(image) <= GREY_LEVELS).astype(np.float32)
    return image * (1 - is_grey * (1 - GREY_MARK))


def _colour_levels(image: AnyArray) -> AnyArray:
    red, green, blue = image[..., 0], image[..., 1], image[..., 2]
    return arrays.namespace(image).maximum(abs(red - green), abs(blue - green)).max()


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


def _whole_span(length: int) -> _Span:
    """Lengths are rounded up to about an eighth of themselves, so that there are few shapes to compile."""
    step = max(BLOCK, 1 << (length.bit_length() - 4))
    padded = -(-length // step) * step
    return _Span(0, padded, 0, padded)


def _without_lookalikes(lit: Maps, unlit: Maps, logit_count: int) -> Maps:
    xp = arrays.namespace(lit.values)
    # A cell's neighbours count too, as the camera may have moved a little between the two frames.
    nearby = xp.stack([arrays.neighbourhood_max(unlit.values[..., index]) for index in range(logit_count)], axis=-1)
    logits = lit.values[..., :logit_count] - LOOKALIKE_PENALTY * xp.maximum(nearby - LOOKALIKE_LOGIT, 0)
    return dataclasses.replace(lit, values=xp.concatenate([logits, lit.values[..., logit_count:]], axis=-1))
