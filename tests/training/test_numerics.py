"""The trainer's arithmetic, against independent references."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy import stats

from laser_jax import defaults
from laser_jax.report import page
from laser_jax.training import bootstrap, optimizers, step
from laser_jax.training.task import Evaluation

GRADIENTS = np.random.default_rng(0).normal(size=(6, 3)).astype(np.float32)


def moved_by(optimizer, gradients):
    params = {"layer": {"kernel": jnp.ones(3)}}
    state, update = optimizer.init(params), jax.jit(optimizer.update)
    for gradient in gradients:
        updates, state = update({"layer": {"kernel": gradient}}, state, params)
        params = optax.apply_updates(params, updates)
    return params["layer"]["kernel"]


def built(**keys):
    settings = defaults.detection().optimizer
    settings.update({"warmup_steps": 0, "schedule": "linear", **keys})
    return optimizers.build(settings, num_steps=6)


def test_an_optax_optimiser_gets_its_own_arguments_and_no_others():
    expected = optax.adamw(optax.linear_schedule(0.01, 0, 6), b2=0.5, weight_decay=0.3)
    found = built(name="optax:adamw", b2=0.5, weight_decay=0.3)
    np.testing.assert_allclose(moved_by(found, GRADIENTS), moved_by(expected, GRADIENTS), rtol=1e-6)


def test_an_optimisers_random_key_is_stored_as_numbers():
    found = built(name="optax:noisy_sgd", key=3, schedule="fixed")
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(found.init(jnp.ones(3))))
    expected = moved_by(optax.noisy_sgd(0.01, key=3), GRADIENTS)
    np.testing.assert_allclose(moved_by(found, GRADIENTS), expected, rtol=1e-6)


def test_accumulation_is_one_update_by_the_mean_gradient():
    rates = jnp.array([0.01 * 4 / 6, 0.01 * 1 / 6])  # At steps 2 and 5, where the weights move.
    expected = moved_by(optax.sgd(lambda count: rates[count], 0.9, True), GRADIENTS.reshape(2, 3, 3).mean(axis=1))
    np.testing.assert_allclose(moved_by(built(accumulate=3, weight_decay=0.0), GRADIENTS), expected, rtol=1e-6)


@pytest.mark.parametrize(("at_step", "expected"), [(0, 0.9), (10_000, 0.01)])
def test_the_average_follows_closely_at_first_and_then_at_its_decay(at_step, expected):
    assert step.averaged(jnp.zeros(()), jnp.ones(()), 0.99, jnp.array(at_step)) == pytest.approx(expected, rel=1e-4)


def test_intervals_agree_with_scipy():
    values = np.random.default_rng(1).exponential(size=80)
    scores = {"mean": values.mean(), "rate": 0.0, "counts": {"rate": {"count": 0, "of": 11}}}
    evaluation = Evaluation(scores, list, rows=[{"mean": value, "rate": 0.0} for value in values])
    found = bootstrap.with_intervals(evaluation).scores["intervals"]
    expected = stats.bootstrap([values], np.mean, method="percentile", rng=np.random.default_rng(2))
    assert found["mean"] == pytest.approx(list(expected.confidence_interval), abs=0.03)
    assert found["rate"] == pytest.approx(list(stats.binomtest(0, 11).proportion_ci()))


def test_one_point_is_no_curve():
    assert page.curves([{"step": 5, "loss": 1.0}, {"step": 5, "val/anything": 2.0}]) == ""
