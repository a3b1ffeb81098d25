"""Any function from an image to an image, scored by the same protocol as a restorer."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from laser_jax.media import images
from laser_jax.media.images import Pixels
from laser_jax.messages import UserError
from laser_jax.restore import colour
from laser_jax.restore.data.patches import Patches
from laser_jax.restore.preparation import FLOAT_HEADROOM, Pair, Preparation


@dataclasses.dataclass(frozen=True)
class PlainFunction:
    """It is given each input as an image file would hold it, and grey has no channel axis.

    Unclipped noise fits in no file, so it comes as floats with white at 1. The result may be in the target's own
    levels, or floats with white at 1.
    """

    function: Callable[[np.ndarray], Any]
    makes_inputs: bool  # Whether inputs are degraded clean images, which have not been rounded yet.

    @property
    def protocol(self) -> list[str]:
        return []

    def restore_pair(self, pair: Pair, preparation: Preparation) -> Pixels:
        image = self._as_given(pair, preparation)
        result = np.atleast_3d(np.asarray(self.function(image[..., 0] if image.shape[2] == 1 else image)))
        if result.ndim != 3 or result.shape[:2] != pair.target.shape[:2] or result.shape[2] > 4:
            raise UserError(
                f"For an input of {image.shape} the function gives {result.shape}, and the target is "
                f"{pair.target.shape}. Return an image of the target's size, or pass another scale."
            )
        result, _ = images.split_alpha(result)
        if not np.isfinite(result).all():
            raise UserError("The function gives pixels that are NaN or infinite.")
        if result.dtype.kind == "f" and np.dtype(preparation.dtype).kind != "f" and result.max() <= FLOAT_HEADROOM:
            result = result * pair.peak
        return colour.with_channels(result.astype(np.float32), pair.target.shape[2], pair.peak)

    def restore_patches(self, patches: Patches) -> Patches:
        results = [self.function(patch[..., 0] if patch.shape[2] == 1 else patch) for patch in patches]
        return np.stack([np.atleast_3d(result) for result in results])

    def _as_given(self, pair: Pair, preparation: Preparation) -> Pixels:
        if not self.makes_inputs or np.dtype(preparation.dtype).kind == "f":
            return pair.input
        if not preparation.clip_noise:
            return pair.input / np.float32(pair.peak)
        return np.floor(pair.input + 0.5).clip(0, pair.peak).astype(preparation.dtype)
