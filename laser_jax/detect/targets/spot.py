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
from laser_jax.detect.model import nets
from laser_jax.detect.model.readers import DotReader
from laser_jax.detect.model.refining import SIDE
from laser_jax.detect.model.scanning import Maps, Scan, enlarged_points
from laser_jax.detect.targets import cells
from laser_jax.detect.targets.base import Outputs, Read
from laser_jax.detect.targets.points import EMPTY_LOGIT, POINT, PointTarget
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
WINDOW = np.arange(SIDE, dtype=np.float32) - SIDE // 2 + 1  # A window's rows and columns, from the pixel of its point.

LEVEL_STEP = 4  # Each level of the search is this much coarser than the last. A net knows dots over a wider range.
SMALLEST_LEVEL_PX = 24  # A smaller level would leave most of the reader's window black.
FIRST_PEAKS = 3  # So many of each level are read at first.
TURNED_PEAKS = 2  # Of all levels together. A dot has seldom more than one rival.
FURTHER_TURNS = (1, 2, 3)  # The quarter turns in which those are read again.
BATCHES = (1, FIRST_PEAKS, 64, 512)  # The nets are compiled for these numbers of dots. The last is the most.
SAME_DOT_PX = 6  # Two finds this close, in pixels of the coarser one's level, are one dot.

