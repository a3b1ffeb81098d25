"""What the air, the lens, the sensor and the encoder do to a scene."""

import io
from fractions import Fraction

import av
import numpy as np
from PIL import Image, ImageFilter

from laser_jax.media.images import Rgb
from laser_jax.synthetic.light import Rng, Scene, log_uniform
from laser_jax.synthetic.scenery import smooth_field


def film(scene: Scene, rng: Rng, dust: float) -> Rgb:
    picture = Image.fromarray(to_bytes(dusty(scene, rng, dust)))
    if rng.random() < 0.5:
        picture = picture.filter(ImageFilter.GaussianBlur(rng.uniform(0.3, 1.1)))
    if rng.random() < 0.35:  # Cameras sharpen, which leaves a dark ring around anything bright.
        picture = picture.filter(ImageFilter.UnsharpMask(rng.uniform(1, 2.5), int(rng.uniform(30, 150)), 0))
    frame = noisy(np.asarray(picture, np.float32) / 255, rng, log_uniform(rng, 0.002, 0.03))
    return h264(frame, int(rng.integers(20, 34))) if rng.random() < 0.3 else frame


def dusty(scene: Scene, rng: Rng, most: float) -> Scene:
    veil = most * smooth_field(rng, (scene.shape[1], scene.shape[0]), 7)
    return scene + veil * (rng.uniform(0.3, 0.6) - scene)


def noisy(scene: Scene, rng: Rng, sigma: float) -> Rgb:
    return to_bytes(scene + sigma * rng.standard_normal(scene.shape, np.float32))


def to_bytes(scene: Scene) -> Rgb:
    return (scene.clip(0, 1) * 255 + 0.5).astype(np.uint8)


def jpeg(frame: Rgb, quality: int) -> io.BytesIO:
    file = io.BytesIO()
    Image.fromarray(frame).save(file, "JPEG", quality=quality)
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
