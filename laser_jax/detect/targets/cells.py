"""Where the cells of a training window's maps lie, and the pixels at any place in it."""

import dataclasses

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from laser_jax.detect import arrays
from laser_jax.training.task import Batch

PACKED_BITS = 10  # For each channel of a pixel that is packed into one integer.
PACKED_WHITE = 2**PACKED_BITS - 1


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


def corners(batch: Batch) -> tuple[Float[Array, "batch 2"], Float[Array, "batch 2"]]:
    """The first and the last pixel of each window that lie in its frame."""
    last = batch["pixels"].shape[1] - 1
    return (batch["bounds"][:, 0] + 0.5).clip(0, last), (batch["bounds"][:, 1] - 0.5).clip(0, last)


def sample(batch: Batch, places: Float[Array, "batch *places 2"]) -> Float[Array, "batch *places 3"]:
    """Each window at these places, interpolated. Beyond its frame it keeps the border's values, as a strip does.

    A CPU fetches one number as slowly as another, so a pixel's three channels are packed into one.
    """
    count, side, _, _ = batch["pixels"].shape
    levels = (batch["pixels"].clip(0, 1) * PACKED_WHITE + 0.5).astype(jnp.int32)
    packed = (levels[..., 0] | levels[..., 1] << PACKED_BITS | levels[..., 2] << 2 * PACKED_BITS).ravel()
    low, high = corners(batch)
    x, y = (places[..., axis].reshape(count, -1).clip(low[:, axis, None], high[:, axis, None]) for axis in (0, 1))
    left, top = jnp.minimum(jnp.floor(x), side - 2), jnp.minimum(jnp.floor(y), side - 2)
    first = (np.arange(count)[:, None] * side + top.astype(int)) * side + left.astype(int)
    taps = [(0, 1 - (x - left), 1 - (y - top)), (1, x - left, 1 - (y - top))]
    taps += [(side, 1 - (x - left), y - top), (side + 1, x - left, y - top)]
    fetched = [(arrays.rows_at(packed, first + shift), u * v) for shift, u, v in taps]
    channels = [
        sum((pixel >> PACKED_BITS * channel & PACKED_WHITE) * weight for pixel, weight in fetched)
        for channel in range(3)
    ]
    return (jnp.stack(channels, axis=-1) / PACKED_WHITE).reshape(*places.shape[:-1], 3)
