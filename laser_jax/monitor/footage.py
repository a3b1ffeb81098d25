"""The few good seconds that a site is taught from."""

import contextlib
import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from laser_jax.media import live
from laser_jax.media.images import Rgb
from laser_jax.messages import UserError
from laser_jax.monitor import view
from laser_jax.monitor.tracking import Tracker

TAUGHT_S, TAUGHT_FRAMES = 5.0, 15
CAMERA_TIMEOUT_S = 20.0
SHAKE_SHARE, DRIFT_SHARE = 0.01, 0.03  # Of the frame's diagonal.
LEAST_SHAKE_PX, LEAST_DRIFT_PX = 8, 24


@dataclasses.dataclass(frozen=True)
class Clip:
    """A view with its noise and its passers-by taken out, and the frames that it was made from, lined up with it."""

    view: Rgb
    frames: Sequence[Rgb]


def read_clip(source: str, camera: live.Camera | None = None) -> Clip:
    """The first seconds of a video or a camera, or a still."""
    frames: list[Rgb] = []
    start_s = None
    with contextlib.closing(live.ticks(source, CAMERA_TIMEOUT_S, camera)) as ticks:
        for tick in ticks:
            if tick.pixels is None:
                break
            start_s = tick.time_s if start_s is None else start_s
            if tick.time_s - start_s >= TAUGHT_S or (frames and tick.pixels.shape != frames[0].shape):
                break
            if tick.time_s - start_s >= len(frames) * TAUGHT_S / TAUGHT_FRAMES:
                frames.append(tick.pixels)
    if not frames:
        raise UserError(f"The camera sent no picture in {CAMERA_TIMEOUT_S:g} s.")
    frames = _lined_up(frames)
    return Clip(np.sort(np.stack(frames, axis=-1))[..., len(frames) // 2].copy(), frames)


def movement_limits(pixels: Rgb) -> tuple[int, int]:
    diagonal = math.hypot(*pixels.shape[:2])
    return max(LEAST_SHAKE_PX, round(SHAKE_SHARE * diagonal)), max(LEAST_DRIFT_PX, round(DRIFT_SHARE * diagonal))


def _lined_up(frames: Sequence[Rgb]) -> list[Rgb]:
    """Take the camera's shake out, to the nearest pixel."""
    height, width = frames[0].shape[:2]
    tracker = Tracker(frames[0], np.zeros((height, width), bool), *movement_limits(frames[0]))
    offsets = []
    for frame in frames:
        tracker.follow(0.0, view.thumbnail(frame))
        offsets.append(tracker.offset)
    shifts = np.rint(offsets - np.median(offsets, axis=0)).astype(int)
    return [
        frame[(np.arange(height) + y).clip(0, height - 1)][:, (np.arange(width) + x).clip(0, width - 1)]
        for frame, (x, y) in zip(frames, shifts, strict=True)
    ]