TRAINED_PEAKS, TRAINED_COARSE = 3, 2  # The reader's windows in each training window, at the two levels.
ON_DOT_PX, OFF_DOT_PX = 6, 12  # A window is on a dot within the first distance, and off it beyond the second.
SCATTER_PX = 1.0  # About how far a peak lies from its dot.
LARGE_REACH = 2.5  # Those three distances are this many times as long for a large dot.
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
        """The mean over the maps' peaks and a coarser level's blobs of BCE(logits, [on a dot, on a large dot])."""
        grid = cells.Grid.of(maps, batch)
        logits = jnp.where(grid.in_frame, jax.lax.stop_gradient(maps[..., POINT]), -1e3)
        coarse = batch | {name: enlarged_points(batch[name], 1 / LEVEL_STEP) for name in ("points", "bounds")}
        coarse["pixels"] = nets.mean_pooled(batch["pixels"], LEVEL_STEP)
        blobs = enlarged_points(_blob_places(coarse["pixels"]), LEVEL_STEP)
        places = jnp.concatenate([_peak_places(logits, grid.places, TRAINED_PEAKS), blobs], axis=1)

        is_large = _is_large(coarse)[:, None]
        centres, on_dot, counted = _aimed(batch, places, jnp.where(is_large, LARGE_REACH, 1), key)
        wide = _trained_windows(coarse["pixels"], enlarged_points(centres, 1 / LEVEL_STEP))
        views = jnp.stack([_trained_windows(batch["pixels"], centres), wide], axis=2)
        verdicts = read(views.reshape(-1, *views.shape[2:])).reshape(*on_dot.shape, 2)
        truths = jnp.stack([on_dot, on_dot & is_large], axis=-1)
        return {"dot": 4 * jnp.mean(counted * optax.sigmoid_binary_cross_entropy(verdicts, truths).sum(axis=-1))}

    def propose(self, maps: Maps, count: int = FIRST_PEAKS) -> Candidates:
        xp = arrays.namespace(maps.values)
        places, strengths = candidates.peaks(maps, POINT, count)
        evidence = {"constant": xp.ones_like(strengths), "peak": strengths}
        return Candidates(maps.to_frame(places)[:, None], xp.stack([evidence[name] for name in WEIGHTS], axis=-1))

    def examine(self, scan: Scan, factor: int) -> Candidates:
        return self._examine_levels(scan, [factor], FIRST_PEAKS)[0]

    def calibrate(self, tables: np.ndarray, truths: Sequence[Truth]) -> np.ndarray:
        """A frame may hold any number of dots, so each candidate is weighed as if it were a frame of its own."""
        each = tables.reshape(-1, 1, tables.shape[-1])
        return self.fitted(each, present=each[:, 0, -1] > 0)

    def decode(self, scan: Scan) -> Outputs:
        """The surest dot."""
        xp, levels = arrays.namespace(scan.pixels), self._levels(scan)
        found, _ = self._examine_levels(scan, levels, FIRST_PEAKS)
        log_odds = (found.evidence @ _presence(scan)).reshape(len(levels), -1)
        by_level = zip(levels, log_odds, found.points.reshape(len(levels), -1, 1, 2), strict=True)
        points = [self.refined(scan, factor, arrays.best_of(scores, places)) for factor, scores, places in by_level]
        best = arrays.best_of(log_odds.max(axis=1), xp.stack(points))
        return {"points": best, "confidence": arrays.sigmoid(log_odds.max())[None]}

    def detect(self, scan: Scan, threshold: float) -> Detection:
        """Every dot."""
        levels, finds = self._levels(scan), []
        for count in BATCHES[1:]:  # Until the weakest of each level's peaks are no dots.
            found, factors = self._examine_levels(scan, levels, count)
            chances = arrays.sigmoid(found.evidence @ _presence(scan))
            if (chances > max(threshold, 0.5)).reshape(len(levels), -1).mean(axis=1).max() < 0.5:
                break
        for factor in levels:
            if len(passed := np.flatnonzero((chances > threshold) & (factors == factor))):
                padded = np.resize(passed, next(size for size in BATCHES if size >= len(passed)))
                points = self.refined(scan, factor, found.points[padded, 0]).tolist()
                finds += [(Dot(x, y, float(chances[at])), factor) for (x, y), at in zip(points, passed, strict=False)]
        if not (spots := _distinct(finds)):
            return Detection(False, float(chances.max()))
        return Detection(True, spots[0].confidence, np.array([[spots[0].x, spots[0].y]]), spots=spots)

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

    def _examine_levels(self, scan: Scan, levels: Sequence[int], count: int) -> tuple[Candidates, np.ndarray]:
        """So many peaks of each level, one level after another, and the factor of each. All are read in one call."""
        xp, all_maps = arrays.namespace(scan.pixels), [scan.maps(factor, self.logit_count) for factor in levels]
        # A subclass may have a `propose` of its own, which takes no count.
        proposed = [
            self.propose(maps) if count == FIRST_PEAKS else Spot.propose(self, maps, count) for maps in all_maps
        ]
        points = xp.concatenate([found.points for found in proposed])
        evidence = xp.concatenate([found.evidence for found in proposed])
        factors = np.repeat(levels, len(points) // len(levels))
        if not scan.nets.has_reader:
            return Candidates(points, evidence), factors

        # A coarse level is the wide view of what it finds, and the first level is the close view.
        closest = [max(levels[0], factor // LEVEL_STEP) for factor in levels]
        views = [_views(scan, factor, found.points[:, 0]) for factor, found in zip(closest, proposed, strict=True)]
        is_coarse = (factors > levels[0]).astype(np.float32)
        first_opinion = evidence @ self.initial_calibration()[1]
        reading = _read_closely(scan, xp.concatenate(views), is_coarse, first_opinion)
        return Candidates(points, xp.concatenate([evidence, reading[:, None]], axis=1)), factors


def _read_closely(scan: Scan, views: AnyArray, is_coarse: np.ndarray, first_opinion: AnyArray) -> AnyArray:
    """The reader's logit for each place. For the surest few, it is the mean over four quarter turns.

    A dot looks alike from every side. Many a glint fools the reader from only one.
    """
    xp = arrays.namespace(views)

    def read(windows: AnyArray, is_coarse: AnyArray) -> AnyArray:
        """At a coarse level only a large dot counts, as a lamp has shrunk too."""
        logits = xp.asarray(scan.nets.read(windows)).clip(-SUREST_LOGIT, SUREST_LOGIT)
        return logits[:, 0] * (1 - is_coarse) + logits[:, 1] * is_coarse

    upright = read(views, is_coarse)
    surest = arrays.top_k(first_opinion + upright, min(TURNED_PEAKS, len(views)))
    chosen = arrays.rows_at(views.reshape(len(views), -1), surest).reshape(-1, *views.shape[1:])
    turned = xp.concatenate([xp.rot90(chosen, turns, axes=(2, 3)) for turns in FURTHER_TURNS])
    # A product with this picks the surest out, and one from the other side puts them back, in a way that exports.
    one_hot = (surest.astype(np.float32)[:, None] == np.arange(len(views), dtype=np.float32)).astype(np.float32)
    turned_logits = read(turned, xp.tile(one_hot @ is_coarse, len(FURTHER_TURNS))).reshape(len(FURTHER_TURNS), -1)
    to_mean = (turned_logits - one_hot @ upright).sum(axis=0) / (1 + len(FURTHER_TURNS))
    return upright + to_mean @ one_hot


def _views(scan: Scan, factor: int, points: AnyArray) -> AnyArray:
    """The windows around points of the frame, when it is reduced by `factor`, and by `LEVEL_STEP` more.

    They lie on the image's own pixels, so none is blurred. Beyond the image they are black.
    """
    xp, views = arrays.namespace(points), []
    for each in (factor, LEVEL_STEP * factor):
        x, y = (xp.floor(enlarged_points(points[:, axis], 1 / each))[:, None] + WINDOW for axis in (0, 1))
        views.append(arrays.pixels_at(scan.reduced(each), x[:, None, :], y[:, :, None]))
    return xp.stack(views, axis=1)


def _trained_windows(
    images: Float[Array, "batch height width 3"], centres: Float[Array, "batch n 2"]
) -> Float[Array, "batch n side side 3"]:
    """The same windows as slices, which in a compiled step are many times quicker than their pixels one by one."""
    padded = jnp.pad(images, ((0, 0), (SIDE, SIDE), (SIDE, SIDE), (0, 0)))

    def window(image: Array, corner: Array) -> Array:
        return jax.lax.dynamic_slice(image, (corner[1], corner[0], 0), (SIDE, SIDE, 3))

    return jax.vmap(jax.vmap(window, (None, 0)))(padded, (jnp.floor(centres) + WINDOW[0] + SIDE).astype(int))


def _presence(scan: Scan) -> np.ndarray:
    assert scan.nets.calibration is not None
    return scan.nets.calibration[1]


def _distinct(finds: list[tuple[Dot, int]]) -> list[Dot]:
    """Surest first. Each find comes with the factor of its level.

    A large dot is found at several levels. It has the confidence of its surest find, and lies at their mean, weighed
    by their odds. So it does not jump from frame to frame where two of them are about as sure.
    """
    finds = sorted(finds, key=lambda find: -find[0].confidence)
    places, factors = np.array([(dot.x, dot.y) for dot, _ in finds]), np.array([factor for _, factor in finds])
    chances = np.array([dot.confidence for dot, _ in finds])
    odds, is_left, spots = chances / (1 + 1e-6 - chances), np.ones(len(finds), bool), []
    for surest, (place, factor) in enumerate(zip(places, factors, strict=True)):
        if is_left[surest]:
            same = is_left & (np.hypot(*(places - place).T) <= SAME_DOT_PX * np.maximum(factors, factor))
            x, y = np.average(places[same], axis=0, weights=odds[same]).tolist()
            spots.append(Dot(x, y, float(chances[surest])))
            is_left &= ~same
    return spots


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


def _aimed(
    batch: Batch, places: Float[Array, "batch n 2"], reach: Float[Array, "batch 1"], key: jax.Array
) -> tuple[Float[Array, "batch n 2"], Bool[Array, "batch n"], Bool[Array, "batch n"]]:
    """The middle of each place's window, whether it is on a dot, and whether that is clear enough to count."""
    ways = batch["points"][:, None] - places[:, :, None]
    distances = jnp.where(batch["present"][:, None, None] > 0, arrays.norm(ways), np.inf)
    way = jnp.take_along_axis(ways, distances.argmin(axis=-1)[..., None, None], axis=2)[:, :, 0]
    distance = distances.min(axis=-1) / reach
    on_dot = distance < ON_DOT_PX
    # In prediction a peak's centre of mass lies nearer to its dot than the middle of its cell does.
    scatter = SCATTER_PX * reach[..., None] * jax.random.normal(key, places.shape)
    return places + on_dot[..., None] * way + scatter, on_dot, on_dot | (distance > OFF_DOT_PX)


def _is_large(batch: Batch) -> Bool[Array, " batch"]:
    """Of each window's first dot. The others of a frame are like it."""
    rings = cells.sample(batch, batch["points"][:, :1, None] + LARGE_RADII[:, None, None] * RING).mean(axis=(2, 3))
    core, ring, surroundings = rings.T
    return ring - surroundings > LARGE_SHARE * (core - surroundings)
