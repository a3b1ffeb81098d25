"""A recording's report: each beam against time, and a picture of each change of state."""

import io
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from laser_jax.media import files, outputs
from laser_jax.media.images import Rgb
from laser_jax.messages import say
from laser_jax.monitor import drawing
from laser_jax.monitor.status import REASONS, Beam, BeamStatus, Event, Status
from laser_jax.report import page, plots

MOST_STEPS = 1500  # In a plot. Each keeps the least and the greatest length in its stretch of time.
MOST_CHANGES, MOST_THUMBNAILS, THUMBNAIL_PX = 2000, 200, 640
SHADING = 0.3


class _History:
    """One beam through a recording of any length, in bounded memory."""

    def __init__(self) -> None:
        self.step_s = 0.01
        self.ranges: dict[int, tuple[float, float]] = {}
        self.changes: list[tuple[float, str]] = [(0.0, "no_signal")]
        self.seconds = dict.fromkeys(drawing.STATE_INKS, 0.0)
        self.alarm_count = 0
        self.shaded_until_s = self._time_s = 0.0
        self._state = "no_signal"

    def add(self, time_s: float, status: BeamStatus) -> None:
        self.seconds[self._state] += max(0.0, time_s - self._time_s)
        if len(self.changes) < MOST_CHANGES:
            self.shaded_until_s = time_s
            if status.state != self._state:
                self.changes.append((time_s, status.state))
        if status.state == "alarm" and self._state != "alarm":
            self.alarm_count += 1
        self._time_s, self._state = time_s, status.state

        length = math.nan if status.length is None else status.length
        self._widen(int(time_s / self.step_s), length, length)
        if len(self.ranges) > MOST_STEPS:
            finer, self.ranges = self.ranges, {}
            self.step_s *= 2
            for step, (least, most) in finer.items():
                self._widen(step // 2, least, most)

    def _widen(self, step: int, least: float, most: float) -> None:
        known = self.ranges.get(step, (least, most))
        self.ranges[step] = np.fmin(known[0], least), np.fmax(known[1], most)


class Report:
    def __init__(self, path: Path, title: str, beams: Sequence[Beam], overwrite: bool) -> None:
        self._path, self._title, self._beams, self._overwrite = path, title, beams, overwrite
        outputs.Folder(path.parent, overwrite).check([path])
        self._histories = [_History() for _ in beams]
        self._thumbnails: list[tuple[str, Rgb]] = []
        self._change_count = 0

    def publish(self, status: Status) -> None:
        for history, beam in zip(self._histories, status.beams, strict=True):
            history.add(status.time_s, beam)
        for event in status.changes:
            self._change_count += 1
            if len(self._thumbnails) < MOST_THUMBNAILS:
                self._thumbnails.append((_caption(event), _thumbnail(status)))

    def close(self) -> None:
        if not self._histories[0].ranges:
            return
        sections = [
            page.section(beam.name, page.paragraph(_summary(beam, history)), page.plot(_plot(beam, history), beam.name))
            for beam, history in zip(self._beams, self._histories, strict=True)
        ]
        shown = f"Pictures of {len(self._thumbnails)} of the {self._change_count} changes of state."
        legend = "Cyan marks where a beam is lit, and yellow where it should be and is not."
        sections.append(page.section("Events", page.paragraph(f"{shown} {legend}"), page.gallery(self._thumbnails)))
        try:
            with outputs.single_file(self._path, self._overwrite):
                files.write_text(self._path, page.render(self._title, {}, sections))
            say(f"Wrote {self._path}")
        except OSError as error:
            say(f"{self._path} was not written ({error.strerror}). Choose another place with --report.")


def _summary(beam: Beam, history: _History) -> str:
    spent = ", ".join(f"{state} for {seconds:.1f} s" for state, seconds in history.seconds.items() if seconds)
    return f"Limit: {drawing.limit_text(beam)}. Alarms: {history.alarm_count}. It was {spent or 'judged once'}."


def _caption(event: Event) -> str:
    minutes, seconds = divmod(event.time_s, 60)
    return f"{minutes:.0f}:{seconds:04.1f}  {drawing.caption(event.status)}. {REASONS[event.status.reason][1]}"


def _thumbnail(status: Status) -> Rgb:
    if status.pixels is None:
        return np.zeros((THUMBNAIL_PX // 4, THUMBNAIL_PX, 3), np.uint8)
    return np.asarray(drawing.overlay(*drawing.shrunk(status.pixels, THUMBNAIL_PX), status.beams))


def _plot(beam: Beam, history: _History) -> bytes:
    from matplotlib.figure import Figure  # Slow to import, and a live watch draws no plot.

    figure = Figure(figsize=(11, 3), layout="constrained")
    panel = figure.subplots()
    steps = sorted(history.ranges)
    times = np.array(steps) * history.step_s
    least, most = np.array([history.ranges[step] for step in steps]).T
    panel.fill_between(times, least, most, color=plots.BLUE, linewidth=1.2)
    for limit in (beam.min_length_px, beam.max_length_px):
        if 0 < limit < math.inf:
            panel.axhline(beam.in_unit(limit), color="black", linestyle="--", linewidth=1, label="limit")
    ends = [time_s for time_s, _ in history.changes[1:]] + [history.shaded_until_s]
    for state, ink in drawing.STATE_INKS.items():
        spans = [(start, end - start) for (start, own), end in zip(history.changes, ends, strict=True) if own == state]
        colour = (*np.divide(ink, 255), SHADING)
        panel.broken_barh(spans, (0, 1), transform=panel.get_xaxis_transform(), facecolor=colour, label=state, zorder=0)
    panel.set(xlabel="time, s", ylabel=f"length, {beam.unit}", xlim=(0, max(times[-1], 0.1)))
    panel.set_ylim(0, 1.08 * panel.get_ylim()[1])
    figure.legend(loc="outside upper right", ncols=6, frameon=False)
    file = io.BytesIO()
    figure.savefig(file, format="svg", metadata={"Date": None})
    return file.getvalue()
