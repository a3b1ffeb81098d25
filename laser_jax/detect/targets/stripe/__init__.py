"""Stripes: every unbroken piece of laser line in a frame, of any shape and direction.

For each cell the backbone says whether a centre line passes close by, where that line's nearest point is, which way
it runs and how wide it is. `linking` joins those points into chains. `tracing` cuts a strip along each chain, and the
reader says where in it a laser really lies.
"""

from laser_jax.detect.targets.stripe.target import StripeTarget

__all__ = ["StripeTarget"]
