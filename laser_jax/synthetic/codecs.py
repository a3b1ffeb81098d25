"""What an encoder does to a frame."""

import io
from fractions import Fraction

import av
import numpy as np
from PIL import Image

from laser_jax.media.images import Rgb
from laser_jax.synthetic.light import Scene


def to_bytes(scene: Scene) -> Rgb:
    return (scene.clip(0, 1) * 255 + 0.5).astype(np.uint8)


def jpeg(frame: Rgb, quality: int, subsampling: str = "4:2:0") -> io.BytesIO:
    file = io.BytesIO()
    Image.fromarray(frame).save(file, "JPEG", quality=quality, subsampling=subsampling)
    file.seek(0)
    return file


def h264(frame: Rgb, quantiser: int) -> Rgb:
    """The frame as a key frame of a video."""
    height, width = frame.shape[:2]
    even = np.pad(frame, ((0, height % 2), (0, width % 2), (0, 0)), mode="edge")
    encoder = av.CodecContext.create("libx264", "w")
    encoder.height, encoder.width = even.shape[:2]
    encoder.pix_fmt, encoder.time_base = "yuv420p", Fraction(1, 25)
    encoder.options = {"preset": "superfast", "qp": str(quantiser), "threads": "1"}
    decoder = av.CodecContext.create("h264", "r")
    packets = [*encoder.encode(av.VideoFrame.from_ndarray(even, format="rgb24")), *encoder.encode(None)]
    (decoded,) = (picture for packet in [*packets, None] for picture in decoder.decode(packet))
    return decoded.to_ndarray(format="rgb24")[:height, :width]
