"""From the net's points to stripes: link them, judge each chain as a whole, and measure those that pass."""

from collections.abc import Mapping

import numpy as np

from laser_jax.detect.detection import Stripe
from laser_jax.detect.stripes import judging, linking, profiles
from laser_jax.detect.stripes.linking import LinePoints
from laser_jax.media.images import Rgb

LINKED_SHARE = 0.4  # Points join a chain down to this share of the threshold, so a faint stretch does not break it.
CLEAR_DIRECTION = 0.45  # Where lines cross, the net's direction shrinks below this length, and the point is no use.
MOST_POINTS = 50_000  # No scanner lights more. It bounds the time that a badly trained net can take.
WIDEST_CELLS = 16  # Likewise.


def trace(outputs: Mapping[str, np.ndarray], pixels: Rgb, threshold: float) -> tuple[list[Stripe], float]:
    """The stripes, longest first, and the probability that the frame has any."""
    cell_px = float(outputs["cell_px"][0])
    chains = linking.chains(_line_points(outputs, cell_px, LINKED_SHARE * threshold))
    confidence, probabilities = judging.judge(chains, pixels, cell_px)
    if confidence <= threshold:
        return [], confidence
    stripes = [
        stripe
        for chain, probability in zip(chains, probabilities, strict=True)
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
