"""Judging each chain of points as a whole, and against the others in its frame.

The net sees only a cell's surroundings. A whole frame tells more: a laser line is brighter than what lies beside it
and long for its width, a frame with any laser nearly always has one piece that is beyond doubt, and its other pieces
share that one's colour and width.
"""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from scipy import special

from laser_jax import polylines
from laser_jax.detect import arrays, boxes
from laser_jax.detect.stripes.linking import LinePoints
from laser_jax.media.images import Rgb

SUREST = 0.999  # No one point counts for more than this.
# A chain's log-odds are the mean of its points', plus LENGTH_WEIGHT · log(its length / a neutral length).
LENGTH_WEIGHT = 1.0
NEUTRAL_WIDTHS = 8  # The neutral length is this many of the chain's widths. Sparks and glints are stubbier.
NEUTRAL_CELLS = 5  # And it is at least this many cells.
# A chain that adds fewer levels of light than this loses FAINTNESS_WEIGHT · log(FAINT_LEVELS / its light).
FAINT_LEVELS = 12
FAINTNESS_WEIGHT = 2.0
BEST_CHAIN_LOG_ODDS = 3.5  # A frame has stripes only if its best chain has this much more than the threshold asks.
OTHER_CHAIN_LOG_ODDS = 1.0  # And the others need this much more.
# They gain up to HUE_WEIGHT if they have the best chain's hue, and lose up to as much if they are white or another
# colour. Hue is compared, not saturation, as the brighter pieces of one laser are bleached.
HUE_WEIGHT = 2.5
CLEAR_TINT_LEVELS = 10  # Light with this much colour has half of its say in that.
# Where hue can't vouch for them, they lose WIDTH_WEIGHT · log(how much wider they are than SAME_WIDTH times the best).
SAME_WIDTH = 1.5
WIDTH_WEIGHT = 4.0
BORDER_PX = 4  # Sensors and codecs leave coloured lines this close to the frame's edge.


def judge(chains: Sequence[LinePoints], pixels: Rgb, cell_px: float) -> tuple[float, Float[np.ndarray, " chains"]]:
    """The probability that the frame has a stripe and, if it has, that each chain is one."""
    if not chains:
        return 0.0, np.empty(0)
    lights_along = [_added_light(chain, pixels, cell_px) for chain in chains]
    lights = np.array([light.mean(axis=0) for light in lights_along]).clip(0)
    brightest = lights.max(axis=1).clip(1)
    log_odds = np.array([_log_odds(chain) for chain in chains])
    log_odds -= FAINTNESS_WEIGHT * np.log(FAINT_LEVELS / brightest).clip(0)
    log_odds[[_hugs_the_border(cell_px * chain.places, pixels) for chain in chains]] = -np.inf
    log_odds[boxes.are_drawn([chain.places for chain in chains], lights_along)] = -np.inf
    best = log_odds.argmax()

    tints = lights - lights.mean(axis=1, keepdims=True)
    strengths = np.linalg.norm(tints, axis=1) + 1e-6
    clarity = strengths / (strengths + CLEAR_TINT_LEVELS)
    same_hue = (tints @ tints[best] / (strengths * strengths[best])).clip(0) ** 2 * clarity  # From 0 to 1.
    widths = np.array([chain.widths.mean() for chain in chains])
    wider = np.log(widths / (SAME_WIDTH * widths[best])).clip(0)
    likeness = HUE_WEIGHT * clarity[best] * (2 * same_hue - 1) - WIDTH_WEIGHT * (1 - same_hue) * wider
    frame_log_odds = log_odds[best] - BEST_CHAIN_LOG_ODDS
    return float(special.expit(frame_log_odds)), special.expit(log_odds - OTHER_CHAIN_LOG_ODDS + likeness)


def _log_odds(chain: LinePoints) -> float:
    length = polylines.arc_length(chain.places)[-1]
    neutral_length = max(NEUTRAL_CELLS, NEUTRAL_WIDTHS * chain.widths.mean())
    mean = special.logit(chain.confidences.astype(float).clip(1 - SUREST, SUREST)).mean()
    return float(mean + LENGTH_WEIGHT * np.log(length / neutral_length))


def _hugs_the_border(points: np.ndarray, pixels: Rgb) -> bool:
    to_border = np.minimum(points + 0.5, np.array(pixels.shape[1::-1]) - 0.5 - points).min(axis=1)
    return bool(np.median(to_border) < BORDER_PX)


def _added_light(chain: LinePoints, pixels: Rgb, cell_px: float) -> Float[np.ndarray, "points 3"]:
    """The levels that the line and its glow add to each channel. A bleached core alone would be white."""
    offsets = np.array([-2.5, -0.6, 0, 0.6, 2.5])[:, None, None]  # In widths. The outer two are the surroundings.
    across = chain.tangents[:, ::-1] * (1, -1) * (chain.widths[:, None] + 0.25)
    places = (cell_px * (chain.places + offsets * across)).round().clip(0, np.array(pixels.shape[1::-1]) - 1)
    samples = arrays.pixels_at(pixels, places[..., 0], places[..., 1])
    return samples[1:-1].mean(axis=0) - samples[[0, -1]].mean(axis=0)
