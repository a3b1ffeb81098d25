"""Video files, read and written a frame at a time with their true timestamps."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Collection, Iterator
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

from laser_jax import runtime
from laser_jax.media import files, images, levels
from laser_jax.media.images import Rgb
from laser_jax.media.levels import Levels
from laser_jax.messages import UserError, progress, say

SUFFIXES = {
    *(".mp4", ".m4v", ".mov", ".qt", ".3gp", ".3g2", ".f4v", ".avi", ".divx", ".mkv", ".webm", ".ogv", ".flv"),
    *(".wmv", ".asf", ".rm", ".rmvb", ".mxf", ".nut", ".dv", ".y4m", ".ivf", ".dav", ".cine", ".ser"),
    *(".mpg", ".mpeg", ".vob", ".ts", ".mts", ".m2ts", ".m2t"),
    *(".h264", ".264", ".avc", ".h265", ".265", ".hevc", ".h266", ".vvc", ".obu", ".m1v", ".m2v", ".mjpeg", ".mjpg"),
}
ASSUMED_RATE = 25  # Frames a second, where a file states none. FFmpeg assumes the same.
LONGEST_GAP_S = 600  # In a format whose clock may restart, a longer step is a restart and not a pause.
TICK = Fraction(1, 90_000)  # MPEG's unit of time, in seconds.
BT_601 = 6  # FFmpeg's number for that colour matrix.


@dataclasses.dataclass(frozen=True)
class VideoFrame:
    """A decoded frame. Its conversion to RGB waits until someone wants the pixels."""

    number: int
    time_s: float
    decoded: av.VideoFrame
    levels: Levels | None = None  # Those of the whole video, if it stores a camera's values in 16 bits.

    def pixels(self) -> Rgb:
        if self.levels:
            rgb = images.to_rgb(_deep_pixels(self.decoded), self.levels)
        else:
            rgb = self.decoded.to_ndarray(format="rgb24")
        return self.upright(rgb)

    def upright(self, pixels: np.ndarray) -> np.ndarray:
        """One field of an interlaced picture, turned and mirrored as a player would show it."""
        if self.decoded.interlaced_frame and len(pixels) > 2:  # The other field is of another moment.
            above, below = pixels[:-1:2], np.concatenate([pixels[2::2], pixels[-2:-1]])[: len(pixels) // 2]
            pixels = pixels.copy()
            pixels[1::2] = cv2.addWeighted(above, 0.5, below, 0.5, 0)
        if self.is_transposed:
            pixels = pixels.swapaxes(0, 1)
        across, down = self._display_matrix.sum(axis=0)
        return pixels[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]

    @property
    def is_transposed(self) -> bool:
        return bool(abs(self._display_matrix[0, 1]) > abs(self._display_matrix[0, 0]))

    @functools.cached_property
    def _display_matrix(self) -> np.ndarray:
        """A row of x and y times this is where a pixel is shown."""
        stated = self.decoded.side_data.get("DISPLAYMATRIX")
        return np.frombuffer(bytes(stated), np.int32).reshape(3, 3)[:2, :2] if stated else np.eye(2)


class Clock:
    """Turns a file's timestamps into seconds from its first frame, which never go back."""

    def __init__(self, container: av.container.InputContainer, stream: av.VideoStream) -> None:
        traits = av.format.Flags(container.format.flags)
        self.may_restart = av.format.Flags.ts_discont in traits
        self.is_raw = av.format.Flags.no_timestamps in traits
        # A raw stream's average rate is only FFmpeg's guess. The true one, if any, is in the codec's headers.
        self.stated_rate = stream.cctx.framerate if self.is_raw else stream.average_rate or stream.guessed_rate
        self.period_s = float(1 / (self.stated_rate or ASSUMED_RATE))
        self.time_s = -self.period_s
        self.origin_s: float | None = None
        self.restarts = 0
        self._tick_s = stream.time_base or TICK
        self._is_avi = container.format.name == "avi"

    def advance(self, frame: av.VideoFrame) -> float:
        # AVI stores no presentation times. Those that FFmpeg makes up are out of order where there are B-frames.
        stamp = frame.dts if self._is_avi else frame.pts
        expected_s = self.time_s + self.period_s
        if stamp is None or self.is_raw:
            self.time_s = expected_s
            return self.time_s
        stamp_s = float(stamp * self._tick_s)
        if self.origin_s is None:
            self.origin_s = stamp_s - expected_s
        elif self.may_restart and not 0 <= stamp_s - self.origin_s - self.time_s <= LONGEST_GAP_S:
            self.origin_s = stamp_s - expected_s
            self.restarts += 1
        self.time_s = max(self.time_s, stamp_s - self.origin_s)
        return self.time_s


def read(path: Path) -> Iterator[VideoFrame]:
    """Frames numbered from 0 and timed from the first. A damaged recording gives those that decode, and says so."""
    with open_file(path) as container:
        stream = video_stream(container, str(path))
        clock = Clock(container, stream)
        if not clock.stated_rate:
            say(f"{path} states no frame rate, so its times assume {ASSUMED_RATE} frames a second.")
        common_levels = _measure_levels(path) if _holds_16_bit_samples(stream) else None
        count = 0
        faults: list[str] = []
        for decoded in _decode(container, stream, faults):
            yield VideoFrame(count, clock.advance(decoded), decoded, common_levels)
            count += 1
        if not count:
            raise UserError(f"{path}: no frame of this video decodes.")
        if clock.restarts:
            say(f"The clock of {path} restarts, in {clock.restarts} of its frames. Times run on across each restart.")
        if faults or (count != stream.frames and _ends_early(container, stream, clock)):
            say(f"{path} is cut off or damaged. Kept the {count} frames that decode, up to {clock.time_s:.2f} s.")


