"""A spot: one laser dot, given by its centre."""

from laser_jax.detect.targets.base import Target


class Spot(Target):
    name = "spot"
    config = "detect_spot"
    built_in_data = "laser_spots"
    point_count = 1
    many_per_frame = False
    label_columns = ("x", "y")
    labelme_shapes = ("point", "circle", "rectangle")
