"""The report's plots, as SVG."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

BLUE, ORANGE = "#2563b0", "#d9730d"
MOST_POINTS = 2000


def curves(series: Mapping[str, Sequence[tuple[float, float]]]) -> bytes:
    figure, panels = _figure(len(series))
    for panel, (name, points) in zip(panels, series.items(), strict=True):
        steps, values = np.array(points[:: -(-len(points) // MOST_POINTS)]).T
        panel.plot(steps, values, color=BLUE, marker="o" if len(steps) < 20 else "")
        panel.set(xlabel="step", title=name)
        if name.startswith("loss") and values.min() > 0:
            panel.set_yscale("log")
    return _svg(figure)


def histograms(panels_of: Mapping[str, Mapping[str, Sequence[float]]], log: str = "") -> bytes:
    """A panel for each quantity, with one or two groups of values in it. The panel named by `log` has a log axis."""
    figure, panels = _figure(len(panels_of))
    for panel, (quantity, groups) in zip(panels, panels_of.items(), strict=True):
        groups = {name: np.clip(values, 0.01, None) if quantity == log else values for name, values in groups.items()}  # type: ignore[misc]
        everything = np.concatenate(list(groups.values()))
        if quantity == log:
            bins = np.geomspace(0.01, max(10, everything.max(initial=0)), 40)
            panel.set_xscale("log")
            panel.xaxis.set_major_formatter("{x:g}")
        else:
            bins = np.histogram_bin_edges(everything, 30)
        for (name, values), colour in zip(groups.items(), (BLUE, ORANGE), strict=False):
            panel.hist(values, bins, color=colour, alpha=0.8, label=name)
        panel.set(xlabel=quantity, ylabel="count")
        if len(groups) > 1:
            panel.legend(frameon=False)
    return _svg(figure)


def band(times: np.ndarray, low: np.ndarray, high: np.ndarray, quantity: str) -> bytes:
    """A quantity's least and greatest values through time. NaN leaves a gap."""
    figure, (panel,) = _figure(1, width=11)
    panel.fill_between(times, low, high, color=BLUE, alpha=0.3, linewidth=0)
    panel.plot(times, low, times, high, color=BLUE, linewidth=1, marker=".", markersize=2)
    panel.set(xlabel="time, s", ylabel=quantity, xlim=(times[0], max(times[-1], times[0] + 0.1)))
    panel.set_ylim(bottom=0)
    return _svg(figure)


def _figure(count: int, width: float = 3.8) -> tuple[Any, Any]:
    from matplotlib.figure import Figure  # Slow to import, and most commands draw nothing.

    figure = Figure(figsize=(width * count, 3))
    panels = figure.subplots(1, count, squeeze=False)[0]
    figure.subplots_adjust(left=0.9 / (width * count), right=0.98, bottom=0.17, top=0.89, wspace=0.3)
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(alpha=0.25)
    return figure, panels


def _svg(figure: Any) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="svg", metadata={"Date": None})
    return file.getvalue()
