"""A training window's stripes as a fixed number of straight segments, which is the shape that a compiled step needs."""

from collections.abc import Sequence

import cv2
import numpy as np
from jaxtyping import Float

from laser_jax.detect.truth import Truth
from laser_jax.lines import polylines
from laser_jax.synthetic.chance import Rng
from laser_jax.training.sampling import spread

TOLERANCE_PX = 0.05  # Labels with a vertex at every pixel are thinned to those that keep them this close.
FEW_VERTICES = 64  # A label with no more than this is left as it is.
MASK_STRIDE = 4  # Ignored regions are drawn at this fraction of the window's size.
SURROUND_PX = 8  # A segment this far outside a window can still be the nearest to one of its cells.
FAR_AWAY = -1e4  # Where unused segments lie.
# There is room for the segments of this share of windows. In the others, those that don't fit are ignored.
FITTING_SHARE = 0.95
LEFT_OUT_PX = 20  # The width of what is ignored along them.
ROOM_STEP = 16
SURVEYED_FRAMES, SURVEYED_WINDOWS = 500, 8  # How many windows are counted to find that room.

Segments = Float[np.ndarray, "segments 2 2"]


class StripeLabels:
    aimed_share = 0.55

    def __init__(self, truths: Sequence[Truth], side: int) -> None:
        self._truths, self._side = truths, side
        # The segments of all frames lie end to end, so that those of a whole batch are found at once.
        segments, widths = zip(*map(_segments, truths), strict=True)
        self._segments, self._widths = np.concatenate(segments), np.concatenate(widths)
        self._counts = np.array([len(each) for each in widths])
        self._firsts = self._counts.cumsum() - self._counts
        self._distances = np.append(0, np.hypot(*(self._segments[:, 1] - self._segments[:, 0]).T).cumsum())
        self._lows, self._highs = self._segments.min(axis=1).T.copy(), self._segments.max(axis=1).T.copy()

        records, middles = zip(
            *(
                (record, start)
                for record in spread(np.flatnonzero(self._counts).tolist(), SURVEYED_FRAMES)
                for start, _ in spread(segments[record], SURVEYED_WINDOWS)
            ),
            strict=True,
        )
        rows, _ = self._in_windows(np.array(records), np.array(middles) - side / 2)
        self._room = ROOM_STEP * (1 + int(np.quantile(np.bincount(rows), FITTING_SHARE)) // ROOM_STEP)

    def aim(self, rng: Rng, records: np.ndarray, draws: np.ndarray) -> np.ndarray:
        """Every pixel of a frame's stripes is equally likely."""
        choices, shares = rng.random((len(records), 2)).T
        firsts, counts = self._firsts[records], self._counts[records]
        before, after = self._distances[firsts], self._distances[firsts + counts]
        chosen = self._distances.searchsorted(before + choices * (after - before), side="right") - 1
        starts, stops = self._segments[np.minimum(chosen, firsts + counts - 1)].swapaxes(0, 1)
        return (starts + shares[:, None] * (stops - starts)) * (counts > 0)[:, None]

    def cut(self, records: np.ndarray, corners: np.ndarray) -> dict[str, np.ndarray]:
        rows, numbers = self._in_windows(records, corners)
        slots = np.arange(len(rows)) - rows.searchsorted(rows)
        fits = slots < self._room
        segments = np.full((len(records), self._room, 2, 2), FAR_AWAY)
        widths = np.zeros((len(records), self._room))
        segments[rows[fits], slots[fits]] = self._segments[numbers[fits]] - corners[rows[fits], None]
        widths[rows[fits], slots[fits]] = self._widths[numbers[fits]]

        ignored = np.zeros((len(records), *(self._side // MASK_STRIDE,) * 2), np.uint8)
        for mask, record, corner in zip(ignored, records, corners, strict=True):
            for polygon in self._truths[record].ignored:
                cv2.fillPoly(mask, [_in_mask(polygon - corner)], (1,))
        for row in np.unique(rows[~fits]):
            left_out = self._segments[numbers[~fits & (rows == row)]] - corners[row]
            cv2.polylines(ignored[row], list(_in_mask(left_out)), False, (1,), LEFT_OUT_PX // MASK_STRIDE)
        return {"points": segments.reshape(len(records), -1, 2), "width_px": widths, "ignored": ignored}

    def _in_windows(self, records: np.ndarray, corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each segment that touches its frame's window: the window's row in the batch, and the segment's number."""
        counts = self._counts[records]
        rows = np.repeat(np.arange(len(records)), counts)
        numbers = np.arange(len(rows)) + (self._firsts[records] - counts.cumsum() + counts)[rows]
        touches = np.ones(len(rows), bool)
        for lows, highs, starts in zip(self._lows, self._highs, corners[rows].T, strict=True):
            touches &= (highs[numbers] > starts - SURROUND_PX) & (lows[numbers] < starts + self._side + SURROUND_PX)
        return rows[touches], numbers[touches]


def _in_mask(points: np.ndarray) -> np.ndarray:
    return np.floor((points + 0.5) / MASK_STRIDE).astype(np.int32)


def _segments(truth: Truth) -> tuple[Segments, Float[np.ndarray, " segments"]]:
    """The frame's segments and their widths. A width of 0 is unknown."""
    segments, widths = [np.empty((0, 2, 2))], [np.empty(0)]
    for shape in truth.shapes:
        vertices = shape.points
        if len(vertices) > FEW_VERTICES:
            vertices = polylines.simplified(vertices, TOLERANCE_PX)
        segments.append(np.stack([vertices[:-1], vertices[1:]], axis=1))
        widths.append(np.full(len(vertices) - 1, shape.width_px or 0.0))
    return np.concatenate(segments), np.concatenate(widths)
