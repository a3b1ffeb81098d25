"""A beam: one straight laser line, given by its two ends.

Besides the ends, the backbone maps where the line is and which way each end points. A candidate is a pair of ends,
judged as a pair, so two strong ends on different lines make a poor one. The reader then says how much of the way
between them is laser.
"""

from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float

from laser_jax.detect import arrays, candidates, geometry
from laser_jax.detect.arrays import AnyArray
from laser_jax.detect.candidates import Candidates, Weight
from laser_jax.detect.detection import Detection
from laser_jax.detect.model import refining
from laser_jax.detect.model.readers import StripReader
from laser_jax.detect.model.scanning import Maps, Scan, Tiling
from laser_jax.detect.targets import chords, coverage
from laser_jax.detect.targets.base import CloseUp, Outputs, Read
from laser_jax.detect.targets.cells import Grid
from laser_jax.detect.targets.points import EMPTY_LOGIT, POINT, PointTarget, point_shares
from laser_jax.detect.truth import Truth
from laser_jax.media.images import Rgb
from laser_jax.synthetic import compositing
from laser_jax.synthetic.chance import Rng
from laser_jax.synthetic.realistic import lines
from laser_jax.synthetic.realistic.labels import Labelled
from laser_jax.synthetic.realistic.surfaces import Photos
from laser_jax.training.task import Batch, LossTerms

LINE, DIRECTION = 1, slice(2, 4)  # The maps that follow the ends' own.
ENDS_TRIED = 12
STRETCHES, SAMPLES_A_STRETCH = 8, 4  # The line between two ends is sampled in this many stretches.
BEYOND = np.arange(3, 19, 2, dtype=np.float32)  # Cells past an end, where the line ought to have stopped.
SUREST_LOGIT = 8  # No one cell of the line counts for more than this.
TYPICAL_LENGTH_PX = 200
DIRECTION_NOISE = 0.04  # In radians, about how far a candidate's direction is off.
LEAST_LEANING_SHARE = 0.2  # Beams are mirrored in training only if this share of them leans each way.
FLATTEST_LIKE_RENDERED_DEG = 45  # From vertical. Rendered scenes have flatter lines only as decoys.

# Saved models store their fitted weights in this order.
WEIGHTS = {
    "constant": Weight(0, -2.0),
    "weaker end": Weight(1.0, 1.0),
    "stronger end": Weight(1.0, 1.0),
    "line, on average": Weight(6.0, 5.0),
    "line, in log-odds": Weight(1.0, 1.0),
    "line, at its weakest stretch": Weight(1.0, 0),
    "ends point elsewhere": Weight(-3.0, -2.0),
    "line goes on past the ends": Weight(-3.0, 0),
    "log length": Weight(3.0, 0),
    # These let a site's own frames teach a direction and a place.
    **dict.fromkeys(("cos 2θ", "sin 2θ", "x", "y", "x²", "y²"), Weight(0, 0)),
}
READER_WEIGHTS = {
    "read as laser, on average": Weight(3.0, 3.0),
    "read as laser, in log-odds": Weight(0.5, 1.0),
    "read as laser, in the weaker half": Weight(0.5, 0.5),
}


