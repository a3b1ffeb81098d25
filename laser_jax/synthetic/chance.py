"""Drawing the random amounts that a rendered frame is made of."""

import numpy as np

Rng = np.random.Generator


def log_uniform(rng: Rng, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def sometimes(rng: Rng, share: float, amount: float) -> float:
    """The amount in this share of cases, and otherwise 0."""
    return amount if rng.random() < share else 0.0
