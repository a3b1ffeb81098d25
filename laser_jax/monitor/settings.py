"""The settings of `watch`. Each is a flag, and a key of the site file. The flag wins."""

import dataclasses
import ipaddress
import math
import re
from typing import TYPE_CHECKING, Any

from laser_jax.messages import UserError

if TYPE_CHECKING:
    from laser_jax.media import live

LOOPBACK = "127.0.0.1"


def _setting(default: Any, about: str, is_path: bool = False) -> Any:
    return dataclasses.field(default=default, metadata={"about": about, "is_path": is_path})


@dataclasses.dataclass(frozen=True)
class Settings:
    input: str = _setting("", "An RTSP or HTTP address, a camera (0, /dev/video0), a video or an image.")
    hold_s: float = _setting(2.0, "How long a state must last before it counts.")
    max_absent_s: float = _setting(60.0, "After this long without ok, no beam is an alarm.")
    timeout_s: float = _setting(3.0, "No new frame for longer than this is no_signal.")
    frozen_s: float = _setting(10.0, "A picture that is frozen for this long is no_signal. 0 turns the check off.")
    heartbeat_s: float = _setting(10.0, "How often each state is repeated.")
    judge_grey: bool = _setting(False, "Judge a site by brightness alone while its camera is in grey night mode.")
    name: str = _setting("", "The site's name, for each event, the page and the MQTT topic.")
    http: str = _setting("", "HOST:PORT of the live page. A port alone is on this machine only.")
    modbus: str = _setting("", "HOST:PORT of the Modbus TCP registers. A port alone is on this machine only.")
    mqtt: str = _setting("", "A broker: mqtt://USER@HOST:PORT/TOPIC, or mqtts:// for TLS.")
    mqtt_certificate: str = _setting("", "The certificate that signs the broker's, as a PEM file.", is_path=True)
    mqtt_client_certificate: str = _setting("", "One PEM file with a client's certificate and key.", is_path=True)
    record: str = _setting("", "A folder for the event log, and for a clip of each alarm.", is_path=True)
    keep_days: float = _setting(30.0, "Older clips are deleted.")
    keep_gb: float = _setting(5.0, "Past this total, the oldest clips are deleted.")
    report: str = _setting("", "Where a recording's report goes. Unset: in --record, or here.", is_path=True)
    save_alarms: str = _setting("", "A folder for the frame behind each alarm.", is_path=True)
    camera_size: str = _setting("", "WIDTHxHEIGHT to ask of a USB camera.")
    camera_fps: float = _setting(0.0, "The frames a second to ask of a USB camera.")
    camera_certificate: str = _setting("", "The certificate of a camera that signs its own, as PEM.", is_path=True)
    camera_insecure: bool = _setting(False, "Accept any certificate from the camera, an impostor's too.")

    def __post_init__(self) -> None:
        for name, field in FIELDS.items():
            if field.type is float and not getattr(self, name) >= 0:
                raise UserError(f"{name} must be 0 or more.")
        for name in ("timeout_s", "heartbeat_s", "keep_days", "keep_gb"):
            if getattr(self, name) == 0:
                raise UserError(f"{name} must be above 0.")
        if math.isinf(self.hold_s):
            raise UserError("hold_s must be finite.")

    def camera(self, usual_size: tuple[int, int] | None = None) -> "live.Camera":
        from laser_jax.media import live  # FFmpeg is slow to load, and `--help` lists these settings.

        size = usual_size
        if self.camera_size:
            match = re.fullmatch(r"([1-9][0-9]*)[x×]([1-9][0-9]*)", self.camera_size.lower())
            if not match:
                raise UserError(f"camera_size is {self.camera_size!r}. Write WIDTHxHEIGHT, such as 1280x720.")
            size = int(match[1]), int(match[2])
        return live.Camera(size, self.camera_fps or None, self.camera_certificate or None, self.camera_insecure)


OUTPUTS_OF_A_LIVE_WATCH = ("http", "modbus", "mqtt", "record", "save_alarms")
FIELDS = {field.name: field for field in dataclasses.fields(Settings)}


@dataclasses.dataclass(frozen=True)
class Address:
    """Where a listener binds."""

    host: str
    port: int

    @classmethod
    def parse(cls, text: str, setting: str) -> "Address":
        match = re.fullmatch(r"(?:(?:\[([0-9a-fA-F:]+)\]|([\w.-]*)):)?([0-9]{1,5})", text.strip())
        if not match or not 0 < int(match[3]) < 2**16:
            raise UserError(f"{setting} must be HOST:PORT, such as 127.0.0.1:8080, or a port alone.")
        return cls(match[1] or match[2] or LOOPBACK, int(match[3]))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
