"""Weighing the evidence: two small regressions, fitted on whole training frames after the last step.

The net has seen only windows. Whole frames show how often a target is there at all, and whether a site tells its
beam from other lines by length, by direction or by place.
"""

from collections.abc import Callable

import numpy as np
from jaxtyping import Bool, Float
from scipy import optimize, special

PRIOR_STRENGTH = 0.3  # Keeps weights near the prior where frames are few, or are all judged rightly already.


def fit(
    prior: Float[np.ndarray, "2 evidence"],
    evidence: Float[np.ndarray, "frames candidates evidence"],
    correct: Bool[np.ndarray, "frames candidates"],
    present: Bool[np.ndarray, " frames"],
) -> Float[np.ndarray, "2 evidence"]:
    """Weights that choose a frame's candidate, and weights that give the log-odds of presence."""
    evidence = evidence.astype(float)
    findable = correct.any(axis=1)
    choice = _regress(prior[0], lambda weights: _choice_loss(weights, evidence[findable], correct[findable]))
    if present.all() or not present.any():
        return np.stack([choice, prior[1]]).astype(np.float32)
    chosen = evidence[np.arange(len(evidence)), (evidence @ choice).argmax(axis=1)]
    # Platt's targets: n frames can't justify odds beyond n to 1.
    targets = np.where(present, 1 - 1 / (present.sum() + 2), 1 / ((~present).sum() + 2))
    presence = _regress(prior[1], lambda weights: _presence_loss(weights, chosen, targets))
    return np.stack([choice, presence]).astype(np.float32)


def _regress(prior: np.ndarray, loss: Callable[[np.ndarray], tuple[float, np.ndarray]]) -> np.ndarray:
    def penalised(weights: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = loss(weights)
        shift = weights - prior
        return value + PRIOR_STRENGTH * (shift @ shift) / 2, gradient + PRIOR_STRENGTH * shift

    return optimize.minimize(penalised, prior.astype(float), jac=True, method="L-BFGS-B").x


def _choice_loss(weights: np.ndarray, evidence: np.ndarray, correct: np.ndarray) -> tuple[float, np.ndarray]:
    if not len(evidence):
        return 0.0, np.zeros_like(weights)
    scores = evidence @ weights
    right = np.where(correct, scores, -np.inf)
    value = np.sum(special.logsumexp(scores, axis=1) - special.logsumexp(right, axis=1))
    return value, np.einsum("fc,fce->e", special.softmax(scores, axis=1) - special.softmax(right, axis=1), evidence)


def _presence_loss(weights: np.ndarray, evidence: np.ndarray, targets: np.ndarray) -> tuple[float, np.ndarray]:
    logits = evidence @ weights
    return np.sum(np.logaddexp(0, logits) - targets * logits), (special.expit(logits) - targets) @ evidence
