"""A quantity against time, as a section of a report."""

import numpy as np

from laser_jax.report import page, plots

MOST_PLOTTED = 2000


class Trace:
    """A quantity through any video, in bounded memory: the first, least and greatest value of each stretch."""

    def __init__(self) -> None:
        self.frames = self.present = 0
        self._stretch = 1
        self._rows: list[list[float]] = []

    def add(self, time_s: float, value: float, present: bool) -> None:
        if self.frames % self._stretch == 0 and len(self._rows) == MOST_PLOTTED:
            self._rows = [_merged(*pair) for pair in zip(self._rows[::2], self._rows[1::2], strict=True)]
            self._stretch *= 2
        row = [time_s, value, value, value]
        self._rows.append(_merged(self._rows.pop(), row) if self.frames % self._stretch else row)
        self.frames, self.present = self.frames + 1, self.present + present

    def section(self, name: str, quantity: str) -> str:
        times, sample, low, high = np.array(self._rows).T
        summary = f"The target is present in {self.present} of {self.frames} frames."
        if np.isfinite(sample).any():
            least, middle, most = np.nanpercentile(sample, (5, 50, 95))
            summary += (
                f" The median {quantity} is {middle:.4g}, and nine values in ten lie from {least:.4g} to {most:.4g}."
            )
        return page.section(name, page.paragraph(summary), page.plot(plots.band(times, low, high, quantity), quantity))


def _merged(first: list[float], second: list[float]) -> list[float]:
    return [*first[:2], np.fmin(first[2], second[2]), np.fmax(first[3], second[3])]
