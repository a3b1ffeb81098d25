"""What a site's reader learns from: strips of the taught view, with the laser moved, dimmed or removed, in other light.

One picture can't tell a net which part of it is the laser. So the laser's light is also laid over other scenery, and
its path is also shown without it: bare, under a heap, and with a rope along it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float

from laser_jax.detect.model import grey
from laser_jax.detect.model.readers import ACROSS
from laser_jax.lines import strips
from laser_jax.lines.polylines import Points
from laser_jax.media.images import LUMA, Rgb
from laser_jax.monitor import tracks
from laser_jax.monitor.tracks import SEGMENT_ROWS, Ridge, Track
from laser_jax.synthetic.chance import Rng, log_uniform, sometimes
from laser_jax.synthetic.realistic.surfaces import RUST

Strip = Float[np.ndarray, "rows across 3"]

EVENLY_ACROSS = np.arange(-32, 32, dtype=np.float32)  # Lessons are made on even samples, as a picture is.
TO_READERS_SAMPLES = np.array(
    [np.interp(ACROSS, EVENLY_ACROSS, each) for each in np.eye(len(EVENLY_ACROSS))], np.float32
)
REACH_STEPS = 6.5  # A line this near a strip's middle is its own, and one that is two steps further is not.
ROW_NUMBERS = np.arange(SEGMENT_ROWS)
VISIBLE_LEVELS = 8.0  # A fainter line is not counted, or the reader would learn to call bare scenery lit.
GREY_SHARE = 0.15  # Of a colour camera's lessons, those that show it in night mode.


class Lesson(NamedTuple):
    """One segment. The last three are for each row."""

    pixels: np.ndarray
    is_lit: np.ndarray
    offsets: np.ndarray  # Of the line, in steps.
    is_counted: np.ndarray


class _Light(NamedTuple):
    """Another exposure and white balance, and perhaps dust."""

    gains: np.ndarray
    veil: float
    veil_level: float

    @classmethod
    def random(cls, rng: Rng) -> "_Light":
        gains = np.exp(sometimes(rng, 0.7, rng.uniform(-0.75, 0.6)) + rng.normal(0, 0.05, 3))
        return cls(np.diag(gains), sometimes(rng, 0.3, rng.uniform(0, 0.65)), rng.uniform(70, 190))

    def on(self, strip: Strip) -> Strip:
        return (
            cv2.transform(strip.clip(0, 255), self.gains).clip(0, 255) * (1 - self.veil) + self.veil * self.veil_level
        )


class Lessons:
    def __init__(self, view: Rgb, beams: Sequence[Track]) -> None:
        self._view, self._tracks = view, beams
        self.unlit = tracks.painted_out(view, beams)
        self.ridges = [Ridge.along(track, view) for track in beams]
        self.have_colour = [tracks.has_colour(track, view, self.unlit) for track in beams]
        self._shown = [ridge.shown for ridge in self.ridges]
        weights = np.sqrt([len(track.stations) for track in beams])  # A short beam needs its share of lessons too.
        self._shares = weights / weights.sum()
        self._noise = np.random.default_rng(0).standard_normal((4 * SEGMENT_ROWS, len(EVENLY_ACROSS), 3), np.float32)

    def draw(self, rng: Rng) -> Lesson:
        number = rng.choice(len(self._tracks), p=self._shares)
        track = self._tracks[number]
        rows = track.rows_from(rng.integers(-SEGMENT_ROWS // 2, max(1, len(track.stations) - SEGMENT_ROWS // 2)))
        in_colour = self.have_colour[number] and rng.random() > GREY_SHARE
        middle = rng.uniform(-1, 1) * rng.choice([2, REACH_STEPS, 3 * REACH_STEPS], p=(0.45, 0.35, 0.2))
        aside = middle + rng.normal(0, 0.5) * np.linspace(-1, 1, SEGMENT_ROWS)
        offsets, shown = self.ridges[number].crests[rows] - aside, self._shown[number][rows]

        lit, unlit = self._with_and_without_laser(rng, track, rows, aside, offsets)
        light = _Light.random(rng)
        added = strips.along(
            light.on(lit) - light.on(unlit), np.column_stack([offsets - EVENLY_ACROSS[0], ROW_NUMBERS])
        )
        shown = shown & (cv2.blur(np.abs(added).max(axis=1), (1, tracks.SPECKLE_ROWS)).ravel() >= VISIBLE_LEVELS)
        has_laser = _stretch(rng)
        if not has_laser.all():
            unlit = self._with_heap(rng, unlit) if rng.random() < 0.2 else unlit
            if in_colour and rng.random() < 0.5:
                if rng.random() < 0.45:
                    unlit = _in_another_colour(rng, lit, unlit)
                else:
                    unlit = _with_rope(rng, unlit, offsets, track.width_px / track.step_px)
        pixels = self._filmed(rng, light.on(np.where(has_laser[:, None, None], lit, unlit)), in_colour)
        is_lit = has_laser & shown & (np.abs(offsets) < REACH_STEPS)
        is_doubtful = has_laser & ~is_lit & (np.abs(offsets) < REACH_STEPS + 2)
        return Lesson(pixels, is_lit, offsets.astype(np.float32), ~is_doubtful)

    def _with_and_without_laser(
        self, rng: Rng, track: Track, rows: np.ndarray, aside: np.ndarray, offsets: np.ndarray
    ) -> tuple[Strip, Strip]:
        """On its own path, or on other scenery, and at any strength."""
        spans = track.spans[rows]
        centres = track.stations[rows] + aside[:, None] * spans

        def cut(image: Rgb, centres: Points) -> Strip:
            return strips.cut(image, centres, spans, EVENLY_ACROSS).astype(np.float32)

        taught, scenery = cut(self._view, centres), cut(self.unlit, centres)
        light, place = taught - scenery, rng.random()
        if place < 0.45:
            beside = rng.choice([-1, 1]) * rng.uniform(10, 70) * spans
            anywhere = rng.uniform(0, self._view.shape[1::-1]) - centres.mean(axis=0)
            scenery = cut(self.unlit, centres + (beside if place < 0.2 else anywhere)) * rng.uniform(0.5, 1.1)
            light *= _bell(offsets, track.glow_px / track.step_px / 2, power=8)
        elif place < 0.65:
            scenery = _bridged(taught, offsets.mean(), rng.uniform(1.2, 3) * track.width_px / track.step_px + 2)
            light = taught - scenery
        strength = 1.0 if rng.random() < 0.35 else log_uniform(rng, 0.35, 1.2)
        return scenery + np.float32(strength) * light, scenery

    def _with_heap(self, rng: Rng, scenery: Strip) -> Strip:
        grain = cv2.GaussianBlur(
            self._some_noise(rng)[..., 0], (0, 0), rng.uniform(0.7, 2.5), sigmaY=rng.uniform(0.7, 6)
        )
        heap = rng.uniform(10, 50) + rng.uniform(2, 16) / grain.std() * grain
        return np.float32(rng.uniform(0, 0.8)) * scenery + heap[..., None].astype(np.float32)

    def _filmed(self, rng: Rng, strip: Strip, in_colour: bool) -> np.ndarray:
        """With a sensor's noise and a codec's losses."""
        if rng.random() < 0.3:
            strip = cv2.GaussianBlur(strip, (0, 0), rng.uniform(0.3, 1.5))
        noise = self._some_noise(rng)
        picture = (
            (strip + rng.uniform(0, 4) * (noise if rng.random() < 0.3 else noise[..., :1]))
            .clip(0, 255)
            .astype(np.uint8)
        )
        if rng.random() < 0.5:
            jpeg = cv2.imencode(".jpg", picture[..., ::-1], (cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(45, 95))))[1]
            picture = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB))
        if not in_colour:
            brightness = (picture @ rng.dirichlet((3, 3, 3)).astype(np.float32)).astype(np.uint8)
            picture = grey.marked(picture if rng.random() < 0.4 else cv2.merge([brightness] * 3))
        return np.rint(TO_READERS_SAMPLES.T @ picture).astype(np.uint8)

    def _some_noise(self, rng: Rng) -> Strip:
        start = rng.integers(len(self._noise) - SEGMENT_ROWS)
        return np.roll(self._noise[start : start + SEGMENT_ROWS], rng.integers(len(EVENLY_ACROSS)), axis=1)


def _stretch(rng: Rng) -> np.ndarray:
    """The rows that have the laser: all, none, or those on one side of a heap's edge or of both its edges."""
    kind = rng.random()
    if kind < 0.75:
        return np.full(SEGMENT_ROWS, kind < 0.42)
    rows = np.arange(SEGMENT_ROWS) - rng.integers(-SEGMENT_ROWS // 2, SEGMENT_ROWS)
    return ((rows > 0) & (rows < rng.integers(10, 2 * SEGMENT_ROWS))) ^ (rng.random() < 0.5)


def _in_another_colour(rng: Rng, lit: Strip, unlit: Strip) -> Strip:
    """The hardest lookalike has the line's own shape and brightness. It adds no colour, or another laser's."""
    light = lit - unlit
    return unlit + ((light @ LUMA)[..., None] if rng.random() < 0.7 else np.roll(light, rng.choice([-1, 1]), axis=2))


def _with_rope(rng: Rng, unlit: Strip, offsets: np.ndarray, width_steps: float) -> Strip:
    from_middle, radius = offsets + rng.normal(0, 0.7), log_uniform(rng, 0.35, 1.1) * max(2, width_steps)
    cover = _bell(from_middle, radius, int(rng.choice([2, 4])))
    rope = np.float32(rng.uniform(90, 255)) * RUST ** np.float32(sometimes(rng, 0.5, rng.uniform(-0.4, 1.2)))
    return unlit + cover * (rope - unlit if rng.random() < 0.75 else 0.7 * rope)


def _bell(offsets: np.ndarray, radius: float, power: float) -> Float[np.ndarray, "rows across 1"]:
    distances = np.abs(EVENLY_ACROSS - offsets[:, None].astype(np.float32)) / np.float32(radius)
    return np.exp(-(distances ** np.float32(power)))[..., None]


def _bridged(strip: Strip, centre: float, radius: float) -> Strip:
    """The band of one line is filled in from its two flanks, and any line beside it stays."""
    first, last = np.searchsorted(EVENLY_ACROSS, (centre - radius, centre + radius)).clip(0, len(EVENLY_ACROSS) - 1)
    flanks = cv2.blur(strip[:, [first, last]], (1, 5))
    bridged = strip.copy()
    bridged[:, first : last + 1] = np.linspace(flanks[:, 0], flanks[:, 1], last - first + 1, axis=1)
    return bridged
