"""The losses of the two stages. The reader learns on strips along the backbone's own proposals, false ones included."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float

from laser_jax.detect import arrays
from laser_jax.detect.model.readers import ACROSS, NO_CHAIN, TOKEN_ROWS, Reading
from laser_jax.detect.targets import cells
from laser_jax.detect.targets.cells import Grid
from laser_jax.detect.targets.stripe import maps as meaning
from laser_jax.detect.targets.stripe.maps import DIRECTION, LINE, LOG_WIDTH, OFFSET
from laser_jax.lines import polylines, smoothing, strips
from laser_jax.training.task import Batch, LossTerms

NEAR_CELLS = 0.75  # A line within this many cells is near. A cell's corner is 0.71 away, so no line slips between.
MISS_WEIGHT = 2  # The reader can drop a false proposal, but can't make up for a missed one.

STRIPS = 4  # For each window.
MISTAKE_ODDS = 100  # For one of them, a mistake is this many times as likely to be drawn as an equally sure truth.
HOPS, HOP_STEPS = 6, 8  # A strip follows the maps for this many hops to either side of its seed.
ROWS = 2 * HOPS * HOP_STEPS
FOLLOWED_LOGIT = -2.0  # It stops where the line's logit falls below this.
CUT_SHORT_SHARE = 0.15  # Or else after a hop or two, as the strips of an export do.
REACH_STEPS = 5  # A line this far from a strip's middle is the strip's own.
LEAST_ALIGNMENT = 0.7  # And the cosine of the angle between them is at least this. Otherwise it only crosses.
ROW_MISS, SMOOTHED_MISS = 0.25, 0.04  # In steps. A centre's error counts in full up to this, and by its log beyond.
SMOOTHED_ROWS = 4.0
SCATTER = 0.25  # Of a strip's middle, in steps, and of its scale, as a logarithm, so that the reader trusts neither.


def proposer_loss(maps: Float[Array, "batch rows columns 6"], batch: Batch) -> LossTerms:
    """Each term is a sum over cells, divided by the cells along one side. All but the first count near a line.

    line      = BCE(logit, whether a centre line is near), and more where one is
    offset    = ‖offset - the way to its nearest point, in cells‖, less for a wide line
    direction = ‖direction - (cos 2θ, sin 2θ)‖² / 4. The angle is doubled as a line runs both ways
    width     = |log width - log true width| / 4, where the label states one
    """
    grid = Grid.of(maps, batch)
    places = jnp.broadcast_to(grid.places, (*maps.shape[:3], 2))
    offset, along, width_px = _nearest_on_lines(places, batch)
    cos, sin = along[..., 0], along[..., 1]
    direction = jnp.stack([cos**2 - sin**2, 2 * cos * sin], axis=-1)
    distance_px = arrays.norm(offset)
    near_px = NEAR_CELLS * grid.stride * jnp.maximum(1, width_px / (4 * grid.stride))
    on_line = (0.5 + near_px - distance_px).clip(0, 1)
    counted = grid.in_frame * jnp.maximum(on_line, 1 - _ignored(places, batch))
    near = counted * (0.5 + near_px + grid.stride / 4 - distance_px).clip(0, 1)

    log_width = jnp.log(jnp.maximum(width_px, 1))
    weight = counted * (1 + (MISS_WEIGHT - 1) * on_line)
    vagueness = jnp.maximum(1, width_px / (2 * grid.stride))
    terms = {
        "line": weight * optax.sigmoid_binary_cross_entropy(maps[..., LINE], on_line),
        "offset": near * arrays.norm(maps[..., OFFSET] - offset / grid.stride) / vagueness,
        "direction": near * jnp.sum((maps[..., DIRECTION] - direction) ** 2, axis=-1) / 4,
        "width": near * (width_px > 0) * jnp.abs(maps[..., LOG_WIDTH] - log_width) / 4,
    }
    return {name: term.sum(axis=(1, 2)).mean() / len(grid.centres) for name, term in terms.items()}


def reader_loss(
    maps: Float[Array, "batch rows columns 6"], batch: Batch, key: jax.Array, read: Callable[..., Reading]
) -> LossTerms:
    """Each term is a mean over the rows of the strips. The last three count where a line passes.

    laser       = BCE(logit, whether a labelled line passes) + the same of the local logit / 4
    centre      = [log(1 + |miss| / 0.25 steps) + log(1 + |miss, smoothed along the line| / 0.04 steps)] / 8, where
                  miss = offset - the way to that line. Prediction smooths too, so what survives that counts most
    rough       = log(1 + |rough offset - the way to that line| / 0.25 steps) / 8
    exact_width = |log width - log true width| / 2, where the label states one
    """
    guides = _proposed_guides(jax.lax.stop_gradient(maps), batch, key)
    spans = guides.normals * guides.steps[..., None, None]
    chains = jnp.where(guides.used[..., ::TOKEN_ROWS], 0.0, NO_CHAIN)
    reading = read(cells.sample(batch, strips.places(guides.centres, spans, ACROSS)), chains)

    tangents = guides.normals[..., ::-1] * np.array([-1, 1], np.float32)
    way, along, width_px = _nearest_on_lines(guides.centres, batch, tangents)
    steps, alignment = guides.steps[..., None], polylines.dot(along, tangents)
    is_aligned = jnp.abs(alignment) > LEAST_ALIGNMENT
    offset = polylines.cross(way, along) / jnp.where(is_aligned, alignment, 1) / steps
    past_the_end = jnp.abs(polylines.dot(way, along)) / steps
    on_line = (1 - past_the_end).clip(0, 1) * is_aligned * (jnp.abs(offset) < REACH_STEPS)
    low, high = cells.corners(batch)
    in_window = ((guides.centres >= low[:, None, None]) & (guides.centres <= high[:, None, None])).all(axis=-1)
    counted = guides.used * in_window * jnp.maximum(on_line, 1 - _ignored(guides.centres, batch))

    verdict, local = (optax.sigmoid_binary_cross_entropy(x, on_line) for x in (reading.logit, reading.local_logit))
    log_width = jnp.log(jnp.maximum(width_px, 1) / steps)
    miss = reading.offset - offset
    smoothed_miss = ((counted * on_line * miss) @ _ALONG_ROWS) / ((counted * on_line) @ _ALONG_ROWS + 1e-3)
    terms = {
        "laser": verdict + local / 4,
        "centre": on_line
        * (jnp.log1p(jnp.abs(miss) / ROW_MISS) + jnp.log1p(jnp.abs(smoothed_miss) / SMOOTHED_MISS))
        / 8,
        "rough": on_line * jnp.log1p(jnp.abs(reading.rough_offset - offset) / ROW_MISS) / 8,
        "exact_width": on_line * (width_px > 0) * jnp.abs(jnp.log(reading.width) - log_width) / 2,
    }
    return {name: 2 * jnp.mean(counted * term) for name, term in terms.items()}


class _Guides(NamedTuple):
    """The middles of the strips of each window, in its pixels."""

    centres: Float[Array, "batch strips rows 2"]
    normals: Float[Array, "batch strips rows 2"]
    steps: Float[Array, "batch strips"]
    used: Bool[Array, "batch strips rows"]  # Whole tokens are. The other rows lie beyond the chain.


def _proposed_guides(maps: Float[Array, "batch rows columns 6"], batch: Batch, key: jax.Array) -> _Guides:
    """Follow the maps both ways from a few seeds. It stands in for `linking`, which a compiled step can't run."""
    seed_key, turn_key, scale_key, scatter_key, cut_key, length_key = jax.random.split(key, 6)
    grid, shape = Grid.of(maps, batch), (len(maps), STRIPS)
    windows = np.arange(len(maps))[:, None]
    points = grid.places + grid.stride * maps[..., OFFSET]
    logits = jnp.where(grid.in_frame, maps[..., LINE], -np.inf)
    tangents = meaning.tangents(maps[..., DIRECTION])

    row, column = jnp.divmod(_seeds(logits, grid, batch, seed_key), len(grid.centres))
    start = points[windows, row, column]
    heading = tangents[windows, row, column] * jax.random.rademacher(turn_key, (*shape, 1))
    scale = jnp.exp(SCATTER / 2 * jax.random.normal(scale_key, shape))
    steps = meaning.step_px(scale * jnp.exp(maps[windows, row, column, LOG_WIDTH]))
    most_hops = jnp.where(
        jax.random.bernoulli(cut_key, CUT_SHORT_SHARE, shape), jax.random.randint(length_key, shape, 0, 3), HOPS
    )

    def walk(heading: Array) -> tuple[Array, Array]:
        """The knots on one side of the seed, and how many of them lie on the chain."""
        place, alive, knots, count = start, jnp.ones(shape, bool), [], jnp.zeros(shape)
        for hop in range(HOPS):
            place = place + HOP_STEPS * steps[..., None] * heading
            cell = jnp.floor((place + 0.5) / grid.stride).astype(int)
            inside = ((cell >= 0) & (cell < len(grid.centres))).all(axis=-1)
            at = windows, cell[..., 1].clip(0, len(grid.centres) - 1), cell[..., 0].clip(0, len(grid.centres) - 1)
            tangent = tangents[at] * jnp.where(polylines.dot(tangents[at], heading) < 0, -1, 1)[..., None]
            to_line = points[at] - place
            to_line = to_line - polylines.dot(to_line, tangent)[..., None] * tangent
            alive &= inside & (logits[at] > FOLLOWED_LOGIT) & (arrays.norm(to_line) < REACH_STEPS * steps)
            alive &= hop < most_hops
            place = jnp.where(alive[..., None], place + to_line, place)
            heading = jnp.where(alive[..., None], tangent, heading)
            knots.append(place)
            count += alive
        return jnp.stack(knots, axis=2), count

    both, counts = jax.vmap(walk)(jnp.stack([-heading, heading]))
    knots = jnp.concatenate([both[0, :, :, ::-1], start[:, :, None], both[1]], axis=2)
    scatter = jax.random.normal(scatter_key, (*shape, 1, 2)) * 2 + jax.random.normal(scatter_key, knots.shape)
    curves = jnp.einsum("rk,bskx->bsrx", _KNOTS_TO_ROWS, knots + SCATTER * steps[..., None, None] * scatter)
    along = curves[:, :, 1:] - curves[:, :, :-1]
    normals = along[..., ::-1] * np.array([1, -1], np.float32) / arrays.norm(along)[..., None]
    from_seed = np.arange(ROWS) - (ROWS - 1) / 2
    before, after = HOP_STEPS * counts[..., None] + meaning.OVERRUN_STEPS
    return _Guides(
        (curves[:, :, 1:] + curves[:, :, :-1]) / 2, normals, steps, (-before < from_seed) & (from_seed < after)
    )


