"""From a frame's maps to a short list of possible targets, each with the evidence for it.

A candidate beam is a pair of ends, judged as a pair: two strong ends on different lines make a poor candidate.
"""

from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

END, LINE, DIRECTION = 0, 1, slice(2, 4)  # The maps' channels. A spot has only the first.
MAP_COUNTS = {2: 4, 1: 1}
ENDS_TRIED = 12
STRETCHES, SAMPLES = 8, 4
BEYOND = np.arange(3, 19, 2, dtype=np.float32)  # Cells past an end, where the line ought to have stopped.

# Each piece of evidence, and its weight before any fitting: in choosing a candidate, and in the log-odds of presence.
BEAM_EVIDENCE = {
    "constant": (0, -2.0),
    "weaker end": (1.0, 1.0),
    "stronger end": (1.0, 1.0),
    "line, on average": (6.0, 5.0),
    "line, in log-odds": (1.0, 1.0),
    "line, at its weakest stretch": (1.0, 0),
    "ends point elsewhere": (-3.0, -2.0),
    "line goes on past the ends": (-3.0, 0),
    "log length": (3.0, 0),
    **dict.fromkeys(("cos 2θ", "sin 2θ", "x", "y", "x²", "y²"), (0, 0)),
}
SPOT_EVIDENCE = {"constant": (0, 0), "peak": (4.0, 4.0)}


def prior(point_count: int) -> Float[np.ndarray, "2 evidence"]:
    return np.array(list((BEAM_EVIDENCE if point_count == 2 else SPOT_EVIDENCE).values()), np.float32).T


def propose(
    maps: Float[Array, "rows columns maps"], stride: int, frame: Float[Array, "2 2"]
) -> tuple[Float[Array, "candidates points 2"], Float[Array, "candidates evidence"]]:
    """Candidates in pixels of the canvas. `frame` holds the frame's corners on it."""
    x, y = (cell_centres(count, stride) for count in maps.shape[1::-1])
    low, high = frame[0] - stride, frame[1] + stride
    outside = ((y < low[1]) | (y > high[1]))[:, None] | ((x < low[0]) | (x > high[0]))
    is_beam = maps.shape[-1] > 1
    cells, strengths = _peaks(jnp.where(outside, -30, maps[..., END]), ENDS_TRIED if is_beam else 1)
    places = cells * stride + (stride - 1) / 2
    strengths = 4 * jnp.tanh(strengths / 16)
    if not is_beam:
        return places[:, None], jnp.stack([jnp.ones(1), strengths], axis=-1)

    first, second = (np.eye(ENDS_TRIED, dtype=np.float32)[side] for side in np.triu_indices(ENDS_TRIED, 1))
    start, end = first @ cells, second @ cells
    length = jnp.sqrt(jnp.sum((end - start) ** 2, axis=-1, keepdims=True) + 1e-6)
    along = (end - start) / length
    shares = (np.arange(STRETCHES * SAMPLES, dtype=np.float32)[:, None] + 0.5) / (STRETCHES * SAMPLES)
    between = start[:, None] + shares * (end - start)[:, None]
    beyond = [end[:, None] + BEYOND[:, None] * along[:, None], start[:, None] - BEYOND[:, None] * along[:, None]]
    line = jnp.where(outside, -8, maps[..., LINE]).clip(-8, 8)
    # A lens bends a beam, so a cell counts as lit if its neighbour is.
    lit = _sample(nn.sigmoid(_neighbourhood(line, jnp.maximum)), jnp.concatenate([between, *beyond], axis=1))
    lit_between, lit_beyond = lit[:, : len(shares)], lit[:, len(shares) :]
    pointing = jnp.concatenate([_sample(maps[..., k], cells[None]).T for k in range(4)[DIRECTION]], axis=1)
    pointing /= jnp.sqrt(jnp.sum(pointing**2, axis=-1, keepdims=True) + 1e-6)
    askew = sum(jnp.sqrt(jnp.sum(d**2, axis=-1) + 1e-6) for d in (first @ pointing - along, second @ pointing + along))
    middle = 2 * (((first + second) @ places) / 2 - frame[0]) / (frame[1] - frame[0]) - 1
    evidence = [
        jnp.ones(len(first)),
        jnp.minimum(first @ strengths, second @ strengths),
        jnp.maximum(first @ strengths, second @ strengths),
        lit_between.mean(axis=1),
        _sample(line, between).mean(axis=1) / 4,
        lit_between.reshape(-1, STRETCHES, SAMPLES).mean(axis=2).min(axis=1),
        askew,
        2 * lit_beyond.mean(axis=1),
        jnp.log(length[:, 0] * stride / 200),
        along[:, 0] ** 2 - along[:, 1] ** 2,
        2 * along[:, 0] * along[:, 1],
        *middle.T,
        *(middle.T**2),
    ]
    return jnp.stack([first @ places, second @ places], axis=1), jnp.stack(evidence, axis=-1)


def cell_centres(count: int, stride: int) -> Float[np.ndarray, " count"]:
    return np.arange(count, dtype=np.float32) * stride + (stride - 1) / 2


def pick_best(scores: Float[Array, " n"]) -> Float[Array, " n"]:
    """1 at the last of the highest scores and 0 elsewhere. Unlike `argmax`, this survives export."""
    order = np.arange(len(scores), dtype=np.float32)
    return (order == jnp.where(scores == scores.max(), order, -1).max()).astype(jnp.float32)


def _peaks(logits: Float[Array, "rows columns"], count: int) -> tuple[Float[Array, "count 2"], Float[Array, " count"]]:
    """The strongest local peaks: the centre of mass of each in cells, and the log-odds of its 3 × 3 cells."""
    rows, columns = logits.shape
    logits = logits.clip(-30, 30)
    odds = jnp.exp(logits)
    mass = _neighbourhood(odds, jnp.add)
    strength = jnp.where(logits == _neighbourhood(logits, jnp.maximum), jnp.log(mass), -40).ravel()
    _, index = jax.lax.top_k(jnp.pad(strength, (0, count), constant_values=-50), count)
    index = jnp.minimum(index, rows * columns - 1)
    near_y, near_x = (
        (jnp.abs(np.arange(size) - place[:, None]) <= 1).astype(jnp.float32)
        for size, place in ((rows, index // columns), (columns, index % columns))
    )
    by_x, by_y = (near_y @ odds) * near_x, (near_x @ odds.T) * near_y
    total = by_x.sum(axis=1)
    cells = jnp.stack([by_x @ np.arange(columns, dtype=np.float32), by_y @ np.arange(rows, dtype=np.float32)], axis=-1)
    return cells / total[:, None], jnp.log(total)


def _neighbourhood(
    values: Float[Array, "rows columns"], combine: Callable[[Array, Array], Array]
) -> Float[Array, "rows columns"]:
    """Combine each cell with its eight neighbours."""
    padded = jnp.pad(values, 1, constant_values=0 if combine is jnp.add else -40)
    tall = combine(combine(padded[:-2], padded[1:-1]), padded[2:])
    return combine(combine(tall[:, :-2], tall[:, 1:-1]), tall[:, 2:])


def _sample(values: Float[Array, "rows columns"], cells: Float[Array, "n samples 2"]) -> Float[Array, "n samples"]:
    """Bilinear samples, which fade to zero beyond the map."""
    x, y = (
        nn.relu(1 - jnp.abs(np.arange(values.shape[1 - k], dtype=np.float32) - cells[..., k, None])) for k in (0, 1)
    )
    return jnp.sum((y @ values) * x, axis=-1)
