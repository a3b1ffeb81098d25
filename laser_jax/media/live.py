"""A camera, a stream or a file, as frames in time and the silences between them.

An address may hold a password anywhere in it, so no message here repeats one, nor FFmpeg's own text, which would.
"""

import collections
import contextlib
import dataclasses
import functools
import os
import re
import ssl
import sys
import threading
import time
import urllib.parse
from collections.abc import Callable, Generator, Iterator
from pathlib import Path

import av
import certifi

from laser_jax.media import images, overlap, video
from laser_jax.media.images import Rgb
from laser_jax.media.video import VideoFrame
from laser_jax.messages import UserError, say

SCHEMES = ("rtsp", "rtsps", "http", "https")
PASSWORD_VARIABLE = "LASER_JAX_CAMERA_PASSWORD"
POLL_S, RETRY_S = 0.25, 0.5
OPEN_TIMEOUT_S = 10.0
MAX_BACKLOG_S = 2.0
# Cameras lock an account after five failures in half an hour, so the wait after each refusal doubles between these.
FIRST_LOGIN_WAIT_S, LAST_LOGIN_WAIT_S = 300.0, 3600.0
MAC_FPS = 30  # FFmpeg would ask for 29.97, which a Mac's cameras refuse.
NOT_READY_WAIT_S = 0.005
UNTIMED_FORMATS = ("mpjpeg", "mjpeg", "jpeg_pipe")  # MJPEG over HTTP has no times. FFmpeg makes up 25 a second.
UNTIMED_CREDIT = 10  # Such a stream is keeping up as long as a second of waiting goes with this many of decoding.


@dataclasses.dataclass(frozen=True)
class Tick:
    """A frame, or with no pixels, word that frames have stopped and why. Only a file keeps its own time."""

    time_s: float
    number: int | None = None
    pixels: Rgb | None = None
    reason: str = "no_frames"


@dataclasses.dataclass(frozen=True)
class Camera:
    """How to open a live source. The size and the rate are for USB cameras, and the rest for https and rtsps."""

    size: tuple[int, int] | None = None
    fps: float | None = None
    certificate: str | None = None
    insecure: bool = False


def is_recording(source: str) -> bool:
    return "://" not in source and Path(source).is_file()


def is_still(source: str) -> bool:
    return is_recording(source) and Path(source).suffix.lower() in images.SUFFIXES


def holds_password(address: str) -> bool:
    """Whether a password is written out in an address, after the user's name or in the query."""
    address = address.replace(":{password}@", "@")
    return bool(re.search(r"://[^/@]*:.*@|(password|passwd|pwd)=(?!\{password\})", address, re.IGNORECASE))


def ticks(
    source: str, timeout_s: float, camera: Camera | None = None, tell: Callable[[str], None] = say
) -> Generator[Tick]:
    """`tell` is given each piece of news about a live source's connection."""
    camera = camera or Camera()
    if is_still(source):
        return _still(Path(source))
    if is_recording(source):
        return _recorded(Path(source), timeout_s)
    if "://" in source:
        scheme, _, rest = source.partition("://")
        if scheme.lower() not in SCHEMES:
            raise UserError(f"A stream's address must start with one of: {', '.join(s + '://' for s in SCHEMES)}")
        address = _with_password(f"{scheme.lower()}://{rest}")
        return _live(_Receiver(address, None, _stream_options(camera), timeout_s, tell), timeout_s)
    if re.fullmatch(r"[0-9]+|/dev/video[0-9]+|/dev/v4l/.+|video=.+", source):
        if sys.platform == "win32" and source.isdigit():
            raise UserError('On Windows, name the camera as Device Manager does: --input="video=USB Camera".')
        driver = {"win32": "dshow", "darwin": "avfoundation"}.get(sys.platform, "v4l2")
        device = f"/dev/video{source}" if driver == "v4l2" and source.isdigit() else source
        return _live(_Receiver(device, driver, _device_options(camera, driver), timeout_s, tell), timeout_s)
    # It is not named, as it may be a mistyped address.
    raise UserError("--input is no file, no camera, and no rtsp:// or http:// address. Check it.")


