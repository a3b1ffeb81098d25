"""A beam: one straight laser line, given by its two ends."""

from laser_jax.detect.targets.base import Target


class Beam(Target):
    name = "beam"
    config = "detect"
    built_in_data = "laser_beams"
    point_count = 2
    many_per_frame = False
    label_columns = ("x1", "y1", "x2", "y2")
    labelme_shapes = ("line", "linestrip")
