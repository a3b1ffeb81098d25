"""From poses of a board to a rig, with an honest account of how good it is."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from laser_jax.lines.fitting import rms
from laser_jax.measure import adjustment, axes, rig
from laser_jax.measure.boards import Board
from laser_jax.measure.camera import Camera
from laser_jax.measure.poses import Photo, Pose
from laser_jax.measure.rig import Cloud, Plane, Rig
from laser_jax.messages import UserError, say

LEAST_POSES = 3  # Two lines fix a plane, and a third tests it.
# A pose is left out if its marks or its line miss by this many times the usual, and by more than so many pixels.
OUTLIER_RATIO, OUTLIER_MARKS_PX, OUTLIER_LINE_PX = 4.0, 1.5, 5.0
MOST_OUTLIER_SHARE = 1 / 3  # Of a laser's lines.
MOST_REPROJECTION_SHARE = 0.002  # Of the frame's diagonal.
DOUBT_DEVIATIONS = 3  # A bent board makes its marks err together, so the standard error flatters.
MOST_FOCAL_DOUBT = 0.05
# Lines that lie closer together than this in the frame leave their plane free to turn about them.
LEAST_SPREAD_PX = 2.0
LEAST_FLATNESS = 10  # They spread this many times as far within their plane as out of it.


class Light(NamedTuple):
    """A laser's line on one board."""

    photo: Photo
    rays: Cloud
    board: Plane

    @property
    def points(self) -> Cloud:
        return rig.on_plane(self.rays, self.board)


def calibrate(
    board: Board, poses: Sequence[Pose], size: tuple[int, int], known: Camera | None, on_turntable: bool
) -> tuple[Rig, dict[str, float]]:
    """The rig, and further figures to tell. Each pose and photo that is left out is told why."""
    if len(poses) < LEAST_POSES:
        raise UserError(
            f"There are only {len(poses)} poses, and it takes {LEAST_POSES}. Take more photos. Those named NAME_off, "
            "NAME_laser1 and NAME_laser2 are one pose."
        )
    camera, focal_doubt, used = _camera(board, [pose for pose in poses if pose.marks], size, known)
    lasers = range(1, max((laser for pose in poses for laser in pose.lasers), default=1) + 1)
    _find_light(board, used, camera)
    first_planes = np.array([_agreed_plane(_lights(used, laser, camera), laser, camera) for laser in lasers])
    _choose_centres(board, used, lasers, camera)
    camera, planes = adjustment.adjusted(board, used, camera, first_planes, keep_camera=known is not None)

    # For the errors, each board is placed by its own marks again. Or its line would have pulled it into agreement.
    reprojection_px = rms([pose.place(board, camera) for pose in used])
    lights = [_lights(used, laser, camera) for laser in lasers]
    points = [np.concatenate([light.points for light in each]) for each in lights]
    depths = np.concatenate(points)[:, 2]
    errors: dict[str, float | None] = {
        "reprojection_px": round(reprojection_px, 4),
        "held_out_mm": round(_held_out_mm(lights), 4),
        "mm_per_px": round(max(rig.mm_per_px(camera, *pair) for pair in zip(planes, points, strict=True)), 5),
        "focal_doubt": None if known else round(focal_doubt, 4),
    }
    figures: dict[str, float] = {"boards": len(used)}
    own_axes: rig.Axes | None
    if on_turntable:
        own_axes, figures["turn_deg"] = axes.of_turntable(board, used, camera, planes)
    else:
        own_axes = axes.of_bed_board(used, planes[0], np.concatenate(points))
    return Rig(
        size, camera, planes, errors, (round(float(depths.min()), 1), round(float(depths.max()), 1)), own_axes
    ), figures


def _camera(
    board: Board, poses: list[Pose], size: tuple[int, int], known: Camera | None
) -> tuple[Camera, float, list[Pose]]:
    """By the marks alone. Also the doubt in its focal length, and the poses that fit it."""
    while True:
        if len(poses) < LEAST_POSES:
            raise UserError(
                f"Only {len(poses)} of the poses show {board}, and it takes {LEAST_POSES}. Check --pattern, "
                "that --board counts no outer squares, and that the whole board is sharp and in view."
            )
        camera, focal_doubt = (known, 0.0) if known else _intrinsics(board, poses, size)
        misses = np.array([pose.place(board, camera) for pose in poses])
        if misses.max() <= max(OUTLIER_MARKS_PX, OUTLIER_RATIO * np.median(misses)):
            break
        poses.pop(misses.argmax()).why_left_out = f"its marks miss a flat board by {misses.max():.1f} px"
    if rms(misses) > MOST_REPROJECTION_SHARE * np.hypot(*size):
        raise UserError(
            f"The boards miss this camera by {rms(misses):.1f} px. Check {'--camera, ' if known else ''}--square_mm, "
            "that the board is flat, and that neither focus nor zoom changed between the photos."
        )
    advice = (
        f"These poses leave the focal length in doubt by {min(focal_doubt, 1):.1%}, and every depth with it. Add "
        "photos with the board tilted by 30° or more to the left, the right, up and down, or give --camera."
    )
    if not focal_doubt <= MOST_FOCAL_DOUBT:
        raise UserError(advice)
    if focal_doubt > rig.TOLD_FOCAL_DOUBT:
        say(advice)
    return camera, focal_doubt, poses


def _find_light(board: Board, poses: Sequence[Pose], camera: Camera) -> None:
    for pose in poses:
        for photo in pose.lasers.values():
            photo.used = pose.light_on_board(photo.points, board, camera)
            if not len(photo.used):
                photo.why_left_out = "no laser line lies on the board" if photo.stripes else "no laser line was found"


