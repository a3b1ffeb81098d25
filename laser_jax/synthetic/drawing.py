"""Drawing soft curves, random textures and blurs on float arrays."""

import cv2
import numpy as np
from jaxtyping import Float

from laser_jax.lines.polylines import arc_length
from laser_jax.synthetic.chance import Rng

Size = tuple[int, int]  # Width and height.
Field = Float[np.ndarray, "height width"]
Curve = Float[np.ndarray, "points 2"]  # x and y, about one pixel apart.

GAUSSIAN_RADIUS = 4.5  # In standard deviations. Even a line 300 times too bright for the sensor has faded by then.


def gaussian_curve(size: Size, curve: Curve, sigma: np.ndarray | float, peak: np.ndarray | float) -> Field:
    """A line whose cross-section is peak · exp(-d² / 2σ²). Both may vary along it, and it fades to half at its ends."""
    sigma, peak = np.broadcast_to(sigma, len(curve)), np.broadcast_to(peak, len(curve))
    distance = arc_length(curve)
    # The line is a row of round blobs. Less than σ apart, they sum to a smooth ridge.
    count = max(1, int(distance[-1] / (0.8 * sigma.min())) + 1)
    spacing = distance[-1] / count
    stations = (np.arange(count) + 0.5) * spacing
    x, y, sigma, peak = (np.interp(stations, distance, values) for values in (*curve.T, sigma, peak))
    radius = int(GAUSSIAN_RADIUS * sigma.max()) + 1

    def along_axis(centres: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray]:
        pixels = centres.round().astype(int)[:, None] + np.arange(-radius, radius + 1)
        weights = np.exp(-0.5 * ((pixels - centres[:, None]) / sigma[:, None]) ** 2)
        return pixels.clip(0, side - 1), weights * ((pixels >= 0) & (pixels < side))

    columns, by_column = along_axis(x, size[0])
    rows, by_row = along_axis(y, size[1])
    by_row *= (peak * spacing / (np.sqrt(2 * np.pi) * sigma))[:, None]
    places = rows[:, :, None] * size[0] + columns[:, None, :]
    blobs = by_row[:, :, None] * by_column[:, None, :]
    return np.bincount(places.ravel(), blobs.ravel(), size[0] * size[1]).reshape(size[::-1]).astype(np.float32)


def ellipse_distance(size: Size, centre: np.ndarray, stretch: float, angle: float) -> Field:
    """Each pixel's distance from the centre, with distances along `angle` divided by `stretch`."""
    along, across = turned_grid(size, centre, angle)
    return np.sqrt((along / np.float32(stretch)) ** 2 + across**2)


def turned_grid(size: Size, centre: np.ndarray, angle: float) -> tuple[Field, Field]:
    """Each pixel's place along and across a direction, from the centre."""
    x = np.arange(size[0], dtype=np.float32) - np.float32(centre[0])
    y = np.arange(size[1], dtype=np.float32)[:, None] - np.float32(centre[1])
    cos, sin = np.float32(np.cos(angle)), np.float32(np.sin(angle))
    return x * cos + y * sin, y * cos - x * sin


def noise(rng: Rng, size: Size, grain_px: float, stretch: float = 1) -> Field:
    """Smooth noise with a mean of 0 and a deviation near 1, whose features are `stretch` times as tall as wide."""
    shape = int(size[1] / (grain_px * stretch)) + 2, int(size[0] / grain_px) + 2
    return resized(rng.standard_normal(shape, np.float32), size)


def wander(rng: Rng, count: int, grain: float) -> np.ndarray:
    """A smooth random sequence with a deviation near 1, which changes about every `grain` items."""
    return noise(rng, (count, 1), grain)[0]


def blurred(field: np.ndarray, sigma: float) -> np.ndarray:
    """A Gaussian blur, of any number of channels. A wide one is done at a lower resolution, which is much quicker."""
    factor = max(1, int(sigma / 2))
    if factor == 1:
        return cv2.GaussianBlur(field, (0, 0), sigma)
    height, width = field.shape[:2]
    small = cv2.resize(field, (-(-width // factor), -(-height // factor)), interpolation=cv2.INTER_AREA)
    return cv2.resize(cv2.GaussianBlur(small, (0, 0), sigma / factor), (width, height))


def resized(field: np.ndarray, size: Size) -> np.ndarray:
    return cv2.resize(field, size, interpolation=cv2.INTER_CUBIC)
