"""The record: `events.jsonl`, which gains a line at each change of state, and the clips beside it."""

import collections
import contextlib
import json
import math
import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import filelock

from laser_jax.messages import UserError
from laser_jax.monitor.outputs import clips
from laser_jax.monitor.outputs.base import Tell, Worker
from laser_jax.monitor.status import Event, Status

LOG = "events.jsonl"
EVENTS_KEPT = 100_000  # While the disk is full, or does not answer.
RETRY_S = 5.0
TAIL_BYTES = 8_000_000  # Some 30,000 events, which take a quarter of a second to read.


def entry(event: Event) -> dict[str, Any]:
    return event.as_json() | ({"clip": clips.name(event)} if event.raises_alarm else {})


def latest_entries(folder: Path) -> list[dict[str, Any]]:
    """The end of the log, less any line that a power cut tore. There are none if it can't be read."""
    try:
        with (folder / LOG).open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - TAIL_BYTES))
            lines = file.read().splitlines()
    except OSError:
        return []
    entries = []
    for line in lines:
        with contextlib.suppress(ValueError):
            entries.append(json.loads(line))
    return [found for found in entries if isinstance(found, dict) and {"beam", "state", "clock"} <= found.keys()]


def latched_beams(folder: Path) -> set[str]:
    """The names of those whose last alarm no `ok` has followed."""
    latest = {str(found["beam"]): found.get("latched") for found in latest_entries(folder)}
    return {name for name, is_latched in latest.items() if is_latched}


@contextlib.contextmanager
def held(folder: Path) -> Iterator[None]:
    """Keep the folder from a second watch. One that can't be written to is no reason not to watch."""
    lock = filelock.FileLock(folder / ".lock")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise UserError(f"Another watch keeps its record in {folder}. Give this one a folder of its own.") from None
    except OSError:
        pass  # The log says so, and tries again.
    try:
        yield
    finally:
        lock.release()


class EventLog:
    """Events that can't be written wait in memory, and are written in order once they can be."""

    def __init__(self, folder: Path, is_recording: bool, tell: Tell) -> None:
        self._path = folder / LOG
        self._unwritten: collections.deque[Event] = collections.deque(maxlen=EVENTS_KEPT)
        self._tried_at = -math.inf

        def failed(why: str) -> None:
            tell(f"The event log was not written: {why}. Its events wait, and it is tried again.")

        self._writer = Worker(self._append, failed, EVENTS_KEPT, is_recording)
        self._writer.put(())

    def publish(self, status: Status) -> None:
        if status.changes or (self._unwritten and time.monotonic() - self._tried_at > RETRY_S):
            self._tried_at = time.monotonic()
            self._writer.put(status.changes)

    def close(self) -> None:
        self._writer.put(())
        self._writer.close()

    def _append(self, events: Sequence[Event]) -> None:
        self._unwritten.extend(events)
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._path.open("a+b", buffering=0) as file:
            end = file.seek(0, os.SEEK_END)
            file.seek(max(0, end - 1))
            start = b"" if file.read(1) in (b"", b"\n") else b"\n"  # A torn line must not spoil the next.
            rest = start + "".join(json.dumps(entry(event)) + "\n" for event in self._unwritten).encode()
            try:
                while rest:
                    rest = rest[file.write(rest) :]
                os.fsync(file.fileno())
            except OSError:
                file.truncate(end)  # Or the next try would repeat the lines that did fit.
                raise
        self._unwritten.clear()
