"""Moving pixels into channels and back. On a CPU this is several times faster than a strided convolution.

Images are batch × height × width × channels.

A block's columns and channels stay together throughout. So they are treated as one axis, `run`, and the transposition
that a runtime has to make has five axes instead of six.
"""

import jax
import numpy as np
from einops import rearrange


def space_to_depth[Images: (jax.Array, np.ndarray)](x: Images, size: int) -> Images:
    """Turn each block of size × size pixels into one pixel, with channels ordered by row, column and old channel."""
    lines = rearrange(x, "batch height width channels -> batch height (width channels)")
    return rearrange(lines, "batch (rows y) (columns run) -> batch rows columns (y run)", y=size, run=size * x.shape[3])


def depth_to_space[Images: (jax.Array, np.ndarray)](x: Images, size: int) -> Images:
    """The inverse of `space_to_depth`."""
    lines = rearrange(x, "batch rows columns (y run) -> batch (rows y) (columns run)", y=size)
    return rearrange(lines, "batch height (width channels) -> batch height width channels", width=size * x.shape[2])
