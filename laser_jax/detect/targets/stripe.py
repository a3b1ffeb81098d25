"""Stripes: every unbroken piece of laser line in a frame."""

from laser_jax.detect.targets.base import Target


class StripeTarget(Target):
    name = "stripe"
    config = "detect_stripe"
    built_in_data = "laser_stripes"
    point_count = None
    many_per_frame = True
    label_columns = ()
    labelme_shapes = ("linestrip", "line")
