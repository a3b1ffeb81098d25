"""Models as a researcher would write them, named in configs by import path."""

import flax.linen as nn

from laser_jax.detect.targets.spot import Spot


class Normed(nn.Module):
    outputs: int

    @nn.compact
    def __call__(self, x, train):
        x = nn.Conv(8, (4, 4), strides=4)(x)
        x = nn.relu(nn.BatchNorm(use_running_average=not train, momentum=0.9)(x))
        return nn.Conv(self.outputs, (3, 3))(nn.Dropout(0.1, deterministic=not train)(x))


class Dilated(nn.Module):
    outputs: int

    @nn.compact
    def __call__(self, x):
        return nn.Conv(self.outputs, (3, 3), kernel_dilation=20)(nn.tanh(nn.Conv(4, (5, 5))(x)))


class Blocked(nn.Module):
    """Its `block` has nothing to do with pixels."""

    outputs: int
    block: int = 5

    @nn.compact
    def __call__(self, x):
        return nn.Dense(self.outputs)(nn.Dense(self.block)(x))


class Global(nn.Module):
    outputs: int

    @nn.compact
    def __call__(self, x):
        return nn.Conv(self.outputs, (3, 3))(x - x.mean(axis=(1, 2), keepdims=True))


class StrictSpot(Spot):
    """A target with a setting and a score of its own."""

    def __init__(self, radius_px=1.0):
        self.radius_px = radius_px

    def scores(self, outcomes):
        return super().scores(outcomes) | {"radius_px": self.radius_px}


class SpotAndLevel(Spot):
    """A target that keeps something of a frame on itself, until that frame's row is written."""

    columns = (*Spot.columns, "level")

    def detect(self, scan, threshold):
        self.level = scan.pixels.max()
        return super().detect(scan, threshold)

    def cells(self, detection):
        return [*super().cells(detection), str(self.level)]
