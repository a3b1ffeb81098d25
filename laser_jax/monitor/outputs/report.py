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
RARE_SHARE = 0.005  # A percentage of coverage that fewer of a beam's frames show is only passed through.
CLUSTER_GAP, MARGIN = 3, 5  # In percent: what parts an empty skip's coverages from the rest, and the room below them.


class _History:
    """One beam through a recording of any length, in bounded memory."""

    def __init__(self) -> None:
        self.step_s = 0.01
        self.ranges: dict[int, tuple[float, float]] = {}
        self.changes: list[tuple[float, str]] = [(0.0, "no_signal")]
        self.seconds = dict.fromkeys(drawing.STATE_INKS, 0.0)
        self.alarm_count = 0
        self.coverages = np.zeros(101, int)  # How many frames with a beam showed each percentage.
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

        if status.reading.present and status.reading.coverage is not None:
            self.coverages[int(100 * status.reading.coverage)] += 1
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
        self._alarms: list[str] = []
        self._alarm_pictures: list[tuple[str, Rgb]] = []
        self._other_pictures: list[tuple[str, Rgb]] = []
        self._change_count = 0

    def publish(self, status: Status) -> None:
        for history, beam in zip(self._histories, status.beams, strict=True):
            history.add(status.time_s, beam)
        for event in status.changes:
            self._change_count += 1
            caption = _caption(self._beams.index(event.status.beam) + 1, event)
            if event.raises_alarm and len(self._alarms) < MOST_CHANGES:
                self._alarms.append(caption)
            if event.raises_alarm and self._other_pictures and self._is_full():  # An alarm takes another's place.
                self._other_pictures.pop()
            if not self._is_full():
                pictures = self._alarm_pictures if event.raises_alarm else self._other_pictures
                pictures.append((caption, _thumbnail(status)))

    def _is_full(self) -> bool:
        return len(self._alarm_pictures) + len(self._other_pictures) >= MOST_THUMBNAILS

    def close(self) -> None:
        if not self._histories[0].ranges:
            return
        alarm_count = sum(history.alarm_count for history in self._histories)
        legend = "Cyan marks where a beam is lit, and yellow where it should be and is not."
        unpictured = map(page.paragraph, self._alarms[len(self._alarm_pictures) :])
        about = page.paragraph(f"There were {alarm_count}. {legend}" if alarm_count else "There were none.")
        sections = [page.section("Alarms", about, page.gallery(self._alarm_pictures), *unpictured)]
        for number, (beam, history) in enumerate(zip(self._beams, self._histories, strict=True), 1):
            texts = map(page.paragraph, filter(None, (_summary(beam, history), _advice(beam, history))))
            sections.append(
                page.section(drawing.label(number, beam), *texts, page.plot(_plot(beam, history), beam.name))
            )
        shown = f"Pictures of {len(self._other_pictures)} of the {self._change_count - alarm_count}. {legend}"
        sections.append(
            page.section("Other changes of state", page.paragraph(shown), page.gallery(self._other_pictures))
        )
        try:
            with outputs.single_file(self._path, self._overwrite):
                files.write_text(self._path, page.render(self._title, {}, sections))
            say(f"Wrote {self._path}")
        except OSError as error:
            say(f"{self._path} was not written ({error.strerror}). Choose another place with --report.")


def _summary(beam: Beam, history: _History) -> str:
    spent = ", ".join(f"{state} for {seconds:.1f} s" for state, seconds in history.seconds.items() if seconds)
    return f"Limit: {drawing.limit_text(beam)}. Alarms: {history.alarm_count}. It was {spent or 'judged once'}."


def _advice(beam: Beam, history: _History) -> str:
    """The coverages that the recording shows, and a limit below the best-lit cluster of them."""
    common = np.flatnonzero(history.coverages > RARE_SHARE * history.coverages.sum())
    if not len(common):
        return ""
    *lower, best = np.split(common, np.flatnonzero(np.diff(common) > CLUSTER_GAP) + 1)
    seen = f"At its best, its coverage was {best[0] / 100:.2f} to {best[-1] / 100:.2f}"
    limit = best[0] - MARGIN
    if lower:
        seen += f", and otherwise {lower[0][0] / 100:.2f} to {lower[-1][-1] / 100:.2f}"
        limit = max(limit, (best[0] + lower[-1][-1] + 1) // 2)
    advice = f"If the best was an empty skip, min_coverage: {limit / 100:.2f} suits this recording"
    return f"{seen}. {advice}. It is now {beam.min_coverage:.2f}."


def _caption(number: int, event: Event) -> str:
    minutes, seconds = divmod(event.time_s, 60)
    return f"{minutes:.0f}:{seconds:04.1f}  {drawing.caption(number, event.status)}. {REASONS[event.status.reason][1]}"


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
    if beam.full_length_px:
        full = beam.in_unit(beam.full_length_px)
        panel.secondary_yaxis(
            "right", (lambda length: np.divide(length, full), lambda share: np.multiply(share, full))
        ).set_ylabel("coverage")
    figure.legend(loc="outside upper right", ncols=6, frameon=False)
    file = io.BytesIO()
    figure.savefig(file, format="svg", metadata={"Date": None})
    return file.getvalue()
