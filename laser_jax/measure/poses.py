"""One pose of the board: its marks, where it stood, and the laser light that lies in its plane."""

import dataclasses
from collections.abc import Sequence

import cv2
import numpy as np
from jaxtyping import Float

from laser_jax.detect.data.frames import read_rgb
from laser_jax.detect.detection import Stripe
from laser_jax.detect.predictor import Detector
from laser_jax.lines import fitting, polylines
from laser_jax.lines.polylines import Points
from laser_jax.measure import boards, colour_centres, photos, rig
from laser_jax.measure.boards import Board, Marks
from laser_jax.measure.camera import Camera
from laser_jax.measure.rig import Cloud, Plane
from laser_jax.media import images
from laser_jax.media.inputs import Source
from laser_jax.messages import UserError, progress

ON_LINE_PX = 3.0  # Points further than this from their board's straight line are not on the board.
MARGIN_SQUARES = 1.0  # The pattern's own outer squares, which are surely in its plane.
LEAST_CROSSING_SHARE = 0.5  # Of the pattern's shorter side. A line with less on it is followed out onto the margin,
WIDEST_MARGIN_SHARE = 1.0  # by up to this share of the longer side.
LEAST_POINTS = 30


@dataclasses.dataclass
class Photo:
    """One laser's light in one pose."""

    source: Source
    stripes: list[Stripe]
    by_colour: Points  # The same points, centred on the line's colour alone.
    used: Points = dataclasses.field(default_factory=lambda: np.empty((0, 2)))  # Its pixels that lie on the board.
    why_left_out: str = ""

    @property
    def points(self) -> Points:
        return polylines.end_to_end(stripe.points for stripe in self.stripes)


@dataclasses.dataclass
class Pose:
    name: str
    source: Source  # The photo that shows the board best.
    marks: Marks | None
    lasers: dict[int, Photo]
    # OpenCV's rvec and tvec.
    placement: Float[np.ndarray, "6"] = dataclasses.field(default_factory=lambda: np.zeros(6))
    why_left_out: str = ""

    @property
    def rotation(self) -> Float[np.ndarray, "3 3"]:
        return cv2.Rodrigues(self.placement[:3])[0]

    @property
    def plane(self) -> Plane:
        normal = self.rotation[:, 2]
        return rig.normalised(np.append(normal, normal @ self.placement[3:]))

    def in_camera(self, board_points: Cloud) -> Cloud:
        return board_points @ self.rotation.T + self.placement[3:]

    def place(self, board: Board, camera: Camera) -> float:
        """Place the board by its marks alone, and return their RMS error in pixels."""
        assert self.marks
        known = board.points[self.marks.numbers], self.marks.pixels, camera.matrix, camera.distortion
        _, turn, shift = cv2.solvePnP(*known, flags=cv2.SOLVEPNP_IPPE)
        turn, shift = cv2.solvePnPRefineLM(*known, turn, shift)
        self.placement = np.append(turn, shift)
        misses = cv2.projectPoints(known[0], turn, shift, *known[2:])[0][:, 0] - self.marks.pixels
        return float(np.sqrt(np.square(misses).sum(axis=1).mean()))

    def light_on_board(self, pixels: Points, board: Board, camera: Camera) -> Points:
        """A line may run on over the table, so only its straight part on the pattern counts, or else that near it."""
        straightened = camera.straightened(pixels)
        places = ((rig.on_plane(camera.rays(straightened), self.plane) - self.placement[3:]) @ self.rotation)[:, :2]
        sides = board.points[-1, :2]
        outside_mm = np.maximum(-places, places - sides).max(axis=1)
        for margin_mm, least_mm in (
            (MARGIN_SQUARES * min(board.pitch_mm), LEAST_CROSSING_SHARE * sides.min()),
            (WIDEST_MARGIN_SHARE * sides.max(), 0),
        ):
            is_near = outside_mm <= margin_mm
            if line := fitting.consensus(straightened[is_near], ON_LINE_PX):
                is_used = is_near & (np.abs(line.across(straightened)) <= ON_LINE_PX)
                if is_used.sum() >= LEAST_POINTS and np.hypot(*np.ptp(places[is_used], axis=0)) >= least_mm:
                    return pixels[is_used]
        return np.empty((0, 2))


def read(sources: Sequence[Source], size: tuple[int, int], board: Board, detector: Detector) -> list[Pose]:
    groups: dict[str, dict[int, Source]] = {}  # By laser, where 0 is the photo without one.
    for source in sources:
        role = photos.role(source.name)
        group, laser = groups.setdefault(role.pose, {}), 0 if role.is_off else role.laser or 1
        if laser in group:
            raise UserError(f"{source.name} and {group[laser].name} are the same pose and laser. Name one NAME_off.")
        group[laser] = source

    def pose(name: str, group: dict[int, Source]) -> Pose:
        pixels = {laser: read_rgb(source.path) for laser, source in sorted(group.items())}
        for laser, each in pixels.items():
            photos.require_size(each, size, group[laser].path, f"{sources[0].name} is")
        tracer = detector.against(pixels[0]) if 0 in pixels else detector
        lasers = {laser: _photo(group[laser], each, tracer) for laser, each in pixels.items() if laser}
        for laser, each in pixels.items():  # A laser shifts the marks, so the photo without one comes first.
            if marks := boards.find(board, each, lasers[laser].stripes if laser else ()):
                return Pose(name, group[laser], marks, lasers)
        return Pose(name, group[min(group)], None, lasers, why_left_out="the board was not found")

    return [pose(*entry) for entry in progress(groups.items(), "Finding boards")]


def _photo(source: Source, pixels: images.Rgb, detector: Detector) -> Photo:
    stripes = detector(pixels).stripes
    return Photo(source, stripes, polylines.end_to_end(colour_centres.of(stripe, pixels) for stripe in stripes))
