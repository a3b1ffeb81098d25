"""Stripes: every unbroken piece of laser line in a frame, of any shape and direction.

For each cell the backbone says whether a centre line passes close by, where that line's nearest point is, which way
it runs and how wide it is. `linking` joins those points into chains, and `profiles` measures each in the pixels.
"""

from collections.abc import Iterator, Sequence
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float
from scipy.spatial import KDTree

from laser_jax import polylines
from laser_jax.detect import arrays, geometry
from laser_jax.detect.detection import Detection
from laser_jax.detect.geometry import Points
from laser_jax.detect.scanning import NOTHING_LOGIT, Scan, Tiling
from laser_jax.detect.stripes import tracing
from laser_jax.detect.stripes.labels import StripeLabels
from laser_jax.detect.targets.base import CloseUp, Outcome, Outputs, Target, rates
from laser_jax.detect.targets.cells import Grid
from laser_jax.detect.truth import Shape, Truth
from laser_jax.media.images import Rgb
from laser_jax.synthetic import site
from laser_jax.synthetic.light import Rng
from laser_jax.synthetic.realistic import lines
from laser_jax.synthetic.realistic.labels import Labelled
from laser_jax.synthetic.realistic.surfaces import Photos
from laser_jax.training.task import Batch, LossTerms, Scores

LINE, OFFSET, DIRECTION, LOG_WIDTH = 0, slice(1, 3), slice(3, 5), 5  # The maps.
EMPTY_LOGIT = -4.0  # Most cells hold nothing, and the maps start out saying so.
TYPICAL_WIDTH_PX = 4.0
NEAR_CELLS = 0.75  # A line within this many cells is near. A cell's corner is 0.71 away, so no line slips between.
THIN_PX = 8  # The centre of a line wider than this is less exact, in proportion.
LEAST_TOLERANCE_PX = 2  # In scores, a point is right within this distance, or within half the true line's width.
GUESS_TOLERANCE_PX = 0.4  # A guess has only the vertices that it needs to stay this close, so it is easy to correct.


class StripeTarget(Target):
    name = "stripe"
    config = "detect_stripe"
    built_in_data = "laser_stripes"
    point_count = None
    many_per_frame = True
    labelme_shapes = ("linestrip", "line")
    columns = ("stripes", "length_px")
    further_tables: ClassVar = {"stripes.csv": ("stripe", "x", "y", "width_px", "intensity", "confidence")}
    has_length = True
    error_name = "length missed or wrongly marked, px"

    initial_maps = (EMPTY_LOGIT, 0, 0, 0, 0, float(np.log(TYPICAL_WIDTH_PX)))
    tiling = Tiling(side=384, overlap=64)

    def describe(self, truths: Sequence[Truth]) -> list[str]:
        lengths = [polylines.arc_length(shape.points)[-1] for truth in truths for shape in truth.shapes]
        return [f"{len(lengths)} stripes, {min(lengths):.0f} to {max(lengths):.0f} px long"]

    def render(self, rng: Rng, size: tuple[int, int], photos: Photos) -> Labelled:
        return lines.stripe_frame(rng, size, photos)

    def place_on_site(self, rng: Rng, size: tuple[int, int], examples: Sequence[site.Example]) -> Truth:
        pieces = site.place_stripes(rng, size)
        return Truth(tuple(Shape(piece) for piece in pieces)).inside(geometry.Crop(0, 0, *size))

    def draw_on_site(self, background: Rgb, rng: Rng, truth: Truth, examples: Sequence[site.Example]) -> Rgb:
        return site.draw_stripes(background, rng, [shape.points for shape in truth.shapes], examples)

    def window_labels(self, truths: Sequence[Truth], side: int) -> StripeLabels:
        return StripeLabels(truths, side)

    def loss(
        self, maps: Float[Array, "batch rows columns 6"], batch: Batch, key: jax.Array, close_up: CloseUp
    ) -> LossTerms:
        """Each term is a sum over cells, divided by the cells along one side. All but the first count near a line.

        line      = BCE(logit, whether a centre line is near)
        offset    = ‖offset - the way to its nearest point, in cells‖, less for a wide line
        direction = ‖direction - (cos 2θ, sin 2θ)‖² / 4. The angle is doubled as a line runs both ways
        width     = |log width - log true width| / 4, where the label states one
        """
        grid = Grid.of(maps, batch)
        offset, direction, width_px = _nearest_on_lines(grid, batch)
        distance_px = arrays.norm(offset)
        vagueness = jnp.maximum(1, width_px / (2 * THIN_PX))
        near_px = NEAR_CELLS * grid.stride * vagueness
        on_line = (0.5 + near_px - distance_px).clip(0, 1)
        ignored = jax.image.resize(batch["ignored"], distance_px.shape, "linear").clip(0, 1)
        counted = grid.in_frame * jnp.maximum(on_line, 1 - ignored) * batch["complete"][:, None, None]
        near = counted * (1.5 + near_px - distance_px).clip(0, 1)

        log_width = jnp.log(jnp.maximum(width_px, 1))
        terms = {
            "line": counted * optax.sigmoid_binary_cross_entropy(maps[..., LINE], on_line),
            "offset": near * arrays.norm(maps[..., OFFSET] - offset / grid.stride) / jnp.maximum(1, width_px / THIN_PX),
            "direction": near * jnp.sum((maps[..., DIRECTION] - direction) ** 2, axis=-1) / 4,
            "width": near * (width_px > 0) * jnp.abs(maps[..., LOG_WIDTH] - log_width) / 4,
        }
        return {name: term.sum(axis=(1, 2)).mean() / len(grid.centres) for name, term in terms.items()}

    def decode(self, scan: Scan) -> Outputs:
        """A point for every cell, and the side of a cell in the frame's pixels."""
        maps = scan.maps(self.search_factor(scan.size, scan.search_megapixels), logit_count=1)
        xp, (rows, columns, _) = arrays.namespace(maps.values), maps.values.shape
        cells = np.stack(np.meshgrid(np.arange(columns), np.arange(rows)), axis=-1).astype(np.float32)
        logits = xp.where(maps.outside(), NOTHING_LOGIT, maps.values[..., LINE])
        return {
            "points": maps.to_frame(cells + maps.values[..., OFFSET]).reshape(-1, 2),
            "confidence": arrays.sigmoid(logits).ravel(),
            "direction": maps.values[..., DIRECTION].reshape(-1, 2),
            "width_px": maps.factor * xp.exp(maps.values[..., LOG_WIDTH]).ravel(),
            "cell_px": xp.full(1, maps.stride * maps.factor, np.float32),
        }

    def detection(self, outputs: Outputs, pixels: Rgb, threshold: float) -> Detection:
        stripes, confidence = tracing.trace(outputs, pixels, threshold)
        if not stripes:
            return Detection(False, min(confidence, threshold))
        return Detection(True, confidence, length_px=sum(stripe.length_px for stripe in stripes), stripes=stripes)

    def as_truth(self, detection: Detection) -> Truth:
        shapes = [
            Shape(polylines.simplified(stripe.points, GUESS_TOLERANCE_PX), round(float(np.median(stripe.width_px)), 1))
            for stripe in detection.stripes
        ]
        return Truth(tuple(shapes))

    def cells(self, detection: Detection) -> list[str]:
        return [str(len(detection.stripes)), f"{detection.length_px or 0:.2f}"]

    def further_rows(self, detection: Detection) -> Iterator[tuple[str, list[str]]]:
        for number, stripe in enumerate(detection.stripes):
            values = np.column_stack([stripe.points, stripe.width_px, stripe.intensity, stripe.confidence])
            for x, y, width, intensity, confidence in values.tolist():
                row = [str(number), f"{x:.3f}", f"{y:.3f}", f"{width:.2f}", f"{intensity:.1f}", f"{confidence:.3f}"]
                yield "stripes.csv", row

    def measure(self, truth: Truth, detection: Detection) -> list[float]:
        return matches(truth, samples(detection))

    def scores(self, outcomes: Sequence[Outcome]) -> Scores:
        totals = np.reshape([outcome.measures for outcome in outcomes], (-1, 4)).sum(axis=0)
        hits, true, right, wrong = (round(total) for total in totals)
        shares = rates({"precision": (right, right + wrong), "recall": (hits, true)})
        precision, recall = shares["precision"] or 0.0, shares["recall"]
        f_score = None if recall is None else 2 * precision * recall / max(precision + recall, 1e-9)
        return {"f_score": f_score, **shares}

    def error(self, outcome: Outcome) -> float | None:
        hits, true, _, wrong = outcome.measures
        return true - hits + wrong if outcome.labelled or outcome.found else None


