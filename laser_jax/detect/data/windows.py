"""Which parts of which frames a training step sees."""

from collections.abc import Sequence

import numpy as np

from laser_jax.detect.data.frames import Frame
from laser_jax.detect.targets.base import Target
from laser_jax.training import sampling
from laser_jax.training.task import Plan, Sampler

OVERHANG = 16  # Windows reach past the frame, so that the net learns its border from the cut edge of a window.
AIM_MARGIN = 0.12  # The place that a window is aimed at lies at least this share of its side from its edge.


def around_targets(
    frames: Sequence[Frame], target: Target, side: int, batch_size: int, seed: int, pool_mb: float
) -> Sampler:
    """Square windows, most of them on a target. A step then costs the same however large the frames are."""
    labels = target.window_labels([frame.truth for frame in frames], side)
    present = np.array([frame.truth.present for frame in frames])
    sizes = np.array([(frame.width, frame.height) for frame in frames])
    record_bytes = (3 * sizes.prod(axis=1)).tolist()
    pool = sampling.Pool(seed, record_bytes, 3 * side * side * batch_size, pool_mb)
    weights = np.array([frame.weight for frame in frames])

    def drawn(rng: np.random.Generator, records: np.ndarray) -> np.ndarray:
        return rng.choice(records, batch_size, p=weights[records] / weights[records].sum())

    def plan(step: int) -> Plan:
        rng = sampling.step_rng(seed, step)
        members = pool.members(step)
        with_target = members[present[members]]
        draws = rng.random(batch_size)
        aimed = (draws < labels.aimed_share) & (len(with_target) > 0)
        records = np.where(aimed, drawn(rng, with_target if len(with_target) else members), drawn(rng, members))
        on_target = labels.aim(rng, records, draws)
        anywhere = rng.random((batch_size, 2)) * sizes[records]
        within_window = rng.uniform(AIM_MARGIN, 1 - AIM_MARGIN, (batch_size, 2)) * side
        corners = np.where(aimed[:, None], on_target, anywhere) - within_window
        overhang = rng.integers(OVERHANG // 2, 2 * OVERHANG, (batch_size, 2))
        limits = np.sort([-overhang, sizes[records] + overhang - side], axis=0)
        corners = corners.clip(*limits).round().astype(int)
        bounds = np.stack([-corners, sizes[records] - corners], axis=1) - 0.5  # The frame's corners, in the window.
        return Plan(records, corners[:, ::-1], _as_floats(labels.cut(records, corners) | {"bounds": bounds}))

    return Sampler(plan, lambda record: frames[record].read(), (side, side), record_bytes, pool.cached_records)


def whole_frames(frames: Sequence[Frame], target: Target, batch_size: int, seed: int, pool_mb: float) -> Sampler:
    """Frames of one size, in shuffled epochs."""
    width, height = frames[0].width, frames[0].height
    labels = target.window_labels([frame.truth for frame in frames], width)
    record_bytes = [3 * width * height] * len(frames)
    corners = np.zeros((batch_size, 2), int)

    def plan(step: int) -> Plan:
        records = sampling.shuffled_epochs(seed, len(frames), step * batch_size + np.arange(batch_size))
        return Plan(records, corners, _as_floats(labels.cut(records, corners)))

    cached = len(frames) if sum(record_bytes) <= pool_mb * 2**20 else 1
    return Sampler(plan, lambda record: frames[record].read(), (height, width), record_bytes, cached)


def _as_floats(labels: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name: values.astype(np.float32) for name, values in labels.items()}
