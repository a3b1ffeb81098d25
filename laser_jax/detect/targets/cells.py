"""Where the cells of a training window's maps lie."""

import dataclasses

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from laser_jax.training.task import Batch


@dataclasses.dataclass(frozen=True)
class Grid:
    stride: int
    centres: Float[np.ndarray, " cells"]  # In pixels of the window, along either side.
    in_frame: Bool[Array, "batch rows columns"]  # A window may overhang its frame. One cell beyond that still counts.

    @classmethod
    def of(cls, maps: Float[Array, "batch rows columns maps"], batch: Batch) -> "Grid":
        stride = batch["pixels"].shape[1] // maps.shape[1]
        centres = np.arange(maps.shape[1], dtype=np.float32) * stride + (stride - 1) / 2
        return cls(stride, centres, inside(jnp.asarray(centres), batch["bounds"] + np.array([[-stride], [stride]])))

    @property
    def places(self) -> Float[np.ndarray, "rows columns 2"]:
        return np.stack(np.meshgrid(self.centres, self.centres), axis=-1)

    def offsets_from(self, points: Float[Array, "batch points 2"]) -> Float[Array, "batch points rows columns 2"]:
        """In cells."""
        return (self.places - points[:, :, None, None]) / self.stride


def inside(places: Float[Array, " n"], bounds: Float[Array, "batch 2 2"]) -> Bool[Array, "batch n n"]:
    """Which nodes of a square grid lie between two corners."""
    x, y = ((bounds[:, :1, axis] <= places) & (places <= bounds[:, 1:, axis]) for axis in (0, 1))
    return y[:, :, None] & x[:, None, :]
