"""Finding a calibration board in a photo, even where a laser's line crosses it."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float, Int
from scipy.spatial import KDTree

from laser_jax.detect.detection import Stripe
from laser_jax.lines.polylines import Points
from laser_jax.media.images import Rgb

LEAST_SIDE, MOST_SIDE, LEAST_MARKS = 3, 60, 8
ERASED_WIDTHS = (2, 3.5)  # A saturated line hides more than its own width.
SPOILT_WIDTHS, SPOILT_PX = 1, 4  # A mark this near a line is pulled aside by it.
MOST_BEND = 0.5  # Of a square. Marks that stray further from a flat grid were numbered wrongly.
ARUCO_DICTIONARIES = ("4X4_1000", "5X5_1000", "6X6_1000", "7X7_1000", "ARUCO_ORIGINAL", "APRILTAG_36h11")
MARKER_SHARE = 0.72  # Of a square's side. It only guides the search for corners.


class Marks(NamedTuple):
    """The corners or circles that were found. They are numbered row by row."""

    numbers: Int[np.ndarray, " marks"]
    pixels: Points


@dataclasses.dataclass(frozen=True)
class Board:
    pattern: str
    counts: tuple[int, int]  # Of inner corners or circles, along a row and down a column.
    pitch_mm: tuple[float, float]

    @property
    def points(self) -> Float[np.ndarray, "marks 3"]:
        rows, columns = np.divmod(np.arange(self.counts[0] * self.counts[1]), self.counts[0])
        return np.column_stack([columns * self.pitch_mm[0], rows * self.pitch_mm[1], np.zeros(len(rows))])

    def __str__(self) -> str:
        across, down = self.counts
        if self.pattern == "circles":
            return f"a grid of {across}×{down} circles"
        kind = "chessboard" if self.pattern == "chess" else "ChArUco board"
        return f"a {kind} with {across}×{down} inner corners, which is {across + 1}×{down + 1} squares"


def find(board: Board, photo: Rgb, stripes: Sequence[Stripe] = ()) -> Marks | None:
    """The marks, less those that the laser spoils."""
    for picture, corner in _pictures(photo, stripes):
        for marks in FINDERS[board.pattern](picture, board.counts):
            if _is_a_grid(board, marks):
                return _clear_of(stripes, Marks(marks.numbers, marks.pixels + corner))
    return None


def _pictures(photo: Rgb, stripes: Sequence[Stripe]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Grey pictures to try, each with the place of its corner: the whole photo, and then with each line erased."""
    grey = cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY)
    yield grey, np.zeros(2)
    if not stripes:
        return
    # A finder sets its thresholds by the whole picture, and does better on the surroundings of one line.
    for widths, near in itertools.product(ERASED_WIDTHS, [None, *stripes[:3]]):
        side = round(widths * np.median((near or stripes[0]).width_px)) | 1
        reach = max(np.ptp(near.points, axis=0)) if near else 0
        left, top = (near.points.min(axis=0) - reach).clip(0).astype(int) if near else (0, 0)
        right, bottom = (near.points.max(axis=0) + reach).astype(int) if near else grey.shape[::-1]
        darkest = photo[top:bottom, left:right].min(axis=2)  # A coloured laser shows least in this.
        yield cv2.morphologyEx(darkest, cv2.MORPH_OPEN, _bar_across(near or stripes[0], side)), np.array([left, top])


def _bar_across(stripe: Stripe, side: int) -> np.ndarray:
    """An opening with this removes bright lines that run along the stripe, and keeps the squares."""
    across, down = np.ptp(stripe.points, axis=0)
    return np.ones((side, 1) if across > down else (1, side), np.uint8)