def _with_password(address: str) -> str:
    """Put the environment's password in place of `{password}`, or after a user's name that has none."""
    password = urllib.parse.quote(os.environ.get(PASSWORD_VARIABLE, ""), safe="")
    if "{password}" in address:
        if not password:
            raise UserError(f"The camera's address holds {{password}}. Set {PASSWORD_VARIABLE} in the environment.")
        return address.replace("{password}", password)
    if password:
        return re.sub(r"^(\w+://[^/:@]+)@", rf"\1:{password}@", address)
    return address


def _stream_options(camera: Camera) -> dict[str, str]:
    if camera.certificate and not Path(camera.certificate).is_file():
        raise UserError(f"{camera.certificate}: no such certificate.")
    return {
        "rtsp_transport": "tcp",
        "tls_verify": "0" if camera.insecure else "1",
        # The FFmpeg in PyAV's wheels does not know where this system keeps its authorities.
        "ca_file": camera.certificate or ssl.get_default_verify_paths().cafile or certifi.where(),
    }


def _device_options(camera: Camera, driver: str) -> dict[str, str]:
    options = {}
    if camera.size:
        options["video_size"] = f"{camera.size[0]}x{camera.size[1]}"
    if camera.fps or driver == "avfoundation":
        options["framerate"] = f"{camera.fps or MAC_FPS:g}"
    return options


def _still(path: Path) -> Generator[Tick]:
    yield Tick(0.0, 0, images.to_rgb(images.read(path, page=0)))


def _recorded(path: Path, timeout_s: float) -> Generator[Tick]:
    previous = 0.0
    for frame, pixels in overlap.ahead((frame, frame.pixels()) for frame in video.read(path)):
        if frame.time_s - previous > timeout_s:
            yield Tick(previous + timeout_s)
        previous = frame.time_s
        yield Tick(frame.time_s, frame.number, pixels)


def _live(receiver: "_Receiver", timeout_s: float) -> Generator[Tick]:
    last_seen = 0.0
    receiver.start()
    try:
        while True:
            frame = receiver.take(POLL_S)
            if frame and receiver.now() - frame.time_s <= timeout_s:
                last_seen = frame.time_s
                yield Tick(frame.time_s, frame.number, frame.pixels())
            elif receiver.now() - last_seen > timeout_s:
                yield Tick(receiver.now(), reason="unauthorized" if receiver.refusals else "no_frames")
    finally:
        receiver.stopping.set()


