"""Which parts of which frames a training step sees."""

from collections.abc import Sequence

import numpy as np

from laser_jax.detect.data.frames import Frame
from laser_jax.training import sampling
from laser_jax.training.task import Plan, Sampler

OVERHANG = 16  # Windows reach past the frame, so that the net learns its border from the cut edge of a window.
AT_AN_END, ALONG_A_BEAM = 0.55, 0.1  # The shares of windows. The rest lie anywhere.


def around_targets(
    frames: Sequence[Frame], point_count: int, side: int, batch_size: int, seed: int, pool_mb: float
) -> Sampler:
    """Square windows, most of them on a target. A step then costs the same however large the frames are."""
    points, present, sizes = _columns(frames, point_count)
    record_bytes = (3 * sizes.prod(axis=1)).tolist()
    pool = sampling.Pool(seed, record_bytes, 3 * side * side * batch_size, pool_mb)
    on_target = AT_AN_END + ALONG_A_BEAM * (point_count - 1)

    def plan(step: int) -> Plan:
        rng = sampling.step_rng(seed, step)
        members = pool.members(step)
        lit = members[present[members]]
        kind = rng.random(batch_size)
        aimed = (kind < on_target) & (len(lit) > 0)
        records = np.where(aimed, rng.choice(lit if len(lit) else members, batch_size), rng.choice(members, batch_size))
        share = np.where(kind < AT_AN_END, rng.integers(2, size=batch_size), rng.random(batch_size))[:, None]
        aim = points[records, 0] * (1 - share) + points[records, -1] * share
        anywhere = rng.random((batch_size, 2)) * sizes[records]
        corner = np.where(aimed[:, None], aim, anywhere) - rng.uniform(0.12, 0.88, (batch_size, 2)) * side
        overhang = rng.integers(OVERHANG // 2, 2 * OVERHANG, (batch_size, 2))
        limits = np.sort([-overhang, sizes[records] + overhang - side], axis=0)
        corner = corner.clip(*limits).round().astype(int)
        box = np.stack([-corner, sizes[records] - corner], axis=1) - 0.5
        labels = {"points": points[records] - corner[:, None], "present": present[records], "frame": box}
        return Plan(records, corner[:, ::-1], {name: value.astype(np.float32) for name, value in labels.items()})

    return Sampler(plan, lambda record: frames[record].read(), (side, side), record_bytes, pool.cached_records)


def whole_frames(frames: Sequence[Frame], point_count: int, batch_size: int, seed: int, pool_mb: float) -> Sampler:
    """Frames of one size, in shuffled epochs."""
    points, present, sizes = _columns(frames, point_count)
    record_bytes = (3 * sizes.prod(axis=1)).tolist()

    def plan(step: int) -> Plan:
        records = sampling.shuffled_epochs(seed, len(frames), step * batch_size + np.arange(batch_size))
        labels = {"points": points[records].astype(np.float32), "present": present[records].astype(np.float32)}
        return Plan(records, np.zeros((batch_size, 2), int), labels)

    cached = len(frames) if sum(record_bytes) <= pool_mb * 2**20 else 1
    return Sampler(
        plan, lambda record: frames[record].read(), (frames[0].height, frames[0].width), record_bytes, cached
    )


def _columns(frames: Sequence[Frame], point_count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    points = np.array([np.zeros((point_count, 2)) if frame.points is None else frame.points for frame in frames])
    present = np.array([frame.points is not None for frame in frames])
    return points, present, np.array([(frame.width, frame.height) for frame in frames])
