"""The second stage: small nets that look closely at what the first has proposed, and give the verdict."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import export
from jaxtyping import Array, Float

from laser_jax.detect.model.nets import COLOUR_GAIN, Stem, contrast_kernel, he_normal, near_zero
from laser_jax.detect.model.refining import SIDE
from laser_jax.models.layers import space_to_depth

# Where a strip's samples lie across its line, in steps: one apart in the middle, and out to 28 at its edges.
ACROSS = np.array([place + 0.0035 * place**3 for place in np.arange(-15.5, 16)], np.float32)
STEPS_IN_A_WIDTH = 6  # A step is a pixel, or for a wide line this share of its width. So all wide lines look alike.
TOKEN_ROWS = 4  # Most of the work is done on this many rows at a time.
NO_CHAIN = -1  # Marks the tokens that only fill a strip up.
FAINTEST_CONTRAST = 0.05  # A row with less is not amplified any further, as it holds only noise.
POOL_PRIOR_TOKENS = 4  # A mean over a chain or a frame counts this many zeros too, so it also tells how much was seen.
TYPICAL_WIDTH = 4.0  # In steps.


class Reading(NamedTuple):
    """For each row of a strip. Distances are in steps."""

    logit: Any  # That a laser line passes here.
    offset: Any  # Of its centre, across the strip.
    width: Any  # The full width at half height.
    local_logit: Any  # The logit before the rest of the chain and of the frame is heard.
    rough_offset: Any  # The offset before any measurement of the row's profile refines it.


export.register_namedtuple_serialization(Reading, serialized_name="laser_jax.Reading")


class StripReader(nn.Module):
    """Reads strips that were cut along chains: a 1-D U-Net that also pools over each chain and over the frame.

    A frame's chains may lie end to end in one strip, or each in a strip of its own. `chains` numbers the chain of each
    token within its strip, from 0 to below `slots`.
    """

    row_width: int = 32
    token_width: int = 64
    dtype: Any = jnp.float32

    @staticmethod
    def example() -> tuple[np.ndarray, ...]:
        return np.zeros((1, 1, 8 * TOKEN_ROWS, len(ACROSS), 3), np.float32), np.zeros((1, 1, 8), np.float32)

    @nn.compact
    def __call__(
        self,
        strips: Float[Array, "frames strips rows across 3"],
        chains: Float[Array, "frames strips tokens"],
        slots: int = 1,
    ) -> Reading:
        def dense(x: Array, width: int) -> Array:
            flat = x.reshape(-1, x.shape[-1])  # TFLite's converter trips over a product with axes of length 1.
            return nn.Dense(width, kernel_init=he_normal, dtype=self.dtype)(flat).reshape(*x.shape[:-1], width)

        def residual(x: Array, gap: int) -> Array:
            return x + nn.relu(dense(with_neighbours(x, chains, gap), self.token_width)) / 2

        def to_rows(x: Array) -> Array:
            return x.reshape(*strips.shape[:3], -1)

        rows = self._row_features(strips)
        x = nn.relu(dense(rows.reshape(*chains.shape, -1), self.token_width))
        for gap in (1, 2, 4):
            x = residual(x, gap)
        local_logits = nn.Dense(TOKEN_ROWS, kernel_init=near_zero)(x.astype(jnp.float32))

        # A chain is judged as a whole, and against the frame's surest light, whose colour and width it should share.
        members = (chains[..., None] == np.arange(slots, dtype=np.float32)).astype(x.dtype)
        totals = jnp.einsum("fstc,fstk->fsck", members, x) / (members.sum(axis=2)[..., None] + POOL_PRIOR_TOKENS)
        x = x + jnp.einsum("fstc,fsck->fstk", members, nn.relu(dense(totals, self.token_width))) / 2
        sureness = nn.sigmoid(jax.lax.stop_gradient(local_logits).mean(axis=-1, keepdims=True) - 2)
        sureness = (sureness[..., 0] * (chains != NO_CHAIN)).reshape(len(x), 1, -1)
        total = sureness.sum(axis=-1, keepdims=True) + POOL_PRIOR_TOKENS
        frame = sureness @ x.reshape(len(x), -1, self.token_width) / total
        frame = jnp.tile(frame, (1, x.shape[1], 1))[:, :, None]  # For each strip: tf2onnx drops a lone row's bias.
        x = x + nn.relu(dense(x, self.token_width) + dense(frame, self.token_width)) / 2
        x = residual(x, 1)

        rows = nn.relu(rows + to_rows(dense(x, TOKEN_ROWS * self.row_width)) / 2)
        out = nn.Dense(3, kernel_init=near_zero)(rows.astype(jnp.float32))
        local_logit, offset = to_rows(local_logits)[..., 0], out[..., 1]
        width = TYPICAL_WIDTH * jnp.exp(out[..., 2].clip(-3, 3))
        return Reading(local_logit + out[..., 0], offset, width, local_logit, rough_offset=offset)

    def _row_features(self, strips: Float[Array, "*rows across 3"]) -> Float[Array, "*rows features"]:
        """The shape of each row's profile at any contrast, beside that contrast and the row's mean colour."""
        count = len(ACROSS)
        kernel = contrast_kernel(self.param("kernel", he_normal, (count * 3, self.row_width)), count)
        both = strips.reshape(*strips.shape[:-2], -1) @ kernel
        shape, colour = both[..., :-3], both[..., -3:]
        contrast = jnp.sqrt(jnp.mean(shape**2, axis=-1, keepdims=True) + FAINTEST_CONTRAST**2)
        grey = colour.mean(axis=-1, keepdims=True)
        context = jnp.concatenate([2 * grey - 1, 6 * (colour - grey), jnp.log(contrast) + 1], axis=-1)
        return nn.relu(shape / contrast + nn.Dense(self.row_width)(context)).astype(self.dtype)


def with_neighbours(
    x: Float[Array, "frames strips n features"], chains: Float[Array, "frames strips n"], gap: int
) -> Float[Array, "frames strips n 3*features"]:
    """Each place's features between those of the two places `gap` away, which count only if they are of its chain."""
    is_same = (chains[:, :, gap:] == chains[:, :, :-gap])[..., None].astype(x.dtype)
    earlier = jnp.pad(x[:, :, :-gap] * is_same, ((0, 0), (0, 0), (gap, 0), (0, 0)))
    later = jnp.pad(x[:, :, gap:] * is_same, ((0, 0), (0, 0), (0, gap), (0, 0)))
    return jnp.concatenate([earlier, x, later], axis=-1)


