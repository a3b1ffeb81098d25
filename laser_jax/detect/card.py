"""All that a saved detector needs besides its weights."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from laser_jax.detect.geometry import Crop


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
    mark_grey: bool = False
    tiled: bool = False
    search_megapixels: float = 0.0

    @classmethod
    def from_json(cls, card: Mapping[str, Any]) -> "DetectorCard":
        known = {field.name: card[field.name] for field in dataclasses.fields(cls) if field.name in card}
        sizes = tuple((width, height) for width, height in card.get("frame_sizes", ()))
        return cls(**known | {"crop": Crop.parse(card["crop"]), "frame_sizes": sizes})

    def as_json(self) -> dict[str, Any]:
        return {"task": "detect", **vars(self)}
