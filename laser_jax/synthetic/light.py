"""Adding light to a scene: lines and dots. A scene is float32 RGB, where 1 is the most that the camera records."""

import dataclasses
from collections.abc import Callable

import numpy as np
from jaxtyping import Float

from laser_jax.lines import polylines
from laser_jax.synthetic.chance import Rng
from laser_jax.synthetic.drawing import Curve, Field, Size, ellipse_distance, gaussian_curve, turned_grid

Scene = Float[np.ndarray, "height width 3"]


@dataclasses.dataclass(frozen=True)
class Glow:
    """How a source looks. With enough power every channel clips, which leaves a white core in a coloured halo."""

    colour: Float[np.ndarray, "3"]  # Its largest channel is 1.
    power: float  # The core's peak, where 1 is the most that the camera records.
    sigma: float  # Of the Gaussian core, in pixels.
    halo: float = 0.0  # The peak of a wider Gaussian around it.
    halo_sigma: float = 1.0
    speckle: float = 0.0  # The standard deviation of the grain, as a share of the light.

    @property
    def radius(self) -> float:
        """How many pixels away its light is still drawn."""
        return 4 * max(self.sigma, self.halo_sigma if self.halo else 0) + 2

    def light(self, rng: Rng, shape: Callable[[float], Field]) -> Scene:
        """`shape` draws the source with a peak of 1 and a given σ."""
        light = shape(self.sigma)[..., None] * (self.power * self.colour).astype(np.float32)
        if self.halo:
            light += shape(self.halo_sigma)[..., None] * (self.halo * self.colour**1.5).astype(np.float32)
        if self.speckle:
            light *= (1 + self.speckle * rng.standard_normal((*light.shape[:2], 1), np.float32)).clip(0)
        return np.minimum(light, 1.1)


def add_curve(scene: Scene, rng: Rng, curve: Curve, glow: Glow, gain: np.ndarray) -> None:
    """Add a line along any curve, with a gain for each of its points."""
    part, size, corner = window(scene, curve, glow.radius)
    if part.size:
        part += glow.light(rng, lambda sigma: gaussian_curve(size, curve - corner, sigma, gain))


def add_line(
    scene: Scene, rng: Rng, ends: Float[np.ndarray, "2 2"], glow: Glow, *, bend: float = 0, gaps: int = 0
) -> None:
    """Add a line whose brightness halves exactly at its ends. Its middle lies `bend` pixels off the straight."""
    part, size, corner = window(scene, ends, glow.radius + abs(bend))
    length, (dx, dy) = polylines.length(ends), polylines.direction(ends)
    travelled = np.arange(-glow.radius, length + glow.radius)  # It is drawn too long, and then cut off.
    share = (travelled / length).clip(0, 1)
    curve = ends[0] + np.outer(travelled, (dx, dy)) + np.outer(bend * 4 * share * (1 - share), (-dy, dx))
    # The brightness wanders along the line, and each gap cuts a stretch out of it.
    knots = int(rng.integers(4, 20))
    gain = np.interp(share, np.linspace(0, 1, knots), rng.uniform(rng.uniform(0.35, 0.9), 1, knots))
    for _ in range(gaps):
        gain *= np.abs(share - rng.uniform(0.2, 0.8)) > rng.uniform(0.005, 0.06)
    along, _ = turned_grid(size, ends[0] - corner, np.arctan2(dy, dx))
    caps = (1 + np.tanh(np.minimum(along, length - along) / np.float32(rng.uniform(0.8, 2)))) / 2
    part += caps[..., None] * glow.light(rng, lambda sigma: gaussian_curve(size, curve - corner, sigma, gain))


def add_dot(scene: Scene, rng: Rng, centre: Float[np.ndarray, "2"], glow: Glow, *, stretch: float = 1) -> None:
    """Add a dot, drawn out by `stretch` in a random direction as a moving one is."""
    part, size, corner = window(scene, centre[None], glow.radius * stretch)
    distance = ellipse_distance(size, centre - corner, stretch, rng.uniform(0, np.pi))
    part += glow.light(rng, lambda sigma: np.exp(-0.5 * (distance / np.float32(sigma)) ** 2))


def segment(rng: Rng, size: Size, tilt: float, length: float) -> Float[np.ndarray, "2 2"]:
    """Two points in a frame of this width and height, `tilt` radians from vertical, shortened if need be to fit."""
    room = np.array(size) - 1.0
    span = length * np.array([np.sin(tilt), np.cos(tilt)])
    span /= max(1, (np.abs(span) / room).max() * 1.001)
    centre = rng.uniform(np.abs(span) / 2, room - np.abs(span) / 2)
    return np.stack([centre - span / 2, centre + span / 2])


def window(scene: np.ndarray, points: Curve, margin: float) -> tuple[np.ndarray, Size, np.ndarray]:
    """A view of the scene around these points, its size, and the x and y of its first pixel."""
    box = np.clip([points.min(axis=0) - margin, points.max(axis=0) + margin + 1], 0, scene.shape[1::-1]).astype(int)
    (left, top), (right, bottom) = box.tolist()
    return scene[top:bottom, left:right], (right - left, bottom - top), box[0]
