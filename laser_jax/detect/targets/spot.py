"""Spots: laser dots, each given by its centre.

A detector with a reader also searches coarser copies of the frame, for dots that are too large for the nets.
"""

from collections.abc import Iterator, Sequence
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float

from laser_jax.detect import arrays, candidates
from laser_jax.detect.arrays import AnyArray
from laser_jax.detect.candidates import Candidates, Weight
from laser_jax.detect.detection import Detection, Dot
from laser_jax.detect.model import nets, refining
from laser_jax.detect.model.readers import DotReader
from laser_jax.detect.model.scanning import Maps, Scan, enlarged_points
from laser_jax.detect.targets import cells
from laser_jax.detect.targets.base import Outputs, Read
from laser_jax.detect.targets.points import EMPTY_LOGIT, POINT, SHORTLIST, PointTarget
from laser_jax.detect.truth import Shape, Truth
from laser_jax.media.images import Rgb
from laser_jax.synthetic import compositing, lasers
from laser_jax.synthetic.chance import Rng
from laser_jax.synthetic.realistic import dots
from laser_jax.synthetic.realistic.labels import Labelled
from laser_jax.synthetic.realistic.surfaces import Photos
from laser_jax.training.task import Batch, LossTerms

WEIGHTS = {"constant": Weight(0, 0), "peak": Weight(4.0, 4.0)}
READER_WEIGHTS = {"read as a dot": Weight(1.0, 1.0)}
SUREST_LOGIT = 12  # The reader counts for no more than this.
UPRIGHT = np.eye(2, dtype=np.float32)  # The axes of the reader's windows.

LEVEL_STEP = 4  # Each level of the search is this much coarser than the last. A net knows dots over a wider range.
SMALLEST_LEVEL_PX = 12
BATCHES = (1, SHORTLIST, 64, 512)  # The nets are compiled for each of these numbers of dots. The last is the most.
SAME_DOT_PX = 6  # Two finds this close, in pixels of the coarser one's level, are one dot.

TRAINED_PEAKS, TRAINED_COARSE = 3, 2  # The reader's windows in each training window, at the two levels.
ON_DOT_PX, OFF_DOT_PX = 6, 12  # A window is on a dot within the first distance, and off it beyond the second.
SCATTER_PX = 1.5  # About how far a peak lies from its dot.
# A dot is large, and belongs to a coarser level, if it has this share of its light left 1.5 pixels of that level away.
LARGE_SHARE, LARGE_RADII = 0.5, np.array([0, 1.5, 12], np.float32)
RING = np.array([(np.cos(angle), np.sin(angle)) for angle in np.arange(8) * np.pi / 4], np.float32)


