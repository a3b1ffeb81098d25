"""A spot: one laser dot, given by its centre."""

from collections.abc import Sequence

import jax
import numpy as np
from jaxtyping import Array, Float

from laser_jax.detect import arrays, candidates, dot_checks
from laser_jax.detect.arrays import AnyArray
from laser_jax.detect.candidates import Candidates, Weight
from laser_jax.detect.detection import Detection
from laser_jax.detect.scanning import Maps, Scan, enlarged_points
from laser_jax.detect.targets.base import Outputs
from laser_jax.detect.targets.points import EMPTY_LOGIT, POINT, PointTarget
from laser_jax.detect.truth import Truth
from laser_jax.media.images import Rgb
from laser_jax.synthetic import lasers, site
from laser_jax.synthetic.light import Rng
from laser_jax.synthetic.realistic import dots
from laser_jax.synthetic.realistic.labels import Labelled
from laser_jax.synthetic.realistic.surfaces import Photos

WEIGHTS = {"constant": Weight(0, 0), "peak": Weight(4.0, 4.0)}
LEVEL_STEP = 4  # Each level of the search is this much coarser than the last. A net knows dots over a wider range.
SMALLEST_LEVEL_PX = 24


class Spot(PointTarget):
    name = "spot"
    config = "detect_spot"
    built_in_data = "laser_spots"
    point_count = 1
    label_columns = columns = ("x", "y")
    labelme_shapes = ("point", "circle", "rectangle")

    initial_maps = (EMPTY_LOGIT,)
    evidence_weights = WEIGHTS
    most_reduction = 2  # A dot stays a few pixels across even in a very large frame.

    def render(self, rng: Rng, size: tuple[int, int], photos: Photos) -> Labelled:
        return dots.spot_frame(rng, size, photos)

    def place_on_site(self, rng: Rng, size: tuple[int, int], examples: Sequence[site.Example]) -> Truth:
        return Truth.of(lasers.random_spot(rng, size))

    def draw_on_site(self, background: Rgb, rng: Rng, truth: Truth, examples: Sequence[site.Example]) -> Rgb:
        return site.draw_spot(background, rng, truth.shapes[0].points, examples)

    def inward(self, points: AnyArray) -> AnyArray:
        return np.array([[0, 1]], np.float32)

    def inward_in_training(self, points: Float[Array, "batch 1 2"], key: jax.Array) -> Float[Array, "batch 2"]:
        return jax.random.normal(key, (len(points), 2))  # A dot has no direction, so any will do.

    def propose(self, maps: Maps) -> Candidates:
        xp = arrays.namespace(maps.values)
        places, strengths = candidates.peaks(maps, POINT, count=1)
        evidence = {"constant": xp.ones_like(strengths), "peak": strengths}
        return Candidates(maps.to_frame(places)[:, None], xp.stack([evidence[name] for name in WEIGHTS], axis=-1))

    def decode(self, scan: Scan) -> Outputs:
        """A detector that is meant for any camera also looks for large dots in an image pyramid, and checks each."""
        if not scan.search_megapixels:
            return super().decode(scan)
        factors = [self.search_factor(scan.size, scan.search_megapixels)]
        while min(scan.size) >= SMALLEST_LEVEL_PX * LEVEL_STEP * factors[-1]:
            factors.append(LEVEL_STEP * factors[-1])
        places, scores = [], []
        for factor in factors:
            points, log_odds = self.locate(scan, factor)
            centre = enlarged_points(points[0], 1 / factor)
            places.append(points)
            scores.append(log_odds - dot_checks.doubt(scan.reduced(factor), centre, is_coarse=factor > factors[0]))
        xp = arrays.namespace(scan.pixels)
        best = arrays.best_of(xp.stack(scores), xp.stack(places))
        return {"points": best, "confidence": arrays.sigmoid(xp.stack(scores).max())[None]}

    def detection(self, outputs: Outputs, pixels: Rgb, threshold: float) -> Detection:
        confidence = float(outputs["confidence"][0])
        if confidence <= threshold:
            return Detection(False, confidence)
        return Detection(True, confidence, outputs["points"].astype(float))

    def cells(self, detection: Detection) -> list[str]:
        if detection.points is None:
            return ["", ""]
        return [f"{value:.2f}" for value in detection.points[0]]
