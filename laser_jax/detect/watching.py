"""From a source's frames, through a detector and an alarm, to events."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any, Literal

from laser_jax.detect.alarm import Alarm, State
from laser_jax.detect.predictor import Detection, Detector
from laser_jax.media.images import Rgb
from laser_jax.media.live import Tick
from laser_jax.messages import say


@dataclasses.dataclass(frozen=True)
class Event:
    event: Literal["change", "heartbeat"]
    state: State
    reason: str | None
    frame: int | None
    time_s: float
    detection: Detection | None
    pixels: Rgb | None

    @property
    def raises_alarm(self) -> bool:
        return self.event == "change" and self.state == "alarm"

    def as_json(self) -> dict[str, Any]:
        length = self.detection.length_px if self.detection else None
        return {
            "event": self.event,
            "state": self.state,
            "frame": self.frame,
            "time_s": round(self.time_s, 3),
            "length_px": None if length is None else round(length, 2),
            "reason": self.reason,
        }


def watch(detector: Detector, alarm: Alarm, ticks: Iterable[Tick], heartbeat_s: float) -> Iterator[Event]:
    """The crop and the limits are in pixels of the first frame, so a frame of any other size is no signal."""
    size = last_size = None
    last_beat, last_frame = 0.0, None
    for tick in ticks:
        detection = None
        if tick.pixels is not None:
            size, last_frame = size or tick.pixels.shape, tick.number
            if tick.pixels.shape not in (size, last_size):
                say(f"Frames have changed from {size[1]}×{size[0]}. Set the camera back, or restart with new limits.")
            last_size = tick.pixels.shape
        if tick.pixels is not None and last_size == size:
            detection = detector(tick.pixels)
            changed = alarm.update(tick.time_s, (detection.length_px or 0) if detection.present else None)
        else:
            changed = alarm.lose_signal()
        if changed or tick.time_s - last_beat >= heartbeat_s:
            last_beat = last_beat if changed else tick.time_s
            kind: Literal["change", "heartbeat"] = "change" if changed else "heartbeat"
            yield Event(kind, alarm.state, alarm.reason, last_frame, tick.time_s, detection, tick.pixels)