class _Receiver(threading.Thread):
    """Decodes all that comes, keeps only the newest frame, and reconnects for ever."""

    def __init__(
        self, address: str, driver: str | None, options: dict[str, str], timeout_s: float, tell: Callable[[str], None]
    ) -> None:
        super().__init__(daemon=True)
        self.stopping = threading.Event()
        self.refusals = 0  # Of the password, since the last frame.
        self._address, self._driver, self._timeout_s, self._tell = address, driver, timeout_s, tell
        self._options = options | {"analyzeduration": "500000", "fpsprobesize": "0"}
        self._newest: collections.deque[VideoFrame] = collections.deque(maxlen=1)
        self._arrived = threading.Condition()
        self._origin, self._count = time.perf_counter(), 0
        self._complaint = ""

    def now(self) -> float:
        """On Windows, `time.monotonic` may step by 16 ms, and two frames with one time count as a lost signal."""
        return time.perf_counter() - self._origin

    def take(self, wait_s: float) -> VideoFrame | None:
        with self._arrived:
            return self._newest.pop() if self._arrived.wait_for(lambda: self._newest, wait_s) else None

    def run(self) -> None:
        while not self.stopping.is_set():
            wait_s = RETRY_S
            try:
                complaint = f"{self._receive()}. Reconnecting."
            except (av.HTTPUnauthorizedError, av.HTTPForbiddenError):
                wait_s = min(FIRST_LOGIN_WAIT_S * 2**self.refusals, LAST_LOGIN_WAIT_S)
                self.refusals += 1
                complaint = (
                    f"it refused the user's name or the password. Check them, and {PASSWORD_VARIABLE}. If they are "
                    "right, set the camera's digest authentication to MD5, as SHA-256 alone can't be answered. Cameras "
                    f"lock an account after a few failures, so the next try is in {wait_s / 60:g} minutes."
                )
            except Exception as error:  # Whatever a camera sends, the watch goes on.
                complaint = f"{self._explain(error)}. Reconnecting."
            if complaint != self._complaint and not self.stopping.is_set():
                self._tell(f"No picture from the source: {complaint}")
            self._complaint = complaint
            self.stopping.wait(wait_s)

    def _explain(self, error: Exception) -> str:
        if isinstance(error, UserError):
            return str(error).rstrip(".")
        if isinstance(error, av.ExitError):
            return "it timed out"
        if not isinstance(error, av.FFmpegError):
            return type(error).__name__
        if self._driver:
            return f"{error.strerror}. If the camera is there, give a --camera_size and --camera_fps that it has"
        verifies = self._address.startswith(("https", "rtsps")) and self._options["tls_verify"] == "1"
        if verifies and not isinstance(error, ConnectionError):  # FFmpeg has no error code for a bad certificate.
            return f"{error.strerror}. If the camera signs its own certificate, give that as --camera_certificate"
        return str(error.strerror)

    def _receive(self) -> str:
        """Take frames until the connection is of no more use, and say why it is not."""
        with self._open() as source:
            stream = video.video_stream(source, "it")
            is_timed = source.format.name not in UNTIMED_FORMATS
            stamp, announced = None, False
            backlog = 0.0  # The seconds spent on decoding, less those of the video that was decoded.
            fresh_at = self.now() + OPEN_TIMEOUT_S  # The first key frame may be slow to come.
            for packet in _packets(source):
                started = self.now()
                if self.stopping.is_set() or started - fresh_at > self._timeout_s:
                    return "its timestamps have stopped"
                if packet is None or packet.stream_index != stream.index:
                    continue
                try:
                    frames = stream.decode(packet)
                except av.InvalidDataError:
                    continue
                backlog += self.now() - started
                for frame in frames:
                    if is_timed and frame.pts is not None and frame.time == stamp:
                        continue
                    if not announced:
                        self._tell(_connected(frame, stream if is_timed else None))
                        announced = True
                    if stamp is None or frame.time is None:
                        backlog = 0.0
                    else:  # Without stamps, only the time that was spent waiting for a frame shows that none piles up.
                        backlog = max(
                            0,
                            backlog - (abs(frame.time - stamp) if is_timed else UNTIMED_CREDIT * (started - fresh_at)),
                        )
                    stamp, fresh_at = frame.time, self.now()
                    self._offer(frame)
                if backlog > MAX_BACKLOG_S:  # Old frames are piling up in the network's buffers.
                    return "it comes faster than this machine decodes it"
        return "the stream ended"

    def _open(self) -> av.container.InputContainer:
        """USB can't carry raw 1080p at the full rate, so a camera is asked for MJPEG first."""
        timeout = OPEN_TIMEOUT_S, self._timeout_s
        opened = functools.partial(av.open, self._address, format=self._driver, timeout=timeout)
        if self._driver == "v4l2":
            with contextlib.suppress(av.FFmpegError):
                return opened(options=self._options | {"input_format": "mjpeg"})
        return opened(options=self._options)

    def _offer(self, frame: av.VideoFrame) -> None:
        with self._arrived:
            self._newest.append(VideoFrame(self._count, self.now(), frame))
            self._count, self._complaint, self.refusals = self._count + 1, "", 0
            self._arrived.notify()


def _packets(source: av.container.InputContainer) -> Iterator[av.Packet | None]:
    """Those of every stream, so that sound without a picture can't hold the caller. None is "nothing yet"."""
    while True:
        try:
            yield from source.demux()
            return
        except av.BlockingIOError:  # A Mac's camera says this between frames.
            time.sleep(NOT_READY_WAIT_S)
            yield None


def _connected(frame: av.VideoFrame, stream: av.VideoStream | None) -> str:
    rate = stream and (stream.cctx.framerate or stream.average_rate or stream.guessed_rate)
    stated = f"{float(rate):.4g} frames a second" if rate else "a rate that it does not state"
    return f"Connected: {frame.width}×{frame.height} at {stated}."
