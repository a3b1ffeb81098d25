"""Losses by their names in a config. Each takes a batch of predictions and of targets, with white at 1."""

from collections.abc import Callable, Mapping
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float
from ml_collections import ConfigDict

from laser_jax.messages import UserError
from laser_jax.models import imports
from laser_jax.restore.chains import Images
from laser_jax.training.task import LossTerms

SMALLEST_ERROR = 1e-3  # A quarter of an 8-bit level. It keeps the gradient of a root finite at zero.
FAINT_ERROR = 0.01  # It is hard to see, at 40 dB. Without this floor, nearly clean patches would outweigh the rest.


def mse(prediction: Images, target: Images) -> Float[Array, ""]:
    """mean((prediction - target)²)"""
    return jnp.mean((prediction - target) ** 2)


def rmse(prediction: Images, target: Images) -> Float[Array, ""]:
    """The mean over patches of sqrt(mean((prediction - target)²)).

    Like a mean of PSNRs over images, it counts an error for more in a smooth patch than in a busy one.
    """
    squared_errors = jnp.mean((prediction - target) ** 2, axis=(1, 2, 3))
    return jnp.mean(jnp.sqrt(squared_errors + SMALLEST_ERROR**2))


def log_mse(prediction: Images, target: Images) -> Float[Array, ""]:
    """The mean over patches of log(mean((prediction - target)²) + FAINT_ERROR²)

    That is minus the mean PSNR, up to a factor. A tenth of a dB counts alike at every level of noise.
    """
    squared_errors = jnp.mean((prediction - target) ** 2, axis=(1, 2, 3))
    return jnp.mean(jnp.log(squared_errors + FAINT_ERROR**2))


def l1(prediction: Images, target: Images) -> Float[Array, ""]:
    """mean(|prediction - target|)"""
    return jnp.mean(jnp.abs(prediction - target))


def euclidean(prediction: Images, target: Images) -> Float[Array, ""]:
    """Caffe's EuclideanLoss: sum((prediction - target)²) / (2 × batch size)"""
    return jnp.sum((prediction - target) ** 2) / (2 * len(target))


LOSSES: dict[str, Callable[..., Any]] = {loss.__name__: loss for loss in (mse, rmse, log_mse, l1, euclidean)}


def build(config: ConfigDict) -> Callable[[Images, Images], LossTerms]:
    """The config's loss with its settings, as a function that always gives named terms."""
    function = imports.bound(imports.find(LOSSES, config.loss, "loss"), config.get("loss_settings", {}), config.loss)

    def terms(prediction: Images, target: Images) -> LossTerms:
        found = function(prediction, target)
        named = dict(found) if isinstance(found, Mapping) else {"pixels": found}
        if not named or not all(isinstance(name, str) and jnp.isscalar(term) for name, term in named.items()):
            raise UserError(
                f"The loss {config.loss} must return one number, or a dict of names and numbers. "
                "Take the mean over the batch."
            )
        return {name: jnp.asarray(term, jnp.float32) for name, term in named.items()}

    return terms
