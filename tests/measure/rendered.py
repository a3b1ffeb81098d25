"""A rig of known geometry, drawn by ray casting. It shares no code with the product.

The world is the bed's: x is the travel, z is up, and the laser's plane is x = 0.
"""

import functools
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from tests import made

SIZE = 640, 480
MATRIX = np.array([[760.0, 0, 326], [0, 755, 234], [0, 0, 1]])
DISTORTION = np.array([-0.18, 0.08, 0.001, -0.0005, 0])
COUNTS, SQUARE_MM = (8, 5), 14.0
LASER = np.array([190, 20, 30])


class View:
    def __init__(self, eye=(170, 4, 240), target=(0, 0, 22)):
        self.eye = np.array(eye, float)
        forward = (target - self.eye) / np.linalg.norm(target - self.eye)
        right = np.cross(forward, (0, 0, 1)) / np.linalg.norm(np.cross(forward, (0, 0, 1)))
        self.rotation = np.array([right, np.cross(forward, right), forward])

    def in_camera(self, points):
        return (points - self.eye) @ self.rotation.T

    def pixels(self, points):
        return cv2.projectPoints(self.in_camera(points), np.zeros(3), np.zeros(3), MATRIX, DISTORTION)[0][:, 0]

    def board(self, centre, turn, pattern="chess", lit=True):
        """The board lies in the x and y of `turn`, and the line runs on over its margin."""
        axes, rays = turn.as_matrix().T, _rays() @ self.rotation
        hits = self.eye + rays * ((centre - self.eye) @ axes[2] / (rays @ axes[2]))[..., None]
        squares = (hits - centre) @ axes[:2].T / SQUARE_MM + np.add(COUNTS, 1) / 2
        print_, scale = _print(pattern)
        places = ((squares + 1) * scale - 0.5).astype(np.float32)
        paper = cv2.remap(print_, places[..., 0], places[..., 1], cv2.INTER_LINEAR, borderValue=0.35)
        frame = cv2.GaussianBlur(cv2.resize(paper, SIZE, interpolation=cv2.INTER_AREA), (0, 0), 0.6)[..., None] * 120
        along = np.cross(axes[2], (1, 0, 0)) / np.linalg.norm(np.cross(axes[2], (1, 0, 0)))
        start = np.linalg.solve([axes[2], (1, 0, 0), along], [axes[2] @ centre, 0, along @ centre])
        line = start + np.linspace(-70, 70, 3000)[:, None] * along
        return _filmed(frame + lit * self.light(line) * (0.3 + frame / 170))

    def light(self, points):
        """A Gaussian line through dense points."""
        pixels = self.pixels(points)
        near = np.zeros(SIZE[::-1], np.uint8)
        near[tuple(np.rint(pixels).astype(int).clip(0, np.subtract(SIZE, 1)).T[::-1])] = 1
        rows, columns = np.nonzero(cv2.dilate(near, np.ones((13, 13))))
        light = np.zeros(SIZE[::-1])
        light[rows, columns] = np.exp(-0.5 * (KDTree(pixels).query(np.column_stack([columns, rows]))[0] / 1.4) ** 2)
        return light[..., None] * LASER

    def profile(self, height, travel_mm=0.0, extra=None):
        """The line over a height field that has travelled along x. What the field hides from the camera is dark."""
        y = np.linspace(-85, 85, 5000)
        points = np.column_stack([0 * y, y, height(0 * y - travel_mm, y)])
        towards = points + np.linspace(0.004, 0.25, 24)[:, None, None] * (self.eye - points)
        is_seen = (towards[..., 2] >= height(towards[..., 0] - travel_mm, towards[..., 1])).all(axis=0)
        return _filmed(22 + self.light(points[is_seen]) + (0 if extra is None else extra))


@functools.cache
def _rays():
    """Two by two for each pixel."""
    x, y = np.meshgrid(np.arange(2 * SIZE[0]) / 2 - 0.25, np.arange(2 * SIZE[1]) / 2 - 0.25)
    seen = np.stack([(x - MATRIX[0, 2]) / MATRIX[0, 0], (y - MATRIX[1, 2]) / MATRIX[1, 1]], axis=-1)
    rays, (k1, k2, p1, p2, _) = seen, DISTORTION
    for _ in range(8):
        (a, b), r2 = np.moveaxis(rays, -1, 0), np.square(rays).sum(axis=-1)
        tangential = np.stack([2 * p1 * a * b + p2 * (r2 + 2 * a * a), p1 * (r2 + 2 * b * b) + 2 * p2 * a * b], axis=-1)
        rays = (seen - tangential) / (1 + k1 * r2 + k2 * r2**2)[..., None]
    return np.dstack([rays, np.ones_like(x)])


@functools.cache
def _print(pattern, scale=64):
    """The paper's reflectance, with a margin of one square."""
    across, down = np.add(COUNTS, 1).tolist()
    y, x = (np.mgrid[: down * scale, : across * scale] + 0.5) / scale
    if pattern == "chess":
        is_white = (x // 1 + y // 1) % 2
    elif pattern == "circles":
        is_white = np.hypot(x - x.round().clip(1, across - 1), y - y.round().clip(1, down - 1)) > 0.28
    else:
        dictionary = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50)
        is_white = cv2.aruco.CharucoBoard((across, down), 1, 0.75, dictionary).generateImage(x.shape[::-1])[::-1] / 255
    return np.pad(0.12 + 0.88 * is_white, scale, constant_values=1).astype(np.float32), scale


def _filmed(light):
    return (light + np.random.default_rng(0).normal(0, 1, (*SIZE[::-1], 3))).round().clip(0, 255).astype(np.uint8)


def tilted(x_deg, y_deg, z_deg=90):
    return Rotation.from_euler("zxy", (z_deg, x_deg, y_deg), degrees=True)


POSES = {
    "bed": ((3, 0, 0), tilted(0, 0)),
    "a": ((-8, -20, 25), tilted(28, 20, 95)),
    "b": ((6, 22, 40), tilted(-27, 45, 84)),
    "c": ((-4, 5, 55), tilted(5, 62)),
    "d": ((10, -12, 12), tilted(-15, 8, 100)),
}


def boards(folder, pattern="chess", pairs=False):
    for name, (centre, turn) in POSES.items():
        for ending, lit in {"_laser": True, "_off": False}.items() if pairs else [("", True)]:
            made.save(Path(folder, f"{name}{ending}.png"), View().board(np.array(centre, float), turn, pattern, lit))


def cap(x, y):
    """The top 18 mm of a sphere of radius 40."""
    return (np.sqrt((40**2 - x**2 - y**2).clip(0)) - 22).clip(0)


def heap(x, y):
    return 30 * (1 - (x / 35) ** 2 - ((y - 8) / 55) ** 2).clip(0) ** 2


def block(height_mm):
    return lambda x, y: height_mm * (np.abs(y) < 25) * (np.abs(x) < 15)


CAP_MM3, HEAP_MM3 = np.pi * 18**2 * (3 * 40 - 18) / 3, np.pi * 35 * 55 * 30 / 3