def video_stream(container: av.container.InputContainer, name: str) -> av.VideoStream:
    if not container.streams.video:
        raise UserError(f"{name} holds no video.")
    stream = container.streams.video[0]
    if stream.cctx is None:
        raise UserError(f"{name} is in a video codec that can't be decoded. Convert it to H.264.")
    if not images.is_within_limits(stream.cctx.width, stream.cctx.height):
        raise UserError(f"{name}: its frames are {images.OVER_THE_LIMITS}.")
    return stream


def extract(path: Path, numbers: Collection[int]) -> dict[int, Path]:
    """Cache these frames as images, since training reads them in any order. Numbers past the end are left out."""
    folder = runtime.cache_folder() / "stills" / files.digest(path)
    stills = {number: folder / f"{number}.png" for number in numbers}
    missing = {number for number, still in stills.items() if not still.exists()}
    if missing:
        for frame in progress(read(path), f"Reading {path.name}"):
            if frame.number in missing:
                images.write(stills[frame.number], [frame.pixels()])
                missing.remove(frame.number)
            if not missing:
                break
    return {number: still for number, still in stills.items() if number not in missing}


@contextlib.contextmanager
def writer(path: Path) -> Iterator[Callable[[Rgb, float], None]]:
    """Give `add(pixels, time_s)`, which builds an H.264 file that browsers play."""
    with encoder(path) as (_, _, add):
        yield add


@contextlib.contextmanager
def encoder(
    path: Path,
) -> Iterator[tuple[av.container.OutputContainer, av.VideoStream, Callable[[np.ndarray, float], None]]]:
    """The same, after the file and its stream, which may be changed before the first frame. It takes 16 bits too."""
    with (
        files.atomic_write(path) as partial,
        av.open(str(partial.resolve()), "w", options={"movflags": "faststart"}) as out,
    ):
        stream = out.add_stream("libx264", options={"preset": "veryfast", "crf": "20", "bf": "0"})
        codec = stream.cctx
        codec.pix_fmt, codec.time_base = "yuv420p", TICK
        codec.colorspace = BT_601  # Untagged, players guess by the size.
        last_tick = -1

        def add(pixels: Rgb, time_s: float) -> None:
            nonlocal last_tick
            height, width = pixels.shape[:2]
            if height % 2 or width % 2:  # 4:2:0 needs even sides.
                pixels = np.pad(pixels, ((0, height % 2), (0, width % 2), (0, 0)), mode="edge")
            if last_tick < 0:
                codec.height, codec.width = pixels.shape[:2]
            rgb = av.VideoFrame.from_ndarray(
                np.ascontiguousarray(pixels), "rgb24" if pixels.itemsize == 1 else "rgb48le"
            )
            frame = rgb.reformat(format=codec.pix_fmt, dst_colorspace=codec.colorspace, dst_color_range="MPEG")
            frame.pts = last_tick = max(last_tick + 1, round(time_s / TICK))
            frame.time_base = TICK
            out.mux(stream.encode(frame))

        yield out, stream, add
        out.mux(stream.encode())


def open_file(path: Path) -> av.container.InputContainer:
    if not path.is_file():
        raise UserError(f"{path}: no such video.")
    try:
        return av.open(str(path.resolve()), options={"protocol_whitelist": "file"})
    except av.FFmpegError as error:
        raise UserError(
            f"{path} can't be opened as a video ({error.strerror}). "
            "If it is an MP4 that was cut off, its index is lost: record to MKV or TS, which survive that."
        ) from None


def _ends_early(container: av.container.InputContainer, stream: av.VideoStream, clock: Clock) -> bool:
    """Whether the header promises more than was decoded. A stream format has no header, so its length is a guess."""
    if clock.may_restart or clock.is_raw:
        return False
    claimed_s = float((stream.duration or 0) * (stream.time_base or 0))
    if len(container.streams) == 1:
        container_s = (container.duration or 0) / av.time_base - (clock.origin_s or 0)
        claimed_s = max(claimed_s, stream.frames * clock.period_s, container_s)
    slack_s = max(0.25, 3 * clock.period_s)  # Headers round the length, and may count the frames that a decoder holds.
    return claimed_s > clock.time_s + slack_s


def _holds_16_bit_samples(stream: av.VideoStream) -> bool:
    """Grey and RGB formats take a camera's values as they are. A YUV format states its true depth."""
    layout = stream.cctx.format
    return layout is not None and layout.components[0].bits == 16 and (layout.is_rgb or len(layout.components) == 1)


def _deep_pixels(frame: av.VideoFrame) -> np.ndarray:
    return frame.to_ndarray(format="rgb48le" if frame.format.is_rgb else "gray16le")


def _measure_levels(path: Path) -> Levels:
    """This takes a pass of its own, since the first frames may be dark."""
    with open_file(path) as container:
        frames = _decode(container, container.streams.video[0], faults=[])
        return levels.measure(map(_deep_pixels, progress(frames, f"Measuring {path.name}")))


def _decode(
    container: av.container.InputContainer, stream: av.VideoStream, faults: list[str]
) -> Iterator[av.VideoFrame]:
    try:
        for packet in container.demux(stream):
            if packet.is_corrupt:
                faults.append("a broken packet")
                continue
            try:
                yield from stream.decode(packet)
            except av.InvalidDataError as error:
                faults.append(str(error))
    except av.FFmpegError as error:
        faults.append(str(error))
        yield from stream.decode(None)