def _seeds(logits: Float[Array, "batch rows columns"], grid: Grid, batch: Batch, key: jax.Array) -> Array:
    """Cells drawn by the backbone's own confidence. One is drawn from its mistakes, where it makes any."""
    way, _, width_px = _nearest_on_lines(jnp.broadcast_to(grid.places, (*logits.shape, 2)), batch)
    is_true = arrays.norm(way) < grid.stride + width_px / 2
    likely = 1.5 * jax.nn.log_sigmoid(logits - FOLLOWED_LOGIT / 2)
    mistaken = likely - np.log(MISTAKE_ODDS) * is_true
    chances = jnp.stack([likely] * (STRIPS - 1) + [mistaken], axis=1)
    return jax.random.categorical(key, chances.reshape(len(logits), STRIPS, -1))


def _knots_to_rows() -> Float[np.ndarray, "rows+1 knots"]:
    """Interpolating between knots and smoothing, as one matrix."""
    knots = np.eye(2 * HOPS + 1)
    straight = np.column_stack([np.interp(np.arange(ROWS + 1) / HOP_STEPS, range(len(knots)), each) for each in knots])
    return smoothing.blurred(straight, meaning.GUIDE_SIGMA).astype(np.float32)


_KNOTS_TO_ROWS = _knots_to_rows()
_ALONG_ROWS = np.exp(-0.5 * (np.subtract.outer(range(ROWS), range(ROWS)) / SMOOTHED_ROWS) ** 2).astype(np.float32)


