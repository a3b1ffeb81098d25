"""What the rest of the detector needs to know of a kind of target."""

from collections.abc import Sequence

from laser_jax.detect.truth import Truth


class Target:
    name: str
    config: str  # The bundled config that trains a detector for it.
    built_in_data: str  # The TFDS set that is used where no data is given.
    point_count: int | None  # How many points label one. None is a polyline of any length.
    many_per_frame: bool  # Whether one frame may hold several.
    label_columns: tuple[str, ...]  # Its coordinates in a `labels.csv`. Empty where a table can't label it.
    labelme_shapes: tuple[str, ...]  # The LabelMe shapes that label one. Ours are written as the first.

    def describe(self, truths: Sequence[Truth]) -> list[str]:
        """Lines for `check` on the geometry of these labels, all of which have a target."""
        return []
