"""All that a saved detector needs besides its weights."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from laser_jax.detect.geometry import Crop
from laser_jax.models.card import Card


@dataclasses.dataclass(frozen=True)
class DetectorCard:
    """The defaults are what a card that lacks the field means. `laser_jax/defaults.py` explains the settings."""

    target: str
    method: str
    threshold: float
    model: Mapping[str, Any]
    encoding: str
    crop: Crop | None
    frame_sizes: tuple[tuple[int, int], ...] = ()  # The widths and heights of the frames that the crop was made for.
    mark_grey: bool = False  # The net is told which frames are wholly grey, where a white line may be a laser.
    second_stage: bool = False
    tiled: bool = False  # The net sees a frame in overlapping tiles of one size.
    search_megapixels: float = 0.0
    target_settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(cls, card: Card) -> "DetectorCard":
        stored = card.as_json()
        known = {field.name: stored[field.name] for field in dataclasses.fields(cls) if field.name in stored}
        sizes = tuple((width, height) for width, height in stored.get("frame_sizes", ()))
        known.update(crop=Crop.parse(stored["crop"]), frame_sizes=sizes)
        return cls(**known)

    def as_card(self, task: str = "detect") -> Card:
        return Card.from_json({"task": task, **vars(self)})