class Spot(PointTarget):
    name = "spot"
    config = "detect_spot"
    built_in_data = "laser_spots"
    point_count = 1
    may_repeat = True
    label_columns = columns = ("x", "y")
    further_tables: ClassVar = {"spots.csv": ("spot", "x", "y", "confidence")}
    labelme_shapes = ("point", "circle", "rectangle")

    initial_maps = (EMPTY_LOGIT,)
    evidence_weights = WEIGHTS
    reader = DotReader
    reader_weights = READER_WEIGHTS
    most_reduction = 2  # A dot stays a few pixels across even in a very large frame.

    def render(self, rng: Rng, size: tuple[int, int], photos: Photos) -> Labelled:
        return dots.spot_frame(rng, size, photos)

    def place_on_site(self, rng: Rng, size: tuple[int, int], examples: Sequence[compositing.Example]) -> Truth:
        return Truth.of(lasers.random_spot(rng, size))

    def draw_on_site(self, background: Rgb, rng: Rng, truth: Truth, examples: Sequence[compositing.Example]) -> Rgb:
        return compositing.draw_spot(background, rng, truth.shapes[0].points, examples)

    def inward(self, points: AnyArray) -> AnyArray:
        return np.array([[0, 1]], np.float32)

    def inward_in_training(self, points: Float[Array, "batch 1 2"], key: jax.Array) -> Float[Array, "batch 2"]:
        return jax.random.normal(key, (len(points), 2))  # A dot has no direction, so any will do.

    def reader_loss(
        self, maps: Float[Array, "batch rows columns 1"], batch: Batch, key: jax.Array, read: Read
    ) -> LossTerms:
        """The mean of BCE(logit, whether a window is on a dot), at the maps' peaks and a coarser level's blobs."""
        grid, fine_key, coarse_key = cells.Grid.of(maps, batch), *jax.random.split(key)
        logits = jnp.where(grid.in_frame, jax.lax.stop_gradient(maps[..., POINT]), -1e3)
        fine = _trained_windows(batch, _peak_places(logits, grid.places, TRAINED_PEAKS), fine_key)

        coarse_batch = batch | {name: enlarged_points(batch[name], 1 / LEVEL_STEP) for name in ("points", "bounds")}
        coarse_batch["pixels"] = nets.mean_pooled(batch["pixels"], LEVEL_STEP)
        windows, on_dot, counted = _trained_windows(coarse_batch, _blob_places(coarse_batch["pixels"]), coarse_key)
        coarse = windows, on_dot & _is_large(coarse_batch)[:, None], counted

        windows, on_dot, counted = (jnp.concatenate(parts, axis=1) for parts in zip(fine, coarse, strict=True))
        is_coarse = np.tile(np.arange(on_dot.shape[1]) >= TRAINED_PEAKS, len(on_dot)).astype(np.float32)
        verdicts = read(windows.reshape(-1, *windows.shape[2:]), is_coarse).reshape(on_dot.shape)
        return {"dot": 4 * jnp.mean(counted * optax.sigmoid_binary_cross_entropy(verdicts, on_dot))}

    def propose(self, maps: Maps, count: int = SHORTLIST) -> Candidates:
        xp = arrays.namespace(maps.values)
        places, strengths = candidates.peaks(maps, POINT, count)
        evidence = {"constant": xp.ones_like(strengths), "peak": strengths}
        return Candidates(maps.to_frame(places)[:, None], xp.stack([evidence[name] for name in WEIGHTS], axis=-1))

    def read(self, scan: Scan, factor: int, points: AnyArray) -> AnyArray:
        image = scan.reduced(factor)
        places = refining.window_places(points[:, 0], UPRIGHT).clip(0, np.array(image.shape[1::-1], np.float32) - 1)
        is_coarse = np.full(len(points), factor > self._levels(scan)[0], np.float32)
        logits = arrays.namespace(points).asarray(scan.nets.read(arrays.interpolated(image, places), is_coarse))
        return logits.clip(-SUREST_LOGIT, SUREST_LOGIT)[:, None]

    def calibrate(self, tables: np.ndarray, truths: Sequence[Truth]) -> np.ndarray:
        """A frame may hold any number of dots, so each candidate is weighed as if it were a frame of its own."""
        each = tables.reshape(-1, 1, tables.shape[-1])
        return self.fitted(each, present=each[:, 0, -1] > 0)

    def decode(self, scan: Scan) -> Outputs:
        """The surest dot."""
        xp, points, log_odds = arrays.namespace(scan.pixels), [], []
        for factor in self._levels(scan):
            found = self._examine_level(scan, factor, SHORTLIST)
            scores = found.evidence @ _presence(scan)
            points.append(self.refined(scan, factor, arrays.best_of(scores, found.points)))
            log_odds.append(scores.max())
        best = arrays.best_of(xp.stack(log_odds), xp.stack(points))
        return {"points": best, "confidence": arrays.sigmoid(xp.stack(log_odds).max())[None]}

    def detect(self, scan: Scan, threshold: float) -> Detection:
        """Every dot. Of two finds of one dot, the surer is kept."""
        finds, confidence = [], 0.0
        for factor in self._levels(scan):
            for count in BATCHES[1:]:  # Until the weakest of the peaks are no dots.
                found = self._examine_level(scan, factor, count)
                chances = arrays.sigmoid(found.evidence @ _presence(scan))
                if np.mean(chances > max(threshold, 0.5)) < 0.5:
                    break
            confidence = max(confidence, float(chances.max()))
            if len(passed := np.flatnonzero(chances > threshold)):
                padded = np.resize(passed, next(size for size in BATCHES if size >= len(passed)))
                points = self.refined(scan, factor, found.points[padded, 0]).tolist()
                finds += [(Dot(x, y, float(chances[at])), factor) for (x, y), at in zip(points, passed, strict=False)]
        spots = _distinct(finds)
        if not spots:
            return Detection(False, confidence)
        return Detection(True, confidence, np.array([[spots[0].x, spots[0].y]]), spots=spots)

    def detection(self, outputs: Outputs, pixels: Rgb, threshold: float) -> Detection:
        confidence, points = float(outputs["confidence"][0]), outputs["points"].astype(float)
        if confidence <= threshold:
            return Detection(False, confidence)
        return Detection(True, confidence, points, spots=[Dot(points[0, 0], points[0, 1], confidence)])

    def as_truth(self, detection: Detection) -> Truth:
        shapes = tuple(Shape(np.array([[spot.x, spot.y]])) for spot in detection.spots)
        return Truth(shapes) if shapes else Truth.of(detection.points)

    def cells(self, detection: Detection) -> list[str]:
        if detection.points is None:
            return ["", ""]
        return [f"{value:.2f}" for value in detection.points[0]]

    def further_rows(self, detection: Detection) -> Iterator[tuple[str, list[str]]]:
        for number, spot in enumerate(detection.spots):
            yield "spots.csv", [str(number), f"{spot.x:.2f}", f"{spot.y:.2f}", f"{spot.confidence:.4f}"]

    def _levels(self, scan: Scan) -> list[int]:
        factors = [self.search_factor(scan.size, scan.search_megapixels)]
        while scan.nets.has_reader and min(scan.size) >= SMALLEST_LEVEL_PX * LEVEL_STEP * factors[-1]:
            factors.append(LEVEL_STEP * factors[-1])
        return factors

    def _examine_level(self, scan: Scan, factor: int, count: int) -> Candidates:
        maps = scan.maps(factor, self.logit_count)
        found = self.propose(maps) if count == SHORTLIST else Spot.propose(self, maps, count)
        return self.with_reading(scan, factor, found) if scan.nets.has_reader else found


