"""What the watcher knows at one moment. Every output is a view of this."""

import dataclasses
import datetime
from typing import Any, Literal

from laser_jax.detect.alarm import Load, State
from laser_jax.lines.polylines import Polyline
from laser_jax.media.images import Rgb

# Each reason's Modbus code, and its words for an operator. Codes are never changed or reused.
REASONS: dict[str | None, tuple[int, str]] = {
    None: (0, ""),
    "too_short": (1, "The beam is too short"),
    "too_long": (2, "The beam is too long"),
    "broken": (3, "The beam is broken or bent"),
    "absent": (4, "There has been no beam for too long"),
    "shifted": (5, "The beam lies beside its path"),
    "moving": (6, "Material is moving under the beam"),
    "starting": (10, "Starting, and waiting for a steady picture"),
    "no_frames": (11, "The camera sends no picture"),
    "timestamps": (12, "The picture's time stood still or went back"),
    "resized": (13, "The picture's size has changed"),
    "frozen": (14, "The picture is frozen"),
    "covered": (15, "The lens is covered"),
    "moved": (16, "The camera has moved"),
    "night": (17, "The camera is in grey night mode"),
    "unauthorized": (18, "The camera refused the password"),
    "stalled": (19, "Frames are not being judged"),
    "stopped": (20, "The watch has stopped"),
}


@dataclasses.dataclass(frozen=True)
class Beam:
    """A watched beam's name and limits. Only a taught one has a full length."""

    name: str
    min_length_px: float
    max_length_px: float
    min_coverage: float
    full_length_px: float | None = None
    mm_per_px: float | None = None

    @property
    def unit(self) -> str:
        return "mm" if self.mm_per_px else "px"

    def in_unit(self, length_px: float) -> float:
        return length_px * (self.mm_per_px or 1)


@dataclasses.dataclass(frozen=True)
class Reading:
    """One beam in one frame."""

    present: bool = False
    span_px: float = 0.0  # From the first lit point to the last.
    length_px: float | None = None  # Of a taught beam, what is lit. Of a model's, the span.
    coverage: float | None = None
    lit: tuple[Polyline, ...] = ()
    unlit: tuple[Polyline, ...] = ()
    load: Load | None = None


@dataclasses.dataclass(frozen=True)
class BeamStatus:
    beam: Beam
    state: State = "no_signal"
    reason: str | None = "starting"
    latched: bool = False
    reading: Reading = Reading()

    @property
    def length(self) -> float | None:
        """In the beam's unit."""
        return None if self.reading.length_px is None else self.beam.in_unit(self.reading.length_px)

    def as_json(self) -> dict[str, Any]:
        return {
            "state": self.state,
            "reason": self.reason,
            "coverage": _rounded(self.reading.coverage, 3),
            "length_px": _rounded(self.reading.length_px, 2),
            "length_mm": _rounded(self.length, 1) if self.beam.mm_per_px else None,
            "latched": self.latched,
        }


@dataclasses.dataclass(frozen=True)
class Event:
    kind: Literal["change", "heartbeat"]
    status: BeamStatus
    frame: int | None
    time_s: float
    clock: datetime.datetime
    site: str = ""
    first_alarm: "Event | None" = None  # Of an alarm, another beam's that came just before, and whose clip it shares.

    @property
    def raises_alarm(self) -> bool:
        return self.kind == "change" and self.status.state == "alarm"

    def as_json(self) -> dict[str, Any]:
        return {
            "event": self.kind,
            **({"site": self.site} if self.site else {}),
            "beam": self.status.beam.name,
            **self.status.as_json(),
            "frame": self.frame,
            "time_s": round(self.time_s, 3),
            "clock": self.clock.isoformat(timespec="milliseconds"),
        }


@dataclasses.dataclass(frozen=True)
class Status:
    beams: tuple[BeamStatus, ...]
    clock: datetime.datetime
    time_s: float = 0.0
    frame: int | None = None
    frames_judged: int = 0
    pixels: Rgb | None = None
    events: tuple[Event, ...] = ()
    site: str = ""  # Its name, if it has one.

    @property
    def is_running(self) -> bool:
        """Whether the watcher itself is well, whatever its camera shows."""
        return self.beams[0].reason not in ("stalled", "stopped")

    @property
    def changes(self) -> list[Event]:
        return [event for event in self.events if event.kind == "change"]


def wall_clock() -> datetime.datetime:
    return datetime.datetime.now().astimezone()


def _rounded(value: float | None, digits: int) -> float | None:
    return None if value is None else round(float(value), digits)
