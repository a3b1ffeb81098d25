"""The kinds of target, one module for each."""

from laser_jax.detect.targets.base import Target
from laser_jax.detect.targets.beam import Beam
from laser_jax.detect.targets.spot import Spot
from laser_jax.detect.targets.stripe import StripeTarget
from laser_jax.messages import choose

TARGETS: dict[str, Target] = {target.name: target for target in (Beam(), Spot(), StripeTarget())}


def named(name: str) -> Target:
    return choose(TARGETS, name, "target")
