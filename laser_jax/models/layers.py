"""Moving pixels into channels and back. On a CPU this is several times faster than a strided convolution."""

from jaxtyping import Array, Shaped


def space_to_depth(
    x: Shaped[Array, "batch height width channels"], size: int
) -> Shaped[Array, "batch rows columns more"]:
    """Turn each block of size × size pixels into one pixel, with channels ordered by row, column and old channel."""
    batch, height, width, channels = x.shape
    blocks = x.reshape(batch, height // size, size, width // size, size * channels).swapaxes(2, 3)
    return blocks.reshape(batch, height // size, width // size, size * size * channels)


def depth_to_space(
    x: Shaped[Array, "batch rows columns more"], size: int
) -> Shaped[Array, "batch height width channels"]:
    batch, rows, columns, channels = x.shape
    blocks = x.reshape(batch, rows, columns, size, channels // size).swapaxes(2, 3)
    return blocks.reshape(batch, rows * size, columns * size, channels // size**2)
