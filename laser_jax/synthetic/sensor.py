"""The noise of a colour sensor at high gain, in a camera that does nothing to hide it."""

import cv2
import numpy as np
from jaxtyping import Float

from laser_jax.synthetic.chance import Rng, log_uniform

GAMMA = 2.2
MID_GREY = 0.18  # In linear light.
BINNED_SHARE = 0.45  # These cameras make a pixel of several, so each has all three colours and noise of its own.
TENT = np.array([0.5, 1, 0.5], np.float32)  # Interpolates a colour that one pixel in four has.
CROSS = np.array([[0, 0.25, 0], [0.25, 1, 0.25], [0, 0.25, 0]], np.float32)  # And green, which one in two has.


def with_raw_noise(
    image: Float[np.ndarray, "height width 3"], rng: Rng, deviation: float
) -> Float[np.ndarray, "height width 3"]:
    """White is 1. `deviation` is about how far the noise moves the green of a mid grey.

    Noise arises in the linear light of a Bayer mosaic. White balance and the colour matrix amplify it in colour, and
    the tone curve stretches its dark side, which leaves blotches of pure colour.
    """
    light = image.clip(0) ** np.float32(GAMMA)
    read_share = log_uniform(rng, 0.02, 0.8)  # Of a mid grey's variance. The rest is shot noise.
    variance = read_share + (1 - read_share) / MID_GREY * light
    gains = np.array([rng.uniform(1, 2), 1, rng.uniform(1, 2.5)])
    saturation = rng.uniform(1, 2.4)
    matrix = np.diag(gains) @ (saturation * np.eye(3) + (1 - saturation) / 3)
    matrix *= deviation * GAMMA * MID_GREY ** (1 - 1 / GAMMA) / np.linalg.norm(matrix[:, 1])
    is_binned = rng.random() < BINNED_SHARE
    noise = rng.standard_normal(image.shape, np.float32) if is_binned else _demosaiced_noise(rng, *image.shape[:2])
    return (light + (noise * np.sqrt(variance)) @ matrix.astype(np.float32)).clip(0, 1) ** np.float32(1 / GAMMA)


def _demosaiced_noise(rng: Rng, height: int, width: int) -> Float[np.ndarray, "height width 3"]:
    """Red and blue are interpolated by themselves, or as differences from green, so that they take on its grain."""
    raw = rng.standard_normal((height + 1, width + 1), np.float32)
    is_red, is_blue = np.zeros((2, *raw.shape), np.float32)
    is_red[::2, ::2] = is_blue[1::2, 1::2] = 1
    green = cv2.filter2D(raw * (1 - is_red - is_blue), -1, CROSS)
    guide = np.float32(rng.random() < 0.6) * green
    red, blue = (guide + cv2.sepFilter2D((raw - guide) * sites, -1, TENT, TENT) for sites in (is_red, is_blue))
    top, left = rng.integers(2, size=2)
    return np.dstack([red, green, blue])[top : top + height, left : left + width]
