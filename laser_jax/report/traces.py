"""A quantity against time, as a section of a report."""

from typing import NamedTuple

import numpy as np

from laser_jax.report import page, plots

MOST_STRETCHES = 2000  # More would not show in a plot. At this many, each pair of neighbours is merged.


class Stretch(NamedTuple):
    """Some consecutive frames."""

    time_s: float
    first: float
    least: float
    greatest: float

    def joined(self, later: "Stretch") -> "Stretch":
        """A NaN stands for a frame without a target, and is passed over."""
        return self._replace(least=np.fmin(self.least, later.least), greatest=np.fmax(self.greatest, later.greatest))


class Trace:
    """A quantity through a video of any length, in bounded memory."""

    def __init__(self) -> None:
        self.frames = self.present = 0
        self._frames_per_stretch = 1
        self._stretches: list[Stretch] = []

    def add(self, time_s: float, value: float, present: bool) -> None:
        if self.frames % self._frames_per_stretch == 0 and len(self._stretches) == MOST_STRETCHES:
            pairs = zip(self._stretches[::2], self._stretches[1::2], strict=True)
            self._stretches = [earlier.joined(later) for earlier, later in pairs]
            self._frames_per_stretch *= 2
        stretch = Stretch(time_s, value, value, value)
        if self.frames % self._frames_per_stretch:
            stretch = self._stretches.pop().joined(stretch)
        self._stretches.append(stretch)
        self.frames += 1
        self.present += present

    def section(self, name: str, quantity: str) -> str:
        times, sample, low, high = np.array(self._stretches).T
        summary = f"The target is present in {self.present} of {self.frames} frames."
        if np.isfinite(sample).any():
            least, middle, most = np.nanpercentile(sample, (5, 50, 95))
            summary += (
                f" The median {quantity} is {middle:.4g}, and nine values in ten lie from {least:.4g} to {most:.4g}."
            )
        return page.section(name, page.paragraph(summary), page.plot(plots.band(times, low, high, quantity), quantity))
