"""From the backbone's maps to stripes: link its points into chains, read a strip along each, and keep what is laser."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage, special

from laser_jax.detect.detection import Stripe
from laser_jax.detect.model.readers import TOKEN_ROWS
from laser_jax.detect.model.scanning import LOOKALIKE_PENALTY, Maps, Scan, enlarged_points
from laser_jax.detect.targets.stripe import guides, linking
from laser_jax.detect.targets.stripe.linking import LinePoints
from laser_jax.detect.targets.stripe.maps import DIRECTION, LINE, LOG_WIDTH, OFFSET, WIDEST_PX, tangents, verdict
from laser_jax.lines import joining, polylines, smoothing, strips
from laser_jax.lines.polylines import Points, Polyline
from laser_jax.media.images import Rgb

LINKED_SHARE = 0.4  # Points join a chain down to this share of the threshold, so a faint stretch does not break it.
CHAIN_ODDS = 20.0  # A chain is read if its points' odds add up to this many times the threshold.
CLEAR_DIRECTION = 0.4  # Where lines cross, the net's direction shrinks below this length, and the point is no use.
MOST_POINTS = 100_000  # No scanner lights more. It bounds the time that a badly trained net can take.
SURE_LOGIT = 1.0  # Only cells above this have a say in the size at which a frame is searched.
VERY_WIDE_PX = 40  # Across a wider line, the cells disagree about where its centre lies.
# A frame is crowded if thin lines light this share of the cells in some square. One line lights a band of 1.5 cells.
CROWDED_SHARE, CROWD_CELLS, CROWDED_WIDTH_CELLS = 0.5, 13, 1.5

# A piece's evidence is the sum of its rows' logits. Neighbouring rows say much the same, so it runs far above log-odds.
PIECE_EVIDENCE = 40.0  # A piece with this much is as likely a laser as not, in a frame that has one.
FRAME_EVIDENCE = 360.0  # And so is a frame whose best piece has this much.
LONE_BACKBONE_WEIGHT = 2.4  # One net's logits are smaller than the sum of two nets', by about this factor.
EVIDENCE_SLOPE = 4.0  # The log-odds that the evidence gains as it grows e-fold.
NOTCH_SHARE, NOTCH_ROWS = 0.15, 11
SHORTEST_ROWS = 4
LONGEST_CROSSING_ROWS = 10
# A centre that moves this far in one row, and by its own width, has left one stripe for another.
LEAST_JUMP_STEPS = 4.0
LOOKALIKE_LOGIT = -2.0  # Without the laser, a row above this shows something that only looks like one.

# Speckle shifts the centre alike over some 4 px, or a quarter of a wide line's width. Multiples of that are tried.
SPECKLE_PX, SPECKLE_WIDTHS, SMOOTHINGS = 4.0, 0.25, np.array([1, 1.5, 2.25, 3.25, 5])
FLANK_WIDTHS = 1.25  # A Gaussian line has faded by this many of its widths from its centre.
SEAM = joining.Seam(
    gap=3, overlap=5, sidestep=1.5, turn_deg=40, heading=8, sidestep_per_gap=0.1, crossing=LONGEST_CROSSING_ROWS
)


class _Piece(NamedTuple):
    rows: Polyline  # The columns are x, y, width and confidence.
    evidence: float


def trace(scan: Scan, factor: int, threshold: float) -> tuple[list[Stripe], float]:
    """The stripes of the frame reduced by `factor`, longest first, and the probability that it has any."""
    pieces = pieces_of(scan, factor, threshold)
    confidence = _probability(max((piece.evidence for piece in pieces), default=0), FRAME_EVIDENCE)
    if confidence <= threshold:
        return [], confidence
    kept = [piece for piece in pieces if _probability(piece.evidence, PIECE_EVIDENCE) > threshold]
    surest_first = [piece.rows for piece in sorted(kept, key=lambda piece: -piece.evidence)]
    taken = np.zeros(scan.reduced(factor).shape[:2], np.uint8)
    distinct = _without_repeats(surest_first, taken)
    lines = joining.joined([line for rows in distinct if len(line := _smoothed(rows)) > 1], SEAM, taken)
    return [_stripe(line, scan, factor) for line in sorted(lines, key=len, reverse=True)], confidence


def pieces_of(scan: Scan, factor: int, threshold: float) -> list[_Piece]:
    """Every stretch that might be laser. A model with no second stage has the verdict from its backbone alone."""
    maps = _searched(scan, factor)
    chains = linking.chains(_line_points(maps, LINKED_SHARE * threshold), CHAIN_ODDS * threshold)
    if not len(chains.lengths):
        return []
    places = enlarged_points(maps.to_frame(chains.points.places), 1 / factor)
    laid = guides.along(chains, places, cell_px=maps.stride * maps.factor / factor)
    reading = guides.read(scan, factor, laid)
    logits = verdict(reading.logit, laid.chain_logits) if scan.nets.has_reader else laid.chain_logits
    if scan.nets.has_reader and scan.laser_off:
        lookalike = guides.read(scan.laser_off, factor, laid).logit - LOOKALIKE_LOGIT
        logits -= LOOKALIKE_PENALTY * lookalike.clip(0)

    x, y = (laid.centres[:, axis] + reading.offset * laid.spans[:, axis] for axis in (0, 1))
    rows = np.column_stack([x, y, reading.width * laid.steps, special.expit(logits)])
    margins = logits - special.logit(np.clip(threshold, 0.01, 0.5))
    height, width, _ = scan.reduced(factor).shape
    is_lit = (margins > 0) & (x >= -0.5) & (y >= -0.5) & (x <= width - 0.5) & (y <= height - 0.5)
    is_lit[:-1] &= laid.chains[:-1] == laid.chains[1:]  # This parts one chain from the next.
    is_lit[:-1] &= np.abs(np.diff(reading.offset)) < np.maximum(LEAST_JUMP_STEPS, reading.width[1:])
    if not scan.nets.has_reader:  # A gap of a few pixels is too fine for the cells, and shows as a dark notch.
        light = _intensity(scan.reduced(factor), rows[:, :2], laid.spans / laid.steps[:, None], rows[:, 2])
        is_lit &= light >= NOTCH_SHARE * ndimage.grey_closing(light, size=NOTCH_ROWS)
    runs = [run for run in polylines.runs(is_lit) if run.stop - run.start >= SHORTEST_ROWS]
    weight = 1 if scan.nets.has_reader else LONE_BACKBONE_WEIGHT
    return [_Piece(rows[run], weight * float(margins[run].sum())) for run in runs]


def _searched(scan: Scan, factor: int) -> Maps:
    """A frame is searched again at a quarter of the size if its lines are very wide, and at twice it if they crowd."""
    logit_count = 0 if scan.nets.has_reader else 1  # To veto with the laser off. A reader does that more closely.
    maps = scan.maps(factor, logit_count)
    rows, columns = _cells_above(maps, SURE_LOGIT)
    log_widths = maps.values[rows, columns, LOG_WIDTH]
    if np.count_nonzero(log_widths > np.log(VERY_WIDE_PX)) > len(log_widths) / 2:
        coarser = scan.maps(4 * factor, logit_count)  # A net that has learnt only such lines may see none in it.
        return coarser if coarser.values[..., LINE].max() > SURE_LOGIT else maps
    if maps.factor == 1:
        return maps
    is_thin = np.zeros(maps.values.shape[:2], np.uint8)
    is_thin[rows, columns] = log_widths < np.log(CROWDED_WIDTH_CELLS * maps.stride * maps.reduction)
    thin_nearby = cv2.boxFilter(is_thin, -1, (CROWD_CELLS, CROWD_CELLS), normalize=False)
    return scan.maps(factor / 2, logit_count) if thin_nearby.max() > CROWDED_SHARE * CROWD_CELLS**2 else maps


def _cells_above(maps: Maps, logit: float) -> tuple[np.ndarray, np.ndarray]:
    """Their rows and columns. This is several times quicker than `np.nonzero`."""
    return np.divmod(np.flatnonzero(maps.values[..., LINE] > logit), maps.values.shape[1])


def _probability(evidence: float, even_evidence: float) -> float:
    return float(special.expit(EVIDENCE_SLOPE * np.log(max(evidence, 1e-3) / even_evidence)))


def _line_points(maps: Maps, least_confidence: float) -> LinePoints:
    """In cells."""
    rows, columns = _cells_above(maps, float(special.logit(max(least_confidence, 0.01))))
    values = maps.values[rows, columns].astype(float)
    clear = np.flatnonzero((np.hypot(*values[:, DIRECTION].T) > CLEAR_DIRECTION) & ~maps.outside()[rows, columns])
    surest = clear[np.argsort(-values[clear, LINE], kind="stable")[:MOST_POINTS]]
    values = values[surest]
    return LinePoints(
        places=np.column_stack([columns[surest], rows[surest]]) + values[:, OFFSET],
        tangents=tangents(values[:, DIRECTION]),
        widths=np.exp(values[:, LOG_WIDTH].clip(0, np.log(WIDEST_PX))) / (maps.stride * maps.reduction),
        logits=values[:, LINE],
    )


def _without_repeats(pieces: Sequence[Polyline], taken: np.ndarray) -> Iterator[Polyline]:
    """Two strips may read the same stretch of line. Each piece keeps what no earlier one has, and its crossings.

    The pieces are drawn on the image `taken` as they go.
    """
    for number, rows in enumerate(pieces, 1):
        pixels = np.rint(rows[:, :2]).clip(0, np.subtract(taken.shape[::-1], 1)).astype(np.int32)
        is_new = taken[pixels[:, 1], pixels[:, 0]] == 0
        for run in polylines.runs(~is_new):
            is_new[run] = run.start > 0 and run.stop < len(rows) and run.stop - run.start <= LONGEST_CROSSING_ROWS
        yield from (rows[run] for run in polylines.runs(is_new) if run.stop - run.start >= SHORTEST_ROWS)
        if number < len(pieces):
            thickness = max(2, round(rows[len(rows) // 2, 2] / 2))
            cv2.polylines(taken, [pixels[np.r_[0 : len(rows) : TOKEN_ROWS, -1]]], False, (1,), thickness)


def _smoothed(rows: Polyline) -> Polyline:
    row_px = max(1.0, polylines.length(rows) / len(rows))
    speckle_rows = round(max(SPECKLE_PX, SPECKLE_WIDTHS * rows[:, 2].mean()) / row_px * 2) / 2
    centres = smoothing.fitted(rows[:, :2], max(1.0, speckle_rows) * SMOOTHINGS)
    return polylines.resampled(np.column_stack([centres, rows[:, 2:]]))


def _stripe(line: Polyline, scan: Scan, factor: int) -> Stripe:
    """It runs downward, or to the right if it is wider than tall, so that its order is the same in every frame."""
    across, down = line[-1, :2] - line[0, :2]
    if (across if abs(across) >= abs(down) else down) < 0:
        line = line[::-1]
    if factor > 1:
        points = enlarged_points(line[:, :2], factor)
        line = polylines.resampled(np.column_stack([points, factor * line[:, 2], line[:, 3]]))
    points, width_px = line[:, :2], line[:, 2]
    return Stripe(points, width_px, _intensity(scan.pixels, points, polylines.normals(points), width_px), line[:, 3])


def _intensity(pixels: Rgb, points: Points, normals: Points, width_px: np.ndarray) -> np.ndarray:
    """How far the brightest channel stands above the line's two flanks."""
    to_flanks = normals * (FLANK_WIDTHS * width_px + 2)[:, None]
    one, top, other = strips.cut(pixels, points, to_flanks, np.arange(-1, 2)).transpose(1, 2, 0).astype(np.float32)
    return (top - (one + other) / 2).max(axis=0).clip(0)
