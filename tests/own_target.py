"""A whole kind of target from outside the package: any number of dots in a frame, as a dot projector casts them."""

from typing import ClassVar

import numpy as np
import optax
from scipy.spatial import KDTree

from laser_jax.detect import arrays, candidates
from laser_jax.detect.detection import Detection
from laser_jax.detect.targets.base import Target, rates
from laser_jax.detect.targets.cells import Grid
from laser_jax.detect.truth import Shape, Truth
from laser_jax.synthetic.realistic.labels import Labelled

NOWHERE = -1000.0  # Frames with fewer dots than others are padded with points that lie in no window.
HIT_PX = 3


def points_of(truth):
    return np.array([shape.points[0] for shape in truth.shapes]).reshape(-1, 2)


class DotLabels:
    aimed_share = 0.6

    def __init__(self, truths):
        self.counts = np.array([len(truth.shapes) for truth in truths])
        self.points = np.full((len(truths), self.counts.max(), 2), NOWHERE)
        for padded, truth in zip(self.points, truths, strict=True):
            padded[: len(truth.shapes)] = points_of(truth)

    def aim(self, rng, records, draws):
        return self.points[records, rng.integers(self.counts[records].clip(1))]

    def cut(self, records, corners):
        return {"points": self.points[records] - corners[:, None]}


class Dots(Target):
    name = "dot"
    point_count = 1
    many_per_frame = True
    labelme_shapes = ("point",)
    initial_maps = (-4.0,)  # One map: the logit that a dot lies in the cell.
    columns = ("dots",)
    further_tables: ClassVar = {"dots.csv": ("x", "y")}
    error_name = "dots missed or wrongly marked"

    def __init__(self, most=16):
        self.most = most

    def render(self, rng, size, photos):
        dots = rng.uniform(6, np.array(size) - 6, (rng.integers(5), 2))
        y, x = np.indices(size[::-1])
        pixels = rng.uniform(20, 60, (*x.shape, 3))
        for dot_x, dot_y in dots:
            pixels += np.exp(-((x - dot_x) ** 2 + (y - dot_y) ** 2) / 8)[..., None] * (200, 40, 40)
        return Labelled(pixels.clip(0, 255).astype(np.uint8), [dot[None] for dot in dots])

    def window_labels(self, truths, side):
        return DotLabels(truths)

    def loss(self, maps, batch, key, close_up):
        """Σ_cells BCE(logit, heat), where each dot's heat is spread bilinearly over its four cells."""
        grid = Grid.of(maps, batch)
        heat = (1 - abs(grid.offsets_from(batch["points"]))).clip(0).prod(axis=-1).max(axis=1)
        each_cell = grid.in_frame * optax.sigmoid_binary_cross_entropy(maps[..., 0], heat)
        return {"heat": each_cell.sum(axis=(1, 2)).mean()}

    def decode(self, scan):
        maps = scan.maps(self.search_factor(scan.size, scan.search_megapixels), self.logit_count)
        cells, strengths = candidates.peaks(maps, channel=0, count=self.most)
        return {"points": maps.to_frame(cells), "confidence": arrays.sigmoid(4 * strengths + 1)}

    def detection(self, outputs, pixels, threshold):
        dots = outputs["points"][outputs["confidence"] > threshold]
        return Detection(len(dots) > 0, float(outputs["confidence"].max()), dots if len(dots) else None)

    def as_truth(self, detection):
        return Truth(tuple(Shape(dot[None]) for dot in detection.points) if detection.present else ())

    def cells(self, detection):
        return [str(len(detection.points) if detection.present else 0)]

    def further_rows(self, detection):
        for x, y in points_of(self.as_truth(detection)):
            yield "dots.csv", [f"{x:.2f}", f"{y:.2f}"]

    def measure(self, truth, detection):
        true, found = points_of(truth), points_of(self.as_truth(detection))
        hits = (KDTree(found).query(true)[0] <= HIT_PX).sum()
        return [hits, len(true), len(found)]

    def scores(self, outcomes):
        totals = np.reshape([outcome.measures for outcome in outcomes], (-1, 3)).sum(axis=0)
        hits, true, found = (int(total) for total in totals)
        return rates({"precision": (hits, found), "recall": (hits, true)})

    def error(self, outcome):
        hits, true, found = outcome.measures
        return (true + found - 2 * hits) or None