def _choose_centres(board: Board, poses: Sequence[Pose], lasers: Sequence[int], camera: Camera) -> None:
    """The traced centres, or those by colour if they agree better on each laser's plane.

    Straightness would not tell, as print beside a line can pull its trace aside all along it.
    """

    def error_mm() -> float:
        return _held_out_mm([_lights(poses, laser, camera) for laser in lasers])

    lit = [(pose, photo) for pose in poses for photo in pose.lasers.values() if not photo.why_left_out]
    traced, traced_mm = [photo.used for _, photo in lit], error_mm()
    for pose, photo in lit:
        photo.used = pose.light_on_board(photo.by_colour, board, camera)
    if not (all(len(photo.used) for _, photo in lit) and error_mm() < traced_mm):
        for (_, photo), pixels in zip(lit, traced, strict=True):
            photo.used = pixels


def _intrinsics(board: Board, poses: Sequence[Pose], size: tuple[int, int]) -> tuple[Camera, float]:
    """Zhang's method (2000), and the doubt in its focal length as a share of that length."""
    marks = [pose.marks for pose in poses if pose.marks]
    points = [board.points[each.numbers].astype(np.float32) for each in marks]
    pixels = [each.pixels.astype(np.float32) for each in marks]
    try:
        _, matrix, distortion, _, _, deviations, *_ = cv2.calibrateCameraExtended(
            points, pixels, size, np.eye(3), np.zeros(5), flags=cv2.CALIB_FIX_K3
        )
        return Camera(matrix, distortion.ravel()), DOUBT_DEVIATIONS * float(deviations.ravel()[0] / matrix[0, 0])
    except (cv2.error, ValueError):
        raise UserError("These poses fix no camera. Tilt the board another way for each photo.") from None


def _lights(poses: Sequence[Pose], laser: int, camera: Camera) -> list[Light]:
    lit: Mapping[int, Photo] = {n: pose.lasers[laser] for n, pose in enumerate(poses) if laser in pose.lasers}
    return [
        Light(photo, camera.rays(camera.straightened(photo.used)), poses[number].plane)
        for number, photo in lit.items()
        if not photo.why_left_out
    ]


def _agreed_plane(lights: list[Light], laser: int, camera: Camera) -> Plane:
    """The plane of the lines that agree. One on the table beside a board does not."""
    if len(lights) < LEAST_POSES:
        raise UserError(
            f"Laser {laser} lies on only {len(lights)} of the boards, and it takes {LEAST_POSES}. Photograph the board "
            "with the line across its pattern, at several distances."
        )
    lights = _without_outliers(lights, camera)
    plane, points = _plane(lights), np.concatenate([light.points for light in lights])
    spreads_mm = np.linalg.svd(points - points.mean(axis=0), compute_uv=False) / np.sqrt(len(points))
    least_spread_mm = LEAST_SPREAD_PX * rig.mm_per_px(camera, plane, points)
    if spreads_mm[1] >= max(least_spread_mm, LEAST_FLATNESS * spreads_mm[2]):
        return plane
    if max(_miss_px(light, plane, camera) for light in lights) > OUTLIER_LINE_PX:
        raise UserError(
            f"The lines of laser {laser} do not lie in one plane. Check that each photo shows the line on the board, "
            "that none was saved upside down, and that the laser has not moved against the camera."
        )
    raise UserError(
        f"The lines of laser {laser} lie too close together to fix its plane. Photograph the board nearer to the "
        "camera and further from it, over all the depth that you will measure."
    )


def _without_outliers(lights: list[Light], camera: Camera) -> list[Light]:
    """The worst are set aside one by one, as two may hide each other. All are left out, up to the last that stands out.

    That is the way of Rosner's test (1983).
    """
    kept, rest, suspects = lights, list(lights), []
    for _ in range(min(len(lights) - LEAST_POSES, int(MOST_OUTLIER_SHARE * len(lights)))):
        planes = [_plane(rest[:number] + rest[number + 1 :]) for number in range(len(rest))]
        misses = np.array([[_miss_px(light, plane, camera) for light in rest] for plane in planes])
        of_others = np.sqrt((np.square(misses).sum(axis=1) - misses.diagonal() ** 2) / (len(rest) - 1))
        worst = int(of_others.argmin())
        suspects.append(rest.pop(worst))
        if misses[worst, worst] > max(OUTLIER_LINE_PX, 2 * OUTLIER_RATIO * of_others[worst]):
            kept = list(rest)
            for light in suspects:
                miss_px = _miss_px(light, planes[worst], camera)
                light.photo.why_left_out = f"its line is {miss_px:.0f} px off the plane of the others"
    return kept


def _miss_px(light: Light, plane: Plane, camera: Camera) -> float:
    pixels = (light.rays @ camera.matrix.T)[:, :2]
    return float(np.median(np.abs(rig.distances(rig.line_in_frame(camera, plane, light.board), pixels))))


def _plane(lights: Sequence[Light]) -> Plane:
    """A plane n / d gives each ray the inverse depth n·ray / d, which is linear, and errs in proportion to pixels."""
    rays, points = (
        np.concatenate(each) for each in zip(*((light.rays, light.points) for light in lights), strict=True)
    )
    return rig.normalised(np.append(np.linalg.lstsq(rays, 1 / points[:, 2])[0], 1))


def _held_out_mm(by_laser: Sequence[Sequence[Light]]) -> float:
    """The RMS distance from each board of its own light, as the plane of the other boards places that light."""
    misses = []
    for lights in by_laser:
        for light in lights:
            points = rig.on_plane(light.rays, _plane([other for other in lights if other is not light]))
            misses.append(np.nan_to_num(points) @ light.board[:3] - light.board[3])
    return rms(np.concatenate(misses))
