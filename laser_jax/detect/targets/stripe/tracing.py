"""From the backbone's maps to stripes: link its points into chains, read a strip along each, and keep what is laser."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy import special

from laser_jax.detect.detection import Stripe
from laser_jax.detect.model.readers import ACROSS, NO_CHAIN, TOKEN_ROWS, Reading
from laser_jax.detect.model.scanning import LOOKALIKE_PENALTY, Maps, Scan, enlarged_points
from laser_jax.detect.targets.stripe import linking
from laser_jax.detect.targets.stripe import maps as meaning
from laser_jax.detect.targets.stripe.linking import LinePoints
from laser_jax.detect.targets.stripe.maps import DIRECTION, LINE, LOG_WIDTH, OFFSET
from laser_jax.lines import joining, polylines, smoothing, strips
from laser_jax.lines.polylines import Points, Polyline
from laser_jax.media.images import Rgb

LINKED_SHARE = 0.4  # Points join a chain down to this share of the threshold, so a faint stretch does not break it.
CLEAR_DIRECTION = 0.4  # Where lines cross, the net's direction shrinks below this length, and the point is no use.
MOST_POINTS = 100_000  # No scanner lights more. It bounds the time that a badly trained net can take.
# A frame is crowded if thin lines light this share of the cells in some square. One line lights a band of 1.5 cells.
CROWDED_SHARE, CROWD_CELLS, CROWDED_WIDTH_CELLS = 0.55, 13, 1.5

# The reader is compiled for each of these lengths, and a strip is filled up to the next.
STRIP_ROWS = (512, 1024, 2048, 4096)
CHAINS_IN_A_STRIP = 64

# A piece's evidence is the sum of its rows' logits. Neighbouring rows say much the same, so it runs far above log-odds.
PIECE_EVIDENCE = 20.0  # A piece with this much is as likely a laser as not, in a frame that has one.
FRAME_EVIDENCE = 150.0  # And so is a frame whose best piece has this much.
EVIDENCE_SLOPE = 4.0  # The log-odds that the evidence gains as it grows e-fold.
SHORTEST_ROWS = 4
LONGEST_CROSSING_ROWS = 10
LOOKALIKE_LOGIT = -2.0  # Without the laser, a row above this shows something that only looks like one.

SMOOTHING_STEPS = (4.0, 6.0, 9.0, 13.0, 20.0)  # The σ that are tried. Speckle shifts the centre alike over the least.
SEAM = joining.Seam(gap=5, overlap=5, sidestep=1.5, turn_deg=40, heading=8, sidestep_per_gap=0.1)


class _Guide(NamedTuple):
    """The middle of one chain's strip, in pixels of the frame as the reader sees it."""

    centres: Points
    spans: Points  # One step across the line.
    step: float
    chain_logits: np.ndarray  # The backbone's own, for each row.


class _Piece(NamedTuple):
    rows: Polyline  # The columns are x, y, width, intensity and confidence.
    evidence: float


def trace(scan: Scan, factor: int, threshold: float) -> tuple[list[Stripe], float]:
    """The stripes of the frame reduced by `factor`, longest first, and the probability that it has any."""
    pieces = pieces_of(scan, factor, threshold)
    confidence = _probability(max((piece.evidence for piece in pieces), default=0), FRAME_EVIDENCE)
    if confidence <= threshold:
        return [], confidence
    kept = [piece for piece in pieces if _probability(piece.evidence, PIECE_EVIDENCE) > threshold]
    surest_first = [piece.rows for piece in sorted(kept, key=lambda piece: -piece.evidence)]
    distinct = _without_repeats(surest_first, scan.reduced(factor).shape[:2])
    lines = joining.joined([line for rows in distinct if len(line := _smoothed(rows)) > 1], SEAM)
    return [_stripe(line, factor) for line in sorted(lines, key=len, reverse=True)], confidence


