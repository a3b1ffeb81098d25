"""How the work moves between the frames of a scan."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path

from laser_jax.messages import UserError


@dataclasses.dataclass(frozen=True)
class Movement:
    is_turn: bool  # In degrees, anticlockwise from above. Otherwise it is travel, in millimetres.
    step: float = 0.0
    measured: Mapping[Path | int, float] | None = None  # By a file's name, or by a frame's number.

    def position(self, name: Path, number: int) -> float:
        if self.measured is None:
            return number * self.step
        position = self.measured.get(name, self.measured.get(number))
        if position is None:
            raise UserError(f"--positions has no row for {name}, which is frame {number}. Add one.")
        return position
