"""Weighing the evidence: two small regressions, fitted on whole training frames after the last step.

The net has seen only windows. Whole frames show how often a target is there at all, and whether a site tells its
beam from other lines by length, by direction or by place.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float
from scipy import optimize

# A Gaussian prior keeps each weight near its initial value where frames are few, or are all judged rightly already.
PRIOR_PRECISION = 0.3
# Evidence that counts for nothing at first, such as a beam's place, needs more frames to show that it matters.
UNUSED_EVIDENCE_PRECISION = 3.0
# A beam that is taken for longer than it is can give a false ok, so that mistake counts this many times.
OVERLONG_COST = 3


def fit(
    prior: Float[np.ndarray, "2 evidence"],
    evidence: Float[np.ndarray, "frames candidates evidence"],
    correct: Bool[np.ndarray, "frames candidates"],
    present: Bool[np.ndarray, " frames"],
    keep_signs: bool = False,
    overlong: Bool[np.ndarray, "frames candidates"] | bool = False,
) -> Float[np.ndarray, "2 evidence"]:
    """Weights that choose a frame's candidate, and weights that give the log-odds of presence.

    Two nets' evidence says nearly the same. Weights of opposite signs would fit the small differences, which don't
    carry over to other scenes. With `keep_signs`, what speaks for a candidate may fall silent, but never turn on it.
    """
    is_constant = (evidence == 1).all(axis=(0, 1))
    precision = np.where(prior.any(axis=0) | is_constant, PRIOR_PRECISION, UNUSED_EVIDENCE_PRECISION)
    findable = correct.any(axis=1)
    log_costs = np.log(OVERLONG_COST) * (overlong & ~correct)
    signs = np.sign(prior[0]) * keep_signs
    bounds = optimize.Bounds(np.where(signs > 0, 0, -np.inf), np.where(signs < 0, 0, np.inf))

    def choice_loss(weights: Array) -> Array:
        """-Σ_frames log P(a correct candidate is chosen), where P ∝ exp(score) · the cost of that choice."""
        scores = evidence[findable] @ weights + log_costs[findable]
        return jnp.sum(jax.nn.logsumexp(scores, axis=1) - jax.nn.logsumexp(scores, axis=1, where=correct[findable]))

    choice = _most_probable(choice_loss, prior[0], precision, bounds)
    if present.all() or not present.any():
        return np.stack([choice, prior[1]]).astype(np.float32)
    chosen = evidence[np.arange(len(evidence)), (evidence @ choice).argmax(axis=1)]
    # Platt's targets (1999): n frames can't justify odds beyond n to 1.
    targets = np.where(present, 1 - 1 / (present.sum() + 2), 1 / ((~present).sum() + 2))

    def presence_loss(weights: Array) -> Array:
        return optax.sigmoid_binary_cross_entropy(chosen @ weights, targets).sum()

    return np.stack([choice, _most_probable(presence_loss, prior[1], precision, bounds)]).astype(np.float32)


def _most_probable(
    loss: Callable[[Array], Array], prior: np.ndarray, precision: np.ndarray, bounds: optimize.Bounds
) -> np.ndarray:
    """The weights that minimise loss(w) + ½ Σ precision · (w - prior)²."""
    with_gradient = jax.jit(jax.value_and_grad(lambda w: loss(w) + jnp.sum(precision * (w - prior) ** 2) / 2))

    def for_scipy(weights: np.ndarray) -> tuple[float, np.ndarray]:
        with jax.default_matmul_precision("highest"):
            value, gradient = with_gradient(weights.astype(np.float32))
        return float(value), np.asarray(gradient, float)

    return optimize.minimize(for_scipy, prior.astype(float), jac=True, method="L-BFGS-B", bounds=bounds).x
