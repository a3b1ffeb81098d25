"""Drawing the beams and their states on a frame."""

import contextlib
import functools
import io
import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from laser_jax.lines.polylines import Polyline
from laser_jax.media.images import Rgb
from laser_jax.monitor.gauge import Gauge, stretches
from laser_jax.monitor.status import Beam, BeamStatus

Ink = tuple[int, int, int]

LIT, UNLIT = (0, 230, 255), (255, 220, 0)  # No laser is cyan or yellow.
STATE_INKS: dict[str, Ink] = {
    "ok": (60, 200, 110),
    "absent": (110, 170, 255),
    "alarm": (255, 80, 70),
    "no_signal": (255, 180, 40),
}
JPEG_QUALITY = 85
# Pillow's own font has only Latin letters. These have Chinese too, on Linux, Windows and macOS.
FONTS = ("NotoSansCJK-Regular.ttc", "wqy-microhei.ttc", "wqy-zenhei.ttc", "msyh.ttc", "Hiragino Sans GB.ttc")


def shrunk(pixels: Rgb, most_px: int) -> tuple[Image.Image, int]:
    """The frame with no side above `most_px`, and the whole number that it was divided by."""
    factor = math.ceil(max(pixels.shape[:2]) / most_px)
    return Image.fromarray(pixels).reduce(factor), factor


def as_jpeg(picture: Image.Image) -> bytes:
    file = io.BytesIO()
    picture.save(file, "jpeg", quality=JPEG_QUALITY, subsampling=0)  # Or thin lines lose their colour.
    return file.getvalue()


def limit_text(beam: Beam) -> str:
    limits = []
    if beam.min_length_px > 0:
        limits.append(f"at least {beam.in_unit(beam.min_length_px):.0f} {beam.unit}")
    if beam.max_length_px < math.inf:
        limits.append(f"at most {beam.in_unit(beam.max_length_px):.0f} {beam.unit}")
    return ", ".join(limits) or "no limit"


def label(number: int, beam: Beam) -> str:
    return f"{number} · {beam.name}"


def caption(number: int, status: BeamStatus) -> str:
    reason = f" ({status.reason})" if status.reason else ""
    length = "" if status.length is None else f", {status.length:.0f} {status.beam.unit}"
    return f"{label(number, status.beam)}: {status.state}{reason}{length}; {limit_text(status.beam)}"


def overlay(picture: Image.Image, factor: int, beams: Sequence[BeamStatus], stamp: str | None = None) -> Image.Image:
    """Draw on a frame that was divided by `factor`: what is lit, what should be, and with a stamp, all the figures."""
    pen = _Pen(picture, factor)
    for number, status in enumerate(beams, 1):
        reading = status.reading
        for stretch in reading.lit:
            pen.line(stretch, LIT, 2 * pen.unit)
        for stretch in reading.unlit:
            pen.line(stretch, UNLIT, 2 * pen.unit)
        if reading.lit or reading.unlit:
            pen.badge(np.concatenate([*reading.lit, *reading.unlit]), number, STATE_INKS[status.state])
    if stamp is not None:
        pen.write(0, stamp, (255, 255, 255))
        for number, status in enumerate(beams, 1):
            pen.write(number, caption(number, status), STATE_INKS[status.state])
    return picture


def numbered(view: Rgb, gauges: Sequence[Gauge]) -> Rgb:
    """Exactly what is watched, with a ring at each end, and each gap in another ink."""
    picture = Image.fromarray(view)
    pen = _Pen(picture, 1)
    for number, gauge in enumerate(gauges, 1):
        stations = gauge.track.stations
        for rows, ink in ((gauge.judged, LIT), (~gauge.judged, UNLIT)):
            for stretch in stretches(stations, rows):
                pen.line(stretch, ink, 2 * pen.unit)
        pen.ring(stations[0], LIT)
        pen.ring(stations[-1], LIT)
        pen.badge(stations, number, LIT)
    return np.asarray(picture)


@functools.cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    for name in FONTS:
        with contextlib.suppress(OSError):
            return ImageFont.truetype(name, size)
    return ImageFont.load_default(size)


class _Pen:
    """Takes points in pixels of the whole frame, and sizes its marks to the picture."""

    def __init__(self, picture: Image.Image, factor: int) -> None:
        self.unit = max(1, round(max(picture.size) / 800))
        self._draw, self._factor, self._size = ImageDraw.Draw(picture), factor, np.array(picture.size)
        self._badges: list[list[float]] = []

    def line(self, points: Polyline, ink: Ink, width: int) -> None:
        if len(points) == 1:
            self.ring(points[0], ink)
        else:
            self._draw.line(self._placed(points).ravel().tolist(), ink, width)

    def ring(self, point: np.ndarray, ink: Ink) -> None:
        self._draw.circle(self._placed(point).tolist(), 6 * self.unit, outline=ink, width=self.unit)

    def badge(self, points: Polyline, number: int, ink: Ink) -> None:
        """The beam's number, just past its top or left end. If another number is there, past its other end."""
        first, last = self._placed(points[np.argsort(points[:, np.ptp(points, axis=0).argmax()])[[0, -1]]])
        outward = first - last if (first != last).any() else np.array([0, -1])
        radius = 11 * self.unit
        beyond = 1.8 * radius * outward / np.linalg.norm(outward)
        is_taken = any(math.dist(first + beyond, other) < 2 * radius for other in self._badges)
        centre = last - beyond if is_taken else first + beyond
        place = centre.clip(radius, np.maximum(self._size - radius, radius)).tolist()
        self._badges.append(place)
        self._draw.circle(place, radius, ink)
        self._draw.text(place, str(number), "black", font_size=15 * self.unit, anchor="mm")

    def write(self, row: int, text: str, ink: Ink) -> None:
        place = 6 * self.unit, (4 + 18 * row) * self.unit
        self._draw.text(place, text, ink, _font(14 * self.unit), stroke_width=2 * self.unit, stroke_fill="black")

    def _placed(self, points: np.ndarray) -> np.ndarray:
        return np.rint((points + 0.5) / self._factor - 0.5)
