"""`metrics.jsonl` and TensorBoard events."""

import contextlib
import json
import os
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event

from laser_jax.media import files
from laser_jax.runs.folder import RunFolder

NAME = "metrics.jsonl"


def read(run: RunFolder) -> list[dict[str, Any]]:
    """Every whole line. A killed run may have left a torn one at the end."""
    path = run.path / NAME
    if not path.exists():
        return []
    rows = []
    for line in path.read_bytes().split(b"\n")[:-1]:
        with contextlib.suppress(ValueError):
            rows.append(json.loads(line))
    return rows


class MetricsLog:
    """Appends on a local disk. A bucket can't be appended to, so it gets a copy at each checkpoint."""

    def __init__(self, run: RunFolder, folder: Path, step: int) -> None:
        # Lines past the checkpoint are about to be written again.
        files.write_text(folder / NAME, "".join(json.dumps(row) + "\n" for row in read(run) if row["step"] <= step))
        self._run, self._folder = run, folder
        (folder / "tensorboard").mkdir(exist_ok=True)
        # Not a SummaryWriter: a full disk would end its thread, and the run would wait on that for ever.
        self._events = EventsWriter(str(folder / "tensorboard" / "events"), f".{os.getpid()}")
        self._events.write_event(Event(wall_time=time.time(), step=step + 1, session_log={"status": "START"}))

    def write(self, step: int, values: Mapping[str, Any]) -> None:
        with (self._folder / NAME).open("a", encoding="utf-8", newline="") as file:
            file.write(json.dumps({"step": step, **values}) + "\n")
        scalars = [{"tag": name, "simple_value": value} for name, value in values.items()]
        self._events.write_event(Event(wall_time=time.time(), step=step, summary={"value": scalars}))
        self._events.flush()

    def publish(self) -> None:
        if not self._run.remote:
            return
        for path in [self._folder / NAME, *(self._folder / "tensorboard").iterdir()]:
            (self._run.path / path.relative_to(self._folder).as_posix()).write_bytes(path.read_bytes())

    def close(self) -> None:
        self._events.close()
        self.publish()


@contextlib.contextmanager
def open_log(run: RunFolder, step: int) -> Iterator[MetricsLog]:
    with (
        tempfile.TemporaryDirectory() if run.remote else contextlib.nullcontext(run.path) as folder,
        contextlib.closing(MetricsLog(run, Path(folder), step)) as log,
    ):
        yield log
