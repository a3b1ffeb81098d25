"""Fitting the camera, the boards' poses and the lasers' planes together: a bundle adjustment, with JAX's derivatives.

    loss = Σ_marks ρ(projected - seen) + Σ_light ρ(its distance from the line that its plane draws on its board)

Both are in pixels, and ρ is the soft L1 loss. A laser's plane is fitted as n / d, in which that line is linear.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float
from scipy import optimize

from laser_jax.measure import rig
from laser_jax.measure.boards import Board
from laser_jax.measure.camera import Camera
from laser_jax.measure.poses import Pose

ROBUST_PX = 0.5
# A line errs as a whole: in its place, its slope and its bow. As more points than that, it would bend the lens to fit.
KNOTS = 3
UNDISTORTION_ROUNDS = 12
LENS_SPREADS = np.array([1, 1, 0.01, 0.01])  # About how far k1, k2, p1 and p2 of any lens are from 0.


class Unknowns(NamedTuple):
    intrinsics: Any  # fx, fy, cx, cy, k1, k2, p1 and p2, or nothing where the camera is known.
    placements: Any  # Poses × 6.
    planes: Any  # Lasers × 3.


def adjusted(
    board: Board, poses: Sequence[Pose], camera: Camera, planes: np.ndarray, keep_camera: bool
) -> tuple[Camera, np.ndarray]:
    def seen(pixels: np.ndarray) -> np.ndarray:
        """A known camera may have a richer model of its lens, so that is undone first."""
        return camera.straightened(pixels) if keep_camera else pixels

    marks = [
        (number, board.points[pose.marks.numbers], seen(pose.marks.pixels))
        for number, pose in enumerate(poses)
        if pose.marks
    ]
    mark_poses = np.concatenate([np.full(len(points), number) for number, points, _ in marks])
    mark_points, mark_pixels = (np.concatenate([each[column] for each in marks]) for column in (1, 2))
    light = [
        (number, laser - 1, *stretch.mean(axis=0))
        for number, pose in enumerate(poses)
        for laser, photo in pose.lasers.items()
        if not photo.why_left_out
        for stretch in np.array_split(seen(photo.used), KNOTS)
    ]
    (light_poses, light_lasers), light_pixels = np.array(light)[:, :2].T.astype(int), np.array(light)[:, 2:]
    pinhole = camera.matrix[(0, 1, 0, 1), (0, 1, 2, 2)]
    first_intrinsics = np.concatenate([pinhole, np.zeros(4) if keep_camera else camera.distortion[:4]])

    with jax.enable_x64(True):
        placements = np.array([pose.placement for pose in poses])
        start, unflatten = ravel_pytree(
            Unknowns(first_intrinsics[: 0 if keep_camera else None], placements, planes[:, :3] / planes[:, 3:])
        )

        def residuals(flat: Array) -> Array:
            unknowns = unflatten(flat)
            focal, centre, lens = jnp.split(first_intrinsics if keep_camera else unknowns.intrinsics, (2, 4))
            rotations, shifts = jax.vmap(_rotation)(unknowns.placements[:, :3]), unknowns.placements[:, 3:]
            points = jnp.einsum("mij,mj->mi", rotations[mark_poses], mark_points) + shifts[mark_poses]
            mark_misses = focal * _distorted(points[:, :2] / points[:, 2:], lens) + centre - mark_pixels

            normals = rotations[:, :, 2]
            boards = normals / jnp.sum(normals * shifts, axis=1, keepdims=True)
            lines = unknowns.planes[light_lasers] - boards[light_poses]
            rays = _undistorted((light_pixels - centre) / focal, lens)
            light_misses = (jnp.sum(lines[:, :2] * rays, axis=1) + lines[:, 2]) / jnp.linalg.norm(
                lines[:, :2] / focal, axis=1
            )
            return jnp.concatenate([mark_misses.ravel(), light_misses, ROBUST_PX * lens / LENS_SPREADS])

        fit = optimize.least_squares(
            jax.jit(residuals),
            np.asarray(start),
            jax.jit(jax.jacfwd(residuals)),
            loss="soft_l1",
            f_scale=ROBUST_PX,
            x_scale="jac",
            max_nfev=100,
        )
        found = jax.device_get(unflatten(fit.x))
    if not keep_camera:
        fx, fy, cx, cy, *lens = found.intrinsics
        camera = Camera(np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]]), np.append(lens, 0))
    return camera, np.array([rig.normalised(np.append(plane, 1)) for plane in found.planes])


def _rotation(vector: Float[Array, "3"]) -> Float[Array, "3 3"]:
    """Rodrigues' formula."""
    angle = jnp.sqrt(vector @ vector + 1e-18)
    cross = jnp.cross(jnp.eye(3), vector / angle)
    return jnp.eye(3) + jnp.sin(angle) * cross + (1 - jnp.cos(angle)) * cross @ cross


def _distorted(rays: Float[Array, "points 2"], lens: Float[Array, "4"]) -> Float[Array, "points 2"]:
    """Brown's model (1966), as OpenCV has it."""
    (k1, k2, p1, p2), (x, y) = lens, rays.T
    r2 = x**2 + y**2
    tangential = jnp.stack([2 * p1 * x * y + p2 * (r2 + 2 * x**2), p1 * (r2 + 2 * y**2) + 2 * p2 * x * y], axis=1)
    return rays * (1 + k1 * r2 + k2 * r2**2)[:, None] + tangential


def _undistorted(seen: Float[Array, "points 2"], lens: Float[Array, "4"]) -> Float[Array, "points 2"]:
    return jax.lax.fori_loop(0, UNDISTORTION_ROUNDS, lambda _, rays: rays + seen - _distorted(rays, lens), seen)
