"""Judging each chain of points as a whole, and against the others in its frame.

The net sees only a cell's surroundings. A whole frame tells more: a laser line is long for its width, a frame with
any laser nearly always has one piece that is beyond doubt, and its other pieces share that one's colour.
"""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from scipy import special

from laser_jax import polylines
from laser_jax.detect import arrays
from laser_jax.detect.stripes.linking import LinePoints
from laser_jax.media.images import Rgb

SUREST = 0.999  # No one point counts for more than this.
# A chain's log-odds are the mean of its points', plus LENGTH_WEIGHT · log(its length / a neutral length).
LENGTH_WEIGHT = 1.0
NEUTRAL_WIDTHS = 8  # The neutral length is this many of the chain's widths. Sparks and glints are stubbier.
NEUTRAL_CELLS = 5  # And it is at least this many cells.
BEST_CHAIN_LOG_ODDS = 3.0  # A frame has stripes only if its best chain has this much more than the threshold asks.
# The other chains lose COLOUR_WEIGHT for each unit by which their colour is further than SAME_COLOUR from the best's.
COLOUR_WEIGHT = 4.0
SAME_COLOUR = 0.25
LARGEST_COLOUR_PENALTY = 2.5  # A clear line of another laser must still pass.
BORDER_PX = 4  # Sensors and codecs leave coloured lines this close to the frame's edge.


def judge(chains: Sequence[LinePoints], pixels: Rgb, cell_px: float) -> tuple[float, Float[np.ndarray, " chains"]]:
    """The probability that the frame has a stripe and, if it has, that each chain is one."""
    if not chains:
        return 0.0, np.empty(0)
    log_odds = np.array([_log_odds(chain) for chain in chains])
    log_odds[[_hugs_the_border(cell_px * chain.places, pixels) for chain in chains]] = -np.inf
    best = log_odds.argmax()
    colours = np.array([_colour(chain, pixels, cell_px) for chain in chains])
    difference = np.abs(colours - colours[best]).max(axis=1)
    penalty = (COLOUR_WEIGHT * (difference - SAME_COLOUR)).clip(0, LARGEST_COLOUR_PENALTY)
    return float(special.expit(log_odds[best] - BEST_CHAIN_LOG_ODDS)), special.expit(log_odds - penalty)


def _log_odds(chain: LinePoints) -> float:
    length = polylines.arc_length(chain.places)[-1]
    neutral_length = max(NEUTRAL_CELLS, NEUTRAL_WIDTHS * chain.widths.mean())
    mean = special.logit(chain.confidences.astype(float).clip(1 - SUREST, SUREST)).mean()
    return float(mean + LENGTH_WEIGHT * np.log(length / neutral_length))


def _hugs_the_border(points: np.ndarray, pixels: Rgb) -> bool:
    to_border = np.minimum(points + 0.5, np.array(pixels.shape[1::-1]) - 0.5 - points).min(axis=1)
    return bool(np.median(to_border) < BORDER_PX)


def _colour(chain: LinePoints, pixels: Rgb, cell_px: float) -> Float[np.ndarray, "3"]:
    """The light that the line and its glow add, with the strongest channel at 1. A bleached core alone is white."""
    offsets = np.array([-2.5, -0.6, 0, 0.6, 2.5])[:, None, None]  # In widths. The outer two are the surroundings.
    across = chain.tangents[:, ::-1] * (1, -1) * (chain.widths[:, None] + 0.25)
    places = (cell_px * (chain.places + offsets * across)).round().clip(0, np.array(pixels.shape[1::-1]) - 1)
    samples = arrays.pixels_at(pixels, places[..., 0], places[..., 1]).mean(axis=1)
    light = (samples[1:-1].mean(axis=0) - samples[[0, -1]].mean(axis=0)).clip(0)
    return light / max(light.max(), 1)
