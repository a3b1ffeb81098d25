"""A line's centre by its colour alone. A board is black and white, so its print can't pull this centre aside."""

import numpy as np
from scipy import ndimage

from laser_jax.detect.detection import Stripe
from laser_jax.lines import polylines, smoothing, strips
from laser_jax.lines.polylines import Points
from laser_jax.media.images import Rgb

REACH_PX, SAMPLE_PX = 3, 0.0625  # How far from the traced line the peak is looked for, and how finely.
SIGMA_WIDTHS, LEAST_SIGMA_PX = 0.4, 1.5  # A codec keeps colour at half the resolution, so less smoothing is no use.
NORMAL_POINTS = 5


def of(stripe: Stripe, pixels: Rgb) -> Points:
    sigma = max(LEAST_SIGMA_PX, SIGMA_WIDTHS * float(np.median(stripe.width_px)))
    across = np.arange(-(count := round((REACH_PX + 3 * sigma) / SAMPLE_PX)), count + 1) * SAMPLE_PX
    normals = polylines.normals(smoothing.blurred(stripe.points, NORMAL_POINTS))
    strip = strips.cut(pixels, stripe.points, normals, across).astype(np.float32)
    colours = strip - strip.mean(axis=2, keepdims=True)
    own_colour = colours.mean(axis=(0, 1)) - colours[:, [0, -1]].mean(axis=(0, 1))
    profiles = ndimage.gaussian_filter(colours @ own_colour, (sigma, sigma / SAMPLE_PX))
    is_near = np.abs(across) <= REACH_PX
    return stripe.points + across[is_near][profiles[:, is_near].argmax(axis=1), None] * normals
