"""Grey frames. In one a white line may be a laser, and in a colour frame it is a rope."""

import cv2
import numpy as np

from laser_jax.detect import arrays
from laser_jax.detect.arrays import AnyArray

GREY_LEVELS = 3  # Codecs leave the channels of a grey picture up to this far apart.
CAPTION_SHARE = 1 / 8  # Of the height. A camera writes its captions at the top and the bottom, in colour even by night.
MARK = np.array([0, 1, 1], np.uint8)


def is_grey(image: AnyArray) -> AnyArray:
    """Whether the frame has no colour, apart from any captions."""
    margin = int(CAPTION_SHARE * len(image))
    scene = image[margin : len(image) - margin]
    if isinstance(scene, np.ndarray):  # A sparse look settles nearly every colour frame.
        return np.bool_(_spread(scene[::32, ::32]) <= GREY_LEVELS and _spread(scene) <= GREY_LEVELS)
    red, green, blue = scene[..., 0], scene[..., 1], scene[..., 2]
    return arrays.namespace(image).maximum(abs(red - green), abs(blue - green)).max() <= GREY_LEVELS


def marked(image: AnyArray) -> AnyArray:
    """Each pixel's brightest channel, in cyan. Hardly any real scene has no red at all."""
    if not isinstance(image, np.ndarray):
        return image.max(axis=-1, keepdims=True) * MARK.astype(np.float32)
    red, green, blue = cv2.split(image)
    brightest = cv2.max(cv2.max(red, green), blue)
    return cv2.merge([np.zeros_like(brightest), brightest, brightest])


def with_grey_marked(image: AnyArray) -> AnyArray:
    """A net sees only a part of the frame, so it has to be told which kind this is. A colour frame stays as it is."""
    if isinstance(image, np.ndarray):
        return marked(image) if is_grey(image) else image
    return image + is_grey(image).astype(np.float32) * (marked(image) - image)


def _spread(image: np.ndarray) -> float:
    red, green, blue = cv2.split(image)
    return max(cv2.norm(red, green, cv2.NORM_INF), cv2.norm(blue, green, cv2.NORM_INF))
