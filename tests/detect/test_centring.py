"""What the centring net promises whatever its weights, and how exact the bundled one is."""

import jax
import numpy as np
import pytest

import laser_jax
from laser_jax.detect.model.centring import Centring
from laser_jax.detect.model.readers import ACROSS

COUNT = 64
CHAINS = np.zeros((1, 1, COUNT), np.float32)
centred = jax.jit(Centring().apply)


def profiles_and_estimates(rng):
    """Gaussian lines of any colour on even backgrounds, their true centres, and rough centres and widths."""
    centres, widths = rng.uniform(-2, 2, COUNT), rng.uniform(4, 8, COUNT)
    light = np.exp(-0.5 * ((ACROSS - centres[:, None]) * 2.355 / widths[:, None]) ** 2)
    profiles = rng.uniform(0.1, 0.4, (COUNT, 1, 3)) + light[..., None] * rng.uniform(0.2, 0.6, (COUNT, 1, 3))
    return profiles, centres, centres + rng.uniform(-0.3, 0.3, COUNT), widths * rng.uniform(0.8, 1.2, COUNT)


def random_weights(seed):
    flat = np.zeros((COUNT, 3 * len(ACROSS)), np.float32)
    variables = jax.jit(Centring().init)(jax.random.key(seed), flat, flat[:, 0], flat[:, 0] + 1, CHAINS)
    variables["params"]["Dense_5"]["kernel"] *= 10  # The last layer starts near zero.
    return variables


@pytest.mark.parametrize("seed", range(3))
def test_a_trusted_symmetric_profile_is_centred_by_any_weights(seed):
    profiles, centres, rough, widths = profiles_and_estimates(np.random.default_rng(seed))
    variables = random_weights(seed)
    last = variables["params"]["Dense_5"]
    last["bias"] = last["bias"].at[0].set(50)  # The logit of its trust.
    found = centred(variables, profiles.reshape(COUNT, -1), rough, widths, CHAINS)
    np.testing.assert_allclose(found.ravel(), centres, atol=0.02)


@pytest.mark.parametrize("seed", range(3))
def test_a_mirrored_profile_has_the_mirrored_centre(seed):
    rng = np.random.default_rng(seed)
    profiles, _, rough, widths = profiles_and_estimates(rng)
    profiles *= rng.uniform(0.5, 1, profiles.shape)
    variables = random_weights(seed)
    plain = centred(variables, profiles.reshape(COUNT, -1), rough, widths, CHAINS)
    mirrored = centred(variables, profiles[:, ::-1].reshape(COUNT, -1), -rough, widths, CHAINS)
    assert np.abs(plain.ravel() - rough).mean() > 0.05
    np.testing.assert_allclose(mirrored, -plain, atol=1e-3)


@pytest.mark.parametrize("width_px", [3, 12])
def test_the_bundled_model_keeps_a_ripple_on_a_clean_line(width_px):
    def true_y(x):
        return 110 + 0.07 * x + 2 * np.sin(2 * np.pi * x / 75)

    y, x = np.mgrid[:240, :300]
    light = np.exp(-0.5 * ((y - true_y(x)) * 2.355 / width_px) ** 2)[..., None] * (40, 180, 60)
    frame = 30 + light + np.random.default_rng(0).normal(0, 1.5, light.shape)
    (stripe,) = laser_jax.load("stripe")(frame.round().astype(np.uint8)).stripes
    x, y = stripe.points[20:-20].T
    assert np.sqrt(np.mean((y - true_y(x)) ** 2)) < 0.03
