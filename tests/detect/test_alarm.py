import itertools
import math
from fractions import Fraction

import numpy as np
import pytest

from laser_jax.detect.alarm import Alarm

LONG, SHORT = 500, 200


def changes(*stretches, rate=25, **limits):
    """Each stretch is seconds, then the lengths that its frames cycle through."""
    alarm = Alarm(**{"min_length": 400, "max_length": 600, "hold_s": 1} | limits)
    lengths = [
        length
        for seconds, *cycle in stretches
        for length in itertools.islice(itertools.cycle(cycle), round(seconds * rate))
    ]
    found = [(alarm.update(number / rate, length), number / rate) for number, length in enumerate(lengths)]
    return [(state, round(time, 2)) for state, time in found if state]


def test_brief_flicker_and_a_dip_raise_nothing():
    story = (2, None), (2, LONG), (1, LONG, None), (1.2, LONG), (0.8, SHORT), (1.2, LONG), (2, SHORT), (0.8, LONG)
    assert changes(*story, (2, 700)) == [("absent", 1), ("ok", 3), ("alarm", 9.2)]


@pytest.mark.parametrize("rate", [0.5, 1, 2, 5, 25])
@pytest.mark.parametrize("cycle", list(itertools.permutations([SHORT, LONG, None])))
def test_short_good_and_absent_frames_in_turn_are_never_ok(cycle, rate):
    assert "ok" not in dict(changes((60, *cycle), rate=rate, hold_s=2))


@pytest.mark.parametrize("cycle", [(SHORT, LONG), (SHORT, SHORT, LONG), (SHORT, *[LONG] * 9)])
def test_a_beam_that_is_often_short_does_not_stay_ok(cycle):
    assert changes((60, LONG), (9, *cycle)) == [("ok", 1), ("alarm", 62.96)]


def test_a_skip_that_leaves_ends_ok_within_the_hold_and_raises_no_alarm():
    assert changes((2, LONG), (0.8, SHORT), (3, None)) == [("ok", 1), ("absent", 3)]


def test_a_dead_laser_is_an_alarm_despite_stray_detections():
    found = changes((2, LONG), (12, *[None] * 30, LONG), (2, LONG), max_absent_s=5)
    assert found == [("ok", 1), ("absent", 3), ("alarm", 6.96), ("ok", 15)]


def test_a_broken_beam_is_an_alarm_that_stays_latched_until_ok():
    alarm = Alarm(min_length=400, hold_s=0)
    assert (alarm.update(0, LONG, coverage=0.6), alarm.reason, alarm.latched) == ("alarm", "broken", True)
    assert (alarm.update(1, None), alarm.lose_signal(), alarm.latched) == ("absent", "no_signal", True)
    assert (alarm.update(2, LONG, coverage=0.98), alarm.reason, alarm.latched) == ("ok", None, False)


def test_a_lost_signal_counts_at_once_and_recovery_must_hold():
    alarm = Alarm(hold_s=1)
    assert [alarm.update(time, LONG) for time in (0, 1)] == [None, "ok"]
    assert [alarm.lose_signal(), alarm.lose_signal()] == ["no_signal", None]
    assert [alarm.update(time, LONG) for time in (5, 5.5, 6)] == [None, None, "ok"]


@pytest.mark.parametrize("time", [101, 3, math.nan])
def test_time_that_does_not_advance_is_a_lost_signal(time):
    alarm = Alarm(hold_s=1)
    assert [alarm.update(time, LONG) for time in (100, 101, time)] == [None, "ok", "no_signal"]
    assert alarm.reason == "timestamps"
    assert [alarm.update(time, LONG) for time in (102, 103)] == [None, "ok"]


def test_a_clock_that_goes_back_does_not_hide_a_dead_laser():
    alarm = Alarm(hold_s=1, max_absent_s=10)
    for time in [*range(8), *range(8)]:
        alarm.update(time, None)
    assert (alarm.state, alarm.reason) == ("alarm", "absent")


def oracle(times, kinds, hold, max_absent):
    """The guide's rules, by looking back over the whole history in exact fractions. "lost" is a lost signal."""

    def lasted(now, allowed):
        run = list(itertools.takewhile(lambda index: kinds[index] in allowed, range(now, -1, -1)))
        return bool(run) and times[now] - times[run[-1]] >= hold

    states, held, good_holds = [], "no_signal", [0]
    for now, kind in enumerate(kinds):
        resumed = max((index + 1 for index in range(now) if kinds[index] == "lost"), default=0)
        if kind == "lost":
            held = "no_signal"
        elif lasted(now, {kind}):
            held = kind
            if kind == "ok":
                good_holds.append(now)
        elif held in ("ok", "no_signal"):
            waited = times[now] - times[max(good_holds[-1], resumed)]
            if lasted(now, {"alarm", "absent"}) or waited >= 3 * hold:
                held = [earlier for earlier in kinds[: now + 1] if earlier != "ok"][-1]
        overdue = times[now] - times[good_holds[-1]] >= max_absent
        states.append("alarm" if held == "absent" and overdue else held)
    return states


@pytest.mark.parametrize("rate", ["0.5", "1", "3", "10", "25"])
@pytest.mark.parametrize("seed", range(8))
def test_random_frames_follow_the_rules(seed, rate):
    rng = np.random.default_rng(seed)
    hold, max_absent = Fraction(rng.choice(["0", "0.5", "1", "2"])), int(rng.integers(3, 12))
    kinds = ["absent"]
    while len(kinds) < 400:  # Stretches that range from clean to evenly mixed.
        shares = rng.dirichlet([0.3, 0.15, 0.15])
        kinds += rng.choice(["ok", "alarm", "absent"], rng.integers(1, 90), p=shares).tolist()
        if rng.random() < 0.2:
            kinds.append("lost")
    times = list(itertools.accumulate(int(rng.integers(8, 13)) / Fraction(rate) / 10 for _ in kinds))

    alarm, states = Alarm(400, 600, float(hold), max_absent), []
    for time, kind in zip(times, kinds, strict=True):
        if kind == "lost":
            alarm.lose_signal()
        else:
            alarm.update(float(time), {"ok": LONG, "alarm": rng.choice([SHORT, 700]), "absent": None}[kind])
        states.append(alarm.state)
    assert states == oracle(times, kinds, hold, max_absent)

    # What the rules are for, checked without the oracle.
    good_since, last_good_hold, last_ok, before = None, -math.inf, times[0], None
    for time, kind, state in zip(times, kinds, states, strict=True):
        good_since = (good_since or time) if kind == "ok" else None
        if good_since and time - good_since >= hold:
            last_good_hold = time
        if state == "ok":
            assert time - last_good_hold <= (3 * hold if before == "ok" else 0)
            last_ok = time
        assert time - last_ok < max_absent or state in ("alarm", "no_signal")
        before = state
