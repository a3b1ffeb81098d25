"""Adding light to a scene: lines and dots. A scene is float32 RGB, where 1 is the most that the camera records."""

import dataclasses

import numpy as np
from jaxtyping import Float

Scene = Float[np.ndarray, "height width 3"]
Rng = np.random.Generator


@dataclasses.dataclass(frozen=True)
class Glow:
    """How a source looks. With enough power every channel clips, which leaves a white core in a coloured halo."""

    colour: Float[np.ndarray, "3"]  # Its largest channel is 1.
    power: float  # The core's peak, where 1 is the most that the camera records.
    sigma: float  # Of the Gaussian core, in pixels.
    halo: float = 0.0  # The peak of a wider skirt, which falls off exponentially.
    halo_sigma: float = 1.0
    speckle: float = 0.0  # The standard deviation of the grain, as a share of the light.

    @property
    def radius(self) -> float:
        """How many pixels away its light is still drawn."""
        return 4 * max(self.sigma, self.halo_sigma if self.halo else 0) + 2

    def light(self, rng: Rng, distance: np.ndarray, gain: np.ndarray | float = 1.0) -> Float[np.ndarray, "n 3"]:
        grain = np.maximum(0, 1 + self.speckle * rng.standard_normal(distance.shape, np.float32))
        core = self.power * gain * np.exp(-0.5 * (distance / self.sigma) ** 2)
        halo = self.halo * gain * np.exp(-1.5 * np.abs(distance) / self.halo_sigma)
        light = core[:, None] * self.colour + halo[:, None] * self.colour**1.5
        return np.minimum(light * grain[:, None], 1.1)


def add_line(
    scene: Scene, rng: Rng, ends: Float[np.ndarray, "2 2"], glow: Glow, *, bend: float = 0, gaps: int = 0
) -> None:
    """Add a line whose brightness halves exactly at its ends. Its middle lies `bend` pixels off the straight."""
    radius = glow.radius + abs(bend)
    view, x, y = _window(scene, ends.min(0) - radius, ends.max(0) + radius, ends[0])
    length = float(np.hypot(*(ends[1] - ends[0])))
    ux, uy = ((ends[1] - ends[0]) / length).tolist()
    across = y * ux - x * uy
    near = np.nonzero(np.abs(across) < radius)
    along = x[near[1]] * ux + y[near[0], 0] * uy
    share = (along / length).clip(0, 1)
    across = across[near] - bend * 4 * share * (1 - share)  # A parabola through both ends.
    knots = int(rng.integers(4, 20))
    # The brightness wanders along the line, and each gap cuts a stretch out of it.
    gain = np.interp(share, np.linspace(0, 1, knots), rng.uniform(rng.uniform(0.35, 0.9), 1, knots))
    for _ in range(gaps):
        outside = np.abs(along - rng.uniform(0.2, 0.8) * length) - rng.uniform(0.005, 0.06) * length
        gain *= (0.5 + outside / rng.uniform(0.5, 4)).clip(0, 1)
    caps = (1 + np.tanh(np.minimum(along, length - along) / rng.uniform(0.8, 2))) / 2
    view[near] += glow.light(rng, across, gain) * caps[:, None]


def add_dot(scene: Scene, rng: Rng, centre: Float[np.ndarray, "2"], glow: Glow, *, stretch: float = 1) -> None:
    """Add a dot, drawn out by `stretch` in a random direction as a moving one is."""
    view, x, y = _window(scene, centre - glow.radius * stretch, centre + glow.radius * stretch, centre)
    angle = rng.uniform(0, np.pi)
    distance = np.hypot((x * np.cos(angle) + y * np.sin(angle)) / stretch, y * np.cos(angle) - x * np.sin(angle))
    view += glow.light(rng, distance.ravel()).reshape(view.shape)


def segment(rng: Rng, size: tuple[int, int], tilt: float, length: float) -> Float[np.ndarray, "2 2"]:
    """Two points in a frame of this width and height, `tilt` radians from vertical, shortened if need be to fit."""
    room = np.array(size) - 1.0
    span = length * np.array([np.sin(tilt), np.cos(tilt)])
    span /= max(1, (np.abs(span) / room).max() * 1.001)
    centre = rng.uniform(np.abs(span) / 2, room - np.abs(span) / 2)
    return np.stack([centre - span / 2, centre + span / 2])


def log_uniform(rng: Rng, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def sometimes(rng: Rng, share: float, amount: float) -> float:
    """The amount in this share of cases, and otherwise 0."""
    return amount if rng.random() < share else 0.0


def _window(
    scene: Scene, low: np.ndarray, high: np.ndarray, origin: np.ndarray
) -> tuple[Scene, np.ndarray, np.ndarray]:
    """A view of a box of the scene, and its pixels' x and y from `origin`."""
    (left, top), (right, bottom) = np.clip([low, high + 1], 0, scene.shape[1::-1]).astype(int)
    x, y = np.arange(left, right) - origin[0], np.arange(top, bottom)[:, None] - origin[1]
    return scene[top:bottom, left:right], x.astype(np.float32), y.astype(np.float32)
