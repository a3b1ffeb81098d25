"""How an input is made from a clean image. Images are floats here, and `peak` is their white."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from PIL import Image

from laser_jax.media.images import Pixels
from laser_jax.messages import UserError
from laser_jax.models import imports
from laser_jax.synthetic import codecs, sensor
from laser_jax.synthetic.chance import Rng, log_uniform, sometimes

Level = float | tuple[float, float]  # A number, or a range to draw from.
Degradation = Callable[[Pixels, Rng], Pixels]  # Of an image with white at 1.

KEYS = ("blur", "poisson", "noise", "jpeg", "degradation")  # Of `config.data`, in the order that they apply.
LARGEST = {"blur": 20, "poisson": 1e9, "noise": 1000, "jpeg": 100}

# The mix that the bundled denoiser learns from. The rest have a camera's noise.
CLEAN_SHARE = 0.12
WHITE_NOISE_IN_GREY, WHITE_NOISE_IN_COLOUR = 0.73, 0.42
RAW_SHARE = 0.4  # Of a camera's noise in colour.
# Anything fainter than these would look like a good photograph's own grain and JPEG, which are to be kept.
WHITE_NOISE = 3 / 255, 58 / 255
LEAST_CAMERA_NOISE = 0.018
BEST_JPEG_WITHOUT_NOISE = 60


def level(stated: Any, key: str) -> Level:
    """From a number, a pair, or text such as `5:50`."""
    parts = stated.split(":") if isinstance(stated, str) else np.ravel(stated).tolist()
    try:
        low, high = (float(part) for part in (parts * 2 if len(parts) == 1 else parts))
    except (TypeError, ValueError):
        low = high = -1
    if not 0 <= low <= high <= LARGEST[key]:
        raise UserError(f"data.{key} is {stated!r}. Give a number from 0 to {LARGEST[key]:g}, or a range such as 5:50.")
    return low if low == high else (low, high)


def drawn(amount: Level, rng: Rng) -> float:
    return rng.uniform(*amount) if isinstance(amount, tuple) else amount


def blurred(image: Pixels, sigma: float) -> Pixels:
    return (
        cv2.GaussianBlur(image, (0, 0), sigma, borderType=cv2.BORDER_REFLECT).reshape(image.shape) if sigma else image
    )


def with_shot_noise(image: Pixels, peak: float, photons: float, rng: Rng) -> Pixels:
    """White is this many photons."""
    return (rng.poisson(image.clip(0) * (photons / peak)) * (peak / photons)).astype(np.float32) if photons else image


def compressed(image: Pixels, peak: float, quality: float) -> Pixels:
    levels = (image * (255 / peak)).round().clip(0, 255).astype(np.uint8)
    file = codecs.jpeg(levels[..., 0] if levels.shape[2] == 1 else levels, round(quality))
    return np.atleast_3d(np.asarray(Image.open(file), np.float32)) * np.float32(peak / 255)


def by_function(image: Pixels, peak: float, name: str, rng: Rng) -> Pixels:
    result = np.asarray(imports.find(FUNCTIONS, name, "data.degradation")(image / np.float32(peak), rng), np.float32)
    if result.shape != image.shape or not np.isfinite(result).all():
        raise UserError(
            f"{name} turns a patch of {image.shape} into {result.shape}. It must give finite pixels of that shape."
        )
    return result * np.float32(peak)


def any_noise(image: Pixels, rng: Rng) -> Pixels:
    """None, white noise, or a camera's. A grey image stays grey."""
    is_grey = not np.ptp(image[::4, ::4], axis=2).any()
    clean, kind = image[..., :1] if is_grey else image, rng.random()
    if kind < CLEAN_SHARE:
        return image
    if kind < CLEAN_SHARE + (WHITE_NOISE_IN_GREY if is_grey else WHITE_NOISE_IN_COLOUR):
        noisy = clean + np.float32(rng.uniform(*WHITE_NOISE)) * rng.standard_normal(clean.shape, np.float32)
        noisy = noisy.clip(0, 1) if rng.random() < 0.3 else noisy
    elif not is_grey and rng.random() < RAW_SHARE:
        noisy = sensor.with_raw_noise(clean, rng, log_uniform(rng, LEAST_CAMERA_NOISE, 0.08))
        noisy = compressed(noisy, 1, rng.uniform(70, 98)) if rng.random() < 0.7 else noisy
    else:
        noisy = _with_camera_noise(clean, rng)
    return np.broadcast_to(noisy, image.shape)


def _with_camera_noise(image: Pixels, rng: Rng) -> Pixels:
    """Noise grows with the light, before the tone curve. Demosaicing smears it, its colour most, and JPEG follows."""
    grain = blurred(rng.standard_normal((*image.shape[:2], 1), np.float32), sometimes(rng, 0.7, rng.uniform(0.3, 0.8)))
    blotches = blurred(rng.standard_normal(image.shape, np.float32), rng.uniform(0.3, 2))
    blotches -= blotches.mean(axis=2, keepdims=True)
    noise = grain / grain.std() + np.float32(rng.uniform(0, 1)) * blotches / (blotches.std() + 1e-6)
    light = image.clip(0) ** np.float32(sensor.GAMMA) + np.float32(log_uniform(rng, 0.005, 0.1))
    # The deviation of the light is its root, and the tone curve's slope scales that.
    deviation = light ** np.float32(1 / sensor.GAMMA - 0.5) * np.minimum(1, 0.3 + 8 * image)
    amount = sometimes(rng, 0.85, log_uniform(rng, LEAST_CAMERA_NOISE, 0.09))
    noisy = (image + np.float32(amount) * deviation * noise).clip(0, 1)
    quality = rng.uniform(25, 95 if amount else BEST_JPEG_WITHOUT_NOISE)
    return compressed(noisy, 1, quality) if rng.random() < 0.6 else noisy


FUNCTIONS: dict[str, Degradation] = {"any_noise": any_noise}
