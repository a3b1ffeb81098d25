"""A line's centre to a few hundredths of a pixel: Steger's measurement, with a correction that a small net weighs.

Steger (1998) smooths a profile p with a Gaussian G, and takes Newton's step to its peak: -(G' * p) / (G'' * p). On an
even surface that is more exact than a net can learn to be, but beside an edge it leans towards the brighter side.

So the step is taken in each channel, at several scales. Where the profile is symmetric they all agree. The correction
is a weighted sum of their disagreements, and so it vanishes there, whatever the net has learnt.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from laser_jax.detect.model.nets import near_zero
from laser_jax.detect.model.readers import ACROSS, TOKEN_ROWS, Reading, StripReader, with_neighbours
from laser_jax.media.images import LUMA

TO_MOMENTS = np.gradient(ACROSS) * ACROSS ** np.arange(3, dtype=np.float32)[:, None]  # Sums of xⁿ · p(x) · dx.
BY_CHANNEL = np.eye(len(ACROSS) * 3, dtype=np.float32)[np.arange(len(ACROSS) * 3).reshape(-1, 3).T.ravel()]
SIGMA_IN_A_WIDTH, SAMPLING_SIGMA = 0.42, 0.5  # A Gaussian's σ is 0.42 of its width, and sampling adds a little.
SCALES = np.array([1, 0.7, 2, 1], np.float32)[:, None, None]  # Of that σ, for each view of a profile.
BLACK_LEVEL = 0.03  # Added before the logarithm, which would otherwise stretch the noise of black without limit.
LEAST_CURVATURE, LEAST_CONTRAST = 0.001, 0.002  # They damp the steps where a profile is nearly flat.
LARGEST_DISAGREEMENT, TELLING_DISAGREEMENT = 4, 0.05  # In σ. The net sees their logarithm, from about the second up.
INITIAL_TRUST_LOGIT = 2.0
STEEPEST_STEPS = 0.15  # The two rows of a pair lie at most this far from their mean. More would be a jump, not a slope.


class CentringReader(StripReader):
    """The strip reader, with its offsets measured in the pixels."""

    @nn.compact
    def __call__(
        self,
        strips: Float[Array, "frames strips rows across 3"],
        chains: Float[Array, "frames strips tokens"],
        slots: int = 1,
    ) -> Reading:
        reading = super().__call__(strips, chains, slots)
        rough, width = (_paired(jax.lax.stop_gradient(rows).ravel()) for rows in (reading.offset, reading.width))
        profiles = _paired(strips.reshape(-1, len(ACROSS) * 3))
        offsets = Centring(name="centring")(profiles, rough, width, chains.repeat(TOKEN_ROWS // 2, axis=-1))
        return reading._replace(offset=_for_each_row(offsets))


class Centring(nn.Module):
    """offset = rough + σ · trust · (Steger's step + weights · disagreements), where the net gives trust and weights.

    The net sees the same in a profile as in its mirror image, so it favours neither side.
    """

    features: int = 32
    mixtures: int = 24  # It sees the sizes of so many weighted sums of the disagreements.
    gaps: tuple[int, ...] = (1, 3)  # And it hears the profiles this far along the line.

    @nn.compact
    def __call__(
        self,
        profiles: Float[Array, "n across*3"],
        rough: Float[Array, " n"],
        width: Float[Array, " n"],
        chains: Float[Array, "frames strips pairs"],
    ) -> Float[Array, "frames strips pairs"]:
        sigma = SIGMA_IN_A_WIDTH * width + SAMPLING_SIGMA
        level, slope, curvature = _smoothed(profiles, rough, sigma)
        step = _newton_step(slope[0], curvature[0])
        contrast = jnp.sqrt((curvature**2).sum(axis=1, keepdims=True) + LEAST_CONTRAST**2)
        way = ((slope - step * curvature) / contrast).reshape(-1, len(step))  # From the step's end to each peak.
        disagreements = way / (1 + jnp.abs(way) / LARGEST_DISAGREEMENT)

        asymmetry = nn.Dense(self.mixtures, use_bias=False)(jnp.concatenate([disagreements, step[None]]).T)
        colour = (curvature / contrast).reshape(-1, len(step))
        # Each of these runs from about -1 to 1.
        shape = jnp.concatenate([colour, jnp.log(contrast[:, 0]) / 2 + 1.5, 4 * level[0] - 2, jnp.log(sigma)[None] - 1])
        x = nn.Dense(self.features)(jnp.log(1 + jnp.abs(asymmetry) / TELLING_DISAGREEMENT))
        x = nn.relu(x + nn.Dense(self.features, use_bias=False)(shape.T))
        for gap in self.gaps:
            heard = with_neighbours(x.reshape(*chains.shape, -1), chains, gap)
            x = x + nn.relu(nn.Dense(self.features)(heard.reshape(len(x), -1)))
        out = nn.Dense(1 + len(disagreements), kernel_init=near_zero)(x).T
        trust, weights = nn.sigmoid(out[0] + INITIAL_TRUST_LOGIT), out[1:]
        return (rough + sigma * trust * (step + (weights * disagreements).sum(axis=0))).reshape(chains.shape)


def _smoothed(
    profiles: Float[Array, "n across*3"], rough: Float[Array, " n"], sigma: Float[Array, " n"]
) -> tuple[Float[Array, "views 3 n"], ...]:
    """The level, slope and downward curvature of each smoothed channel at the rough centre. Lengths are in σ.

    The last view is of the logarithm. A surface's brightness only adds to that, and so cancels between two channels.
    """
    # On a CPU the long axis is quickest last. As a product, that is stored once, and not gathered anew for each view.
    light = (BY_CHANNEL @ profiles.T).reshape(3, len(ACROSS), -1)
    spread = SCALES * sigma
    window = jnp.exp(-0.5 * ((ACROSS[:, None] - rough) * (1 / spread[:, None])) ** 2)

    def moments(samples: Float[Array, "views channels across n"]) -> Float[Array, "powers views channels n"]:
        """With a copy of the matrix for each channel, the samples need no reordering."""
        return jnp.moveaxis(jnp.broadcast_to(TO_MOMENTS, (*samples.shape[:2], *TO_MOMENTS.shape)) @ samples, 2, 0)

    of_window = moments(window)
    of_logarithm = moments(window[-1:] * jnp.log(light + BLACK_LEVEL))
    total = of_window[0] + 1e-6
    of_light = jnp.concatenate([moments(window[:-1] * light), of_logarithm], axis=1) / total
    # The profile's mean is taken out of its moments, as dense samples without end would do by themselves.
    level = of_light[0]
    first, second = of_light[1:] - of_window[1:] / total * level
    return level, first / spread, (2 * rough * first - second) / spread**2 / SCALES


def _newton_step(slope: Float[Array, "3 n"], curvature: Float[Array, "3 n"]) -> Float[Array, " n"]:
    """Each channel counts by how much of the line it shows. The step is at most one σ."""
    weights = (nn.relu(curvature) + 1e-4) * LUMA[:, None]  # Codecs keep luma sharp, and blur colour.
    total, slope, curvature = ((weights * each).sum(axis=0) for each in (1, slope, curvature))
    return jnp.tanh(slope / (nn.relu(curvature) + LEAST_CURVATURE * total))


def _paired(rows: Float[Array, "rows *values"]) -> Float[Array, "rows//2 *values"]:
    """Rows are measured in pairs. That halves the cost, and a line is smoothed by more than that anyway."""
    pairs = rows.reshape(-1, 2, *rows.shape[1:])
    return (pairs[:, 0] + pairs[:, 1]) / 2


def _for_each_row(offsets: Float[Array, "frames strips pairs"]) -> Float[Array, "frames strips rows"]:
    """A pair's two rows lie a quarter of a pair before and after its middle, on the slope between its neighbours."""
    padded = jnp.concatenate([offsets[..., :1], offsets, offsets[..., -1:]], axis=-1)
    rise = ((padded[..., 2:] - padded[..., :-2]) / 8).clip(-STEEPEST_STEPS, STEEPEST_STEPS)
    return jnp.stack([offsets - rise, offsets + rise], axis=-1).reshape(*offsets.shape[:-1], -1)
