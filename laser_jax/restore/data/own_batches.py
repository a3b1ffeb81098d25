"""A user's own `tf.data.Dataset` of pairs. Only its first batch is known here, which settles the model's shape."""

import dataclasses
import hashlib

import numpy as np
from ml_collections import ConfigDict

from laser_jax.messages import UserError
from laser_jax.models.layers import space_to_depth
from laser_jax.restore.data import patches
from laser_jax.restore.data.dataset import Dataset, refuse_degrading
from laser_jax.restore.data.patches import Patches, PatchFormat
from laser_jax.restore.preparation import FLOAT_HEADROOM, Pair, Preparation
from laser_jax.training.task import Batch, Sampler


@dataclasses.dataclass(frozen=True)
class FirstBatch:
    inputs: Patches
    targets: Patches
    name = group = "your dataset"

    @classmethod
    def of(cls, batch: Batch) -> "FirstBatch":
        arrays = [batch.get(name) for name in ("input", "target")]
        if not all(array is not None and array.ndim == 4 and array.shape[3] in (1, 3) for array in arrays):
            raise UserError("A restorer's batch has `input` and `target`, each batch × height × width × (1 or 3).")
        first = cls(batch["input"], batch["target"])
        if any(
            array.dtype.kind != "f" or not np.abs(array).max() <= FLOAT_HEADROOM
            for array in (first.inputs, first.targets)
        ):
            raise UserError("`input` and `target` must be floats with white at 1. Divide them by their white.")
        if first.targets.shape[1:3] != tuple(first.scale * side for side in first.inputs.shape[1:3]):
            raise UserError("`target` must have the size of `input`, or a whole multiple of it.")
        return first

    @property
    def scale(self) -> int:
        return max(1, self.targets.shape[1] // self.inputs.shape[1])

    @property
    def digest(self) -> str:
        """Of the shapes alone, as a dataset may shuffle anew at each pass."""
        return hashlib.sha256(repr((self.inputs.shape, self.targets.shape)).encode()).hexdigest()[:16]

    @property
    def dataset_type(self) -> type[Dataset]:
        return OwnBatches

    def pair(self, preparation: Preparation) -> Pair:
        return Pair(self.inputs[0], self.targets[0], peak=1.0)


class OwnBatches(Dataset[FirstBatch]):
    kind = "your own batches"
    holds_whole_images = False

    def describe(self) -> str:
        return f"batches of {self.items[0].inputs.shape}"

    def prepare(self, data: ConfigDict) -> Preparation:
        refuse_degrading(data)
        first = self.items[0]
        scale = first.scale if first.scale > 1 else data.scale or 1
        return Preparation(first.inputs.shape[3], first.targets.shape[3], scale=scale, upsample=first.scale == 1)

    def check(self, preparation: Preparation) -> None:
        """The preparation was made from this very batch."""

    def patch_format(self, preparation: Preparation, side: int) -> PatchFormat:
        inputs, targets = self.items[0].inputs.shape, self.items[0].targets.shape
        return PatchFormat(inputs[1:3], targets[1:3], inputs[3], peak=1.0, scale=self.items[0].scale, is_stored=True)

    def sampler(self, preparation: Preparation, layout: PatchFormat, stride: int, config: ConfigDict) -> Sampler:
        """Of the first batch, which a net may fit its first weights to."""
        first = self.items[0]
        records = np.concatenate([first.inputs, space_to_depth(first.targets, first.scale)], axis=3)
        sizes = np.tile(layout.input_size, (len(records), 1))
        return patches.sampler(records.__getitem__, sizes, layout.input_size, 1, records[0, 0, 0].nbytes, config)
