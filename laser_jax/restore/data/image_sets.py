"""What pairs and clean images share: they are whole images, from which patches are cut."""

import abc
from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np
from ml_collections import ConfigDict
from numpy.lib.stride_tricks import sliding_window_view

from laser_jax.media import levels, likeness
from laser_jax.messages import UserError, choose, some
from laser_jax.models.layers import space_to_depth
from laser_jax.restore.data import pages, patches
from laser_jax.restore.data.dataset import Dataset, Item
from laser_jax.restore.data.pages import Page
from laser_jax.restore.data.patches import Patches, PatchFormat
from laser_jax.restore.preparation import Pair, Preparation
from laser_jax.training.task import Sampler

MAX_GRID_PATCHES = 4096


class ImageItem(Item, Protocol):
    @property
    def target(self) -> Page: ...


class ImageSet[ImageT: ImageItem](Dataset[ImageT]):
    def describe(self) -> str:
        sizes = sorted({f"{item.target.info.width}×{item.target.info.height}" for item in self.items})
        return f"{len(self.items)} {self.kind}, of {some(sizes)}"

    def check(self, preparation: Preparation) -> None:
        scale = preparation.scale
        for item in self.items:
            # Scoring shaves `scale` pixels from each side.
            if scale > 1 and min(item.target.info.height, item.target.info.width) < 3 * scale:
                raise UserError(f"{item.target.path} is too small for a scale of {scale}. Remove it.")
        in_target_range = self._pages_in_target_range(preparation)
        pages.common_dtype(in_target_range)
        for page in in_target_range:
            preparation.check_range(page.info.brightest, page.info.dtype, page.path)

    def white_for(self, preparation: Preparation) -> Preparation:
        infos = [page.info for page in self._pages_in_target_range(preparation)]
        if any(info.dtype != "uint16" for info in infos):
            return preparation
        return preparation.with_16_bit_peak(levels.holding(0, max(info.brightest for info in infos)).white)

    def patch_format(self, preparation: Preparation, side: int) -> PatchFormat:
        scale = preparation.net_scale
        return PatchFormat((side, side), (side * scale, side * scale), preparation.inputs, preparation.peak, scale)

    def grid_patches(self, preparation: Preparation, side: int, stride: int) -> list[tuple[Patches, Patches]]:
        layout = self.patch_format(preparation, side)
        found: list[np.ndarray] = []
        for item in self.items:
            pair = item.pair(preparation)
            record = stacked(pair, preparation, np.dtype(np.float32)) * np.float32(layout.peak / pair.peak)
            if min(record.shape[:2]) >= side:
                windows = sliding_window_view(record, (side, side), axis=(0, 1))[::stride, ::stride]
                found.append(np.concatenate(windows).transpose(0, 2, 3, 1))
            if sum(map(len, found)) >= MAX_GRID_PATCHES:
                break
        return [layout.unpack(np.concatenate(found)[:MAX_GRID_PATCHES])] if found else []

    def near_copies(self, train: Dataset) -> dict[str, str]:
        if not train.holds_whole_images:
            return {}
        ours, theirs = ([item.target.read for item in items] for items in (self.items, train.items))
        twins = likeness.near_copies(ours, theirs)
        return {self.items[row].name: train.items[column].name for row, column in twins.items()}

    @abc.abstractmethod
    def _pages_in_target_range(self, preparation: Preparation) -> list[Page]: ...


def in_colour(data: ConfigDict, by_default: bool) -> bool:
    return choose({"auto": by_default, "luma": False, "rgb": True}, data.channels, "data.channels")


def stacked(pair: Pair, preparation: Preparation, dtype: np.dtype, least_side: int = 0) -> np.ndarray:
    """The net's input and the target as one array, as `PatchFormat` describes. A small pair is mirrored to grow."""
    scale = preparation.net_scale
    net_input = preparation.enlarged_input(pair) if preparation.upsample else preparation.model_input(pair)
    target = pair.target
    if min(net_input.shape[:2]) < least_side:
        rows, columns = (max(0, least_side - side) for side in net_input.shape[:2])
        net_input = np.pad(net_input, ((0, rows), (0, columns), (0, 0)), mode="symmetric")
        target = np.pad(target, ((0, rows * scale), (0, columns * scale), (0, 0)), mode="symmetric")
    return np.concatenate([net_input, space_to_depth(target[None], scale)[0]], axis=2, dtype=dtype, casting="unsafe")


def sampler(
    read: Callable[[int], Pair],
    target_sizes: Sequence[Sequence[int]],
    dtype: np.dtype,
    preparation: Preparation,
    layout: PatchFormat,
    stride: int,
    config: ConfigDict,
) -> Sampler:
    """Patches of the records that `read` gives, which are kept in memory as `dtype`."""
    side = layout.input_size[0]
    sizes = np.maximum(np.array(target_sizes) // layout.scale, side)
    pixel_bytes = (preparation.inputs + preparation.outputs * layout.scale**2) * dtype.itemsize

    def load(record: int) -> np.ndarray:
        return stacked(read(record), preparation, dtype, side)

    return patches.sampler(load, sizes, layout.input_size, stride, pixel_bytes, config)