class Beam(PointTarget):
    name = "beam"
    config = "detect"
    built_in_data = "laser_beams"
    point_count = 2
    label_columns = ("x1", "y1", "x2", "y2")
    labelme_shapes = ("line", "linestrip")
    columns = (*label_columns, "length_px", "angle_deg", "coverage")
    has_length = True
    alternative = "stripe"

    initial_maps = (EMPTY_LOGIT, EMPTY_LOGIT / 2, 0, 0)
    logit_count = 2
    evidence_weights = WEIGHTS
    reader = StripReader
    reader_weights = READER_WEIGHTS
    between_share = 0.1
    tiling = Tiling(side=576, overlap=128)

    def describe(self, truths: Sequence[Truth]) -> list[str]:
        lengths = [geometry.length(truth.shapes[0].points) for truth in truths]
        tilts = [geometry.tilt_deg(truth.shapes[0].points) for truth in truths]
        return [f"lengths: {min(lengths):.0f} to {max(lengths):.0f} px, at {min(tilts):.0f}° to {max(tilts):.0f}°"]

    def render(self, rng: Rng, size: tuple[int, int], photos: Photos) -> Labelled:
        return lines.beam_frame(rng, size, photos)

    def is_like_rendered(self, truth: Truth) -> bool:
        return truth.points is None or abs(geometry.tilt_deg(truth.points)) <= FLATTEST_LIKE_RENDERED_DEG

    def place_on_site(self, rng: Rng, size: tuple[int, int], examples: Sequence[compositing.Example]) -> Truth:
        return Truth.of(compositing.place_beam(rng, size, examples))

    def draw_on_site(self, background: Rgb, rng: Rng, truth: Truth, examples: Sequence[compositing.Example]) -> Rgb:
        return compositing.draw_beam(background, rng, truth.shapes[0].points, examples)

    def safe_flips(self, truths: Sequence[Truth]) -> str:
        """A mirror turns / into \\, so it is safe only if beams lean both ways. A half turn keeps every direction."""
        tilts = np.array([geometry.tilt_deg(truth.points) for truth in truths if truth.points is not None])
        leans_both_ways = min((tilts < 0).mean(), (tilts > 0).mean()) >= LEAST_LEANING_SHARE
        return "all" if leans_both_ways else "half_turn"

    def loss(
        self, maps: Float[Array, "batch rows columns 4"], batch: Batch, key: jax.Array, close_up: CloseUp
    ) -> LossTerms:
        """To the loss of the two points it adds:

        line      = Σ_cells BCE(logit, whether the cell lies on the beam) / the cells along one side
        direction = ½ Σ_ends Σ_cells share · ‖direction - the unit vector towards the other end‖₁
        """
        grid, ends = Grid.of(maps, batch), batch["points"]
        span = ends[:, 1] - ends[:, 0]
        across, along = jnp.moveaxis(refining.axes_towards(span), 1, 0)[:, :, None, None]
        from_first_end = grid.offsets_from(ends)[:, 0]
        travelled = jnp.sum(from_first_end * along, axis=-1)
        length = jnp.linalg.norm(span, axis=-1)[:, None, None] / grid.stride
        past_an_end = nn.relu(-travelled) + nn.relu(travelled - length)
        distance = jnp.hypot(jnp.sum(from_first_end * across, axis=-1), past_an_end)
        # 1 up to three quarters of a cell from the beam, and 0 from five quarters.
        on_line = (2.5 - 2 * distance).clip(0, 1) * batch["present"][:, None, None]
        line = grid.in_frame * optax.sigmoid_binary_cross_entropy(maps[..., LINE], on_line)

        inward = jnp.stack([along, -along], axis=1)
        direction = point_shares(grid, batch) * jnp.abs(maps[:, None, ..., DIRECTION] - inward).sum(axis=-1)
        return super().loss(maps, batch, key, close_up) | {
            "line": line.sum(axis=(1, 2)).mean() / len(grid.centres),
            "direction": direction.sum(axis=(1, 2, 3)).mean() / 2,
        }

    def inward(self, points: AnyArray) -> AnyArray:
        return arrays.namespace(points).stack([points[1] - points[0], points[0] - points[1]])

    def inward_in_training(self, points: Float[Array, "batch 2 2"], key: jax.Array) -> Float[Array, "batch 2"]:
        span = points[:, 1] - points[:, 0]
        return span / arrays.norm(span)[:, None] + DIRECTION_NOISE * jax.random.normal(key, span.shape)

    def propose(self, maps: Maps) -> Candidates:
        xp = arrays.namespace(maps.values)
        ends, strengths = candidates.peaks(maps, POINT, ENDS_TRIED)
        # Multiplying by these picks each pair's first and second end.
        first, second = (np.eye(ENDS_TRIED, dtype=np.float32)[side] for side in np.triu_indices(ENDS_TRIED, 1))
        start, stop = first @ ends, second @ ends
        length = arrays.norm(stop - start)
        along = (stop - start) / length[:, None]

        count = STRETCHES * SAMPLES_A_STRETCH
        shares = (np.arange(count, dtype=np.float32)[:, None] + 0.5) / count
        between = start[:, None] + shares * (stop - start)[:, None]
        onward = BEYOND[:, None] * along[:, None]
        samples = xp.concatenate([between, stop[:, None] + onward, start[:, None] - onward], axis=1)
        logits = xp.where(maps.outside(), -SUREST_LOGIT, maps.values[..., LINE]).clip(-SUREST_LOGIT, SUREST_LOGIT)
        # A lens bends a beam, so a cell counts as lit if its neighbour is.
        lit = arrays.sigmoid(arrays.neighbourhood_max(logits))
        sampled = arrays.bilinear(xp.stack([lit, logits], axis=-1), samples)
        lit_between, lit_beyond, logits_between = sampled[:, :count, 0], sampled[:, count:, 0], sampled[:, :count, 1]

        pointing = arrays.bilinear(maps.values, ends)[:, DIRECTION]
        pointing = pointing / arrays.norm(pointing)[:, None]
        middle = 2 * (maps.to_reduced((start + stop) / 2) + 0.5) / np.array(maps.size, np.float32) - 1
        evidence = {
            "constant": xp.ones_like(length),
            "weaker end": xp.minimum(first @ strengths, second @ strengths),
            "stronger end": xp.maximum(first @ strengths, second @ strengths),
            "line, on average": lit_between.mean(axis=1),
            "line, in log-odds": logits_between.mean(axis=1) / 4,
            "line, at its weakest stretch": lit_between.reshape(len(start), STRETCHES, -1).mean(axis=2).min(axis=1),
            "ends point elsewhere": arrays.norm(first @ pointing - along) + arrays.norm(second @ pointing + along),
            "line goes on past the ends": 2 * lit_beyond.mean(axis=1),
            "log length": xp.log(length * maps.stride / TYPICAL_LENGTH_PX),
            "cos 2θ": along[:, 0] ** 2 - along[:, 1] ** 2,
            "sin 2θ": 2 * along[:, 0] * along[:, 1],
            "x": middle[:, 0],
            "y": middle[:, 1],
            "x²": middle[:, 0] ** 2,
            "y²": middle[:, 1] ** 2,
        }
        points = maps.to_frame(xp.stack([start, stop], axis=1))
        return Candidates(points, xp.stack([evidence[name] for name in WEIGHTS], axis=-1))

    def reader_loss(
        self, maps: Float[Array, "batch rows columns 4"], batch: Batch, key: jax.Array, read: Read
    ) -> LossTerms:
        return {"laser": chords.loss(maps[..., LINE], Grid.of(maps, batch), batch, key, read)}

    def read(self, scan: Scan, factor: int, points: AnyArray) -> AnyArray:
        xp = arrays.namespace(points)
        logits = chords.read(scan, factor, scan.maps(factor, self.logit_count), LINE, points).clip(
            -SUREST_LOGIT, SUREST_LOGIT
        )
        halves = logits.reshape(len(points), 2, -1).mean(axis=2)
        return xp.stack(
            [2 * arrays.sigmoid(logits).mean(axis=1) - 1, halves.mean(axis=1) / 2, halves.min(axis=1) / 2], axis=1
        )

    def detection(self, outputs: Outputs, pixels: Rgb, threshold: float) -> Detection:
        confidence = float(outputs["confidence"][0])
        if confidence <= threshold:
            return Detection(False, confidence)
        ends = geometry.top_first(outputs["points"].astype(float))
        return Detection(
            True, confidence, ends, geometry.length(ends), geometry.tilt_deg(ends), coverage.measure(pixels, ends)
        )

    def cells(self, detection: Detection) -> list[str]:
        if detection.points is None:
            return [""] * len(self.columns)
        in_pixels_and_degrees = [*detection.points.flat, detection.length_px, detection.angle_deg]
        return [*(f"{value:.2f}" for value in in_pixels_and_degrees), f"{detection.coverage:.3f}"]
