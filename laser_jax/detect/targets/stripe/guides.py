"""Laying a strip along every chain at once, and running the reader over them. No step loops over the chains."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from laser_jax.detect.model.readers import ACROSS, NO_CHAIN, TOKEN_ROWS, Reading
from laser_jax.detect.model.scanning import Scan, enlarged_points
from laser_jax.detect.targets.stripe import maps as meaning
from laser_jax.detect.targets.stripe.linking import Chains
from laser_jax.lines import polylines, smoothing, strips
from laser_jax.lines.polylines import Points

# The reader is compiled for each of these lengths, and a strip is filled up to the next.
STRIP_ROWS = (512, 1024, 1536, 2048, 3072, 4096)
CHAINS_IN_A_STRIP = 32
# Rows that are laid beyond a guide's ends and then dropped, so that smoothing never mixes two chains.
SPARE_ROWS = int(smoothing.KERNEL_SIGMAS * meaning.GUIDE_SIGMA) + 1
WIDE_STEP_PX = 1.8  # Samples this far apart are taken from the halved frame, or most pixels would go unused.
BEYOND_LOGIT = -10.0


class Guides(NamedTuple):
    """The middles of the strips of all chains, end to end. Each chain has whole tokens."""

    centres: Points
    spans: Points  # One step across the line.
    steps: Float[np.ndarray, " rows"]
    chain_logits: Float[np.ndarray, " rows"]  # The backbone's own.
    chains: Int[np.ndarray, " rows"]


def along(chains: Chains, places: Points, cell_px: float) -> Guides:
    """Rows one step apart along each chain and a little past its ends. `places` are its points, in pixels."""
    lasts = chains.lengths.cumsum() - 1
    firsts = lasts - chains.lengths + 1
    steps = meaning.step_px(cell_px * np.add.reduceat(chains.points.widths, firsts) / chains.lengths)

    # Each chain gains a knot far out beyond each end.
    ends, inner = np.concatenate([firsts, lasts]), np.concatenate([firsts + 1, lasts - 1])
    outward = chains.points.tangents[ends]
    signs = np.where(polylines.dot(outward, places[ends] - places[inner]) < 0, -1, 1)
    reach = meaning.OVERRUN_STEPS + SPARE_ROWS + TOKEN_ROWS
    tips = places[ends] + (reach * signs * np.tile(steps, 2))[:, None] * outward
    first_knots = firsts + 2 * np.arange(len(firsts))
    last_knots = first_knots + chains.lengths + 1
    is_point = np.ones(last_knots[-1] + 1, bool)
    is_point[first_knots] = is_point[last_knots] = False
    knots = np.empty((len(is_point), 2))
    knots[is_point], knots[np.concatenate([first_knots, last_knots])] = places, tips

    distance = polylines.arc_length(knots)
    start, stop = distance[first_knots + 1], distance[last_knots - 1]
    counts = TOKEN_ROWS * np.ceil(((stop - start) / steps + 2 * meaning.OVERRUN_STEPS) / TOKEN_ROWS).astype(int)
    laid = counts + 2 * SPARE_ROWS
    chain = np.repeat(np.arange(len(counts)), laid)
    from_middle = np.arange(len(chain)) - (laid.cumsum() - (laid + 1) / 2)[chain]
    stations = ((start + stop) / 2)[chain] + from_middle * steps[chain]
    curve = np.column_stack([np.interp(stations, distance, axis) for axis in knots.T])
    curve = smoothing.blurred(curve, meaning.GUIDE_SIGMA)

    kept = np.flatnonzero(np.abs(from_middle) < counts[chain] / 2)
    chain, stations = chain[kept], stations[kept]
    is_beyond = np.abs(from_middle[kept]) > ((stop - start) / steps / 2 + 0.5)[chain]
    logits = np.where(is_beyond, BEYOND_LOGIT, np.interp(stations, distance[is_point], chains.points.logits))
    spans = polylines.normals(curve).take(kept, axis=0) * steps[chain, None]
    return Guides(curve.take(kept, axis=0), spans, steps[chain], logits, chain)


def read(scan: Scan, factor: int, guides: Guides) -> Reading:
    """The reading of every row. All the strips are dispatched before any is waited for."""
    pixels = strips.cut(scan.reduced(factor), guides.centres, guides.spans, ACROSS)
    if (wide := guides.steps > WIDE_STEP_PX).any():
        centres, spans = enlarged_points(guides.centres[wide], 1 / 2), guides.spans[wide] / 2
        pixels[wide] = strips.cut(scan.reduced(2 * factor), centres, spans, ACROSS)
    parts, readings = list(_parts(guides.chains)), []
    for part in parts:
        count = part.stop - part.start
        room = next(rows for rows in STRIP_ROWS if rows >= count)
        strip = np.zeros((1, 1, room, len(ACROSS), 3), np.uint8)
        chains = np.full((1, 1, room // TOKEN_ROWS), NO_CHAIN, np.float32)
        strip[0, 0, :count] = pixels[part]
        chains[0, 0, : count // TOKEN_ROWS] = guides.chains[part][::TOKEN_ROWS] - guides.chains[part.start]
        readings.append(scan.nets.read(strip, chains, slots=CHAINS_IN_A_STRIP))
    tables = [np.array(each)[:, 0, 0, : part.stop - part.start] for each, part in zip(readings, parts, strict=True)]
    return Reading(*np.concatenate(tables, axis=1))


def _parts(chains: Int[np.ndarray, " rows"]) -> Iterator[slice]:
    """As many rows at a time as one strip holds."""
    start = 0
    while start < len(chains):
        stop = min(start + STRIP_ROWS[-1], int(chains.searchsorted(chains[start] + CHAINS_IN_A_STRIP)))
        yield slice(start, stop)
        start = stop
