import itertools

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


def test_flicker_and_a_dip_raise_nothing():
    story = (
        (2, None),
        (2, LONG),
        (2, LONG, None),
        (1, LONG),
        (0.8, SHORT),
        (1.2, LONG),
        (2, SHORT),
        (0.8, LONG),
        (2, 700),
    )
    assert changes(*story) == [("absent", 1), ("ok", 3), ("alarm", 10)]


def test_bad_frames_do_not_delay_an_alarm():
    assert changes((2, LONG), (3, *[SHORT] * 9, LONG)) == [("ok", 1), ("alarm", 3)]


@pytest.mark.parametrize("cycle", [(SHORT, None), (SHORT, SHORT, LONG)])
def test_a_beam_that_is_seldom_right_does_not_stay_ok(cycle):
    assert changes((60, LONG), (9, *cycle)) == [("ok", 1), ("alarm", pytest.approx(63, abs=0.5))]


def test_a_dead_laser_is_an_alarm_despite_stray_detections():
    assert changes((2, LONG), (12, *[None] * 30, LONG), (2, LONG), max_absent_s=5) == [
        ("ok", 1),
        ("absent", 3),
        ("alarm", 7.04),
        ("ok", 15),
    ]


def test_a_lost_signal_counts_at_once_and_recovery_must_hold():
    alarm = Alarm(hold_s=1)
    assert [alarm.update(time, LONG) for time in (0, 1)] == [None, "ok"]
    assert [alarm.lose_signal(), alarm.lose_signal()] == ["no_signal", None]
    assert [alarm.update(time, LONG) for time in (5, 5.5, 6)] == [None, None, "ok"]


@pytest.mark.parametrize("seed", range(20))
def test_clean_stretches_count_exactly_when_they_outlast_the_hold(seed):
    rng = np.random.default_rng(seed)
    stretches, expected, time = [], [], 0
    for index in range(12):  # Long stretches, with one brief excursion between each two.
        state, length = [("absent", None), ("ok", LONG), ("alarm", SHORT)][(index + seed) % 3]
        seconds = int(rng.integers(2, 5))
        stretches += [(seconds, length), (0.6, {None: SHORT, LONG: None, SHORT: LONG}[length])]
        expected.append((state, round(time + 1, 2)))
        time += seconds + 0.6
    assert changes(*stretches) == expected
