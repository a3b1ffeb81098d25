"""Checking a dot that the net has found against the pixels around it, by what laser light can and can't do."""

import numpy as np

from laser_jax.detect import arrays
from laser_jax.detect.arrays import AnyArray

RADII = np.array([0.5, 2.5, 4, 6, 9, 16], np.float32)  # Of the core, four rings and the surroundings, in pixels.
ANGLES = np.linspace(0, 2 * np.pi, 12, endpoint=False)
RINGS = RADII[:, None, None] * np.column_stack([np.cos(ANGLES), np.sin(ANGLES)]).astype(np.float32)

# A laser never darkens its surroundings, so a dark ring means a highlight on a pin, a bead or an eye.
SHARPENING_LEVELS = 35  # A camera's sharpening leaves a ring up to this much darker.
DARK_RING_WEIGHT = 0.05  # The log-odds that each further level costs.
# A dot is about as bright as anything in its frame.
BRIGHT_SHARE = 0.9
DIMNESS_WEIGHT = 5.0
# In a reduced frame, lamps, screens and red things shrink to dots. One counts there only if it was too large for the
# finer level to find, and it either saturates the sensor or stands alone in the dark.
LARGE_SHARE = 0.3  # A large dot has this share of its light left at the first ring.
SATURATED_LEVEL, DARK_LEVEL = 240, 15
REDUCED_DOUBT = 4.0


def doubt(image: AnyArray, centre: AnyArray, is_coarse: bool) -> AnyArray:
    """How much to take from the log-odds of a dot at this x and y."""
    xp = arrays.namespace(centre)
    places = (centre + RINGS).clip(0, np.array(image.shape[1::-1], np.float32) - 1)
    levels = arrays.bilinear(image, places).mean(axis=1)
    core, rings, surroundings = levels[0], levels[1:-1], levels[-1]
    dark_ring = xp.maximum((surroundings - rings).max() - SHARPENING_LEVELS, 0)
    dimness = xp.maximum(BRIGHT_SHARE - core.max() / (image.max() + np.float32(1e-3)), 0)
    total = DARK_RING_WEIGHT * dark_ring + DIMNESS_WEIGHT * dimness
    if not is_coarse:
        return total
    is_large = (rings[0] - surroundings).mean() > LARGE_SHARE * (core - surroundings).mean()
    stands_out = (core.max() > SATURATED_LEVEL) | (surroundings.max() < DARK_LEVEL)
    return total + REDUCED_DOUBT * (1 - (is_large & stands_out).astype(np.float32))