class DotReader(nn.Module):
    """Two logits: that a laser's dot lies in the middle of a window, and that a large one does.

    Each place comes in two views. The close one shows whether an edge is hard or glows, and the wide one whether the
    light is a highlight on some glossy thing.
    """

    widths: tuple[int, ...] = (16, 32, 48)
    dtype: Any = jnp.float32

    @staticmethod
    def example() -> tuple[np.ndarray, ...]:
        return (np.zeros((1, 2, SIDE, SIDE, 3), np.float32),)

    @nn.compact
    def __call__(self, views: Float[Array, "n 2 side side 3"]) -> Float[Array, "n 2"]:
        def dense(x: Array, width: int) -> Array:
            return nn.Dense(width, kernel_init=he_normal, dtype=self.dtype)(x)

        def features(windows: Array) -> Array:
            x = Stem(self.widths[0], 2, self.dtype, colour_gain=COLOUR_GAIN / 2)(windows)
            for width in self.widths[1:]:
                x = nn.relu(dense(space_to_depth(x, 2), width))
                x = x + nn.relu(nn.Conv(width, (3, 3), kernel_init=he_normal, dtype=self.dtype)(x)) / 2
            return x.reshape(len(x), -1)

        x = jnp.concatenate([features(views[:, 0]), features(views[:, 1])], axis=-1)
        x = nn.relu(dense(x, 2 * self.widths[-1]) / 2)
        x = nn.relu(dense(x, self.widths[-1]))
        return nn.Dense(2, kernel_init=near_zero)(x.astype(jnp.float32))