def _chess(grey: np.ndarray, counts: tuple[int, int]) -> Iterator[Marks]:
    """Each of OpenCV's two finders gets boards that the other misses."""
    numbers = np.arange(counts[0] * counts[1])
    for flags in (
        cv2.CALIB_CB_ACCURACY,
        cv2.CALIB_CB_ACCURACY | cv2.CALIB_CB_NORMALIZE_IMAGE | cv2.CALIB_CB_EXHAUSTIVE,
    ):
        # Without LARGER, it takes a part of a larger board for the whole, and says nothing.
        is_found, corners, meta = cv2.findChessboardCornersSBWithMeta(grey, counts, flags | cv2.CALIB_CB_LARGER)
        if is_found and meta.shape == counts[::-1]:
            yield Marks(numbers, corners.reshape(-1, 2).astype(float))
        elif is_found and meta.shape == counts:
            yield Marks(numbers, corners.reshape(*counts, 2)[::-1].swapaxes(0, 1).reshape(-1, 2).astype(float))
    flags = cv2.CALIB_CB_ADAPTIVE_THRESH | cv2.CALIB_CB_NORMALIZE_IMAGE | cv2.CALIB_CB_FAST_CHECK
    is_found, corners = cv2.findChessboardCorners(grey, counts, flags=flags)
    if is_found:
        rough = corners.reshape(-1, 2)
        radius = int(np.clip(KDTree(rough).query(rough, k=2)[0][:, 1].min() / 3, 2, 15))
        until = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 40, 0.001
        yield Marks(
            numbers, cv2.cornerSubPix(grey, corners, (radius, radius), (-1, -1), until).reshape(-1, 2).astype(float)
        )


def _circles(grey: np.ndarray, counts: tuple[int, int]) -> Iterator[Marks]:
    settings = cv2.SimpleBlobDetector.Params()
    settings.maxArea = grey.size / (counts[0] * counts[1])
    blobs = cv2.SimpleBlobDetector.create(settings)
    for picture, clustering in itertools.product((grey, 255 - grey), (0, cv2.CALIB_CB_CLUSTERING)):
        is_found, centres = cv2.findCirclesGrid(
            picture, counts, flags=cv2.CALIB_CB_SYMMETRIC_GRID | clustering, blobDetector=blobs
        )
        if is_found:
            yield Marks(np.arange(len(centres)), centres.reshape(-1, 2).astype(float))


def _charuco(grey: np.ndarray, counts: tuple[int, int]) -> Iterator[Marks]:
    """Every usual dictionary is tried, in both of OpenCV's layouts. The one that shows most comes first."""
    found = []
    for name, is_legacy in itertools.product(ARUCO_DICTIONARIES, (False, True)):
        dictionary = cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, f"DICT_{name}"))
        if (counts[0] + 1) * (counts[1] + 1) // 2 <= len(dictionary.bytesList):
            layout = cv2.aruco.CharucoBoard((counts[0] + 1, counts[1] + 1), 1, MARKER_SHARE, dictionary)
            layout.setLegacyPattern(is_legacy)
            corners, numbers, _, _ = cv2.aruco.CharucoDetector(layout).detectBoard(grey)
            if numbers is not None:
                found.append(Marks(numbers.ravel(), corners.reshape(-1, 2).astype(float)))
    yield from sorted(found, key=lambda marks: -len(marks.numbers))


def _is_a_grid(board: Board, marks: Marks) -> bool:
    places = np.column_stack(np.divmod(marks.numbers, board.counts[0])).astype(float)
    if len(places) < LEAST_MARKS or min(len(np.unique(axis)) for axis in places.T) < LEAST_SIDE:
        return False
    to_grid, _ = cv2.findHomography(marks.pixels, places)
    return (
        to_grid is not None
        and np.abs(cv2.perspectiveTransform(marks.pixels[None], to_grid)[0] - places).max() < MOST_BEND
    )


def _clear_of(stripes: Sequence[Stripe], marks: Marks) -> Marks:
    is_clear = np.ones(len(marks.numbers), bool)
    for stripe in stripes:
        is_clear &= (
            KDTree(stripe.points).query(marks.pixels)[0] > SPOILT_WIDTHS * np.median(stripe.width_px) + SPOILT_PX
        )
    return Marks(marks.numbers[is_clear], marks.pixels[is_clear]) if is_clear.sum() >= LEAST_MARKS else marks


FINDERS: dict[str, Callable[[np.ndarray, tuple[int, int]], Iterator[Marks]]] = {
    "chess": _chess,
    "circles": _circles,
    "charuco": _charuco,
}