def _ignored(places: Float[Array, "batch *places 2"], batch: Batch) -> Float[Array, "batch *places"]:
    mask = batch["ignored"]
    in_mask = ((places + 0.5) * mask.shape[1] / batch["pixels"].shape[1] - 0.5).clip(0, mask.shape[1] - 1)
    return jax.vmap(arrays.interpolated)(mask[..., None], in_mask)[..., 0].clip(0, 1)


def _nearest_on_lines(
    places: Float[Array, "batch m n 2"], batch: Batch, tangents: Float[Array, "batch m n 2"] | None = None
) -> tuple[Float[Array, "batch m n 2"], Float[Array, "batch m n 2"], Float[Array, "batch m n"]]:
    """For each place: the way to the nearest point of any labelled segment, that segment's direction, and its width.

    With `tangents`, segments that cross them are passed over.
    """
    starts = batch["points"][:, 0::2]
    lengths = arrays.norm(batch["points"][:, 1::2] - starts)
    along = (batch["points"][:, 1::2] - starts) / lengths[..., None]

    def way_to(start: Array, along: Array, length: Array, x: Array, y: Array) -> tuple[Array, Array]:
        to_x, to_y = start[..., 0] - x, start[..., 1] - y
        travelled = (-to_x * along[..., 0] - to_y * along[..., 1]).clip(0, length)
        return to_x + travelled * along[..., 0], to_y + travelled * along[..., 1]

    x, y = places[..., 0], places[..., 1]
    way_x, way_y = way_to(
        starts[:, None, None], along[:, None, None], lengths[:, None, None], x[..., None], y[..., None]
    )
    cost = way_x**2 + way_y**2
    if tangents is not None:
        crosses = jnp.abs(polylines.dot(along[:, None, None], tangents[..., None, :])) < LEAST_ALIGNMENT
        cost = cost + crosses * batch["pixels"].shape[1] ** 2
    chosen = np.arange(len(places))[:, None, None], _argmin(cost)
    way = jnp.stack(way_to(starts[chosen], along[chosen], lengths[chosen], x, y), axis=-1)
    return way, along[chosen], batch["width_px"][chosen]


def _argmin(costs: Float[Array, "*places segments"]) -> Array:
    """On a CPU, `argmin` is several times slower than `min`. So each index rides in the last bits of its cost."""
    spare = (1 << (costs.shape[-1] - 1).bit_length()) - 1
    tagged = costs.view(jnp.int32) & ~spare | np.arange(costs.shape[-1], dtype=np.int32)
    return tagged.min(axis=-1) & spare  # Positive floats sort as ints.
