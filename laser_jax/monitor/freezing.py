"""Telling a frozen picture from a still scene.

A live sensor's noise makes every picture new. Compression may hide that noise between key frames, but it then changes
most of the textured pixels at each key frame. A frozen picture that is encoded afresh changes at its first few key
frames too, while the encoder's quality settles, and after that it changes little or repeats itself.
"""

import collections
import math

import numpy as np
from jaxtyping import Bool, Int16

from laser_jax.media.images import Rgb

Samples = Int16[np.ndarray, "rows columns"]

SAMPLE_COUNT = 8000
PICTURES_REMEMBERED = 16
TEXTURE_LEVELS, LEAST_TEXTURED = 3, 40  # Encoders flatten the noise out of smooth and clipped areas.
NEW_SHARE = 0.4  # Of the textured samples. A live key frame changes 60 to 90%, and a drawn-on clock far fewer.
KEY_FRAME_SHARE = 0.1  # A frame that changes this much is remembered.
REPEAT_RATIO = 0.25  # A key frame this much nearer to an earlier picture than to the frame before it is a repeat.
BUSY_SHARE, BUSY_FRAMES = 0.05, 6  # An encoder's touching up of a frozen picture does not last for so many frames.
MOTION_LEVELS, MOTION_SHARE = 24, 0.01  # No encoder changes a still picture by this much.


class FreezeCheck:
    """Call it with every frame. It says whether the picture has been frozen for `limit_s`. A limit of 0 is none."""

    def __init__(self, limit_s: float) -> None:
        self._limit_s = limit_s
        self._remembered: collections.deque[Samples] = collections.deque(maxlen=PICTURES_REMEMBERED)
        self._previous: Samples | None = None
        self._previous_time_s = 0.0
        self._since_new_s = self._since_busy_s = 0.0
        self._busy_frames = 0
        self._repeating = False
        self._owes_key_frame = False

    def __call__(self, time_s: float, pixels: Rgb) -> bool:
        samples, textured = _sample(pixels)
        if self._previous is None:
            self._remembered.append(samples)
        else:
            elapsed_s = max(0.0, time_s - self._previous_time_s)
            self._since_new_s += elapsed_s
            self._since_busy_s += elapsed_s
            self._compare(samples, self._previous, textured)
        self._previous, self._previous_time_s = samples, time_s
        # A repeat shows that the key frames before it only looked new.
        still_s = self._since_busy_s if self._repeating else self._since_new_s
        return 0 < self._limit_s <= still_s

    def _compare(self, samples: Samples, previous: Samples, textured: Bool[np.ndarray, "rows columns"]) -> None:
        def changed_since(earlier: Samples) -> float:
            return np.count_nonzero((samples != earlier) & textured) / np.count_nonzero(textured)

        jump = changed_since(previous)
        novelty = min(changed_since(earlier) for earlier in self._remembered)
        moved = np.count_nonzero(np.abs(samples - previous) > MOTION_LEVELS) >= MOTION_SHARE * samples.size
        self._busy_frames = self._busy_frames + 1 if jump >= BUSY_SHARE else 0

        if moved or self._busy_frames >= BUSY_FRAMES:
            self._since_new_s = self._since_busy_s = 0.0
            self._repeating, self._owes_key_frame = False, True
        elif novelty >= NEW_SHARE and self._owes_key_frame:
            self._owes_key_frame = False  # The first key frame after a freeze is as new as any.
        elif novelty >= NEW_SHARE:
            self._since_new_s = 0.0
            self._repeating = False
        elif jump >= NEW_SHARE and novelty < REPEAT_RATIO * jump:
            self._repeating = True
        if novelty >= NEW_SHARE or min(jump, novelty) >= KEY_FRAME_SHARE:
            self._remembered.append(samples)


def _sample(pixels: Rgb) -> tuple[Samples, Bool[np.ndarray, "rows columns"]]:
    """A grid of green values, and which of them lie in texture. Where too few do, all count."""
    step = math.isqrt(pixels.shape[0] * pixels.shape[1] // SAMPLE_COUNT) | 1  # Odd, unlike a codec's blocks.
    samples = pixels[:-2:step, :-2:step, 1].astype(np.int16)
    textured = np.abs(samples - pixels[2::step, 2::step, 1]) >= TEXTURE_LEVELS
    return samples, textured | (np.count_nonzero(textured) < LEAST_TEXTURED)
