"""A camera's way from light to pixels: colour, tone curve, focus, colour smear, sharpening, noise and scaling."""

import dataclasses

import cv2
import numpy as np

from laser_jax.media.images import Rgb
from laser_jax.synthetic import codecs, sensor
from laser_jax.synthetic.chance import Rng, log_uniform, sometimes
from laser_jax.synthetic.drawing import blurred, noise
from laser_jax.synthetic.light import Scene

SHARPENING_PX = 1.5  # The σ of a camera's unsharp mask.
WHITENING_SHARE = 0.25
VIVID_SATURATION = 2.8  # With so much, a green line darkens the red under it, as if it were painted.
BLOWN_OUT_LEVEL = 245
RAW_SHARE = 0.1  # Of ordinary colour cameras, those at high gain that do nothing to hide their noise.


@dataclasses.dataclass(frozen=True)
class Camera:
    """With the defaults it records a scene as it is."""

    grey: bool = False
    bleaching: float = 0  # From 0 to 1, how much of a laser's light the filters let into the other channels.
    gamma: float = 1
    saturation: float = 1
    keeps_hue: bool = False  # Most cameras let bright light clip to white. Some keep it as a pure colour.
    blooming: float = 0  # The share of what one channel can't hold that spills into the others, and so whitens them.
    whitening_px: int = 0  # How far around a blown-out highlight the camera removes colour, to hide fringes.
    mosaic: bool = False  # Whether colour is interpolated plainly from a Bayer mosaic, which tints fine lines.
    fringe_px: float = 0  # How far the lens shifts red one way and blue the other.
    black_level: float = 0  # Negative where the shadows are crushed, and positive where they are lifted.
    white_level: float = 1
    blur_px: float = 0
    colour_smear_px: float = 0  # Surveillance cameras blur colour far more than brightness, to hide noise.
    sharpening: float = 0
    noise_levels: float = 0  # The deviation of the noise, out of 255.
    is_raw: bool = False  # Whether that noise is a bare sensor's, which is far stronger in colour and in the dark.

    @classmethod
    def plain(cls, rng: Rng) -> "Camera":
        """One that leaves colours and tones alone."""
        return cls(
            blur_px=sometimes(rng, 0.5, rng.uniform(0.3, 1.1)),
            sharpening=sometimes(rng, 0.35, rng.uniform(0.3, 1.5)),
            noise_levels=log_uniform(rng, 0.5, 7.5),
        )

    @classmethod
    def random(cls, rng: Rng, grey: bool, surveillance: bool) -> "Camera":
        is_raw = not (grey or surveillance) and rng.random() < RAW_SHARE
        return cls(
            grey=grey,
            bleaching=sometimes(rng, 0.75 if surveillance else 0.2, rng.uniform(0.2, 0.85)),
            gamma=1.0 if rng.random() < 0.15 else rng.uniform(1.5, 2.4),
            saturation=rng.uniform(0.5, 1.1) if surveillance else log_uniform(rng, 0.8, VIVID_SATURATION),
            keeps_hue=rng.random() < 0.3,
            blooming=sometimes(rng, 0.2, log_uniform(rng, 0.1, 2)),
            whitening_px=int(rng.integers(1, 4)) if rng.random() < WHITENING_SHARE else 0,
            mosaic=not grey and rng.random() < 0.15,
            fringe_px=sometimes(rng, 0.3, rng.uniform(-1, 1)),
            black_level=sometimes(rng, 0.6, rng.uniform(-0.12, 0.06)),
            white_level=rng.uniform(0.8, 1) if rng.random() < 0.15 else 1.0,
            blur_px=sometimes(rng, 0.5, log_uniform(rng, 0.3, 1.3)),
            colour_smear_px=rng.uniform(1.5, 9) if surveillance else sometimes(rng, 0.15, log_uniform(rng, 1.5, 3)),
            sharpening=sometimes(rng, 0.8 if surveillance else 0.3, rng.uniform(0.3, 1.8)),
            noise_levels=rng.uniform(4, 16) if is_raw else log_uniform(rng, 0.4, 4 if surveillance else 11),
            is_raw=is_raw,
        )

    def develop(self, scene: Scene) -> Rgb:
        """The frame, without noise."""
        if self.grey:
            mixing = np.full((3, 3), 1 / 3, np.float32)
        else:
            mixing = (self.saturation * np.eye(3) + (1 - self.saturation) / 3).astype(np.float32)
        if self.blooming:
            scene = scene + np.float32(self.blooming) * (np.maximum.reduce(cv2.split(scene)) - 1).clip(0)[..., None]
        sensed = scene if self.keeps_hue else scene.clip(0, 1)
        tones = (sensed @ mixing).clip(0, 1) ** np.float32(1 / self.gamma)
        if self.fringe_px and not self.grey:
            for channel, way in ((0, 1), (2, -1)):
                neighbour = np.roll(tones[..., channel], way * int(np.sign(self.fringe_px)), axis=(0, 1))
                tones[..., channel] += abs(self.fringe_px) * (neighbour - tones[..., channel])
        levels = 255 * self.black_level + 255 * (self.white_level - self.black_level) * tones
        picture = (levels + 0.5).clip(0, 255).astype(np.uint8)
        if self.mosaic:
            picture = _demosaiced(picture)
        if self.blur_px:
            picture = blurred(picture, self.blur_px)
        if not (self.sharpening or self.colour_smear_px or self.whitening_px):
            return picture
        luma, *chroma = cv2.split(cv2.cvtColor(picture, cv2.COLOR_RGB2YCrCb))
        luma = cv2.addWeighted(luma, 1 + self.sharpening, blurred(luma, SHARPENING_PX), -self.sharpening, 0)
        if self.colour_smear_px:
            chroma = [blurred(plane, self.colour_smear_px) for plane in chroma]
        if self.whitening_px:
            reach = np.ones((2 * self.whitening_px + 1,) * 2, np.uint8)
            kept = 1 - blurred(cv2.dilate((luma >= BLOWN_OUT_LEVEL).astype(np.float32), reach), 0.7)
            chroma = [(128.5 + kept * (plane - np.float32(128))).astype(np.uint8) for plane in chroma]
        return cv2.cvtColor(cv2.merge([luma, *chroma]), cv2.COLOR_YCrCb2RGB)

    def add_noise(self, frame: Rgb, rng: Rng) -> Rgb:
        if self.is_raw:
            return codecs.to_bytes(sensor.with_raw_noise(frame / np.float32(255), rng, self.noise_levels / 255))
        size = frame.shape[1], frame.shape[0]
        grain = noise(rng, size, rng.uniform(1, 2))[..., None]
        if not self.grey and rng.random() < 0.5:
            blotch_px = rng.uniform(1.2, 4) + self.colour_smear_px
            grain = grain + rng.uniform(0.2, 1.5) * np.dstack([noise(rng, size, blotch_px) for _ in range(3)])
        return (frame + self.noise_levels * grain + 0.5).clip(0, 255).astype(np.uint8)

    def add_stuck_pixels(self, frame: Rgb, rng: Rng) -> None:
        """In one channel or in all."""
        for _ in range(rng.integers(1, 5) if rng.random() < 0.15 else 0):
            channels = slice(None) if self.grey or rng.random() < 0.6 else rng.integers(3)
            frame[rng.integers(frame.shape[0]), rng.integers(frame.shape[1]), channels] = rng.integers(120, 256)


def _demosaiced(picture: Rgb) -> Rgb:
    raw = picture[..., 1].copy()
    raw[::2, ::2], raw[1::2, 1::2] = picture[::2, ::2, 0], picture[1::2, 1::2, 2]
    return cv2.cvtColor(raw, cv2.COLOR_BayerRGGB2RGB)
