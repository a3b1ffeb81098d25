"""What a beam and a spot share: each is given by a fixed number of points.

The backbone's first map marks those points. Its peaks form candidates, and the reader looks closely at the likeliest.
Two small regressions weigh the evidence for each, and the refiner sharpens the points of the best.
"""

import abc
from collections.abc import Mapping, Sequence
from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from laser_jax.detect import arrays, candidates, geometry
from laser_jax.detect.arrays import AnyArray
from laser_jax.detect.candidates import Candidates, Weight
from laser_jax.detect.detection import Detection
from laser_jax.detect.geometry import Points
from laser_jax.detect.model import refining
from laser_jax.detect.model.scanning import Maps, Scan, enlarged_points
from laser_jax.detect.targets import calibration, cells
from laser_jax.detect.targets.base import CloseUp, Outcome, Outputs, Target, rates
from laser_jax.detect.truth import Truth
from laser_jax.synthetic.chance import Rng
from laser_jax.training.task import Batch, LossTerms, Scores

POINT = 0  # The map that marks the points.
EMPTY_LOGIT = -6.0  # Most cells hold nothing, and the maps start out saying so.
AT_A_POINT = 0.55  # The share of training windows that are placed on one of a target's points.
CORRECT_PX = 16  # A candidate this near the label is within the refiner's reach.
LARGEST_SHIFT_PX = 12  # The refiner is trained from no further off than this, which leaves 4 px around the point.
NOWHERE = -1e4  # Frames with fewer targets than others are padded with points that lie in no window.
SHORTLIST = 8  # How many of a frame's candidates the reader sees.
HIT_RADII = (1, 3, 5, 10)


class PointLabels:
    def __init__(self, truths: Sequence[Truth], point_count: int, between_share: float) -> None:
        self._counts = np.array([len(truth.shapes) for truth in truths])
        self._shapes = np.full((len(truths), max(1, self._counts.max()), point_count, 2), NOWHERE)
        self._shapes[:, 0] = 0
        for padded, truth in zip(self._shapes, truths, strict=True):
            for number, shape in enumerate(truth.shapes):
                padded[number] = shape.points
        self.aimed_share = AT_A_POINT + between_share

    def aim(self, rng: Rng, records: np.ndarray, draws: np.ndarray) -> np.ndarray:
        at_a_point, between = rng.integers(2, size=len(records)), rng.random(len(records))
        share = np.where(draws < AT_A_POINT, at_a_point, between)[:, None]
        return self._shapes[records, 0, 0] * (1 - share) + self._shapes[records, 0, -1] * share

    def cut(self, records: np.ndarray, corners: np.ndarray) -> dict[str, np.ndarray]:
        points = self._shapes[records].reshape(len(records), -1, 2)
        return {"points": points - corners[:, None], "present": self._counts[records] > 0}


