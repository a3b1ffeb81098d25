"""Traced programs are kept between commands, but never one that could be out of date."""

from pathlib import Path

import numpy as np
import pytest

import laser_jax
from laser_jax.detect import programs
from laser_jax.models import saved
from tests import made

FRAME = made.frame((120, 100), [[(60.0, 5.0), (66.0, 95.0)]])


@pytest.fixture
def as_a_new_command(monkeypatch):
    """It gives the stripe in `FRAME`, and how many nets had to be traced to find it."""
    monkeypatch.setenv("LASER_JAX_CACHE", str(Path.cwd() / "cache"))
    trace, calls = programs.traced, []
    monkeypatch.setattr(programs, "traced", lambda *given, **fixed: calls.append(1) or trace(*given, **fixed))

    def run():
        calls.clear()
        programs.compiled.clear_cache()
        (stripe,) = laser_jax.load("stripe")(FRAME).stripes
        return stripe.points, len(calls)

    return run


def test_a_later_command_traces_nothing_unless_the_code_has_changed(as_a_new_command, monkeypatch):
    points, traces = as_a_new_command()
    assert traces == 2  # The backbone and the reader.
    again, traces = as_a_new_command()
    assert traces == 0
    np.testing.assert_array_equal(again, points)
    monkeypatch.setattr(programs, "SOURCE_DIGEST", "of another release")
    assert as_a_new_command()[1] == 2


def test_prediction_works_where_the_cache_cannot_be_written(as_a_new_command):
    made.write(Path("cache"), "A file stands where the folder should be.")
    points, _ = as_a_new_command()
    assert len(points) > 80


def test_a_net_with_a_users_own_code_is_never_kept(as_a_new_command):
    spot = saved.read_npz(saved.bundled()["spot"])
    card = spot.card.with_settings(target="tests.own_models:SpotAndLevel")
    saved.write_npz(saved.Saved(card, spot.variables), Path("own.npz"))
    laser_jax.load("own.npz", trust_code=True)(FRAME)
    assert not Path("cache/traced").exists()
