"""The classical ways to find a laser line's centre, which the other benchmarks compare with."""

import cv2
import numpy as np

CHANNELS = {
    "grey": (1 / 3, 1 / 3, 1 / 3),
    "red": (1, 0, 0),
    "green": (0, 1, 0),
    "redness": (1, -0.5, -0.5),
    "greenness": (-0.5, 1, -0.5),
}
SHORTEST_PX = 15
WEAK_SHARE = 0.5  # Hysteresis: a line that reaches the threshold somewhere is followed down to this share of it.


def channel(rgb: np.ndarray, name: str) -> np.ndarray:
    return cv2.transform(rgb.astype(np.float32), np.array([CHANNELS[name]], np.float32))


def ridge_points(image: np.ndarray, sigma: float, least: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Steger's method (1998): each ridge pixel, its sub-pixel centre, and its strength, which is σ² · curvature."""
    smooth = cv2.GaussianBlur(image, (0, 0), sigma)
    xx, yy = (cv2.Sobel(smooth, cv2.CV_32F, *order, ksize=1) for order in ((2, 0), (0, 2)))
    xy = cv2.Sobel(smooth, cv2.CV_32F, 1, 1, ksize=3, scale=0.25)
    curvature = cv2.magnitude((xx - yy) / 2, xy) - (xx + yy) / 2  # Minus the Hessian's lower eigenvalue.
    rows, columns = np.nonzero(curvature[1:-1, 1:-1] > least / sigma**2)
    at = rows + 1, columns + 1
    angle = np.arctan2(-2 * xy[at], yy[at] - xx[at]) / 2
    normals = np.column_stack([np.cos(angle), np.sin(angle)])
    slope_x = (smooth[rows + 1, columns + 2] - smooth[rows + 1, columns]) / 2
    slope_y = (smooth[rows + 2, columns + 1] - smooth[rows, columns + 1]) / 2
    shifts = normals * ((slope_x * normals[:, 0] + slope_y * normals[:, 1]) / curvature[at])[:, None]
    on_ridge = (np.abs(shifts) <= 0.55).all(axis=1)
    pixels = np.column_stack(at[::-1])[on_ridge]
    return pixels, pixels + shifts[on_ridge], sigma**2 * curvature[at][on_ridge]


def linked(shape: tuple[int, ...], ridges: tuple[np.ndarray, np.ndarray, np.ndarray], threshold: float) -> np.ndarray:
    """The centres that belong to a connected line which is long enough and strong enough."""
    pixels, centres, strengths = (values[ridges[2] > WEAK_SHARE * threshold] for values in ridges)
    mask = np.zeros(shape[:2], np.uint8)
    mask[pixels[:, 1], pixels[:, 0]] = 1
    count, components = cv2.connectedComponents(mask)
    line = components[pixels[:, 1], pixels[:, 0]]
    kept = (np.bincount(line, minlength=count) >= SHORTEST_PX) & (np.bincount(line, strengths > threshold, count) > 0)
    return centres[kept[line]]


def find(rgb: np.ndarray, name: str = "redness", sigma: float = 2, threshold: float = 8) -> np.ndarray:
    return linked(rgb.shape, ridge_points(channel(rgb, name), sigma, WEAK_SHARE * threshold), threshold)


def grey_centroid(image: np.ndarray, share: float) -> np.ndarray:
    """For a line that runs across the frame: each column's centre of mass, above this share of the line's height."""
    light = image - np.median(image)
    weights = (light - share * light.max(axis=0)).clip(0)
    return np.column_stack([np.arange(image.shape[1]), np.arange(len(image)) @ weights / weights.sum(axis=0)])