class PointTarget(Target):
    point_count: int
    many_per_frame = False
    uses_refiner = True
    error_name = "error of the worse point, px"
    evidence_weights: Mapping[str, Weight]
    reader_weights: ClassVar[Mapping[str, Weight]] = {}  # Of the evidence that `read` adds.
    between_share = 0.0  # The share of training windows that are placed between the points.

    @abc.abstractmethod
    def propose(self, maps: Maps) -> Candidates: ...

    @abc.abstractmethod
    def inward(self, points: AnyArray) -> AnyArray:
        """For each point, the direction in which the refiner's window looks down."""

    @abc.abstractmethod
    def inward_in_training(self, points: Float[Array, "batch points 2"], key: jax.Array) -> Float[Array, "batch 2"]:
        """The same for each window's first point, as unsure as it will be in prediction."""

    def read(self, scan: Scan, factor: int, points: AnyArray) -> AnyArray:
        """The reader's evidence on each candidate, whose points are in pixels of the frame reduced by `factor`."""
        raise NotImplementedError

    def window_labels(self, truths: Sequence[Truth], side: int) -> PointLabels:
        return PointLabels(truths, self.point_count, self.between_share)

    def loss(
        self, maps: Float[Array, "batch rows columns maps"], batch: Batch, key: jax.Array, close_up: CloseUp
    ) -> LossTerms:
        grid = cells.Grid.of(maps, batch)
        return {
            "points": point_loss(maps[..., POINT], grid, batch),
            "refiner": self._refiner_loss(batch, grid.stride, key, close_up),
        }

    def _refiner_loss(self, batch: Batch, stride: int, key: jax.Array, close_up: CloseUp) -> Float[Array, ""]:
        """One close look a window, at the point nearest its centre, from about as far off as the maps will be."""
        side, points = batch["pixels"].shape[1], batch["points"]
        off_centre = jnp.abs(points - side / 2).max(axis=-1)
        points = jnp.take_along_axis(points, jnp.argsort(off_centre, axis=1)[:, : self.point_count, None], axis=1)
        visible = batch["present"] * (off_centre.min(axis=1) < side / 2 - refining.SIDE / 2)
        shift_key, turn_key = jax.random.split(key)
        shift = jax.random.normal(shift_key, (len(points), 2)) * max(3, stride / 2)
        shift = shift.clip(-LARGEST_SHIFT_PX, LARGEST_SHIFT_PX)
        axes = refining.axes_towards(self.inward_in_training(points, turn_key))
        centres = points[:, 0] - jnp.sum(shift[:, :, None] * axes, axis=1)
        logits = close_up(jax.vmap(refining.cut_windows)(batch["pixels"], centres, axes))
        return jnp.mean(visible * refining.loss(logits, shift))

    def initial_calibration(self) -> np.ndarray:
        return candidates.prior(self.evidence_weights)

    def reader_calibration(self) -> np.ndarray:
        return candidates.prior(self.reader_weights)

    def calibration_table(self, scan: Scan, truth: Truth) -> np.ndarray:
        """Each candidate's evidence, and then 1 if it is correct, -1 if it is wrong and too long, and otherwise 0."""
        factor = self.search_factor(scan.size, scan.search_megapixels)
        found, reach_px = self.examine(scan, factor), CORRECT_PX * factor
        correct = np.array([_error_px(points, truth) for points in found.points]) < reach_px
        true_length = geometry.length(truth.points) if self.has_length and truth.points is not None else np.inf
        overlong = arrays.norm(found.points[:, -1] - found.points[:, 0]) > true_length + reach_px
        return np.column_stack([found.evidence, np.where(correct, 1, -1 * overlong)])

    def calibrate(self, tables: np.ndarray, truths: Sequence[Truth]) -> np.ndarray:
        return self.fitted(tables, np.array([truth.present for truth in truths]))

    def fitted(self, tables: np.ndarray, present: np.ndarray) -> np.ndarray:
        evidence = tables[..., :-1]
        prior = candidates.prior({**self.evidence_weights, **self.reader_weights})[:, : evidence.shape[-1]]
        has_reading = evidence.shape[-1] > len(self.evidence_weights)
        correct, overlong = tables[..., -1] > 0, tables[..., -1] < 0
        return calibration.fit(prior, evidence, correct, present, has_reading, overlong)

    def decode(self, scan: Scan) -> Outputs:
        assert scan.nets.calibration is not None
        choice, presence = scan.nets.calibration
        factor = self.search_factor(scan.size, scan.search_megapixels)
        found = self.examine(scan, factor)
        scores = found.evidence @ choice
        points = arrays.best_of(scores, found.points)
        confidence = arrays.sigmoid(arrays.best_of(scores, found.evidence) @ presence)
        if scan.threshold is None or float(confidence) > scan.threshold:
            points = self.refined(scan, factor, points)
        return {"points": geometry.top_first(points), "confidence": confidence[None]}

    def examine(self, scan: Scan, factor: int) -> Candidates:
        """The candidates in the frame reduced by this factor. With a reader, the likeliest, and its evidence too."""
        found = self.propose(scan.maps(factor, self.logit_count))
        if not scan.nets.has_reader:
            return found
        likeliest = arrays.top_k(found.evidence @ self.initial_calibration()[0], min(SHORTLIST, len(found.points)))
        points = arrays.rows_at(found.points.reshape(len(found.points), -1), likeliest).reshape(-1, self.point_count, 2)
        reading = self.read(scan, factor, enlarged_points(points, 1 / factor))
        evidence = arrays.namespace(reading).concatenate([arrays.rows_at(found.evidence, likeliest), reading], axis=1)
        return Candidates(points, evidence)

    def refined(self, scan: Scan, factor: int, points: AnyArray) -> AnyArray:
        """Points that were found in the frame reduced by this factor. The refiner sees it at twice that size."""
        closer = max(1, factor // 2)
        exact = refining.refine(
            scan.nets.close_up, scan.reduced(closer), enlarged_points(points, 1 / closer), self.inward
        )
        return enlarged_points(exact, closer).clip(-0.5, np.array(scan.size, np.float32) - 0.5)

    def as_truth(self, detection: Detection) -> Truth:
        return Truth.of(detection.points)

    def measure(self, truth: Truth, detection: Detection) -> list[float]:
        """The error of the worse point and of the length, or NaN where there is nothing to compare."""
        if truth.points is None or detection.points is None:
            return [np.nan, np.nan]
        length_error = abs(geometry.length(detection.points) - geometry.length(truth.points))
        return [_error_px(detection.points, truth), length_error if self.has_length else np.nan]

    def scores(self, outcomes: Sequence[Outcome]) -> Scores:
        """Errors are over the targets that were found. Hit rates are over all targets, so a miss is no hit."""
        errors, length_errors = np.reshape([outcome.measures for outcome in outcomes], (-1, 2)).T
        target_count = sum(outcome.labelled for outcome in outcomes)
        hits = {f"hit_rate_{radius}px": (int((errors <= radius).sum()), target_count) for radius in HIT_RADII}
        return {"median_error_px": _median(errors), "length_error_px": _median(length_errors), **rates(hits)}

    def error(self, outcome: Outcome) -> float | None:
        return outcome.measures[0] if outcome.labelled and outcome.found else None


def point_shares(grid: cells.Grid, batch: Batch) -> Float[Array, "batch points rows columns"]:
    """Each point spread bilinearly over its four cells. A point at the window's edge gets no share.

    So close to the edge, a beam's end can't be told from a line that runs on.
    """
    points = batch["points"]
    low, high = grid.centres[0] + grid.stride / 2, grid.centres[-1] - grid.stride / 2
    clear = (batch["present"][:, None] > 0) & ((points > low) & (points < high)).all(axis=-1)
    return nn.relu(1 - jnp.abs(grid.offsets_from(points))).prod(axis=-1) * clear[..., None, None]


def point_loss(logits: Float[Array, "batch rows columns"], grid: cells.Grid, batch: Batch) -> Float[Array, ""]:
    """Each point is a softmax over the cells near it and "none". All the other cells together must say "none".

    With Z(cells) = 1 + Σ exp(logit), and q a point's shares:

        loss = Σ_points [log Z(near) + Σ q · (log q - logit)] + log Z(all other cells)
    """
    shares = point_shares(grid, batch)
    present = batch["present"][:, None, None, None] > 0
    near = (jnp.abs(grid.offsets_from(batch["points"])) < 2).all(axis=-1) & present
    counted = shares.sum(axis=(2, 3)) > 0

    def log_z(logits: Array, cells: Bool[Array, "*batch rows columns"]) -> Array:
        return nn.softplus(nn.logsumexp(jnp.where(cells, logits, -1e4), axis=(-2, -1)))

    mismatch = jnp.sum(shares * (jnp.log(shares + 1e-9) - logits[:, None]), axis=(2, 3))
    at_points = jnp.sum(counted * log_z(logits[:, None], near) + mismatch, axis=1)
    return jnp.mean(at_points + log_z(logits, grid.in_frame & ~near.any(axis=1)))


def _error_px(points: Points, truth: Truth) -> float:
    """Against the nearest of the frame's targets."""
    return min((geometry.error_px(points, shape.points) for shape in truth.shapes), default=np.inf)


def _median(values: np.ndarray) -> float | None:
    return float(np.nanmedian(values)) if np.isfinite(values).any() else None
