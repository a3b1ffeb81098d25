"""From a source's frames, through a judge and an alarm for each beam, to the outputs."""

import contextlib
import dataclasses
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

from laser_jax.detect.alarm import ROUNDING_S, Alarm
from laser_jax.media.images import Rgb
from laser_jax.media.live import POLL_S, Tick
from laser_jax.messages import say
from laser_jax.monitor.frozen_picture import FreezeCheck
from laser_jax.monitor.judges import PICTURE_FAULTS, Judge, Judgement
from laser_jax.monitor.outputs.base import Output
from laser_jax.monitor.settings import Settings
from laser_jax.monitor.status import BeamStatus, Event, Reading, Status, wall_clock

STALL_MARGIN_S = 1.0  # A silent source ticks a little after its timeout, and that is no stall.
SHARED_CLIP_S = 2.0  # Alarms this close together are one incident, and one clip shows them all.


class Watcher:
    def __init__(
        self,
        judge: Judge,
        settings: Settings,
        outputs: Sequence[Output],
        tell: Callable[[str], None] = say,
        latched: Collection[str] = (),
    ) -> None:
        """`latched` names the beams that an earlier watch left so."""
        self._judge, self._settings, self._outputs, self._tell = judge, settings, outputs, tell
        self._alarms = [
            Alarm(beam.min_length_px, beam.max_length_px, settings.hold_s, settings.max_absent_s, beam.min_coverage)
            for beam in judge.beams
        ]
        for alarm, beam in zip(self._alarms, judge.beams, strict=True):
            alarm.latched = beam.name in latched
        self._first_alarm: Event | None = None
        self._is_frozen = FreezeCheck(settings.frozen_s)
        self._nothing = tuple(Reading() for _ in judge.beams)
        self._status = Status(tuple(BeamStatus(beam) for beam in judge.beams), wall_clock(), site=settings.name)
        self._first_shape: tuple[int, ...] | None = None
        self._latest_shape: tuple[int, ...] | None = None
        self._faults_since_s: dict[str, float] = {}  # The picture's present fault, and under "any", all in a row.
        self._last_beat_s = 0.0
        self._lock = threading.Lock()  # The guard against stalls has a thread of its own.
        self._stepped_at: float | None = None

    def watch_recording(self, ticks: Iterable[Tick]) -> None:
        for tick in ticks:
            self._apply(tick, self._judged(tick))

    def watch_live(self, ticks: Iterable[Tick]) -> None:
        """As a recording is watched, except that no output goes on showing `ok` once this hangs or ends."""
        with self._guarded():
            for tick in ticks:
                judgement = self._judged(tick)
                with self._lock:
                    if self._has_stalled():  # The frame is old by now.
                        self._declare("stalled")
                    else:
                        self._apply(tick, judgement)
                    self._stepped_at = time.monotonic()

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        ended = threading.Event()

        def guard() -> None:
            while not ended.wait(POLL_S):
                with self._lock:
                    if self._has_stalled() and not ended.is_set():
                        self._declare("stalled")

        threading.Thread(target=guard, daemon=True).start()
        try:
            yield
        finally:
            ended.set()
            with self._lock:
                self._declare("stopped")

    def _has_stalled(self) -> bool:
        """The first frame may take long, as a model compiles. Nothing is `ok` before it."""
        if self._stepped_at is None or not self._status.frames_judged:
            return False
        return time.monotonic() - self._stepped_at > self._settings.timeout_s + STALL_MARGIN_S

    def _judged(self, tick: Tick) -> Judgement | str:
        """The frame's judgement, or a reason for `no_signal` that counts at once."""
        if tick.pixels is None:
            return tick.reason
        if self._is_resized(tick.pixels):
            return "resized"
        judgement = self._judge(tick.time_s, tick.pixels)
        # A covered lens stands still too, and that is the more useful thing to say.
        if self._is_frozen(tick.time_s, tick.pixels) and judgement.fault != "covered":
            return "frozen"
        return judgement

    def _is_resized(self, pixels: Rgb) -> bool:
        """Paths, crops and limits are in pixels of the first frame."""
        first = self._first_shape = self._first_shape or pixels.shape
        if pixels.shape not in (first, self._latest_shape):
            self._tell(
                f"Frames have changed from {first[1]}×{first[0]} to {pixels.shape[1]}×{pixels.shape[0]}. "
                "Set the camera back, or start again with limits for the new size."
            )
        self._latest_shape = pixels.shape
        return pixels.shape != first

    def _apply(self, tick: Tick, judgement: Judgement | str) -> None:
        if isinstance(judgement, str):
            readings, lost = self._nothing, judgement
        elif judgement.fault:
            # Like any state it must hold, as a flash or a passer-by spoils a frame or two. Until then it shows no beam.
            readings, lost = self._nothing, self._held_fault(tick.time_s, judgement.fault)
        else:
            readings, lost = judgement.readings, ""
            self._faults_since_s.clear()

        changed = []
        for alarm, reading in zip(self._alarms, readings, strict=True):
            if lost:
                changed.append(alarm.lose_signal(lost))
            else:
                span_px = reading.span_px if reading.present else None
                changed.append(alarm.update(tick.time_s, span_px, reading.coverage, reading.load))
        self._status = dataclasses.replace(
            self._status,
            time_s=tick.time_s,
            frame=self._status.frame if tick.number is None else tick.number,
            frames_judged=self._status.frames_judged + (0 if tick.pixels is None else 1),
            pixels=tick.pixels,
        )
        beats = not 0 <= tick.time_s - self._last_beat_s < self._settings.heartbeat_s
        if beats:
            self._last_beat_s = tick.time_s
        self._publish(readings, changed, beats)

    def _held_fault(self, time_s: float, fault: str) -> str:
        """The reason for `no_signal` once faults have held. One reason gives way to another only when that holds."""
        self._faults_since_s = {key: min(self._faults_since_s.get(key, time_s), time_s) for key in ("any", fault)}
        held = {
            key: time_s - since_s >= self._settings.hold_s - ROUNDING_S for key, since_s in self._faults_since_s.items()
        }
        if not held["any"]:
            return ""
        standing = self._alarms[0].reason
        return standing if standing in PICTURE_FAULTS and not held[fault] else fault

    def _declare(self, reason: str) -> None:
        changed = [alarm.lose_signal(reason) for alarm in self._alarms]
        self._status = dataclasses.replace(self._status, pixels=None)
        self._publish(self._nothing, changed, beats=False)

    def _publish(self, readings: Sequence[Reading], changed: Sequence[str | None], beats: bool) -> None:
        clock, beams, events = wall_clock(), [], []
        frame, time_s = self._status.frame, self._status.time_s
        for before, alarm, reading, change in zip(self._status.beams, self._alarms, readings, changed, strict=True):
            status = BeamStatus(before.beam, alarm.state, alarm.reason, alarm.latched, reading)
            beams.append(status)
            if change or (status.state == "no_signal" and status.reason != before.reason):
                events.append(self._among_alarms(Event("change", status, frame, time_s, clock, self._settings.name)))
            elif beats:
                events.append(Event("heartbeat", status, frame, time_s, clock, self._settings.name))
        self._status = dataclasses.replace(self._status, beams=tuple(beams), clock=clock, events=tuple(events))
        for output in self._outputs:
            output.publish(self._status)

    def _among_alarms(self, event: Event) -> Event:
        if event.raises_alarm:
            if self._first_alarm and 0 <= event.time_s - self._first_alarm.time_s <= SHARED_CLIP_S:
                return dataclasses.replace(event, first_alarm=self._first_alarm)
            self._first_alarm = event
        return event
