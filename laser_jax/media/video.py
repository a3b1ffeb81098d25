"""Video files, read and written a frame at a time with their true timestamps."""

import contextlib
import dataclasses
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from laser_jax import runtime
from laser_jax.media import files, images
from laser_jax.media.images import Rgb
from laser_jax.messages import UserError, progress, say

SUFFIXES = {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".ts", ".wmv", ".flv", ".h264", ".dav"}
TICK = Fraction(1, 90_000)


@dataclasses.dataclass(frozen=True)
class VideoFrame:
    """A decoded frame. Its conversion to RGB waits until someone wants the pixels."""

    number: int
    time_s: float
    decoded: av.VideoFrame

    def pixels(self) -> Rgb:
        rgb = self.decoded.to_ndarray(format="rgb24")
        return np.rot90(rgb, round(self.decoded.rotation / 90))


def read(path: Path) -> Iterator[VideoFrame]:
    """Frames numbered from 0 and timed from the first. A damaged recording gives those that decode, and says so."""
    if not path.is_file():
        raise UserError(f"{path}: no such video.")
    try:
        container = av.open(str(path.resolve()), options={"protocol_whitelist": "file"}, metadata_errors="replace")
    except av.FFmpegError as error:
        raise UserError(
            f"{path} can't be opened as a video ({error.strerror}). "
            "If it is an MP4 that was cut off, its index is lost: record to MKV or TS, which survive that."
        ) from None
    with container:
        stream = video_stream(container, str(path))
        period = float(1 / (stream.average_rate or stream.guessed_rate or 25))
        count, time_s = 0, -period
        origin: float | None = None
        faults: list[str] = []
        for decoded in _decode(container, stream, faults):
            if decoded.pts is None:  # A raw stream has no clock but its frame rate.
                time_s += period
            else:
                origin = decoded.time if origin is None else origin
                time_s = decoded.time - origin
            yield VideoFrame(count, time_s, decoded)
            count += 1
        if not count:
            raise UserError(f"{path}: no frame of this video decodes.")
        claimed_s = float((stream.duration or 0) * (stream.time_base or 0))
        if len(container.streams) == 1:
            claimed_s = max(claimed_s, stream.frames * period, (container.duration or 0) / av.time_base - (origin or 0))
        if faults or (count != stream.frames and claimed_s > time_s + max(0.25, 3 * period)):
            say(f"{path} is cut off or damaged. Kept the {count} frames that decode, up to {time_s:.2f} s.")


def read_ahead(path: Path) -> Iterator[tuple[VideoFrame, Rgb]]:
    """Frames with their pixels, each decoded while the caller works on the one before."""
    frames = ((frame, frame.pixels()) for frame in read(path))
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, frames, None)
        while item := coming.result():
            coming = pool.submit(next, frames, None)
            yield item


def video_stream(container: av.container.InputContainer, name: str) -> av.VideoStream:
    if not container.streams.video:
        raise UserError(f"{name} holds no video.")
    stream = container.streams.video[0]
    if stream.codec_context is None:
        raise UserError(f"{name} is in a video codec that can't be decoded. Convert it to H.264.")
    if stream.width * stream.height > images.MAX_PIXELS:
        raise UserError(f"{name}: its frames are over the limit of {images.MAX_PIXELS // 10**6} million pixels.")
    return stream


def extract(path: Path, numbers: Collection[int]) -> dict[int, Path]:
    """Cache these frames as images, since training reads them in any order. Numbers past the end are left out."""
    folder = runtime.cache_folder() / "frames" / files.digest(path)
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
    with (
        files.atomic_write(path) as partial,
        av.open(str(partial.resolve()), "w", options={"movflags": "faststart"}) as out,
    ):
        stream = out.add_stream("libx264", options={"preset": "veryfast", "crf": "20", "bf": "0"})
        stream.pix_fmt = "yuv420p"
        stream.codec_context.time_base = TICK
        stream.codec_context.colorspace = 6  # BT.601, as converted below. Untagged, players guess by the size.
        last_tick = -1

        def add(pixels: Rgb, time_s: float) -> None:
            nonlocal last_tick
            height, width = pixels.shape[:2]
            if height % 2 or width % 2:  # 4:2:0 needs even sides.
                pixels = np.pad(pixels, ((0, height % 2), (0, width % 2), (0, 0)), mode="edge")
            if last_tick < 0:
                stream.height, stream.width = pixels.shape[:2]
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")
            frame.pts = last_tick = max(last_tick + 1, round(time_s / TICK))
            frame.time_base = TICK
            out.mux(stream.encode(frame))

        yield add
        out.mux(stream.encode())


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
