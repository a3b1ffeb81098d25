"""A camera, a stream or a file, as frames in time and the silences between them.

An address may hold a password anywhere in it, so no message here repeats one, nor FFmpeg's own text, which would.
"""

import collections
import dataclasses
import re
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import av

from laser_jax.media import video
from laser_jax.media.images import Rgb
from laser_jax.media.video import VideoFrame
from laser_jax.messages import UserError, say

SCHEMES = ("rtsp", "rtsps", "http", "https")
POLL_S, RETRY_S = 0.25, 0.5
OPEN_TIMEOUT_S = 10.0
MAX_BACKLOG_S = 2.0


@dataclasses.dataclass(frozen=True)
class Tick:
    """A frame, or with no pixels, word that frames have stopped. Only a file keeps its own time."""

    time_s: float
    number: int | None = None
    pixels: Rgb | None = None


def ticks(source: str, timeout_s: float) -> Iterator[Tick]:
    if "://" in source:
        if source.partition("://")[0].lower() not in SCHEMES:
            raise UserError(f"A stream's address must start with one of: {', '.join(s + '://' for s in SCHEMES)}")
        return _live(_Receiver(source, None, timeout_s), timeout_s)
    if re.fullmatch(r"[0-9]+|/dev/video[0-9]+|video=.+", source) and not Path(source).is_file():
        if sys.platform == "win32" and source.isdigit():
            raise UserError('On Windows, name the camera as Device Manager does: --input="video=USB Camera".')
        driver = {"win32": "dshow", "darwin": "avfoundation"}.get(sys.platform, "v4l2")
        device = f"/dev/video{source}" if driver == "v4l2" and source.isdigit() else source
        return _live(_Receiver(device, driver, timeout_s), timeout_s)
    if not Path(source).is_file():  # It is not named, as it may be a mistyped address.
        raise UserError("--input is no file, no camera, and no rtsp:// or http:// address. Check it.")
    return _recorded(Path(source), timeout_s)


def _recorded(path: Path, timeout_s: float) -> Iterator[Tick]:
    previous = 0.0
    for frame, pixels in video.read_ahead(path):
        if frame.time_s - previous > timeout_s:
            yield Tick(previous + timeout_s)
        previous = frame.time_s
        yield Tick(frame.time_s, frame.number, pixels)


def _live(receiver: "_Receiver", timeout_s: float) -> Iterator[Tick]:
    last_seen = 0.0
    receiver.start()
    try:
        while True:
            frame = receiver.take(POLL_S)
            if frame and receiver.now() - frame.time_s <= timeout_s:
                last_seen = frame.time_s
                yield Tick(frame.time_s, frame.number, frame.pixels())
            elif receiver.now() - last_seen > timeout_s:
                yield Tick(receiver.now())
    finally:
        receiver.stopping.set()


class _Receiver(threading.Thread):
    """Decodes all that comes, keeps only the newest frame, and reconnects for ever."""

    def __init__(self, address: str, driver: str | None, timeout_s: float) -> None:
        super().__init__(daemon=True)
        self.stopping = threading.Event()
        self._address, self._driver, self._timeout_s = address, driver, timeout_s
        self._newest: collections.deque[VideoFrame] = collections.deque(maxlen=1)
        self._arrived = threading.Condition()
        self._origin, self._count = time.monotonic(), 0
        self._complaint = ""

    def now(self) -> float:
        return time.monotonic() - self._origin

    def take(self, wait_s: float) -> VideoFrame | None:
        with self._arrived:
            return self._newest.pop() if self._arrived.wait_for(lambda: self._newest, wait_s) else None

    def run(self) -> None:
        while not self.stopping.is_set():
            try:
                complaint = self._receive()
            except av.FFmpegError as error:
                complaint = "it timed out" if isinstance(error, av.ExitError) else str(error.strerror)
            except Exception as error:  # Whatever a camera sends, the watch goes on.
                complaint = str(error) if isinstance(error, UserError) else type(error).__name__
            if complaint != self._complaint and not self.stopping.is_set():
                say(f"No picture from the source: {complaint}. Reconnecting.")
            self._complaint = complaint
            self.stopping.wait(RETRY_S)

    def _receive(self) -> str:
        """Take frames until the connection is of no more use, and say why it is not."""
        options = {"rtsp_transport": "tcp", "analyzeduration": "500000", "fpsprobesize": "0"}
        timeout = OPEN_TIMEOUT_S, self._timeout_s
        with av.open(
            self._address, format=self._driver, options=options, timeout=timeout, metadata_errors="replace"
        ) as source:
            stream = video.video_stream(source, "it")
            stamp, backlog = None, 0.0
            fresh_at = self.now() + OPEN_TIMEOUT_S  # The first key frame may be slow to come.
            for packet in source.demux():  # Of every stream, or else sound without a picture would hold us here.
                started = self.now()
                if self.stopping.is_set() or started - fresh_at > self._timeout_s:
                    return "its timestamps have stopped"
                try:
                    frames = stream.decode(packet) if packet.stream_index == stream.index else []
                except av.InvalidDataError:
                    continue
                backlog += self.now() - started
                for frame in frames:
                    if frame.pts is not None and frame.time == stamp:
                        continue
                    backlog = 0.0 if stamp is None or frame.pts is None else max(0, backlog - abs(frame.time - stamp))
                    stamp, fresh_at = frame.time, self.now()
                    self._offer(frame)
                if backlog > MAX_BACKLOG_S:  # Old frames are piling up in the network's buffers.
                    return "it comes faster than this machine decodes it"
        return "the stream ended"

    def _offer(self, frame: av.VideoFrame) -> None:
        with self._arrived:
            self._newest.append(VideoFrame(self._count, self.now(), frame))
            self._count, self._complaint = self._count + 1, ""
            self._arrived.notify()
