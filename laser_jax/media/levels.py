"""Black and white in deep pixels. A camera of 10, 12 or 14 bits stores them in 16, and its files seldom say so."""

import dataclasses
from collections.abc import Iterable

import numpy as np

SENSOR_BITS = (10, 12, 14, 16)


@dataclasses.dataclass(frozen=True)
class Levels:
    black: int  # Below 0 only in signed pixels.
    white: int

    @property
    def span(self) -> int:
        return self.white - self.black


def is_16_bit(dtype: np.dtype | str) -> bool:
    return np.dtype(dtype) in (np.uint16, np.int16)


def holding(darkest: float, brightest: float) -> Levels:
    """The range of the shallowest sensor that could have given these values."""
    black = min(0, int(darkest))
    span = next(2**bits - 1 for bits in SENSOR_BITS if brightest - black < 2**bits)
    return Levels(black, black + span)


def measure(pictures: Iterable[np.ndarray]) -> Levels:
    """One range for all of these 16-bit pictures, so that a dark frame among them stays dark."""
    darkest = brightest = 0
    for pixels in pictures:
        darkest = min(darkest, int(pixels.min()))
        brightest = max(brightest, int(pixels.max()))
    return holding(darkest, brightest)