def pieces_of(scan: Scan, factor: int, threshold: float) -> list[_Piece]:
    """Every stretch that might be laser. A model with no second stage has the verdict from its backbone alone."""
    maps = _maps(scan, factor)
    chains = linking.chains(_line_points(maps, LINKED_SHARE * threshold))
    if not chains:
        return []
    guides = [part for chain in chains for part in _in_parts(_guide(chain, maps, factor))]
    guides.sort(key=lambda guide: -guide.chain_logits.sum())
    reading = _read(scan, scan.reduced(factor), guides)
    if not scan.nets.has_reader:
        logits = np.concatenate([guide.chain_logits for guide in guides])
    else:
        logits = reading.logit - meaning.ROW_LOGIT
        if scan.laser_off:
            lookalike = _read(scan, scan.laser_off.reduced(factor), guides).logit - LOOKALIKE_LOGIT
            logits -= LOOKALIKE_PENALTY * lookalike.clip(0)

    lengths = [len(guide.centres) for guide in guides]
    centres, spans = (np.concatenate([guide[field] for guide in guides]) for field in range(2))
    x, y = (centres + reading.offset[:, None] * spans).T
    width_px = reading.width * np.repeat([guide.step for guide in guides], lengths)
    rows = np.column_stack([x, y, width_px, 255 * reading.intensity, special.expit(logits)])
    margins = logits - special.logit(np.clip(threshold, 0.01, 0.5))
    height, width, _ = scan.reduced(factor).shape
    is_lit = (margins > 0) & (x >= -0.5) & (y >= -0.5) & (x <= width - 0.5) & (y <= height - 0.5)
    is_lit[np.cumsum(lengths) - 1] = False  # This parts one chain from the next.
    runs = [run for run in polylines.runs(is_lit) if run.stop - run.start >= SHORTEST_ROWS]
    return [_Piece(rows[run], float(margins[run].sum())) for run in runs]


def _maps(scan: Scan, factor: int) -> Maps:
    """Cells can't part lines that lie as close as they do, so a crowded frame is searched again at twice the size."""
    vetoed = 0 if scan.nets.has_reader else 1  # A reader compares with the laser off more closely than the maps can.
    maps = scan.maps(factor, vetoed)
    if maps.factor == 1:
        return maps
    thin_px = CROWDED_WIDTH_CELLS * maps.stride * maps.reduction
    is_lit = (maps.values[..., LINE] > 0) & (maps.values[..., LOG_WIDTH] < np.log(thin_px))
    lit_nearby = cv2.boxFilter(is_lit.view(np.uint8), -1, (CROWD_CELLS, CROWD_CELLS), normalize=False)
    return scan.maps(factor / 2, vetoed) if lit_nearby.max() > CROWDED_SHARE * CROWD_CELLS**2 else maps


def _probability(evidence: float, even_evidence: float) -> float:
    return float(special.expit(EVIDENCE_SLOPE * np.log(max(evidence, 1e-3) / even_evidence)))


def _line_points(maps: Maps, least_confidence: float) -> LinePoints:
    """In cells."""
    logits = np.where(maps.outside(), -np.inf, maps.values[..., LINE])
    rows, columns = np.nonzero(logits > special.logit(max(least_confidence, 0.01)))
    values = maps.values[rows, columns].astype(float)
    clear = np.flatnonzero(np.hypot(*values[:, DIRECTION].T) > CLEAR_DIRECTION)
    surest = clear[np.argsort(-values[clear, LINE], kind="stable")[:MOST_POINTS]]
    values = values[surest]
    return LinePoints(
        places=np.column_stack([columns[surest], rows[surest]]) + values[:, OFFSET],
        tangents=meaning.tangents(values[:, DIRECTION]),
        widths=np.exp(values[:, LOG_WIDTH].clip(0, np.log(meaning.WIDEST_PX))) / (maps.stride * maps.reduction),
        logits=values[:, LINE],
    )


def _guide(chain: LinePoints, maps: Maps, factor: int) -> _Guide:
    """Rows one step apart along a chain and a little past its ends, in whole tokens."""
    step = float(meaning.step_px(chain.widths.mean() * maps.stride * maps.factor / factor))
    line = enlarged_points(maps.to_frame(chain.places), 1 / factor)
    outward = chain.tangents[[0, -1]]
    outward = outward * np.sign(polylines.dot(outward, line[[0, -1]] - line[[1, -2]]))[:, None]
    first, last = line[[0, -1]] + meaning.OVERRUN_STEPS * step * outward
    knots = np.concatenate([first[None], line, last[None]])
    distance = polylines.arc_length(knots)
    count = TOKEN_ROWS * (int(distance[-1] / step / TOKEN_ROWS) + 1)
    stations = np.arange(count) * (distance[-1] / (count - 1))
    centres = np.column_stack([np.interp(stations, distance, axis) for axis in knots.T])
    centres = smoothing.blurred(centres, meaning.GUIDE_SIGMA)
    logits = np.interp(stations, distance[1:-1], chain.logits, left=-np.inf, right=-np.inf).clip(-10)
    return _Guide(centres, step * polylines.normals(centres), step, logits)


