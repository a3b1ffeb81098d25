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
        self._segments, self._widths = zip(*map(_segments, truths), strict=True)
        counts = [
            len(self._in_window(record, start - side / 2))
            for record in spread([index for index, truth in enumerate(truths) if truth.present], SURVEYED_FRAMES)
            for start, _ in spread(self._segments[record], SURVEYED_WINDOWS)
        ]
        self._room = ROOM_STEP * (1 + int(np.quantile(counts, FITTING_SHARE)) // ROOM_STEP)

    def aim(self, rng: Rng, records: np.ndarray, draws: np.ndarray) -> np.ndarray:
        """Every pixel of a frame's stripes is equally likely."""
        places = np.zeros((len(records), 2))
        for place, record, (choice, share) in zip(places, records, rng.random((len(records), 2)), strict=True):
            if len(segments := self._segments[record]):
                distances = np.hypot(*(segments[:, 1] - segments[:, 0]).T).cumsum()
                start, stop = segments[distances.searchsorted(choice * distances[-1])]
                place[:] = start + share * (stop - start)
        return places

    def cut(self, records: np.ndarray, corners: np.ndarray) -> dict[str, np.ndarray]:
        segments = np.full((len(records), self._room, 2, 2), FAR_AWAY)
        widths = np.zeros((len(records), self._room))
        ignored = []
        for row, (record, corner) in enumerate(zip(records, corners, strict=True)):
            shown, left_out = np.split(self._in_window(record, corner), [self._room])
            segments[row, : len(shown)] = self._segments[record][shown] - corner
            widths[row, : len(shown)] = self._widths[record][shown]
            ignored.append(self._ignored(record, corner, left_out))
        return {"points": segments.reshape(len(records), -1, 2), "width_px": widths, "ignored": np.stack(ignored)}

    def _in_window(self, record: int, corner: np.ndarray) -> np.ndarray:
        segments = self._segments[record] - corner
        touches = (segments.max(axis=1) > -SURROUND_PX) & (segments.min(axis=1) < self._side + SURROUND_PX)
        return np.flatnonzero(touches.all(axis=1))

    def _ignored(self, record: int, corner: np.ndarray, left_out: np.ndarray) -> np.ndarray:
        def in_mask(points: np.ndarray) -> np.ndarray:
            return np.floor((points - corner + 0.5) / MASK_STRIDE).astype(np.int32)

        mask = np.zeros((self._side // MASK_STRIDE,) * 2, np.uint8)
        for polygon in self._truths[record].ignored:
            cv2.fillPoly(mask, [in_mask(polygon)], (1,))
        return cv2.polylines(
            mask, list(in_mask(self._segments[record][left_out])), False, (1,), LEFT_OUT_PX // MASK_STRIDE
        )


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
