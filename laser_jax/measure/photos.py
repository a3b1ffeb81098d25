"""The photos of a calibration or a scan, and what their names say: `NAME_off`, `NAME_laser` and `NAME_laser2`."""

import re
from pathlib import Path
from typing import NamedTuple

from laser_jax.media.images import Rgb
from laser_jax.messages import UserError

ROLE = re.compile(r"(.*?)[ _-](off|laser(?:[ _-]?([1-9]))?)", re.IGNORECASE)  # `laser_01` numbers a photo.


class Role(NamedTuple):
    pose: str  # Photos with the same are of one pose, or of one position in a scan.
    is_off: bool
    laser: int | None  # None where the name does not say.


def role(name: Path) -> Role:
    match = ROLE.fullmatch(name.stem)
    if not match:
        return Role(name.with_suffix("").as_posix(), False, None)
    return Role((name.parent / match[1]).as_posix(), match[2].lower() == "off", int(match[3]) if match[3] else None)


def require_size(pixels: Rgb, size: tuple[int, int], name: object, other: str) -> None:
    if pixels.shape[1::-1] != size:
        raise UserError(
            f"{name} is {pixels.shape[1]}×{pixels.shape[0]}, and {other} {size[0]}×{size[1]}. A calibration holds for "
            "one size alone. Set the camera back, or calibrate at this size."
        )
