"""Which patches a training step sees. They are cut as they are needed, many to a decode."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
from jaxtyping import Float, Int
from ml_collections import ConfigDict

from laser_jax.messages import choose
from laser_jax.models.layers import depth_to_space
from laser_jax.training import sampling
from laser_jax.training.task import Batch, Plan, Sampler

Patches = Float[np.ndarray, "count height width channels"]

FRACTION_TERMS = 30  # Of a continued fraction. This many pin its value down for any number of patches.


@dataclasses.dataclass(frozen=True)
class PatchFormat:
    """The feed cuts windows from single arrays, so an input and its target travel stacked as channels.

    A target that is `scale` times as large has its pixels moved into channels to fit. A smaller one is padded.
    """

    input_size: tuple[int, int]
    target_size: tuple[int, int]
    input_channels: int
    peak: float  # What the stored values are divided by, to bring white to 1.
    scale: int = 1
    is_stored: bool = False  # Whether the data fixes the sizes, as an .h5 file does.

    def batch(self, windows: Any) -> Batch:
        return dict(zip(("input", "target"), self.unpack(windows), strict=True))

    def unpack(self, windows: Any) -> tuple[Any, Any]:
        """A batch's inputs and targets, with white at 1."""
        stacked = windows.astype(np.float32) * np.float32(1 / self.peak)  # XLA and numpy would divide differently.
        inputs, targets = stacked[..., : self.input_channels], stacked[..., self.input_channels :]
        return inputs, centre(depth_to_space(targets, self.scale), self.target_size)


def centre(patches: Any, size: tuple[int, ...]) -> Any:
    """The middle of each patch of a batch, of this height and width."""
    top, left = (patches.shape[1] - size[0]) // 2, (patches.shape[2] - size[1]) // 2
    return patches[:, top : top + size[0], left : left + size[1]]


def common_centre(first: Any, second: Any) -> tuple[Any, Any]:
    """Both batches, cut to the part that they share. An unpadded net gives less than its target, or the reverse."""
    size = min(first.shape[1], second.shape[1]), min(first.shape[2], second.shape[2])
    return centre(first, size), centre(second, size)


def sampler(
    load: Callable[[int], np.ndarray],
    sizes: Int[np.ndarray, "records 2"],
    window: tuple[int, int],
    stride: int,
    pixel_bytes: int,
    config: ConfigDict,
) -> Sampler:
    """Every patch once an epoch if the set fits in memory, and otherwise random patches of the records that do.

    Patches are numbered through all the records, row by row in each.
    """
    seed, batch_size = config.seed, config.batch_size
    in_file_order = choose({"shuffled": False, "file": True}, config.data.order, "data.order")
    grids = (sizes - window) // stride + 1
    counts = grids.prod(axis=1)
    ends = counts.cumsum()
    starts, total = ends - counts, int(ends[-1])
    record_bytes = (sizes.prod(axis=1) * pixel_bytes).tolist()
    batch_bytes = batch_size * window[0] * window[1] * pixel_bytes
    pool = sampling.Pool(seed, record_bytes, batch_bytes, config.data.pool_mb)
    jump = _jump(seed)

    def patch_numbers(step: int) -> Int[np.ndarray, " batch"]:
        if in_file_order:
            return (step * batch_size + np.arange(batch_size)) % total
        if pool.holds_all:
            return sampling.shuffled_once(seed, total, step * batch_size, batch_size, jump)
        rng, members = sampling.step_rng(seed, step), pool.members(step)
        records = rng.choice(members, batch_size, p=counts[members] / counts[members].sum())
        return ends[records] - 1 - rng.integers(counts[records])

    def plan(step: int) -> Plan:
        numbers = patch_numbers(step)
        records = np.searchsorted(ends, numbers, side="right")
        rows, columns = np.divmod(numbers - starts[records], grids[records, 1])
        return Plan(records, stride * np.column_stack([rows, columns]))

    return Sampler(plan, load, window, record_bytes, pool.cached_records)


def _jump(seed: int) -> float:
    """The share of the set that lies between one patch and the next, which is this seed's own.

    It is a continued fraction with small terms. Like the golden section, whose terms are all 1, such a number is far
    from every simple fraction, so any stretch of the order covers the set evenly.
    """
    fraction = 0.0
    for term in np.random.default_rng([seed, 2]).integers(1, 4, FRACTION_TERMS).tolist():
        fraction = 1 / (term + fraction)
    return fraction
