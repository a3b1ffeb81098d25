"""A camera's way from light to pixels: colour, tone curve, focus, colour smear, sharpening, noise and scaling."""

import dataclasses

import numpy as np
from PIL import Image, ImageFilter

from laser_jax.media.images import Rgb
from laser_jax.synthetic.light import Rng, Scene, log_uniform, sometimes
from laser_jax.synthetic.realistic.drawing import noise


@dataclasses.dataclass(frozen=True)
class Camera:
    grey: bool
    bleaching: float  # From 0 to 1, how much of a laser's light the filters let into the other channels.
    gamma: float
    saturation: float
    keeps_hue: bool  # Most cameras let bright light clip to white. Some keep it as a pure colour.
    fringe_px: float  # How far the lens shifts red one way and blue the other.
    black_level: float  # Negative where the shadows are crushed, and positive where they are lifted.
    white_level: float
    blur_px: float
    colour_smear_px: float  # Surveillance cameras blur colour far more than brightness, to hide noise.
    sharpening: float
    noise_levels: float  # The deviation of the noise, out of 255.

    @classmethod
    def random(cls, rng: Rng, grey: bool, surveillance: bool) -> "Camera":
        return cls(
            grey=grey,
            bleaching=sometimes(rng, 0.75 if surveillance else 0.2, rng.uniform(0.2, 0.85)),
            gamma=1.0 if rng.random() < 0.15 else rng.uniform(1.5, 2.4),
            saturation=rng.uniform(0.5, 1.1) if surveillance else rng.uniform(0.8, 1.7),
            keeps_hue=rng.random() < 0.25,
            fringe_px=sometimes(rng, 0.25, rng.uniform(-0.7, 0.7)),
            black_level=sometimes(rng, 0.6, rng.uniform(-0.12, 0.06)),
            white_level=rng.uniform(0.8, 1) if rng.random() < 0.15 else 1.0,
            blur_px=sometimes(rng, 0.5, log_uniform(rng, 0.3, 1.2)),
            colour_smear_px=rng.uniform(1.5, 9) if surveillance else sometimes(rng, 0.15, log_uniform(rng, 1.5, 3)),
            sharpening=sometimes(rng, 0.8 if surveillance else 0.3, rng.uniform(0.3, 1.8)),
            noise_levels=log_uniform(rng, 0.4, 4 if surveillance else 11),
        )

    def develop(self, scene: Scene) -> Rgb:
        """The frame, without noise."""
        if self.grey:
            mixing = np.full((3, 3), 1 / 3, np.float32)
        else:
            mixing = (self.saturation * np.eye(3) + (1 - self.saturation) / 3).astype(np.float32)
        sensed = scene if self.keeps_hue else scene.clip(0, 1)
        tones = (sensed @ mixing).clip(0, 1) ** np.float32(1 / self.gamma)
        if self.fringe_px and not self.grey:
            for channel, way in ((0, 1), (2, -1)):
                neighbour = np.roll(tones[..., channel], way * int(np.sign(self.fringe_px)), axis=(0, 1))
                tones[..., channel] += abs(self.fringe_px) * (neighbour - tones[..., channel])
        levels = 255 * self.black_level + 255 * (self.white_level - self.black_level) * tones
        picture = Image.fromarray((levels + 0.5).clip(0, 255).astype(np.uint8))
        if self.blur_px:
            picture = picture.filter(ImageFilter.GaussianBlur(self.blur_px))
        if not (self.sharpening or self.colour_smear_px):
            return np.asarray(picture)
        luma, *chroma = picture.convert("YCbCr").split()
        luma = luma.filter(ImageFilter.UnsharpMask(1.5, round(100 * self.sharpening), 0))
        chroma = [plane.filter(ImageFilter.GaussianBlur(self.colour_smear_px)) for plane in chroma]
        return np.asarray(Image.merge("YCbCr", [luma, *chroma]).convert("RGB"))

    def add_noise(self, frame: Rgb, rng: Rng) -> Rgb:
        size = frame.shape[1], frame.shape[0]
        grain = noise(rng, size, rng.uniform(1, 2))[..., None]
        if not self.grey and rng.random() < 0.5:
            blotch_px = rng.uniform(1.2, 4) + self.colour_smear_px
            grain = grain + rng.uniform(0.2, 1.5) * np.dstack([noise(rng, size, blotch_px) for _ in range(3)])
        return (frame + self.noise_levels * grain + 0.5).clip(0, 255).astype(np.uint8)
