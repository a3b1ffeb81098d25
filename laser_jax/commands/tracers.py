"""The model that traces lines for `calibrate` and `scan`."""

from absl import flags

from laser_jax import api
from laser_jax.commands import parsing
from laser_jax.detect.predictor import Detector
from laser_jax.detect.targets.stripe.target import StripeTarget
from laser_jax.messages import UserError


def load(values: flags.FlagValues, threshold: float | None = None) -> Detector:
    """`threshold` counts unless the flag gives one."""
    options = parsing.model_options(values)
    if options["threshold"] is None:
        options["threshold"] = threshold
    detector = api.load(values.model, **options)
    if not isinstance(detector, Detector) or not isinstance(detector.target, StripeTarget):
        raise UserError(f"{values.model} traces no stripes. Leave out --model, or give a run of detect_stripe.")
    return detector
