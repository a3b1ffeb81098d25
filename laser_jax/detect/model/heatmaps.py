"""The heat-map detector's nets as one module: a backbone that maps a frame, and the nets that then look closely."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from laser_jax.detect import targets
from laser_jax.detect.card import DetectorCard
from laser_jax.detect.model import nets, refining
from laser_jax.detect.model.scanning import BLOCK
from laser_jax.detect.targets.base import Target
from laser_jax.messages import UserError
from laser_jax.models import modules
from laser_jax.models.modules import Variables

LARGEST_STRIDE = 16


class HeatMapNet(nn.Module):
    """It only runs the nets. The target says what their outputs mean, and has the loss and the decoding."""

    backbone: nn.Module
    target: Target
    second_stage: bool = True
    dtype: Any = jnp.float32

    @classmethod
    def from_card(cls, card: DetectorCard, dtype: Any = jnp.float32) -> "HeatMapNet":
        target = targets.named(card.target, card.target_settings)
        backbone = modules.build(nets.MODELS, card.model, outputs=len(target.initial_maps), dtype=dtype)
        return cls(backbone, target, card.second_stage, dtype)

    @property
    def has_reader(self) -> bool:
        return self.second_stage and self.target.reader is not None

    @property
    def reduction(self) -> int:
        """How many times smaller the backbone sees a frame than the nets that look closely do."""
        return self.backbone.reduction if isinstance(self.backbone, nets.Proposer) else 1

    def setup(self) -> None:
        self.refiner = nets.Refiner(dtype=self.dtype)
        if self.target.reader is not None:
            self.reader = self.target.reader(dtype=self.dtype)

    def __call__(
        self, images: Float[Array, "batch height width 3"], train: bool = False
    ) -> Float[Array, "batch rows columns maps"]:
        return self.search(nets.mean_pooled(images, self.reduction), train)

    def search(
        self, images: Float[Array, "batch height width 3"], train: bool
    ) -> Float[Array, "batch rows columns maps"]:
        """The maps of images that are already reduced."""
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

    def read(self, *inputs: Any) -> Any:
        return self.reader(*inputs)

    @nn.nowrap
    def initial_variables(self, key: jax.Array) -> Variables:
        def call_each_net(net: HeatMapNet, images: Array) -> None:
            net(images, train=False)
            if net.target.uses_refiner:
                net.close_up(images[:, : refining.SIDE, : refining.SIDE])
            if net.has_reader:
                net.read(*net.reader.example())

        variables = dict(self.init(key, np.zeros((1, BLOCK, BLOCK, 3), np.float32), method=call_each_net))
        if (weights := self.target.initial_calibration()) is not None:
            columns = [weights, self.target.reader_calibration()] if self.has_reader else [weights]
            variables["calibration"] = {"weights": jnp.concatenate(columns, axis=1)}
        return variables
