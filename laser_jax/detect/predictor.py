"""A trained detector as a function from an image to a detection."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8

from laser_jax.detect import geometry
from laser_jax.detect.geometry import Crop, Points
from laser_jax.detect.heatmaps import HeatMapDetector
from laser_jax.detect.original import RegressionDetector
from laser_jax.media import images
from laser_jax.messages import UserError, choose
from laser_jax.training.saved import Saved
from laser_jax.training.task import Variables

Net = HeatMapDetector | RegressionDetector
METHODS: dict[str, type[Net]] = {"heatmaps": HeatMapDetector, "regression": RegressionDetector}


@dataclasses.dataclass(frozen=True)
class Detection:
    """`points` holds x and y of a beam's ends, top first, or of a spot. It is None where the target is absent."""

    present: bool
    confidence: float
    points: Points | None

    @property
    def length_px(self) -> float | None:
        return geometry.length(self.points) if self.points is not None and len(self.points) == 2 else None

    @property
    def angle_deg(self) -> float | None:
        """From vertical, and positive where the bottom end lies to the right of the top."""
        return geometry.tilt_deg(self.points) if self.points is not None and len(self.points) == 2 else None


class Detector:
    """Call it with an RGB or grey array. Coordinates are in pixels of that whole array, whatever the crop."""

    def __init__(self, saved: Saved, crop: Sequence[int | str] | None = None, threshold: float | None = None) -> None:
        self.target: str = saved.card["target"]
        self.crop = Crop.parse(saved.card["crop"] if crop is None else crop)
        self.threshold: float = saved.card["threshold"] if threshold is None else threshold
        if not 0 <= self.threshold <= 1:
            raise UserError(f"The threshold is a probability from 0 to 1, not {self.threshold}.")
        self.saved = Saved(saved.card | {"crop": self.crop, "threshold": self.threshold}, saved.variables)
        self.net = build_net(saved.card)
        self._variables = jax.device_put(saved.variables)

    def __call__(self, image: np.ndarray) -> Detection:
        return self.decide(*self.best_guess(image))

    def decide(self, points: Points, confidence: float) -> Detection:
        present = bool(confidence > self.threshold)
        return Detection(present, confidence, points if present else None)

    def best_guess(self, image: np.ndarray) -> tuple[Points, float]:
        """The likeliest target however unlikely it is, and the probability that there is one."""
        points, confidence = self._run("locate", image)
        return geometry.top_first(points), float(confidence)

    def candidates(self, image: np.ndarray) -> tuple[Float[np.ndarray, "candidates points 2"], np.ndarray]:
        return self._run("propose", image)

    def initial_variables(self) -> Variables:
        """What the description calls for. Only their shapes matter."""
        side = getattr(self.net, "size", 64)
        width, height, _ = self.net.canvas(side, side)
        return dict(self.net.init(jax.random.key(0), jnp.zeros((height, width, 3)), jnp.zeros((2, 2)), method="locate"))

    def traceable(self, frame: UInt8[Array, "height width 3"]) -> dict[str, Array]:
        """All of prediction as one JAX function, for export."""
        canvas, box, origin = self._on_canvas(jnp.broadcast_to(frame.astype(jnp.float32), (*frame.shape[:2], 3)), jnp)
        points, confidence = cast(
            tuple[Array, Array], self.net.apply(self.saved.variables, canvas, box, method="locate")
        )
        (x1, y1), (x2, y2) = points[0], points[-1]
        points = jnp.where((y1 > y2) | ((y1 == y2) & (x1 > x2)), points[::-1], points) + origin
        return {"points": points, "confidence": confidence[None], "present": confidence[None] > self.threshold}

    def _run(self, method: str, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        canvas, box, origin = self._on_canvas(images.to_rgb(image), np)
        points, rest = jax.device_get(_apply(self.net, method, self._variables, canvas, box))
        return points.astype(float) + origin, rest

    def _on_canvas(self, frame: Any, xp: Any) -> tuple[Any, np.ndarray, np.ndarray]:
        """The padded crop, its corners on the canvas, and the canvas's origin in the frame."""
        crop = self.crop or Crop(0, 0, frame.shape[1], frame.shape[0])
        crop.check_inside(frame.shape[1], frame.shape[0], "the frame")
        width, height, margin = self.net.canvas(crop.width, crop.height)
        padding = (margin, height - crop.height - margin), (margin, width - crop.width - margin), (0, 0)
        box = np.array([(0, 0), crop[2:]], np.float32) + margin - 0.5
        return xp.pad(crop.cut(frame), padding), box, np.array(crop[:2], np.float32) - margin


def build_net(card: Mapping[str, Any], dtype: Any = jnp.float32) -> Net:
    return choose(METHODS, card["method"], "method").from_card(card, dtype)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _apply(net: Net, method: str, variables: Variables, canvas: Array, box: Array) -> Any:
    with jax.default_matmul_precision("highest"):
        return net.apply(variables, canvas, box, method=method)
