"""A clip of each alarm, from ten seconds before it to ten seconds after."""

import collections
import dataclasses
import hashlib
import io
import math
import os
import re
import time
from pathlib import Path

import numpy as np
from PIL import Image

from laser_jax.media import video
from laser_jax.monitor import drawing
from laser_jax.monitor.outputs.base import Tell, Worker
from laser_jax.monitor.settings import Settings
from laser_jax.monitor.status import Event, Status

FOLDER = "clips"
BEFORE_S = AFTER_S = 10.0
FRAME_S, MOST_PX = 0.2, 1280  # Five frames a second show what happened, and cost the alarm little time.
FRAMES_QUEUED, CLIPS_QUEUED = 16, 32
PRUNE_EVERY_S = 3600.0
WRITING_S = 30.0  # How long a watch that is ending waits for its last clips.
SECONDS_PER_DAY = 86_400


@dataclasses.dataclass(frozen=True)
class _Frame:
    status: Status  # Without its pixels.
    jpeg: bytes
    factor: int


@dataclasses.dataclass(frozen=True)
class _Clip:
    alarm: Event
    frames: list[_Frame]


def name(alarm: Event) -> str:
    """The time and the beam, then a checksum of both, by which `is_ours` knows a clip from a user's copy of one."""
    alarm = alarm.first_alarm or alarm
    beam = re.sub(r"[^\w-]+", "_", alarm.status.beam.name)[:40]
    # Two names may differ only in what was replaced.
    distinct = _checksum(alarm.status.beam.name)[:4] if beam != alarm.status.beam.name else ""
    stem = f"{alarm.clock:%Y%m%d-%H%M%S-%f}-{beam}{distinct}"
    return f"{stem}-{_checksum(stem)}.mp4"


def is_ours(file_name: str) -> bool:
    match = re.fullmatch(r"([\w-]+)-([0-9a-f]{8})\.mp4", file_name)
    return bool(match and _checksum(match[1]) == match[2])


class Calendar:
    """The time by which clips age. It runs as a stopwatch does, so a clock that is set forward deletes nothing."""

    def __init__(self, folder: Path, keep_days: float) -> None:
        newest = max((facts.st_mtime for _, facts in _newest_first(folder)), default=math.inf)
        # If every clip has expired at once, the clock is likelier to be wrong than the watch to have been off so long.
        start = newest if time.time() - newest > keep_days * SECONDS_PER_DAY else time.time()
        self._origin = start - time.monotonic()

    def now(self) -> float:
        return min(time.time(), self._origin + time.monotonic())


def prune(folder: Path, keep_days: float, keep_gb: float, now: float) -> None:
    """Delete our own clips, oldest first, until the rest are young enough and small enough. The newest always fits."""
    for path in folder.glob(".*.mp4"):  # A watch that was killed left these half written.
        if is_ours(path.name.partition("-")[2]):
            path.unlink(missing_ok=True)
    total = 0
    for rank, (path, facts) in enumerate(_newest_first(folder)):
        total += facts.st_size
        too_old = now - facts.st_mtime > keep_days * SECONDS_PER_DAY
        if too_old or (rank > 0 and total > keep_gb * 1e9):
            path.unlink(missing_ok=True)


class Clips:
    """One thread keeps the last seconds as JPEGs, and another turns those around an alarm into a video.

    A clip is written twice: up to its alarm at once, in case the watch is killed, and whole when it has ended.
    """

    def __init__(self, settings: Settings, is_recording: bool, tell: Tell) -> None:
        self._folder = Path(settings.record, FOLDER)
        self._calendar: Calendar | None = None
        self._settings, self._is_recording = settings, is_recording
        self._offered_at_s = self._pruned_at = -math.inf
        self._alarms: collections.deque[Event] = collections.deque(maxlen=CLIPS_QUEUED)  # These outlast dropped frames.
        self._recent: collections.deque[_Frame] = collections.deque()
        self._open: list[_Clip] = []

        def failed(why: str) -> None:
            tell(f"An alarm's clip was not saved: {why}.")

        self._keeper = Worker(self._keep, failed, FRAMES_QUEUED, is_recording)
        self._writer: Worker[_Clip | None] = Worker(self._write, failed, CLIPS_QUEUED, is_recording)

    def publish(self, status: Status) -> None:
        alarms = [event for event in status.events if event.raises_alarm and not event.first_alarm]
        self._alarms.extend(alarms)
        if alarms or not 0 <= status.time_s - self._offered_at_s < FRAME_S - 1e-3:
            self._offered_at_s = status.time_s
            self._keeper.put(status)

    def close(self) -> None:
        self._keeper.close()
        for clip in self._open:
            self._writer.put(clip)
        self._writer.close(WRITING_S)

    def _keep(self, status: Status) -> None:
        known = len(self._open)
        while self._alarms and self._alarms[0].clock <= status.clock:
            alarm = self._alarms.popleft()
            before = [frame for frame in self._recent if alarm.time_s - frame.status.time_s <= BEFORE_S + FRAME_S]
            self._open.append(_Clip(alarm, before))
        if status.pixels is not None:
            picture, factor = drawing.shrunk(status.pixels, MOST_PX)
            frame = _Frame(dataclasses.replace(status, pixels=None), drawing.as_jpeg(picture), factor)
            self._recent.append(frame)
            for clip in self._open:
                clip.frames.append(frame)
        for clip in () if self._is_recording else self._open[known:]:
            self._writer.put(_Clip(clip.alarm, clip.frames.copy()))
        while self._recent and not 0 <= status.time_s - self._recent[0].status.time_s <= BEFORE_S + FRAME_S:
            self._recent.popleft()
        while self._open and not 0 <= status.time_s - self._open[0].alarm.time_s < AFTER_S:
            self._writer.put(self._open.pop(0))
        if time.monotonic() - self._pruned_at > PRUNE_EVERY_S:
            self._pruned_at = time.monotonic()
            self._writer.put(None)

    def _write(self, clip: _Clip | None) -> None:
        """Write a clip if there is one, and prune even if that fails, as a full disk is one reason why it may."""
        self._calendar = self._calendar or Calendar(self._folder, self._settings.keep_days)
        try:
            if clip and clip.frames:
                self._encode(clip)
        finally:
            prune(self._folder, self._settings.keep_days, self._settings.keep_gb, self._calendar.now())

    def _encode(self, clip: _Clip) -> None:
        with video.writer(self._folder / name(clip.alarm)) as add:
            for frame in clip.frames:
                status = frame.status
                when = f"{status.time_s:.1f} s" if self._is_recording else f"{status.clock:%Y-%m-%d %H:%M:%S %z}"
                stamp = f"{when}   {status.time_s - clip.alarm.time_s:+.1f} s from the alarm"
                picture = drawing.overlay(Image.open(io.BytesIO(frame.jpeg)), frame.factor, status.beams, stamp)
                add(np.asarray(picture), status.time_s - clip.frames[0].status.time_s)


def _newest_first(folder: Path) -> list[tuple[Path, os.stat_result]]:
    clips = [(path, path.stat()) for path in folder.glob("*.mp4") if is_ours(path.name) and path.is_file()]
    return sorted(clips, key=lambda clip: clip[1].st_mtime, reverse=True)


def _checksum(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]
