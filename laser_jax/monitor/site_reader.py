"""The bundled model's strip reader, tuned to one site. The tuning is seeded, so `watch` learns what `teach` tested."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, UInt8

from laser_jax.detect.model import grey
from laser_jax.detect.model.predictor import bundled_reader
from laser_jax.detect.model.readers import ACROSS, TOKEN_ROWS, Reading, StripReader
from laser_jax.detect.targets.stripe.target import StripeTarget
from laser_jax.lines import strips
from laser_jax.lines.polylines import Points
from laser_jax.media.images import Rgb
from laser_jax.monitor.lessons import Lesson, Lessons
from laser_jax.monitor.tracks import SEGMENT_ROWS, PerRow, Track
from laser_jax.monitor.view import cast

STEPS, BATCH_SIZE, LESSONS_A_STEP = 600, 24, 6  # So each lesson is seen four times.
LEARNING_RATE = 2e-3
MOST_BALANCING = 1.15  # A greater change of colour is likelier a change of scene.
SEGMENTS_AT_ONCE = (4, 8, 12, 16)  # The reader is compiled for each of these that a site needs.
_ADAM = optax.chain(optax.clip_by_global_norm(1.0), optax.scale_by_adam(b2=0.99))


class Proof(NamedTuple):
    """A row is lit where the tuned reader's logit, and a multiple of the bundled reader's, add up to enough."""

    least_logit: float
    bundled_weight: float = 0


# Half of the lessons without a laser are made to deceive, and few frames are. So less than even odds will do.
ON_THE_PATH = Proof(-0.5)
PAST_AN_END = Proof(2.0)
# With the skip away, the strips beside a path hold scenery that no lesson showed. The bundled reader has seen more.
BESIDE_THE_PATH = Proof(3.0, bundled_weight=2.0)


class SiteReader:
    def __init__(self, view: Rgb, tracks: Sequence[Track], steps: int = STEPS) -> None:
        self.lessons = Lessons(view, tracks)
        self._taught_cast = cast(view)
        self._bundled = jax.device_put(bundled_reader(StripeTarget())["reader"])
        self._params = _tuned(self._bundled, self.lessons, steps)

    def __call__(self, pixels: Rgb, track: Track, stations: Points, in_colour: bool, proof: Proof) -> PerRow:
        """How many pixels beside each station the laser passes, or NaN where it does not.

        `stations` stand in for the track's own, as they lie in this frame. They may have further leading axes.
        """
        rows = track.segments.ravel()
        centres = stations[..., rows, :].reshape(-1, 2)
        cut = strips.cut(pixels, centres, np.tile(track.spans[rows], (len(centres) // len(rows), 1)), ACROSS)
        cut = self._balanced(cut, pixels) if in_colour else grey.marked(cut)
        segments = cut.reshape(-1, SEGMENT_ROWS, len(ACROSS), 3)
        at_once = next((count for count in SEGMENTS_AT_ONCE if count >= len(segments)), SEGMENTS_AT_ONCE[-1])
        batches = np.resize(segments, (-(-len(segments) // at_once), at_once, *segments.shape[1:]))
        readings = [_offsets(self._params, self._bundled if proof.bundled_weight else None, b, proof) for b in batches]
        steps = np.concatenate(readings, axis=None)[: len(cut)]  # All are dispatched before any is waited for.
        x, y = centres.T
        steps[(x < -1) | (y < -1) | (x > pixels.shape[1]) | (y > pixels.shape[0])] = np.nan
        found = np.empty(stations.shape[:-1], np.float32)
        found[..., rows] = track.step_px * steps.reshape(*found.shape[:-1], -1)
        return found

    def _balanced(self, strip: np.ndarray, pixels: Rgb) -> np.ndarray:
        """In the taught white balance. A pale laser differs from a rope by less than a camera's balance wanders."""
        gains = np.nan_to_num(self._taught_cast / cast(pixels), nan=1).clip(1 / MOST_BALANCING, MOST_BALANCING)
        return cv2.transform(strip, np.diag(gains))


def _tuned(params: Any, lessons: Lessons, steps: int) -> Any:
    rng = np.random.default_rng(0)
    drawn = Lesson(*map(np.stack, zip(*(lessons.draw(rng) for _ in range(steps * LESSONS_A_STEP)), strict=True)))
    state = _ADAM.init(params)
    for rate in np.linspace(LEARNING_RATE, 0, steps, dtype=np.float32):
        chosen = rng.integers(len(drawn.pixels), size=BATCH_SIZE)
        params, state = _step(params, state, Lesson(*(each[chosen] for each in drawn)), rate)
    return params


def _read(params: Any, segments: UInt8[Array | np.ndarray, "segments rows across 3"]) -> Reading:
    """Each segment is a frame of its own, so none hears another."""
    chains = jnp.zeros((len(segments), 1, SEGMENT_ROWS // TOKEN_ROWS))
    reading: Any = StripReader().apply({"params": params}, segments[:, None].astype(jnp.float32) / 255, chains)
    return Reading(*(each[:, 0] for each in reading))


@functools.partial(jax.jit, static_argnames="proof")
def _offsets(tuned: Any, bundled: Any, segments: UInt8[Array, "segments rows across 3"], proof: Proof) -> Array:
    reading = _read(tuned, segments)
    second_opinion = proof.bundled_weight * _read(bundled, segments).logit if proof.bundled_weight else 0
    return jnp.where(reading.logit + second_opinion > proof.least_logit, reading.offset, jnp.nan)


@jax.jit
def _step(params: Any, state: optax.OptState, batch: Lesson, rate: float) -> tuple[Any, optax.OptState]:
    def loss(params: Any) -> Array:
        """The mean over rows of BCE(logit, lit) + lit · Huber(offset - the line's) / 4."""
        reading = _read(params, batch.pixels)
        laser = optax.sigmoid_binary_cross_entropy(reading.logit, batch.is_lit.astype(jnp.float32))
        centre = batch.is_lit * optax.huber_loss(reading.offset, batch.offsets) / 4
        return jnp.mean(batch.is_counted * (laser + centre))

    direction, state = _ADAM.update(jax.grad(loss)(params), state)
    return optax.tree.add_scale(params, -rate, direction), state
