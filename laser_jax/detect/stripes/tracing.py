"""From the net's points to stripes: link them, judge each chain as a whole, and measure those that pass."""

from collections.abc import Mapping

import numpy as np
from scipy import special

from laser_jax import polylines
from laser_jax.detect.detection import Stripe
from laser_jax.detect.stripes import linking, profiles
from laser_jax.detect.stripes.linking import LinePoints
from laser_jax.media.images import Rgb

LINKED_SHARE = 0.6  # Points join a chain down to this share of the threshold, so a faint stretch does not break it.
CLEAR_DIRECTION = 0.45  # Where lines cross, the net's direction shrinks below this length, and the point is no use.
MOST_POINTS = 50_000  # No scanner lights more. It bounds the time that a badly trained net can take.
WIDEST_CELLS = 16  # Likewise.
SUREST = 0.995
# A chain's log-odds are the mean of its points', plus LENGTH_WEIGHT · log(its length / NEUTRAL_LENGTH).
LENGTH_WEIGHT = 1.0
NEUTRAL_LENGTH = 10  # In cells.
# A frame has stripes only if its best chain has this much more than the threshold asks of the others.
FIRST_STRIPE_LOG_ODDS = 2.0


def trace(outputs: Mapping[str, np.ndarray], pixels: Rgb, threshold: float) -> tuple[list[Stripe], float]:
    """The stripes, longest first, and the probability that the frame has any."""
    cell_px = float(outputs["cell_px"][0])
    chains = linking.chains(_line_points(outputs, cell_px, LINKED_SHARE * threshold))
    log_odds = np.array([_log_odds(chain) for chain in chains])
    confidence = float(special.expit(log_odds.max(initial=-np.inf) - FIRST_STRIPE_LOG_ODDS))
    if confidence <= threshold:
        return [], confidence
    stripes = [
        stripe
        for chain, probability in zip(chains, special.expit(log_odds), strict=True)
        if probability > threshold
        for stripe in profiles.measure(pixels, cell_px * chain.places, cell_px * chain.widths, chain.confidences)
    ]
    return sorted(stripes, key=lambda stripe: -stripe.length_px), confidence


def _line_points(outputs: Mapping[str, np.ndarray], cell_px: float, least_confidence: float) -> LinePoints:
    chosen = np.flatnonzero(outputs["confidence"] > least_confidence)
    chosen = chosen[np.hypot(*outputs["direction"][chosen].T) > CLEAR_DIRECTION]
    chosen = chosen[np.argsort(-outputs["confidence"][chosen], kind="stable")[:MOST_POINTS]]
    cos_twice, sin_twice = outputs["direction"][chosen].T
    angle = np.arctan2(sin_twice, cos_twice) / 2
    return LinePoints(
        places=outputs["points"][chosen].astype(float) / cell_px,
        tangents=np.column_stack([np.cos(angle), np.sin(angle)]),
        widths=np.minimum(outputs["width_px"][chosen] / cell_px, WIDEST_CELLS),
        confidences=outputs["confidence"][chosen],
    )


def _log_odds(chain: LinePoints) -> float:
    length = polylines.arc_length(chain.places)[-1]
    mean = special.logit(chain.confidences.clip(1 - SUREST, SUREST)).mean()
    return float(mean + LENGTH_WEIGHT * np.log(length / NEUTRAL_LENGTH))
