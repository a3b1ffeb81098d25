"""Reading the config of a run that an earlier release stored as today's. Nothing else knows how they differ."""

from collections.abc import Mapping
from typing import Any

from flax import traverse_util

from laser_jax import defaults

# How runs behaved before a key existed, where that is not the key's default.
EARLIER_VALUES: dict[str, object] = {"second_stage": False, "augment.tie_weights": False, "data.match_ranges": False}
# Keys that stored runs may have, and that are settings no longer. A model's card holds the last two.
RETIRED = ("data.order_by_seed", "data.hidden_ends", "tiled", "mark_grey")


def upgraded(stored: Mapping[str, Any]) -> dict[str, Any]:
    """A stored config, as it would be written today."""
    flat = traverse_util.flatten_dict(stored, keep_empty_nodes=True, sep=".") | implied_values(stored)
    return traverse_util.unflatten_dict({key: value for key, value in flat.items() if key not in RETIRED}, sep=".")


def implied_values(stored: Mapping[str, Any]) -> dict[str, Any]:
    """The value that a run has for each key that it predates."""
    known = traverse_util.flatten_dict(stored, sep=".")
    today = traverse_util.flatten_dict(defaults.for_task(stored["task"]).to_dict(), sep=".")
    return {key: EARLIER_VALUES.get(key, value) for key, value in today.items() if key not in known}
