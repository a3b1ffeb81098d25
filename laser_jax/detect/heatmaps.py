"""The heat-map detector: coarse maps of the whole frame, a choice among candidates, then a close look at each point."""

from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, UInt8

from laser_jax.detect import candidates, nets, refining
from laser_jax.detect.candidates import DIRECTION, END, LINE
from laser_jax.detect.data.augment import in_frame
from laser_jax.detect.geometry import POINT_COUNTS
from laser_jax.messages import UserError
from laser_jax.training import modules
from laser_jax.training.task import Batch

MARGIN = 8  # Black around the frame, so that a beam which leaves it ends at a border that the net has seen.
BLOCK = 64  # Canvases and windows are multiples of this, so any stride up to it divides them.
EMPTY_LOGIT = -6.0  # Most cells hold nothing, and the maps start out saying so.


class HeatMapDetector(nn.Module):
    backbone: nn.Module
    point_count: int
    dtype: Any = jnp.float32

    @classmethod
    def from_card(cls, card: Mapping[str, Any], dtype: Any = jnp.float32) -> "HeatMapDetector":
        count = POINT_COUNTS[card["target"]]
        backbone = modules.build(nets.MODELS, card["model"], outputs=candidates.MAP_COUNTS[count], dtype=dtype)
        return cls(backbone, count, dtype)

    def setup(self) -> None:
        self.refiner = nets.Refiner(dtype=self.dtype)
        self.weighing = self.variable("calibration", "weights", lambda: jnp.asarray(candidates.prior(self.point_count)))

    def canvas(self, width: int, height: int) -> tuple[int, int, int]:
        """The width and height that a frame is padded to, and its margin. Canvases are few, and so are compilations."""
        sides = []
        for side in (width + 2 * MARGIN, height + 2 * MARGIN):
            step = max(BLOCK, 1 << (side.bit_length() - 4))
            sides.append(-(-side // step) * step)
        return sides[0], sides[1], MARGIN

    def __call__(self, batch: Batch, key: jax.Array, train: bool) -> Float[Array, ""]:
        """The loss of a batch of augmented windows."""
        maps, stride = self._maps(batch["pixels"], train)
        return _map_loss(maps, stride, batch) + self._refiner_loss(batch, stride, key)

    def propose(
        self, canvas: UInt8[Array, "height width 3"], frame: Float[Array, "2 2"]
    ) -> tuple[Float[Array, "candidates points 2"], Float[Array, "candidates evidence"]]:
        maps, stride = self._maps(canvas[None].astype(jnp.float32) / 255, train=False)
        return candidates.propose(maps[0], stride, frame)

    def locate(
        self, canvas: UInt8[Array, "height width 3"], frame: Float[Array, "2 2"]
    ) -> tuple[Float[Array, "points 2"], Float[Array, ""]]:
        """The likeliest target on the canvas, and the probability that the frame has one."""
        points, evidence = self.propose(canvas, frame)
        choice, presence = self.weighing.value
        best = candidates.pick_best(evidence @ choice)
        refined = refining.refine(self.refiner, canvas, jnp.sum(best[:, None, None] * points, axis=0))
        return refined.clip(frame[0], frame[1]), nn.sigmoid(best @ evidence @ presence)

    def _maps(self, images: Float[Array, "batch height width 3"], train: bool) -> tuple[Array, int]:
        maps = self.backbone(images, **modules.mode(self.backbone, train))
        count = candidates.MAP_COUNTS[self.point_count]
        stride = images.shape[1] // maps.shape[1] if maps.ndim == 4 else 0
        if not 0 < stride <= 16 or maps.shape[1:] != (images.shape[1] / stride, images.shape[2] / stride, count):
            raise UserError(
                f"For images of {images.shape} the model gives {maps.shape}. It must give `outputs` = {count} maps "
                "of the images' size divided by 1, 2, 4, 8 or 16."
            )
        return maps.astype(jnp.float32) + np.array([EMPTY_LOGIT, EMPTY_LOGIT / 2, 0, 0], np.float32)[:count], stride

    def _refiner_loss(self, batch: Batch, stride: int, key: jax.Array) -> Float[Array, ""]:
        """One close look a window, at the point nearest its centre, from about as far off as the maps will be."""
        side, points = batch["pixels"].shape[1], batch["points"]
        off_centre = jnp.abs(points - side / 2).max(axis=-1)
        points = jnp.where((off_centre[:, :1] > off_centre[:, -1:])[..., None], points[:, ::-1], points)
        visible = batch["present"] * (off_centre.min(axis=1) < side / 2 - refining.SIDE / 2)
        shift_key, turn_key = jax.random.split(key)
        shift = (jax.random.normal(shift_key, (len(points), 2)) * max(3, stride / 2)).clip(-12, 12)
        if self.point_count == 2:
            inward = refining.axes_towards(points[:, 1] - points[:, 0])[:, 1]
            inward += 0.04 * jax.random.normal(turn_key, inward.shape)
        else:
            inward = jax.random.normal(turn_key, shift.shape)
        axes = refining.axes_towards(inward)
        centres = points[:, 0] - jnp.sum(shift[:, :, None] * axes, axis=1)
        logits = self.refiner(jax.vmap(refining.cut_window)(batch["pixels"], centres, axes))
        return jnp.mean(visible * refining.loss(logits, shift))


def _map_loss(maps: Float[Array, "batch side side maps"], stride: int, batch: Batch) -> Float[Array, ""]:
    """Each end is a softmax over its own cells and "none". All the other cells together must say "none"."""
    cells = candidates.cell_centres(maps.shape[1], stride)
    grid = np.stack(np.meshgrid(cells, cells), axis=-1)
    points, present = batch["points"], batch["present"] > 0
    in_view = in_frame(jnp.asarray(cells), batch["frame"] + np.array([[-stride], [stride]]))
    offsets = (grid - points[:, :, None, None]) / stride  # batch, point, row, column, x and y
    near = (jnp.abs(offsets) < 2).all(axis=-1) & present[:, None, None, None]
    # So close to the window's edge, an end can't be told from a line that runs on.
    clear = present[:, None] & ((points > cells[0] + stride / 2) & (points < cells[-1] - stride / 2)).all(axis=-1)
    shares = nn.relu(1 - jnp.abs(offsets)).prod(axis=-1) * clear[..., None, None]

    def log_total(logits: Array, mask: Array) -> Array:
        return nn.softplus(nn.logsumexp(jnp.where(mask, logits, -1e4), axis=(-2, -1)))

    ends = maps[..., END]
    own = clear * log_total(ends[:, None], near) + jnp.sum(shares * (jnp.log(shares + 1e-9) - ends[:, None]), (-2, -1))
    loss = own.sum(axis=1) + log_total(ends, in_view & ~near.any(axis=1))
    if points.shape[1] == 1:
        return loss.mean()

    span = points[:, 1] - points[:, 0]
    across, along = jnp.moveaxis(refining.axes_towards(span), 1, 0)[:, :, None, None]
    reach = jnp.sum(offsets[:, 0] * along, axis=-1)
    past = nn.relu(-reach) + nn.relu(reach - jnp.linalg.norm(span, axis=-1)[:, None, None] / stride)
    distance = jnp.hypot(jnp.sum(offsets[:, 0] * across, axis=-1), past)
    on_line = (2.5 - 2 * distance).clip(0, 1) * present[:, None, None]
    line = jnp.sum(in_view * optax.sigmoid_binary_cross_entropy(maps[..., LINE], on_line), axis=(1, 2)) / len(cells)
    inward = jnp.stack([along, -along], axis=1)
    pointing = jnp.sum(shares * jnp.abs(maps[:, None, ..., DIRECTION] - inward).sum(axis=-1), axis=(1, 2, 3))
    return jnp.mean(loss + line + pointing / 2)
