"""The report's plots, as SVG."""

import io
import itertools
import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

BLUE, ORANGE = "#2563b0", "#d9730d"
COLOURS = (BLUE, ORANGE, "#2e8b57", "#c0392b", "#7d54b5", "#8c564b", "#d55fb0", "#17a5b8", "#9a9a1f", "#555555")
MOST_POINTS = 2000  # A longer curve is thinned, to keep the page small.
MOST_MARKERS = 20  # A curve with fewer points than this shows each of them.
PANELS_IN_A_ROW = 3
LONGEST_LABEL = 130  # The characters that fit across a row of panels.
LOG_AXIS = 0.01, 10  # A histogram's log axis spans at least this. Smaller values are counted at its start.
LOG_BIN_EDGES, LINEAR_BINS = 40, 30

Curve = Sequence[tuple[float, float]]  # Steps with their values.


def curves(panels_of: Mapping[str, Mapping[str, Sequence[Curve]]]) -> bytes:
    """A panel for each quantity, and a colour for each experiment. Of several runs, the mean is drawn boldly."""
    labels = [label for label in next(iter(panels_of.values())) if label]
    figure, panels = new_figure(len(panels_of), legend_lines=len(labels))
    for panel, (name, experiments) in zip(panels, panels_of.items(), strict=True):
        for colour, runs in zip(itertools.cycle(COLOURS), experiments.values()):
            _draw_runs(panel, [run for run in runs if run], colour)
        panel.set(xlabel="step", title=plain(name))
        values = [value for runs in experiments.values() for run in runs for _, value in run]
        if name.startswith("loss") and min(values) > 0:
            panel.set_yscale("log")
    if labels:
        handles = [panels[0].plot([], [], color=colour)[0] for colour, _ in zip(itertools.cycle(COLOURS), labels)]
        texts = [plain(textwrap.shorten(label, LONGEST_LABEL, placeholder=" …")) for label in labels]
        figure.legend(handles, texts, loc="outside lower left", frameon=False)
    return svg(figure)


def trade_off(x: np.ndarray, y: np.ndarray, names: tuple[str, str], chosen: tuple[float, float] | None) -> bytes:
    """Two shares against each other as a threshold moves, with a dot where it stands."""
    figure, (panel,) = new_figure(1)
    panel.step(x, y, where="pre", color=BLUE)
    if chosen:
        panel.plot(*chosen, "o", color=ORANGE)
    panel.set(xlabel=names[0], ylabel=names[1], xlim=(0, 1.03), ylim=(0, 1.03))
    return svg(figure)


def histograms(panels_of: Mapping[str, Mapping[str, Sequence[float]]], log: str = "") -> bytes:
    """A panel for each quantity, with one or two groups of values in it. The panel named by `log` has a log axis."""
    figure, panels = new_figure(len(panels_of))
    for panel, (quantity, groups) in zip(panels, panels_of.items(), strict=True):
        everything = np.concatenate(list(groups.values()))
        if quantity == log:
            start, least_stop = LOG_AXIS
            groups = {name: [max(value, start) for value in values] for name, values in groups.items()}
            bins = np.geomspace(start, max(least_stop, everything.max(initial=0)), LOG_BIN_EDGES)
            panel.set_xscale("log")
            panel.xaxis.set_major_formatter("{x:g}")
        else:
            bins = np.histogram_bin_edges(everything, LINEAR_BINS)
        for (name, values), colour in zip(groups.items(), (BLUE, ORANGE), strict=False):
            panel.hist(values, bins, color=colour, alpha=0.8, label=name)
        panel.set(xlabel=quantity, ylabel="count")
        if len(groups) > 1:
            panel.legend(frameon=False, loc="best")
    return svg(figure)


def band(times: np.ndarray, low: np.ndarray, high: np.ndarray, quantity: str) -> bytes:
    """A quantity's least and greatest values through time. NaN leaves a gap."""
    figure, (panel,) = new_figure(1, width=11)
    panel.fill_between(times, low, high, color=BLUE, alpha=0.3, linewidth=0)
    panel.plot(times, low, times, high, color=BLUE, linewidth=1, marker=".", markersize=2)
    panel.set(xlabel="time, s", ylabel=quantity, xlim=(times[0], max(times[-1], times[0] + 0.1)))
    panel.set_ylim(bottom=0)
    return svg(figure)


def _draw_runs(panel: Any, runs: Sequence[Curve], colour: str) -> None:
    """The mean covers the steps that all the runs logged. A lone point is no curve, and is not drawn."""
    by_step = [dict(run) for run in runs if len(run) > 1]
    if not by_step:
        return
    if len(by_step) > 1:
        for run in by_step:
            panel.plot(*_thinned(list(run.items())), color=colour, alpha=0.3, linewidth=0.8)
    shared = [step for step in by_step[0] if all(step in run for run in by_step)]
    if len(shared) > 1:
        steps, means = _thinned([(step, float(np.mean([run[step] for run in by_step]))) for step in shared])
        panel.plot(steps, means, color=colour, marker="o" if len(steps) < MOST_MARKERS else "", markersize=4)


def _thinned(curve: Curve) -> np.ndarray:
    return np.array(curve[:: math.ceil(len(curve) / MOST_POINTS)]).T


def plain(text: str) -> str:
    """Matplotlib would read what lies between dollar signs as a formula."""
    return text.replace("$", r"\$")


def new_figure(count: int, width: float = 3.8, legend_lines: int = 0, height: float = 3) -> tuple[Any, Any]:
    from matplotlib.figure import Figure  # Slow to import, and most commands draw nothing.

    rows, columns = math.ceil(count / PANELS_IN_A_ROW), min(count, PANELS_IN_A_ROW)
    figure_width = width * (PANELS_IN_A_ROW if legend_lines else columns)
    figure = Figure(figsize=(figure_width, height * rows + 0.25 * legend_lines), layout="constrained")
    panels = [figure.add_subplot(rows, columns, number + 1) for number in range(count)]
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(alpha=0.25)
    return figure, panels


def svg(figure: Any) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="svg", metadata={"Date": None})
    return file.getvalue()
