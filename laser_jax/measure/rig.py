"""A calibrated rig, and its file. A plane is [nx, ny, nz, d], with n·X = d in millimetres and the camera's axes."""

import dataclasses
import json
import os
from pathlib import Path
from typing import Any, Literal

import numpy as np
from jaxtyping import Float

from laser_jax.lines.polylines import Points
from laser_jax.measure.camera import Camera
from laser_jax.media import files
from laser_jax.messages import UserError

FORMAT = 1
TOLD_FOCAL_DOUBT = 0.02  # With more doubt in the focal length, `calibrate` and `scan` both say so.
Plane = Float[np.ndarray, "4"]
Cloud = Float[np.ndarray, "points 3"]


@dataclasses.dataclass(frozen=True)
class Axes:
    """The bed's or the turntable's own axes, with z up. On a bed, the work travels along x."""

    of: Literal["bed", "turntable"]
    source: Literal["gauges", "board", "line", "guess"]  # What showed where z is 0.
    origin: Float[np.ndarray, "3"]
    directions: Float[np.ndarray, "3 3"]  # A row for each of x, y and z.

    def from_camera(self, points: Cloud) -> Cloud:
        return (points - self.origin) @ self.directions.T


@dataclasses.dataclass(frozen=True)
class Rig:
    frame_size: tuple[int, int]
    camera: Camera
    planes: Float[np.ndarray, "lasers 4"]
    errors: dict[str, float | None]
    depth_mm: tuple[float, float]  # The nearest and the furthest laser light that the calibration saw.
    axes: Axes | None = None

    @property
    def on_turntable(self) -> bool:
        return self.axes is not None and self.axes.of == "turntable"

    def to_mm(self, points: Any, laser: int = 1) -> Cloud:
        """From rows of x and y in pixels to rows of x, y and z. A pixel that can't show this laser gives NaN.

        They are in the bed's or the turntable's axes if the rig knows one, and otherwise in the camera's.
        """
        pixels = np.asarray(points, float)
        if pixels.ndim != 2 or pixels.shape[1] != 2:
            raise UserError(f"The points must be rows of x and y, and their shape is {pixels.shape}.")
        found = on_plane(self.camera.rays(self.camera.straightened(pixels)), self.plane(laser))
        return self.axes.from_camera(found) if self.axes else found

    def plane(self, laser: int) -> Plane:
        if not 1 <= laser <= len(self.planes):
            raise UserError(
                f"This rig has no laser {laser}. It has {len(self.planes)}, numbered from 1. "
                f"A frame named NAME_laser{laser} is taken to show that one."
            )
        return self.planes[laser - 1]

    def as_json(self) -> dict[str, Any]:
        fields = {
            "format": FORMAT,
            **{name: value for name, value in dataclasses.asdict(self).items() if value is not None},
        }
        return json.loads(json.dumps(fields, default=np.ndarray.tolist))


def on_plane(rays: Cloud, plane: Plane) -> Cloud:
    """Where each ray meets the plane, or NaN if it does so only behind the camera."""
    closing = rays @ plane[:3]
    return rays * (plane[3] / np.where(closing > 0, closing, np.nan))[:, None]


def normalised(plane: Plane) -> Plane:
    return plane / np.copysign(np.linalg.norm(plane[:3]), plane[3])


def mm_per_px(camera: Camera, plane: Plane, points: Cloud) -> float:
    """How far a point typically moves within the laser's plane, when its line moves across by a pixel."""
    inverse_depth_a_pixel = np.hypot(*(plane[:2] / camera.matrix.diagonal()[:2])) / plane[3]
    return float(np.median(np.linalg.norm(points, axis=1) * points[:, 2]) * inverse_depth_a_pixel)


def line_in_frame(camera: Camera, laser: Plane, surface: Plane) -> Float[np.ndarray, "3"]:
    """The laser's line on a flat surface, as (a, b, c): a straightened pixel lies ax + by + c pixels from it."""
    line = np.linalg.solve(camera.matrix.T, laser[:3] / laser[3] - surface[:3] / surface[3])
    return line / np.hypot(*line[:2])


def distances(line: Float[np.ndarray, "3"], straightened: Points) -> np.ndarray:
    return straightened @ line[:2] + line[2]


def write(rig: Rig, path: Path) -> None:
    entries = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in rig.as_json().items())
    files.write_text(path, "{\n" + ",\n".join(entries) + "\n}\n")


def load_rig(path: str | os.PathLike[str]) -> Rig:
    """A rig from the file that `laser-jax calibrate` wrote."""
    stated = files.read_json(Path(path), encoding=None)
    try:
        if stated["format"] > FORMAT:
            raise UserError(f"{path} was written by a newer laser_jax. Upgrade this one.")
        width, height = map(int, stated["frame_size"])
        camera = Camera(*(np.array(stated["camera"][key], float) for key in ("matrix", "distortion")))
        planes = np.array(stated["planes"], float).reshape(len(stated["planes"]), 4)
        if not (np.isfinite(planes).all() and planes[:, 3].all() and planes[:, :2].any(axis=1).all()):
            raise ValueError("a laser's plane must not pass through the camera or face it")
        near, far = map(float, stated.get("depth_mm", (0, np.inf)))
        axes = _axes(stated["axes"]) if "axes" in stated else None
        return Rig(
            (width, height),
            camera,
            np.stack([normalised(plane) for plane in planes]),
            stated.get("errors", {}),
            (near, far),
            axes,
        )
    except (KeyError, TypeError, ValueError) as error:
        why = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise UserError(f"{path} is not a rig: {why}. `laser-jax calibrate` writes one.") from None


def _axes(stated: dict[str, Any]) -> Axes:
    origin, directions = (
        np.array(stated["origin"], float).reshape(3),
        np.array(stated["directions"], float).reshape(3, 3),
    )
    if not np.allclose(directions @ directions.T, np.eye(3), atol=1e-3) or stated["of"] not in ("bed", "turntable"):
        raise ValueError("its axes must be of a bed or a turntable, and at right angles")
    return Axes(stated["of"], stated["source"], origin, directions)
