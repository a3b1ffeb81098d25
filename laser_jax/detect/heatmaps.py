"""The heat-map detector's nets as one module: a backbone that maps a frame, and a refiner that looks closely."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from laser_jax.detect import nets, refining, targets
from laser_jax.detect.card import DetectorCard
from laser_jax.detect.scanning import BLOCK
from laser_jax.detect.targets.base import Target
from laser_jax.messages import UserError
from laser_jax.models import modules
from laser_jax.models.modules import Variables

LARGEST_STRIDE = 16


class HeatMapNet(nn.Module):
    """It only gives maps. The target says what they mean, and has the loss and the decoding."""

    backbone: nn.Module
    target: Target
    dtype: Any = jnp.float32

    @classmethod
    def from_card(cls, card: DetectorCard, dtype: Any = jnp.float32) -> "HeatMapNet":
        target = targets.named(card.target, card.target_settings)
        return cls(modules.build(nets.MODELS, card.model, outputs=len(target.initial_maps), dtype=dtype), target, dtype)

    def setup(self) -> None:
        self.refiner = nets.Refiner(dtype=self.dtype)

    def __call__(
        self, images: Float[Array, "batch height width 3"], train: bool
    ) -> Float[Array, "batch rows columns maps"]:
        maps = self.backbone(images, **modules.mode(self.backbone, train))
        _, height, width, _ = images.shape
        count = len(self.target.initial_maps)
        stride = height // maps.shape[1] if maps.ndim == 4 else 0
        if not 0 < stride <= LARGEST_STRIDE or maps.shape[1:] != (height / stride, width / stride, count):
            raise UserError(
                f"For images of {images.shape} the model gives {maps.shape}. It must give `outputs` = {count} maps "
                "of the images' size divided by 1, 2, 4, 8 or 16."
            )
        return maps.astype(jnp.float32) + np.array(self.target.initial_maps, np.float32)

    def close_up(self, windows: Float[Array, "batch side side 3"]) -> Float[Array, "batch side side"]:
        return self.refiner(windows)

    @nn.nowrap
    def initial_variables(self, key: jax.Array) -> Variables:
        def call_each_net(net: HeatMapNet, images: Array) -> None:
            net(images, train=False)
            if net.target.uses_refiner:
                net.close_up(images[:, : refining.SIDE, : refining.SIDE])

        variables = dict(self.init(key, np.zeros((1, BLOCK, BLOCK, 3), np.float32), method=call_each_net))
        if (weights := self.target.initial_calibration()) is not None:
            variables["calibration"] = {"weights": jnp.asarray(weights)}
        return variables
