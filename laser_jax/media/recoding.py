"""A video with new pixels, and all else as it was: its times, depth, colour tags, the pixels' shape and the sound."""

from collections.abc import Callable, Iterator
from pathlib import Path

import av
import numpy as np

from laser_jax.media import images, video
from laser_jax.media.images import Pixels
from laser_jax.messages import progress

SOUND_OF_AN_MP4 = ("aac", "mp3", "mp3float", "ac3", "eac3", "alac", "opus")  # Any other is encoded as AAC.
UNTAGGED = 0, 2  # FFmpeg's numbers for no colour matrix. RGB counts as none.
WHITE = np.iinfo(np.uint16).max


def recode(source: Path, path: Path, change: Callable[[Pixels], Pixels]) -> None:
    """`change` is given 8-bit frames, or floats with white at 1 where the video is deeper."""
    with video.open_file(source) as original, video.encoder(path) as (out, stream, encode):
        pictures = video.video_stream(original, str(source))
        sound = _Sound(original, out, start_s=float((pictures.start_time or 0) * (pictures.time_base or 0)))
        for frame in progress(video.read(source), source.name):
            decoded = frame.decoded
            is_deep = not frame.levels and decoded.format.components[0].bits > 8
            if frame.number == 0:
                _describe(stream, frame, is_deep, pictures)
            if is_deep:
                changed = change(frame.upright(decoded.to_ndarray(format="rgb48le")) / np.float32(WHITE))
                pixels = np.broadcast_to((changed.clip(0, 1) * WHITE + 0.5).astype(np.uint16), (*changed.shape[:2], 3))
            else:
                pixels = images.to_rgb(change(frame.pixels()))
            encode(pixels, frame.time_s)
            sound.copy_until(frame.time_s)
        sound.copy_until(np.inf)


def _describe(stream: av.VideoStream, first: video.VideoFrame, is_deep: bool, original: av.VideoStream) -> None:
    context, decoded = stream.cctx, first.decoded
    context.pix_fmt = "yuv420p10le" if is_deep else "yuv420p"
    context.colorspace = video.BT_601 if decoded.colorspace in UNTAGGED else decoded.colorspace
    context.color_trc, context.color_primaries = decoded.color_trc, decoded.color_primaries
    if shape := original.sample_aspect_ratio:
        context.sample_aspect_ratio = 1 / shape if first.is_transposed else shape


class _Sound:
    def __init__(self, original: av.container.InputContainer, out: av.container.OutputContainer, start_s: float):
        tracks = [track for track in original.streams.audio if track.cctx]
        self._out, self._start_s = out, start_s
        self._recoded = {track.index for track in tracks if track.cctx.name not in SOUND_OF_AN_MP4}
        self._copies = {
            track.index: _as_aac(track, out) if track.index in self._recoded else out.add_stream_from_template(track)
            for track in tracks
        }
        self._packets: Iterator[av.Packet] = original.demux(*tracks) if tracks else iter(())

    def copy_until(self, time_s: float) -> None:
        for packet in self._packets:
            copy, shift = self._copies[packet.stream_index], round(self._start_s / packet.time_base)
            if packet.pts is not None and packet.dts is not None:
                packet.pts, packet.dts = packet.pts - shift, packet.dts - shift
            reached_s = float((packet.pts or 0) * packet.time_base)
            if packet.stream_index in self._recoded:
                for samples in [*packet.decode(), *([] if packet.size else [None])]:  # The last packet is empty.
                    self._out.mux(copy.encode(samples))
            elif packet.size:
                packet.stream = copy
                self._out.mux(packet)
            if reached_s > time_s:
                return


def _as_aac(track: av.AudioStream, out: av.container.OutputContainer) -> av.AudioStream:
    return out.add_stream("aac", rate=48_000, layout=track.cctx.layout.name if track.cctx.channels > 2 else "stereo")
