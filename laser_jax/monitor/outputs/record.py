"""The record: `events.jsonl`, which gains a line at each change of state, and the clips beside it."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from laser_jax.monitor.outputs import clips
from laser_jax.monitor.outputs.base import Tell, Worker
from laser_jax.monitor.status import Event, Status

LOG = "events.jsonl"
EVENTS_KEPT = 10_000  # While the disk does not answer.
TAIL_BYTES = 32_000


def entry(event: Event) -> dict[str, Any]:
    return event.as_json() | ({"clip": clips.name(event)} if event.raises_alarm else {})


def latest_entries(folder: Path) -> list[dict[str, Any]]:
    """The end of the log, less any line that a power cut tore."""
    if not (folder / LOG).is_file():
        return []
    with (folder / LOG).open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - TAIL_BYTES))
        lines = file.read().splitlines()
    entries = []
    for line in lines:
        try:
            entries.append(json.loads(line))
        except ValueError:
            continue
    return [found for found in entries if isinstance(found, dict) and {"beam", "state", "clock"} <= found.keys()]


class EventLog:
    def __init__(self, folder: Path, is_recording: bool, tell: Tell) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._path = folder / LOG
        self._path.touch()
        self._writer = Worker(
            self._append, lambda why: tell(f"The event log was not written: {why}."), EVENTS_KEPT, is_recording
        )

    def publish(self, status: Status) -> None:
        if status.changes:
            self._writer.put(status.changes)

    def close(self) -> None:
        self._writer.close()

    def _append(self, events: Sequence[Event]) -> None:
        with self._path.open("a+b") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 1))
            if file.read(1) not in (b"", b"\n"):  # A torn line must not spoil the next.
                file.write(b"\n")
            file.write("".join(json.dumps(entry(event)) + "\n" for event in events).encode())
            file.flush()
            os.fsync(file.fileno())