def _presence(scan: Scan) -> np.ndarray:
    assert scan.nets.calibration is not None
    return scan.nets.calibration[1]


def _distinct(finds: list[tuple[Dot, int]]) -> list[Dot]:
    """Surest first. Each find comes with the factor of its level."""
    finds = sorted(finds, key=lambda find: -find[0].confidence)
    places, factors = np.array([(dot.x, dot.y) for dot, _ in finds]), np.array([factor for _, factor in finds])
    kept: list[int] = []
    for number, (place, factor) in enumerate(zip(places, factors, strict=True)):
        if (np.hypot(*(places[kept] - place).T) > SAME_DOT_PX * np.maximum(factors[kept], factor)).all():
            kept.append(number)
    return [finds[number][0] for number in kept]


def _peak_places(
    values: Float[Array, "batch rows columns"], places: np.ndarray, count: int
) -> Float[Array, "batch n 2"]:
    is_peak = values >= jax.vmap(arrays.neighbourhood_max)(values)
    _, index = jax.lax.top_k(jnp.where(is_peak, values, -1e4).reshape(len(values), -1), count)
    return jnp.asarray(places.reshape(-1, 2))[index]


def _blob_places(pixels: Float[Array, "batch side side 3"]) -> Float[Array, "batch n 2"]:
    """Where the brightest channel stands out most. A training window is too small for the backbone at this level."""
    blocks = nets.mean_pooled(pixels, 2).max(axis=-1)
    surroundings = jax.image.resize(nets.mean_pooled(blocks[..., None], 4)[..., 0], blocks.shape, "linear")
    centres = 2 * np.arange(blocks.shape[1], dtype=np.float32) + 0.5
    return _peak_places(2 * blocks - surroundings, np.stack(np.meshgrid(centres, centres), axis=-1), TRAINED_COARSE)


def _trained_windows(
    batch: Batch, places: Float[Array, "batch n 2"], key: jax.Array
) -> tuple[Float[Array, "batch n side side 3"], Bool[Array, "batch n"], Bool[Array, "batch n"]]:
    """The windows at these places, whether each is on a dot, and whether that is clear enough to count."""
    ways = batch["points"][:, None] - places[:, :, None]
    distances = jnp.where(batch["present"][:, None, None] > 0, arrays.norm(ways), np.inf)
    way = jnp.take_along_axis(ways, distances.argmin(axis=-1)[..., None, None], axis=2)[:, :, 0]
    on_dot = distances.min(axis=-1) < ON_DOT_PX
    # In prediction a peak's centre of mass lies nearer to its dot than the middle of its cell does.
    centres = places + on_dot[..., None] * way + SCATTER_PX * jax.random.normal(key, places.shape)
    windows = cells.sample(batch, refining.window_places(centres, UPRIGHT))
    return windows, on_dot, on_dot | (distances.min(axis=-1) > OFF_DOT_PX)


def _is_large(batch: Batch) -> Bool[Array, " batch"]:
    """Of each window's first dot. The others of a frame are like it."""
    rings = cells.sample(batch, batch["points"][:, :1, None] + LARGE_RADII[:, None, None] * RING).mean(axis=(2, 3))
    core, ring, surroundings = rings.T
    return ring - surroundings > LARGE_SHARE * (core - surroundings)
