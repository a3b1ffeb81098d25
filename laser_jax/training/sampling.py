"""Orders of records that are pure functions of the seed and the step."""

import functools
import math
from collections.abc import Sequence

import numpy as np
from jaxtyping import Int

GOLDEN_SECTION = (math.sqrt(5) - 1) / 2
STEP_STREAM, EPOCH_STREAM = 0, 1  # Independent streams of random numbers under one seed.
SEED_SPACING = 1_000_003  # A large prime, so that neighbouring seeds start far apart in one order.


def step_rng(seed: int, step: int) -> np.random.Generator:
    return np.random.default_rng([seed, STEP_STREAM, step])


def shuffled_epochs(seed: int, count: int, positions: Int[np.ndarray, " n"]) -> Int[np.ndarray, " n"]:
    """The records at these positions of an endless row of epochs, each shuffled anew."""
    epochs, places = np.divmod(positions, count)
    records = np.empty_like(positions)
    for epoch in np.unique(epochs):
        records[epochs == epoch] = _permutation(seed, count, int(epoch))[places[epochs == epoch]]
    return records


def shuffled_once(
    seed: int, count: int, start: int, length: int, jump: float = GOLDEN_SECTION
) -> Int[np.ndarray, " length"]:
    """A stretch of one fixed order of `count` items, repeated for ever. It stores nothing, however many they are.

    Each item lies the share `jump` of the set beyond the last. With the golden section, any stretch covers it evenly.
    """
    stride = round(count * jump)
    while math.gcd(stride, count) != 1:
        stride += 1
    first = ((start + seed * SEED_SPACING) * stride) % count
    return (first + np.arange(length) * stride) % count


def spread[T](items: Sequence[T], most: int) -> list[T]:
    """At most this many of the items, evenly spaced."""
    return [items[i] for i in np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)]


class Pool:
    """The records that a step may draw from: all of them if they fit the budget, or a stretch sliding over epochs.

    Decoding an image costs far more than cutting a window from it, so the stretch moves only fast enough to
    take in one new byte for every two that batches use.
    """

    def __init__(self, seed: int, record_bytes: Sequence[int], batch_bytes: int, budget_mb: float) -> None:
        mean_bytes = float(np.mean(record_bytes))
        self._seed, self._count = seed, len(record_bytes)
        self.size = min(self._count, max(2, int(budget_mb * 2**20 / mean_bytes)))
        self.holds_all = self.size == self._count
        self.cached_records = self.size + self.size // 4 + 2  # Spare room for those that have just left.
        self._records_a_step = batch_bytes / mean_bytes / 2

    def members(self, step: int) -> Int[np.ndarray, " size"]:
        if self.holds_all:
            return np.arange(self._count)
        return shuffled_epochs(self._seed, self._count, int(step * self._records_a_step) + np.arange(self.size))


@functools.lru_cache(maxsize=8)
def _permutation(seed: int, count: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, EPOCH_STREAM, epoch]).permutation(count)
