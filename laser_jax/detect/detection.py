"""What a detector finds in one frame. Every writer, drawer and alarm reads this one type."""

import dataclasses

import numpy as np
from jaxtyping import Float

from laser_jax.detect.geometry import Points
from laser_jax.lines import polylines


@dataclasses.dataclass(frozen=True)
class Stripe:
    """One unbroken piece of laser line. Each array has a value for each point."""

    points: Points  # The centre line, in order and about 1 px apart.
    width_px: Float[np.ndarray, " points"]  # The full width at half height.
    intensity: Float[np.ndarray, " points"]  # How far the brightest channel stands above its surroundings, of 255.
    confidence: Float[np.ndarray, " points"]

    @property
    def length_px(self) -> float:
        return float(polylines.arc_length(self.points)[-1])


@dataclasses.dataclass(frozen=True)
class Dot:
    """One laser dot."""

    x: float
    y: float
    confidence: float


@dataclasses.dataclass(frozen=True)
class Detection:
    """Whatever does not apply to the kind of target, or to a frame without one, is None or empty."""

    present: bool
    confidence: float
    points: Points | None = None  # A beam's ends, top first, a spot, or any points of a target of your own.
    length_px: float | None = None  # Of a beam, or of all the stripes together.
    angle_deg: float | None = None  # A beam's, from vertical. Positive where the bottom end lies to the right.
    coverage: float | None = None  # The share of the way between a beam's ends that one smooth line lights.
    stripes: list[Stripe] = dataclasses.field(default_factory=list)  # Longest first.
    spots: list[Dot] = dataclasses.field(default_factory=list)  # Surest first. That one is also in `points`.

    def shifted(self, x: float, y: float) -> "Detection":
        if not (x or y):
            return self
        shift = np.array([x, y])
        return dataclasses.replace(
            self,
            points=None if self.points is None else self.points + shift,
            stripes=[dataclasses.replace(stripe, points=stripe.points + shift) for stripe in self.stripes],
            spots=[Dot(float(spot.x + x), float(spot.y + y), spot.confidence) for spot in self.spots],
        )
