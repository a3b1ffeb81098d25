"""What the backbone's maps mean for stripes, and how a strip is laid along a line that they show."""

import numpy as np

from laser_jax.detect import arrays
from laser_jax.detect.arrays import AnyArray
from laser_jax.detect.model.readers import STEPS_IN_A_WIDTH

LINE, OFFSET, DIRECTION, LOG_WIDTH = 0, slice(1, 3), slice(3, 5), 5
WIDEST_PX = 200  # No line is wider. It bounds the time that a badly trained net can take.
OVERRUN_STEPS = 8  # A strip runs this far past its chain's ends, so that the reader sees where the line stops.
GUIDE_SIGMA = 3.0  # In steps. A chain's points scatter, and its strip follows them smoothed by this much.
BACKBONE_SHARE = 0.5  # The backbone sees much of the scene that a strip does not, so its logit still counts this much.
LEAST_BACKBONE_LOGIT = -2.0  # Its cells are too coarse to say where a line ends, so it can't overrule a sure reader.
EVEN_LOGIT = 0.5  # At this sum, a row is as likely laser as not. It is above 0 because the two nets often err together.


def verdict(reader_logit: AnyArray, backbone_logit: AnyArray) -> AnyArray:
    """The logit that a laser passes, from both nets."""
    return reader_logit + BACKBONE_SHARE * backbone_logit.clip(LEAST_BACKBONE_LOGIT) - EVEN_LOGIT


def tangents(direction: AnyArray) -> AnyArray:
    """From (cos 2θ, sin 2θ), of any length, to (cos θ, sin θ) or its opposite."""
    xp = arrays.namespace(direction)
    cos_twice = direction[..., 0] / arrays.norm(direction)
    sign = 2 * (direction[..., 1] > 0).astype(np.float32) - 1
    return xp.stack([xp.sqrt(abs(1 + cos_twice) / 2), sign * xp.sqrt(abs(1 - cos_twice) / 2)], axis=-1)


def step_px(width_px: AnyArray) -> AnyArray:
    """How far apart a strip's rows and its middle samples lie."""
    return (width_px / STEPS_IN_A_WIDTH).clip(1, WIDEST_PX / STEPS_IN_A_WIDTH)