def samples(detection: Detection) -> Points:
    """A point for every pixel along the stripes."""
    return np.concatenate([np.empty((0, 2)), *(polylines.resampled(stripe.points) for stripe in detection.stripes)])


def matches(truth: Truth, found: Points) -> list[float]:
    """How many true samples were found, how many there are, and how many found ones are right and wrong."""
    true_lines = [polylines.resampled(shape.points) for shape in truth.shapes]
    true = np.concatenate([np.empty((0, 2)), *true_lines])
    is_right, hits = np.zeros(len(found), bool), 0
    if len(true) and len(found):
        each_tolerance = [max(LEAST_TOLERANCE_PX, (shape.width_px or 0) / 2) for shape in truth.shapes]
        tolerances = np.repeat(each_tolerance, [len(line) for line in true_lines])
        hits = int((KDTree(found).query(true)[0] <= tolerances).sum())
        distances, nearest = KDTree(true).query(found)
        is_right = distances <= tolerances[nearest]
    is_wrong = ~is_right & ~geometry.in_any_polygon(found, truth.ignored)
    return [hits, len(true), int(is_right.sum()), int(is_wrong.sum())]


def _nearest_on_lines(
    grid: Grid, batch: Batch
) -> tuple[
    Float[Array, "batch rows columns 2"], Float[Array, "batch rows columns 2"], Float[Array, "batch rows columns"]
]:
    """For each cell: the way to the nearest point of any labelled segment, its (cos 2θ, sin 2θ), and its width."""
    starts, stops = batch["points"][:, 0::2], batch["points"][:, 1::2]

    def way_to(start: Array, span: Array, x: np.ndarray, y: np.ndarray) -> tuple[Array, Array]:
        to_x, to_y, span_x, span_y = start[..., 0] - x, start[..., 1] - y, span[..., 0], span[..., 1]
        share = (-(to_x * span_x + to_y * span_y) / (span_x**2 + span_y**2 + 1e-9)).clip(0, 1)
        return to_x + share * span_x, to_y + share * span_y

    x, y = grid.places[..., 0], grid.places[..., 1]
    way_x, way_y = way_to(starts[:, None, None], (stops - starts)[:, None, None], x[..., None], y[..., None])
    nearest = jnp.argmin(way_x**2 + way_y**2, axis=-1)
    windows = np.arange(len(nearest))[:, None, None]
    start, stop, width_px = (values[windows, nearest] for values in (starts, stops, batch["width_px"]))
    along = (stop - start) / arrays.norm(stop - start)[..., None]
    cos, sin = along[..., 0], along[..., 1]
    offset = jnp.stack(way_to(start, stop - start, x, y), axis=-1)
    return offset, jnp.stack([cos**2 - sin**2, 2 * cos * sin], axis=-1), width_px
