"""Finding the axes of a bed or of a turntable, from the boards that lay or stood on it."""

import re
from collections.abc import Sequence
from typing import Literal

import numpy as np
from scipy.spatial.transform import Rotation

from laser_jax.measure import rig
from laser_jax.measure.boards import Board
from laser_jax.measure.camera import Camera
from laser_jax.measure.poses import Pose
from laser_jax.measure.rig import Axes, Cloud, Plane
from laser_jax.messages import UserError

BED_NAME = re.compile(r"(.*/)?bed([ _-]?[0-9]*)", re.IGNORECASE)
LEAST_TURN_DEG = 15
MOST_WOBBLE_SHARE = 0.03  # Of the board's diagonal. Boards that miss one axis by more were moved by hand.
TABLE_BAND_SHARE, TABLE_REACH_SHARE = 0.01, 0.6  # Of the distance from the camera to the axis.
LEAST_TABLE_POINTS = 60


def of_bed(bed: Plane, laser: Plane, near: np.ndarray, source: Literal["gauges", "board"]) -> Axes:
    """y runs along the laser's line on the bed, and x to the right or downward in the frame."""
    up = -bed[:3]
    along = np.cross(laser[:3], up) / np.linalg.norm(np.cross(laser[:3], up))
    travel = np.cross(along, up)
    travel *= np.sign(travel[np.abs(travel[:2]).argmax()])
    origin = np.linalg.solve([bed[:3], laser[:3], along], [bed[3], laser[3], along @ near])
    return Axes("bed", source, origin, np.array([travel, np.cross(up, travel), up]))


def of_bed_board(poses: Sequence[Pose], laser: Plane, light: Cloud) -> Axes | None:
    """If there is a pose named `bed`, its board lay flat on it."""
    lying = next((pose for pose in poses if BED_NAME.fullmatch(pose.name)), None)
    return of_bed(lying.plane, laser, light.mean(axis=0), "board") if lying else None


def of_turntable(board: Board, poses: Sequence[Pose], camera: Camera, planes: np.ndarray) -> tuple[Axes, float]:
    """Its axes, with x towards the camera, and its anticlockwise turn in degrees from the first pose to the last."""
    corners = _corners_in_one_order(board, poses)
    centres = corners.mean(axis=1)
    turns = [Rotation.align_vectors(each - each.mean(axis=0), corners[0] - centres[0])[0] for each in corners]
    vectors = np.array([turn.as_rotvec() for turn in turns])
    up = np.linalg.svd(vectors).Vh[0]
    angles = np.unwrap(vectors @ up)
    if np.degrees(np.ptp(angles)) < LEAST_TURN_DEG:
        raise UserError(
            f"The boards turn by only {np.degrees(np.ptp(angles)):.0f}°. Turn the table by 40° or more in all."
        )

    # A point p of the axis stays where it is: R (first centre - p) + p = centre. Of those, take the nearest the camera.
    matrices = Rotation.from_rotvec(angles[:, None] * up).as_matrix()
    point = np.linalg.lstsq(np.vstack([*(np.eye(3) - matrices), up]), np.append(centres - matrices @ centres[0], 0))[0]
    wobble_mm = np.linalg.norm((corners[0] - point) @ matrices.mT + point - corners, axis=2).max()
    if wobble_mm > MOST_WOBBLE_SHARE * np.linalg.norm(board.points[-1]):
        raise UserError(
            f"The boards miss a turn about one axis by {wobble_mm:.1f} mm. With --turntable, stand the board on the "
            "table once, and move only the table."
        )

    board_levels = corners[0] @ up
    level = _table_level(poses, camera, planes, point, up, board_levels)
    # The table is below the board. Unseen, it is taken to be where an upright camera looks down.
    sign = np.sign(board_levels.mean() - level) if level is not None else -np.sign(up[1] + up[2])
    origin = point + up * (sign * (sign * board_levels).min() if level is None else level)
    forward = -point / np.linalg.norm(point)
    directions = np.array([forward, np.cross(sign * up, forward), sign * up])
    turn_deg = round(float(sign * np.degrees(angles[-1])), 2)
    return Axes("turntable", "guess" if level is None else "line", origin, directions), turn_deg


def _corners_in_one_order(board: Board, poses: Sequence[Pose]) -> np.ndarray:
    """A finder may number a board from any corner, so each pose takes the order that is nearest to the one before."""
    grid = np.arange(len(board.points)).reshape(board.counts[::-1])
    grids = [grid, grid.T] if board.counts[0] == board.counts[1] else [grid]
    orders = [each[::down, ::across].ravel() for each in grids for down in (1, -1) for across in (1, -1)]
    found = [poses[0].in_camera(board.points)]
    for pose in poses[1:]:
        points = pose.in_camera(board.points)
        found.append(min((points[order] for order in orders), key=lambda each: np.square(each - found[-1]).sum()))
    return np.array(found)


def _table_level(
    poses: Sequence[Pose],
    camera: Camera,
    planes: np.ndarray,
    point: np.ndarray,
    up: np.ndarray,
    board_levels: np.ndarray,
) -> float | None:
    """The place along the axis where much laser light lies level, off the end of the board."""
    light = np.concatenate(
        [
            rig.on_plane(camera.rays(camera.straightened(photo.points)), planes[laser - 1])
            for pose in poses
            for laser, photo in pose.lasers.items()
        ]
    )
    levels, distance = light @ up, np.linalg.norm(point)
    is_near = np.linalg.norm(np.cross(light - point, up), axis=1) < TABLE_REACH_SHARE * distance
    levels = np.sort(levels[is_near & ((levels < board_levels.min()) | (levels > board_levels.max()))])
    if len(levels) < LEAST_TABLE_POINTS:
        return None
    stops = levels.searchsorted(levels + TABLE_BAND_SHARE * distance)
    counts = stops - np.arange(len(levels))
    start = int(counts.argmax())
    in_a_band_of_the_board = sum(len(photo.used) for pose in poses for photo in pose.lasers.values())
    in_a_band_of_the_board *= TABLE_BAND_SHARE * distance / np.ptp(board_levels)
    if counts[start] < max(LEAST_TABLE_POINTS, 3 * in_a_band_of_the_board):
        return None
    return float(np.median(levels[start : stops[start]]))
