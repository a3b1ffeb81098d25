"""A pinhole camera with OpenCV's model of a lens. Its x runs right, its y down, and its z forward."""

import dataclasses
import re
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import yaml
from jaxtyping import Float

from laser_jax.lines.polylines import Points
from laser_jax.media import files
from laser_jax.messages import UserError

DISTORTION_COUNTS = (4, 5, 8, 12, 14)
UNTIL_EXACT = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 50, 1e-4)  # OpenCV's five rounds leave a wide lens off.
# The names that OpenCV's samples and ROS give, in lower case and without underscores.
MATRIX_KEYS = ("cameramatrix", "matrix", "intrinsics", "intrinsicmatrix", "mtx", "k", "m")
DISTORTION_KEYS = ("distortioncoefficients", "distcoeffs", "distcoeff", "distortion", "dist", "d")
PINHOLE_MODELS = ("plumb_bob", "rational_polynomial")


@dataclasses.dataclass(frozen=True)
class Camera:
    matrix: Float[np.ndarray, "3 3"]
    distortion: Float[np.ndarray, " coefficients"]  # k1, k2, p1, p2, and perhaps k3 and more.

    def __post_init__(self) -> None:
        is_finite = np.isfinite(self.matrix).all() and np.isfinite(self.distortion).all()
        if not is_finite or self.matrix.shape != (3, 3) or len(self.distortion) not in DISTORTION_COUNTS:
            raise ValueError("a camera needs a 3×3 matrix, and 4, 5, 8, 12 or 14 coefficients of distortion")
        if (self.matrix.diagonal() <= 0).any() or (self.matrix[2] != (0, 0, 1)).any():
            raise ValueError("the camera's matrix needs positive focal lengths, and a last row of 0, 0, 1")

    @property
    def focal_px(self) -> float:
        return float(self.matrix[0, 0] + self.matrix[1, 1]) / 2

    def straightened(self, pixels: Points) -> Points:
        """Where an ideal lens would have put these points, so that straight lines are straight."""
        if not len(pixels):
            return np.empty((0, 2))
        return _undistort(
            np.asarray(pixels, float)[:, None],
            self.matrix,
            self.distortion,
            R=None,
            P=self.matrix,
            criteria=UNTIL_EXACT,
        )[:, 0]

    def rays(self, straightened: Points) -> Float[np.ndarray, "points 3"]:
        """The point at a depth of 1 that each shows."""
        return np.column_stack(
            [(straightened - self.matrix[:2, 2]) / self.matrix.diagonal()[:2], np.ones(len(straightened))]
        )


_undistort: Any = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)  # OpenCV 5 merged the two.


def read(path: Path, frame_size: tuple[int, int]) -> Camera:
    """Intrinsics in OpenCV's or ROS's YAML."""
    text = re.sub(r"^%YAML.*", "", files.read_text(path, encoding=None))  # OpenCV's first line is not valid YAML.
    try:
        stated = {key.casefold().replace("_", ""): value for key, value in yaml.load(text, yaml.BaseLoader).items()}
        matrix, distortion = (_numbers(stated, keys) for keys in (MATRIX_KEYS, DISTORTION_KEYS))
        size = tuple(
            int(stated.get(key, side)) for key, side in zip(("imagewidth", "imageheight"), frame_size, strict=True)
        )
        camera = Camera(matrix.reshape(3, 3), distortion)
    except (yaml.YAMLError, AttributeError, KeyError, TypeError, ValueError, RecursionError) as error:
        why = f" ({' '.join(str(error).split())})" if isinstance(error, ValueError | yaml.YAMLError) else ""
        raise UserError(
            f"{path} holds no camera{why}. It must be YAML with camera_matrix and distortion_coefficients, as OpenCV "
            "and ROS write it."
        ) from None
    if stated.get("distortionmodel", PINHOLE_MODELS[0]) not in PINHOLE_MODELS or stated.get("fisheyemodel", "0") != "0":
        raise UserError(
            f"{path} is of a fisheye lens, and a rig takes only OpenCV's pinhole model. Leave out --camera."
        )
    if size != frame_size or not ((camera.matrix[:2, 2] > 0) & (camera.matrix[:2, 2] < frame_size)).all():
        raise UserError(f"{path} is for frames of another size than these, which are {frame_size[0]}×{frame_size[1]}.")
    return camera


def _numbers(stated: dict[str, Any], keys: tuple[str, ...]) -> np.ndarray:
    value = stated[next((key for key in keys if key in stated), keys[0])]
    return np.array(value["data"] if isinstance(value, dict) else value, float).ravel()
