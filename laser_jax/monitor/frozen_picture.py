"""Telling a frozen picture from a still scene.

A live sensor's noise makes every picture new. Compression may hide that noise between key frames, but it then changes
most of the textured pixels at each key frame. A frozen picture that is encoded afresh changes at its first few key
frames too, while the encoder's quality settles, and after that it changes little or repeats itself.

At a capped bit rate the encoder never settles, and both kinds of picture change all the time. But only in a frozen one
do whole blocks come back to exactly the values that an earlier key frame gave them.
"""

import collections
import math

import numpy as np
from jaxtyping import Bool, Int16
from numpy.lib.stride_tricks import sliding_window_view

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
BLOCK_PX, BLOCK_COUNT, BLOCK_TEXTURE_LEVELS, LEAST_BLOCKS = 8, 1000, 12, 12
KEY_FRAME_BLOCKS = 0.85  # A frame that changes this share of the textured blocks is taken for a key frame.
# Of the textured blocks. In a live key frame under 15% come back even at a starved bit rate, and mostly none.
CAME_BACK_SHARE, NONE_BACK_SHARE = 0.25, 0.02
NEW_KEY_FRAMES, ECHO_LASTS_S = 2, 30.0  # So many with none back end a freeze, and so does this long with too few.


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
        self._since_moved_s = 0.0
        self._echoes = _Echoes()

    def __call__(self, time_s: float, pixels: Rgb) -> bool:
        samples, textured = _sample(pixels)
        if self._previous is None:
            self._remembered.append(samples)
        else:
            elapsed_s = max(0.0, time_s - self._previous_time_s)
            self._since_new_s += elapsed_s
            self._since_busy_s += elapsed_s
            self._since_moved_s += elapsed_s
            self._compare(samples, self._previous, textured)
        self._previous, self._previous_time_s = samples, time_s
        # A repeat shows that the key frames before it only looked new.
        still_s = self._since_busy_s if self._repeating else self._since_new_s
        if self._echoes(time_s, pixels) > time_s - self._since_moved_s:
            still_s = self._since_moved_s
        return 0 < self._limit_s <= still_s

    def _compare(self, samples: Samples, previous: Samples, textured: Bool[np.ndarray, "rows columns"]) -> None:
        def changed_since(earlier: Samples) -> float:
            return np.count_nonzero((samples != earlier) & textured) / np.count_nonzero(textured)

        jump = changed_since(previous)
        novelty = min(changed_since(earlier) for earlier in self._remembered)
        moved = np.count_nonzero(np.abs(samples - previous) > MOTION_LEVELS) >= MOTION_SHARE * samples.size
        self._busy_frames = self._busy_frames + 1 if jump >= BUSY_SHARE else 0

        if moved:
            self._since_moved_s = 0.0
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


class _Echoes:
    """Call it with every frame. It gives the time of the last key frame whose blocks came back, while that counts."""

    def __init__(self) -> None:
        self._key_frames: collections.deque[np.ndarray] = collections.deque(maxlen=PICTURES_REMEMBERED)
        self._weights = np.random.default_rng(0).integers(1, 1000, BLOCK_PX**2).astype(np.float32)
        self._previous: np.ndarray | None = None
        self._echo_s, self._new_key_frames = -math.inf, 0

    def __call__(self, time_s: float, pixels: Rgb) -> float:
        step = BLOCK_PX * max(1, math.isqrt(pixels.shape[0] * pixels.shape[1] // BLOCK_COUNT) // BLOCK_PX)
        side = min(BLOCK_PX, *pixels.shape[:2])
        blocks = sliding_window_view(pixels[..., 1], (side, side))[::step, ::step].reshape(-1, side**2)
        previous, self._previous = self._previous, blocks @ self._weights[: side**2]  # A checksum for each block.
        textured = np.ptp(blocks, axis=1) >= BLOCK_TEXTURE_LEVELS
        if previous is not None and np.count_nonzero(textured) >= LEAST_BLOCKS:
            changed = self._previous != previous
            if changed[textured].mean() >= KEY_FRAME_BLOCKS:
                shares = [(changed & (self._previous == earlier))[textured].mean() for earlier in self._key_frames]
                came_back = max(shares, default=0)
                self._new_key_frames = self._new_key_frames + 1 if came_back < NONE_BACK_SHARE else 0
                self._echo_s = time_s if came_back >= CAME_BACK_SHARE else self._echo_s
                self._key_frames.append(self._previous)
        if self._new_key_frames >= NEW_KEY_FRAMES or not 0 <= time_s - self._echo_s < ECHO_LASTS_S:
            self._echo_s = -math.inf
        return self._echo_s


def _sample(pixels: Rgb) -> tuple[Samples, Bool[np.ndarray, "rows columns"]]:
    """A grid of green values, and which of them lie in texture. Where too few do, all count."""
    step = math.isqrt(pixels.shape[0] * pixels.shape[1] // SAMPLE_COUNT) | 1  # Odd, unlike a codec's blocks.
    samples = pixels[:-2:step, :-2:step, 1].astype(np.int16)
    textured = np.abs(samples - pixels[2::step, 2::step, 1]) >= TEXTURE_LEVELS
    return samples, textured | (np.count_nonzero(textured) < LEAST_TEXTURED)
