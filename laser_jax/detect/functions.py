"""Any function of a frame, made to look like a detector so that it can be scored."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from laser_jax.detect import geometry
from laser_jax.detect.detection import Detection
from laser_jax.detect.geometry import Crop
from laser_jax.detect.targets.base import Target
from laser_jax.media.images import Rgb
from laser_jax.messages import UserError


@dataclasses.dataclass(frozen=True)
class FunctionDetector:
    """The function takes an RGB frame. It gives a `Detection`, the x and y of the target's points, or None."""

    function: Callable[[Rgb], Any]
    target: Target
    crop: Crop | None = None

    def __call__(self, frame: Rgb) -> Detection:
        if self.crop is None:
            return self._as_detection(self.function(frame))
        self.crop.check_inside(frame.shape[1], frame.shape[0], "the frame")
        return self._as_detection(self.function(self.crop.cut(frame))).shifted(self.crop.x, self.crop.y)

    def _as_detection(self, found: Any) -> Detection:
        if isinstance(found, Detection):
            return found
        if found is None:
            return Detection(present=False, confidence=0.0)
        count = self.target.point_count
        if count is None or np.size(found) != 2 * count:
            allowed = "a Detection or None" if count is None else f"a Detection, None or {count} × 2 coordinates"
            raise UserError(f"The function gave {np.size(found)} values. For a {self.target.name}, give {allowed}.")
        points = np.asarray(found, float).reshape(count, 2)
        return Detection(present=True, confidence=1.0, points=geometry.top_first(points))
