import math

import numpy as np
import pytest

from laser_jax import UserError, defaults
from laser_jax.runs import splits
from laser_jax.training import feed, optimizers, sampling
from laser_jax.training.task import Plan, Sampler


@pytest.mark.parametrize("count", [1, 2, 10, 97, 360])
def test_an_epoch_holds_every_item_once(count):
    assert sorted(sampling.shuffled_once(3, count, 5, count)) == list(range(count))
    assert sorted(sampling.shuffled_epochs(3, count, np.arange(count, 2 * count))) == list(range(count))


def test_the_pool_is_bounded_and_slides_over_every_record():
    pool = sampling.Pool(0, [2**20] * 1000, batch_bytes=2**20, budget_mb=50)
    members = [set(pool.members(step).tolist()) for step in range(2001)]
    assert max(map(len, members)) == 50
    assert max(len(b - a) for a, b in zip(members, members[1:], strict=False)) == 1  # noqa: RUF007
    assert len(set().union(*members)) == 1000


@pytest.mark.parametrize("source", [feed.streamed, feed.on_device])
def test_a_feed_cuts_windows_as_from_an_image_padded_with_zeros(source):
    rng = np.random.default_rng(0)
    records = [rng.integers(1, 255, (*rng.integers(3, 20, 2), 2), np.uint8) for _ in range(5)]
    plans = [
        Plan(rng.integers(5, size=6), rng.integers(-12, 22, (6, 2)), {"n": np.full(6, n, np.int32)}) for n in range(20)
    ]
    sampler = Sampler(plans.__getitem__, records.__getitem__, (7, 9), [r.nbytes for r in records], 2)
    batches = list(source(sampler, range(2, 20, 2), slice(0, 6)))
    assert np.concatenate([batch["n"][:, 0] for batch in batches]).tolist() == list(range(2, 20))
    for plan, windows in zip(plans[2:], np.concatenate([batch["pixels"] for batch in batches]), strict=True):
        for record, (top, left), window in zip(plan.records, plan.corners + 40, windows, strict=True):
            padded = np.pad(records[record], ((40, 40), (40, 40), (0, 0)))
            np.testing.assert_array_equal(window, padded[top : top + 7, left : left + 9])


def test_a_file_that_breaks_during_training_keeps_its_message():
    def load(record):
        if record == 3:
            raise UserError("3.png has gone")
        return np.zeros((2, 2, 1), np.uint8)

    sampler = Sampler(lambda step: Plan(np.array([step]), np.zeros((1, 2), int)), load, (2, 2), [4] * 9, 1)
    with pytest.raises(UserError, match="has gone"):
        list(feed.streamed(sampler, range(9), slice(0, 1)))


def test_whole_clips_are_held_out_where_there_are_enough():
    names = [f"clip{clip:02}_{frame:04}.jpg" for clip in range(7) for frame in range(10)]
    held = [name for name, out in zip(names, splits.hold_out(names), strict=True) if out]
    assert len(held) == 10 and len({name[:6] for name in held}) == 1


@pytest.mark.parametrize("count", [2, 3, 10, 99, 1000])
def test_one_clip_gives_a_few_contiguous_blocks(count):
    held = splits.hold_out([f"{number}.jpg" for number in range(count)])
    assert 1 <= held.sum() <= max(1, 0.2 * count)
    assert np.diff(held.astype(int), prepend=0).clip(0).sum() <= 3


def test_training_keeps_some_of_the_only_clip_without_a_target():
    names = [f"{clip}_{frame}.jpg" for clip in "abcde" for frame in range(10)]
    empty = np.array([name[0] == "c" for name in names])
    assert (empty & ~splits.hold_out(names, empty.tolist())).any()


@pytest.mark.parametrize(
    ("policy", "factor"),
    [
        ("fixed", 1),
        ("step", 0.5**2),
        ("multistep", 0.5**2),
        ("exp", 0.5**7),
        ("inv", (1 + 0.5 * 7) ** -2),
        ("poly", (1 - 7 / 20) ** 2),
        ("sigmoid", 1 / (1 + math.exp(-0.5 * (7 - 3)))),
    ],
)
def test_caffes_rate_policies_at_step_7(policy, factor):
    settings = defaults.restoration().optimizer
    settings.update(schedule=policy, gamma=0.5, power=2.0, stepsize=3, stepvalues=(2, 7, 8), warmup_steps=0)
    assert optimizers.schedule(settings, 20)(np.int32(7)) == pytest.approx(0.01 * factor)


def test_a_held_out_block_has_frames_with_a_target_and_without():
    held = splits.hold_out([f"clip_{n}.png" for n in range(20)], [n >= 15 for n in range(20)])
    assert np.flatnonzero(held).tolist() == [14, 15, 16]