def _in_parts(guide: _Guide) -> Iterator[_Guide]:
    """A chain that is too long for one strip is read in parts that overlap, and joined again afterwards."""
    overlap = 2 * meaning.OVERRUN_STEPS
    for start in range(0, max(1, len(guide.centres) - overlap), STRIP_ROWS[-1] - overlap):
        part = slice(start, start + STRIP_ROWS[-1])
        yield _Guide(guide.centres[part], guide.spans[part], guide.step, guide.chain_logits[part])


def _read(scan: Scan, image: Rgb, guides: Sequence[_Guide]) -> Reading:
    """The reading of all the guides' rows. Every strip is dispatched before any is waited for."""
    readings, row_counts = [], []
    for group in _groups(guides):
        lengths = [len(guide.centres) for guide in group]
        centres, spans = (np.concatenate([guide[field] for guide in group]) for field in range(2))
        room = next(rows for rows in STRIP_ROWS if rows >= len(centres))
        strip = np.zeros((room, len(ACROSS), 3), np.uint8)
        strip[: len(centres)] = strips.cut(image, centres, spans, ACROSS)
        chains = np.full(room // TOKEN_ROWS, NO_CHAIN, np.float32)
        chains[: len(centres) // TOKEN_ROWS] = np.repeat(range(len(group)), np.array(lengths) // TOKEN_ROWS)
        readings.append(scan.nets.read(strip[None, None], chains[None, None], slots=CHAINS_IN_A_STRIP))
        row_counts.append(len(centres))
    return Reading(
        *(
            np.concatenate([np.asarray(part)[0, 0, :count] for part, count in zip(parts, row_counts, strict=True)])
            for parts in zip(*readings, strict=True)
        )
    )


def _groups(guides: Sequence[_Guide]) -> Iterator[list[_Guide]]:
    """As many guides at a time as one strip holds."""
    group: list[_Guide] = []
    rows = 0
    for guide in guides:
        if len(group) == CHAINS_IN_A_STRIP or rows + len(guide.centres) > STRIP_ROWS[-1]:
            yield group
            group, rows = [], 0
        group.append(guide)
        rows += len(guide.centres)
    yield group


def _without_repeats(pieces: Sequence[Polyline], shape: tuple[int, ...]) -> Iterator[Polyline]:
    """Two strips may read the same stretch of line. Each piece keeps what no earlier one has, and its crossings."""
    taken = np.zeros(shape, np.uint8)
    for number, rows in enumerate(pieces, 1):
        pixels = np.rint(rows[:, :2]).astype(np.int32).clip(0, (shape[1] - 1, shape[0] - 1))
        is_new = taken[pixels[:, 1], pixels[:, 0]] == 0
        for run in polylines.runs(~is_new):
            is_new[run] = run.start > 0 and run.stop < len(rows) and run.stop - run.start <= LONGEST_CROSSING_ROWS
        yield from (rows[run] for run in polylines.runs(is_new) if run.stop - run.start >= SHORTEST_ROWS)
        if number < len(pieces):
            thickness = max(2, round(rows[len(rows) // 2, 2] / 2))
            cv2.polylines(taken, [pixels[np.r_[0 : len(rows) : TOKEN_ROWS, -1]]], False, (1,), thickness)


def _smoothed(rows: Polyline) -> Polyline:
    return polylines.resampled(np.column_stack([smoothing.fitted(rows[:, :2], SMOOTHING_STEPS), rows[:, 2:5]]))


def _stripe(line: Polyline, factor: int) -> Stripe:
    """It runs downward, or to the right if it is wider than tall, so that its order is the same in every frame."""
    across, down = line[-1, :2] - line[0, :2]
    if (across if abs(across) >= abs(down) else down) < 0:
        line = line[::-1]
    if factor > 1:
        line = polylines.resampled(
            np.column_stack([enlarged_points(line[:, :2], factor), factor * line[:, 2], line[:, 3:]])
        )
    return Stripe(points=line[:, :2], width_px=line[:, 2], intensity=line[:, 3], confidence=line[:, 4])
