"""The kinds of target, one module for each."""

import functools
import json
from collections.abc import Mapping
from typing import Any

from laser_jax.detect.targets.base import Target
from laser_jax.detect.targets.beam import Beam
from laser_jax.detect.targets.spot import Spot
from laser_jax.detect.targets.stripe import StripeTarget
from laser_jax.messages import UserError
from laser_jax.models import imports

TARGETS: dict[str, Target] = {target.name: target for target in (Beam(), Spot(), StripeTarget())}


def named(name: str, settings: Mapping[str, Any] | None = None) -> Target:
    """A built-in target, or a subclass of `Target` by its import path. Labels are read with its default settings."""
    if not imports.is_import_path(name):
        return imports.find(TARGETS, name, "target")
    kind = imports.require_subclass(imports.resolve(name, "target"), Target, f"The target {name}")
    return _instance(kind, name, json.dumps(dict(settings or {}), sort_keys=True))


@functools.cache
def _instance(kind: type[Target], name: str, settings: str) -> Target:
    """One instance for each setting, as a net is compiled anew for each instance."""
    try:
        return imports.bound(kind, json.loads(settings), name)()
    except TypeError as error:
        raise UserError(f"The target {name} can't be built ({error}). Give each setting a default.") from None
