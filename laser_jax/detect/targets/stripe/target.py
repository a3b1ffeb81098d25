"""The target that ties the stripes' labels, losses, tracing and scores together."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

import jax
import numpy as np
from jaxtyping import Array, Float

from laser_jax.detect import geometry
from laser_jax.detect.detection import Detection
from laser_jax.detect.model.centring import CentringReader
from laser_jax.detect.model.scanning import Scan, Tiling
from laser_jax.detect.targets.base import CloseUp, Outcome, Outputs, Read, Target, rates
from laser_jax.detect.targets.stripe import cell_points, losses, matching, tracing
from laser_jax.detect.targets.stripe.labels import StripeLabels
from laser_jax.detect.truth import Shape, Truth
from laser_jax.lines import polylines
from laser_jax.media.images import Rgb
from laser_jax.synthetic import compositing
from laser_jax.synthetic.chance import Rng
from laser_jax.synthetic.realistic import lines
from laser_jax.synthetic.realistic.labels import Labelled
from laser_jax.synthetic.realistic.surfaces import Photos
from laser_jax.training.task import Batch, LossTerms, Scores

EMPTY_LOGIT = -4.0  # Most cells hold nothing, and the maps start out saying so.
TYPICAL_WIDTH_PX = 4.0
ROUNDING = 10.0 ** np.array([3, 3, 2, 1, 3])  # To these decimals in a table: x, y, width, intensity and confidence.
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
    reader = CentringReader
    measures_with_reader = True
    tiling = Tiling(side=384, overlap=64)

    def describe(self, truths: Sequence[Truth]) -> list[str]:
        lengths = [polylines.arc_length(shape.points)[-1] for truth in truths for shape in truth.shapes]
        return [f"{len(lengths)} stripes, {min(lengths):.0f} to {max(lengths):.0f} px long"]

    def render(self, rng: Rng, size: tuple[int, int], photos: Photos) -> Labelled:
        return lines.stripe_frame(rng, size, photos)

    def place_on_site(self, rng: Rng, size: tuple[int, int], examples: Sequence[compositing.Example]) -> Truth:
        pieces = compositing.place_stripes(rng, size)
        return Truth(tuple(Shape(piece) for piece in pieces)).inside(geometry.Crop(0, 0, *size))

    def draw_on_site(self, background: Rgb, rng: Rng, truth: Truth, examples: Sequence[compositing.Example]) -> Rgb:
        return compositing.draw_stripes(background, rng, [shape.points for shape in truth.shapes], examples)

    def window_labels(self, truths: Sequence[Truth], side: int) -> StripeLabels:
        return StripeLabels(truths, side)

    def loss(
        self, maps: Float[Array, "batch rows columns 6"], batch: Batch, key: jax.Array, close_up: CloseUp
    ) -> LossTerms:
        return losses.proposer_loss(maps, batch)

    def reader_loss(
        self, maps: Float[Array, "batch rows columns 6"], batch: Batch, key: jax.Array, read: Read
    ) -> LossTerms:
        return losses.reader_loss(maps, batch, key, read)

    def decode(self, scan: Scan) -> Outputs:
        """A point for every cell, and the side of a cell in the frame's pixels."""
        return cell_points.outputs(scan, self.search_factor(scan.size, scan.search_megapixels))

    def detect(self, scan: Scan, threshold: float) -> Detection:
        stripes, confidence = tracing.trace(scan, self.search_factor(scan.size, scan.search_megapixels), threshold)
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

    def further_rows(self, detection: Detection) -> Iterator[tuple[str, np.ndarray]]:
        if stripes := detection.stripes:
            numbers = np.repeat(range(len(stripes)), [len(stripe.points) for stripe in stripes])
            values = np.concatenate(
                [np.column_stack([s.points, s.width_px, s.intensity, s.confidence]) for s in stripes]
            )
            yield "stripes.csv", np.column_stack([numbers, np.rint(values * ROUNDING) / ROUNDING])

    def measure(self, truth: Truth, detection: Detection) -> list[float]:
        return matching.matches(truth, matching.samples(detection))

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
