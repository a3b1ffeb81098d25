"""Which patches a training step sees. They are cut as they are needed, many to a decode."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jaxtyping import Int
from ml_collections import ConfigDict
from numpy.lib.stride_tricks import sliding_window_view

from laser_jax.messages import UserError, choose
from laser_jax.restore import hdf5
from laser_jax.restore.hdf5 import Patches
from laser_jax.restore.pairs import Preparation
from laser_jax.restore.sources import Item, Picture
from laser_jax.training import sampling
from laser_jax.training.task import Plan, Sampler

MAX_GRID_PATCHES = 4096
SMALL_SET_PIXELS = 20_000_000  # Below this, clean images are used at several sizes and with fresh noise.


def from_pictures(pictures: Sequence[Picture], preparation: Preparation, block: int, config: ConfigDict) -> Sampler:
    """A record is an input and its label, stacked as channels. Patches keep to the grid of the net's blocks."""
    side = config.data.window * block
    clean, pixels = pictures[0].input is None, sum(np.prod(preparation.size(picture)) for picture in pictures)
    zooms = [1.0]
    if clean and pixels < SMALL_SET_PIXELS:
        zooms = list(config.augment.zooms) * (
            min(20, max(1, SMALL_SET_PIXELS // (2 * pixels + 1))) if preparation.noise else 1
        )
    records = [(p, zoom) for p in pictures for zoom in zooms if zoom == 1 or min(preparation.size(p, zoom)) >= side]
    sizes = np.array([preparation.size(*record) for record in records])
    # Pairs travel in their own whole-number type, unless taking the luma of deep colour makes fractions.
    exact = not clean and (
        preparation.dtype == "uint8"
        or not any(p.label.survey.colour or (p.input and p.input.survey.colour) for p in pictures)
    )
    dtype = np.dtype(preparation.dtype if exact and preparation.dtype.startswith("u") else np.float32)

    def load(record: int) -> np.ndarray:
        both = np.concatenate(
            preparation.pair(*records[record], seed=record + 1), axis=2, dtype=dtype, casting="unsafe"
        )
        short = np.maximum(0, side - sizes[record])
        return np.pad(both, ((0, short[0]), (0, short[1]), (0, 0)), mode="symmetric") if short.any() else both

    pixel_bytes = (preparation.inputs + preparation.outputs) * dtype.itemsize
    return _sampler(load, np.maximum(sizes, side), (side, side), block, pixel_bytes, config)


def from_blocks(blocks: Sequence[hdf5.Block], config: ConfigDict) -> Sampler:
    """A record is a block's patches one below the other, with each label padded to its input's size."""
    (height, width, inputs), (_, _, outputs) = blocks[0].input_shape, blocks[0].label_shape
    rows, columns = label_margins(blocks[0])

    def load(record: int) -> np.ndarray:
        data, labels = blocks[record].read()
        labels = np.pad(labels, ((0, 0), (rows, rows), (columns, columns), (0, 0)))
        return np.concatenate([data, labels], axis=3).reshape(-1, width, inputs + outputs)

    sizes = np.array([(block.count * height, width) for block in blocks])
    return _sampler(load, sizes, (height, width), height, 4 * (inputs + outputs), config)


def on_grid(items: Sequence[Item], preparation: Preparation, side: int, stride: int) -> list[tuple[Patches, Patches]]:
    """Inputs and labels in 0..1, cut every `stride` pixels of each picture, as one batch. A stride of 0 gives none."""
    pairs = []
    for picture in items if stride else []:
        if isinstance(picture, Picture) and min(preparation.size(picture)) >= side:
            views = (
                sliding_window_view(part, (side, side), (0, 1))[::stride, ::stride]
                for part in preparation.pair(picture)
            )
            peak = np.float32(preparation.peak_of(picture.label.survey.dtype))
            pairs.append([np.concatenate(view).transpose(0, 2, 3, 1) / peak for view in views])
        if sum(len(inputs) for inputs, _ in pairs) >= MAX_GRID_PATCHES:
            break
    if not pairs:
        return []
    inputs, labels = (np.concatenate(part)[:MAX_GRID_PATCHES] for part in zip(*pairs, strict=True))
    return [(inputs, labels)]


def label_margins(block: hdf5.Block) -> tuple[int, int]:
    rows, columns = np.subtract(block.input_shape[:2], block.label_shape[:2]).tolist()
    if min(rows, columns) < 0 or rows % 2 or columns % 2:
        raise UserError(
            f"{block.path}: labels of {block.label_shape[:2]} are not the centre of inputs of {block.input_shape[:2]}. "
            "For super-resolution, store inputs that are enlarged already."
        )
    return rows // 2, columns // 2


def centre(patches: Any, size: Int[np.ndarray, "2"]) -> Any:
    """The middle of each patch of a batch, of this height and width."""
    top, left = (patches.shape[1] - size[0]) // 2, (patches.shape[2] - size[1]) // 2
    return patches[:, top : top + size[0], left : left + size[1]]


def _sampler(
    load: Callable[[int], np.ndarray],
    sizes: Int[np.ndarray, "records 2"],
    window: tuple[int, int],
    stride: int,
    pixel_bytes: int,
    config: ConfigDict,
) -> Sampler:
    """Every patch once an epoch if the set fits in memory, and otherwise random patches of the records that do."""
    seed, batch_size = config.seed, config.batch_size
    in_order = choose({"shuffled": False, "file": True}, config.data.order, "data.order")
    grids = (sizes - window) // stride + 1
    counts = grids.prod(axis=1)
    ends = counts.cumsum()
    record_bytes = (sizes.prod(axis=1) * pixel_bytes).tolist()
    pool = sampling.Pool(seed, record_bytes, batch_size * window[0] * window[1] * pixel_bytes, config.data.pool_mb)

    def plan(step: int) -> Plan:
        if in_order:
            numbers = (step * batch_size + np.arange(batch_size)) % ends[-1]
        elif pool.holds_all:
            numbers = sampling.shuffled_once(seed, int(ends[-1]), step * batch_size, batch_size)
        else:
            rng, members = sampling.step_rng(seed, step), pool.members(step)
            chosen = rng.choice(members, batch_size, p=counts[members] / counts[members].sum())
            numbers = ends[chosen] - 1 - rng.integers(counts[chosen])
        records = np.searchsorted(ends, numbers, side="right")
        return Plan(records, stride * np.column_stack(np.divmod(numbers - (ends - counts)[records], grids[records, 1])))

    return Sampler(plan, load, window, record_bytes, pool.cached_records)
