"""3 × 3 convolution by Winograd's algorithm F(4 × 4, 3 × 3), which takes a quarter of the multiplications.

    Y = Aᵀ [(G k Gᵀ) ⊙ (Bᵀ d B)] A

gives a 4 × 4 tile Y of the output from the 6 × 6 tile d around it and the kernel k (Lavin and Gray, "Fast algorithms
for convolutional neural networks", 2016). cuDNN has it built in, and XLA on a CPU does not. There it makes training
about twice as fast, provided that the features stay in tiles from one layer to the next.
"""

from collections.abc import Callable, Sequence

import einops
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from laser_jax.restore.chains import Images

TILE = 4
# A pixel's place in its tile comes first, so that each step below adds whole, contiguous arrays.
Tiles = Float[Array, "4 4 rows columns batch channels"]

B_TRANSPOSED = np.array(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
G = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
A_TRANSPOSED = np.array([[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]])


class Conv(nn.Module):
    """`nn.Conv(features, (3, 3))`, with the same weights, for features in tiles."""

    features: int
    kernel_init: Callable[..., Array]

    @nn.compact
    def __call__(self, tiles: Tiles) -> Tiles:
        kernel = self.param("kernel", self.kernel_init, (3, 3, tiles.shape[-1], self.features))
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        return convolve(tiles, kernel) + bias


def is_faster(features: Images) -> bool:
    return jax.default_backend() == "cpu" and features.shape[1] % TILE == features.shape[2] % TILE == 0


def to_tiles(features: Images) -> Tiles:
    return einops.rearrange(features, "batch (rows i) (columns j) c -> i j rows columns batch c", i=TILE, j=TILE)


def from_tiles(tiles: Tiles) -> Images:
    return einops.rearrange(tiles, "i j rows columns batch c -> batch (rows i) (columns j) c")


def convolve(tiles: Tiles, kernel: Float[Array, "3 3 inputs outputs"]) -> Tiles:
    """With zeros beyond the image's edge."""
    inputs, outputs = kernel.shape[2:]
    kernel_spectrum = (np.kron(G, G).astype(np.float32) @ kernel.reshape(9, -1)).reshape(36, inputs, outputs)

    spectrum = tiles
    for axis in (1, 0):
        spectrum = _combined(B_TRANSPOSED, _with_neighbours(spectrum, axis), axis)

    # Summed over the input channels, each of the 36 products is a matrix product.
    products = spectrum.reshape(36, -1, inputs) @ kernel_spectrum
    result = products.reshape(*spectrum.shape[:-1], outputs)
    for axis in (0, 1):
        result = _combined(A_TRANSPOSED, _slices(result, axis), axis)
    return result


def _slices(tiles: Array, axis: int) -> list[Array]:
    return [jax.lax.index_in_dim(tiles, index, axis, keepdims=False) for index in range(tiles.shape[axis])]


def _with_neighbours(tiles: Array, axis: int) -> list[Array]:
    """Each tile's rows (axis 0) or columns (axis 1), between the last of the tile before and the first of the next."""
    lines = _slices(tiles, axis)
    tile_axis = axis + 1  # In a slice, the axis that counts tiles in this direction.
    return [_shifted(lines[-1], tile_axis, 1), *lines, _shifted(lines[0], tile_axis, -1)]


def _shifted(x: Array, axis: int, distance: int) -> Array:
    """Zeros come in at one end, and the other end is dropped."""
    padding = [(0, 0, 0)] * x.ndim
    padding[axis] = (distance, -distance, 0)
    return jax.lax.pad(x, jnp.zeros((), x.dtype), padding)


def _combined(matrix: np.ndarray, lines: Sequence[Array], axis: int) -> Array:
    """The matrix times the lines, written as sums. XLA fuses those into one pass, and they skip the matrix's zeros."""
    sums = [sum(weight * line for weight, line in zip(row, lines, strict=True) if weight) for row in matrix.tolist()]
    return jnp.stack(sums, axis)
