"""The reader's strip along a possible beam. It has one length for every beam, so its tokens are spread out."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float

from laser_jax.detect import arrays
from laser_jax.detect.arrays import AnyArray
from laser_jax.detect.model import refining
from laser_jax.detect.model.readers import ACROSS, TOKEN_ROWS
from laser_jax.detect.model.scanning import Maps, Scan, enlarged_points
from laser_jax.detect.targets import cells
from laser_jax.detect.targets.base import Read
from laser_jax.detect.targets.coverage import LARGEST_BEND
from laser_jax.lines import polylines, strips
from laser_jax.training.task import Batch

TOKENS = 16
SHARES = ((np.arange(TOKENS) + 0.5) / TOKENS).astype(np.float32)  # Of the way between the ends, for each token.
ROW_OFFSETS = np.arange(TOKEN_ROWS, dtype=np.float32) - (TOKEN_ROWS - 1) / 2  # In pixels, within a token.
BENDS = np.linspace(-LARGEST_BEND, LARGEST_BEND, 11, dtype=np.float32)
BEND_SHARPNESS = 4  # How decidedly the bend that fits the maps best is taken over the others.

TRAINED_CHORDS = 2  # For each window: one that the backbone finds likely, and one of its mistakes.
SHORTEST_PX = 32
# A lens bends a beam away from its label. So a row counts as on the beam within the first distance, and off it beyond
# the second.
ON_BEAM_PX, OFF_BEAM_PX = 6, 16
MISTAKE_ODDS = 300  # A mistake is this many times as likely to be drawn as an equally sure truth.


def read(scan: Scan, factor: int, maps: Maps, line_map: int, ends: AnyArray) -> AnyArray:
    """The logit of each row, for pairs of ends in pixels of the frame reduced by `factor`."""
    xp, image = arrays.namespace(ends), scan.reduced(factor)
    curves = _stations(ends[:, None], BENDS[:, None, None])
    on_maps = maps.from_frame(enlarged_points(curves, factor))
    fit = BEND_SHARPNESS * arrays.bilinear(maps.values[..., line_map : line_map + 1], on_maps)[..., 0].mean(axis=-1)
    weights = xp.exp(fit - fit.max(axis=1, keepdims=True))
    bends = (weights @ BENDS) / weights.sum(axis=1)
    places = _places(ends, _stations(ends, bends[:, None, None])).clip(0, np.array(image.shape[1::-1], np.float32) - 1)
    chains = np.zeros((1, len(ends), TOKENS), np.float32)
    return xp.asarray(scan.nets.read(arrays.interpolated(image, places)[None], chains).logit)[0]


def loss(
    line_logits: Float[Array, "batch rows columns"], grid: cells.Grid, batch: Batch, key: jax.Array, read: Read
) -> Float[Array, ""]:
    """The mean over rows of BCE(logit, whether the row lies on the beam), for chords between cells that look lit."""
    places, count = jnp.asarray(grid.places.reshape(-1, 2)), len(line_logits)
    likely = jnp.where(grid.in_frame, 2 * jax.nn.log_sigmoid(jax.lax.stop_gradient(line_logits)), -1e4).reshape(
        count, -1
    )
    is_true = _distance_from_beam(jnp.broadcast_to(places, (count, *places.shape)), batch) < OFF_BEAM_PX
    chances = jnp.stack([likely, likely - np.log(MISTAKE_ODDS) * is_true], axis=1)
    first_key, second_key, scatter_key = jax.random.split(key, 3)
    first = places[jax.random.categorical(first_key, chances)]
    is_near = arrays.norm(places - first[:, :, None]) < SHORTEST_PX
    second = places[jax.random.categorical(second_key, jnp.where(is_near, -1e5, chances))]
    ends = jnp.stack([first, second], axis=2) + jax.random.normal(scatter_key, (count, TRAINED_CHORDS, 2, 2))

    stations = _stations(ends, 0)
    reading = read(cells.sample(batch, _places(ends, stations)), jnp.zeros((count, TRAINED_CHORDS, TOKENS)))
    distance = _distance_from_beam(stations.reshape(count, -1, 2), batch).reshape(count, TRAINED_CHORDS, TOKENS)
    distance = distance.repeat(TOKEN_ROWS, axis=-1)
    on_beam = (distance < ON_BEAM_PX).astype(jnp.float32)
    counted = (distance < ON_BEAM_PX) | (distance > OFF_BEAM_PX)
    verdict, local = (optax.sigmoid_binary_cross_entropy(x, on_beam) for x in (reading.logit, reading.local_logit))
    return jnp.mean(counted * (verdict + local / 4))


def _stations(ends: AnyArray, bend: AnyArray) -> AnyArray:
    """The middle of each token, on a parabola whose own middle lies `bend` of its length aside."""
    start, span = ends[..., :1, :], ends[..., 1:, :] - ends[..., :1, :]
    aside = span @ np.array([[0, -1], [1, 0]], np.float32)
    return start + SHARES[:, None] * span + bend * (4 * SHARES * (1 - SHARES))[:, None] * aside


def _places(ends: AnyArray, stations: AnyArray) -> AnyArray:
    axes = refining.axes_towards(ends[..., 1, :] - ends[..., 0, :])
    across, along = axes[..., None, 0, :], axes[..., None, None, 1, :]
    centres = stations[..., None, :] + ROW_OFFSETS[:, None] * along
    return strips.places(centres.reshape(*stations.shape[:-2], -1, 2), across, ACROSS)


def _distance_from_beam(places: Float[Array, "batch n 2"], batch: Batch) -> Float[Array, "batch n"]:
    start, span = batch["points"][:, :1], batch["points"][:, 1:] - batch["points"][:, :1]
    share = (polylines.dot(places - start, span) / arrays.norm(span) ** 2).clip(0, 1)
    return jnp.where(batch["present"][:, None] > 0, arrays.norm(places - start - share[..., None] * span), np.inf)
