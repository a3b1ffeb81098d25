"""A JSON line on stdout for each event, and with `save_alarms`, the frame behind each alarm."""

import dataclasses
import json
import sys
import threading
from pathlib import Path

import numpy as np
from PIL import Image

from laser_jax.media import images
from laser_jax.monitor import drawing
from laser_jax.monitor.outputs.base import CLOSING_S, Tell, Worker
from laser_jax.monitor.status import Event, Status

LINES_KEPT = 10_000  # While nothing reads them.
FRAMES_KEPT = 8
SAVING_S = 1.0  # How long a line waits for its frame to be saved.


@dataclasses.dataclass
class _Line:
    event: Event
    image: str | None = None
    ready: threading.Event = dataclasses.field(default_factory=threading.Event)


class Lines:
    """When the reader goes away, the watch ends if this `is_only_output`, and otherwise carries on."""

    def __init__(self, save_alarms: str, is_recording: bool, is_only_output: bool, tell: Tell) -> None:
        self._folder = Path(save_alarms) if save_alarms else None
        if self._folder:
            self._folder.mkdir(parents=True, exist_ok=True)
        self._is_recording, self._is_only_output = is_recording, is_only_output
        self._reader_left = False
        # Unbuffered: a thread that is blocked inside a buffer's lock would abort the interpreter as it exits.
        sys.stdout.flush()
        self._stream = getattr(sys.stdout.buffer, "raw", sys.stdout.buffer)
        self._printer = Worker(self._print, lambda why: tell(f"An event was not printed: {why}."), LINES_KEPT)
        self._saver = Worker(
            self._save, lambda why: tell(f"An alarm's frame was not saved: {why}."), FRAMES_KEPT, patient=is_recording
        )

    def publish(self, status: Status) -> None:
        if self._reader_left and self._is_only_output and status.is_running:
            raise BrokenPipeError
        for event in status.events:
            line = _Line(event)
            if self._folder and event.raises_alarm and status.pixels is not None:
                self._saver.put((line, status))
            else:
                line.ready.set()
            self._printer.put(line)

    def close(self) -> None:
        self._saver.close()
        self._printer.close(None if self._is_recording else CLOSING_S)

    def _save(self, item: tuple[_Line, Status]) -> None:
        line, status = item
        assert self._folder and status.pixels is not None
        path = self._folder / f"{status.clock:%Y%m%d-%H%M%S-%f}-frame{status.frame}.jpg"
        try:
            stamp = f"{status.clock:%Y-%m-%d %H:%M:%S}"
            images.write(path, [np.asarray(drawing.overlay(Image.fromarray(status.pixels), 1, status.beams, stamp))])
            line.image = str(path)
        finally:
            line.ready.set()

    def _print(self, line: _Line) -> None:
        line.ready.wait(None if self._is_recording else SAVING_S)
        fields = line.event.as_json() | ({"image": line.image} if line.image else {})
        try:
            self._stream.write(json.dumps(fields).encode() + b"\n")
        except BrokenPipeError:
            self._reader_left = True
