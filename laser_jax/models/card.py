"""A model's card: all that prediction needs besides the weights."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from laser_jax.models import imports


@dataclasses.dataclass(frozen=True)
class Card:
    task: str  # A built-in task's name, or an import path.
    model: Mapping[str, Any]  # The net's "name", and its fields.
    encoding: str = "utf-8"  # Of the label files that it was trained on.
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # The task's own, as JSON values.

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Card":
        if not (isinstance(stored["task"], str) and isinstance(stored["model"]["name"], str)):
            raise ValueError("it names no task or no model")
        settings = {key: value for key, value in stored.items() if key not in ("task", "model", "encoding")}
        return cls(stored["task"], stored["model"], stored.get("encoding", "utf-8"), settings)

    def as_json(self) -> dict[str, Any]:
        return {"task": self.task, "model": dict(self.model), "encoding": self.encoding, **self.settings}

    def with_settings(self, **settings: Any) -> "Card":
        return dataclasses.replace(self, settings={**self.settings, **settings})

    def import_paths(self) -> list[str]:
        """The code that loading this model would run."""
        names = [self.task, self.model["name"], *self.settings.values()]
        return [name for name in names if imports.is_import_path(name)]
