"""A scan's first pass: trace every frame, and keep its light in a file. The bed is known only once all are seen."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from laser_jax.detect.detection import Stripe
from laser_jax.detect.predictor import Detector
from laser_jax.measure import photos
from laser_jax.measure.movement import Movement
from laser_jax.measure.rig import Rig
from laser_jax.media import images, overlap, video
from laser_jax.media.images import Rgb
from laser_jax.media.inputs import Source
from laser_jax.messages import UserError, progress

# A record for each point. `pixel` is straightened, and `stripe` numbers its piece of line within the frame.
LIGHT = np.dtype([("pixel", "f4", 2), ("stripe", "i4"), ("intensity", "f4"), ("confidence", "f4")])


class Frame(NamedTuple):
    name: Path
    number: int  # Within its file.
    laser: int
    position: float


@dataclasses.dataclass
class Traced:
    file: IO[bytes]
    frames: list[Frame] = dataclasses.field(default_factory=list)
    _starts: list[int] = dataclasses.field(default_factory=lambda: [0])  # Of each frame's records.

    def add(self, frame: Frame, light: np.ndarray) -> None:
        self.file.write(light.tobytes())
        self.frames.append(frame)
        self._starts.append(self._starts[-1] + len(light))

    @property
    def point_count(self) -> int:
        return self._starts[-1]

    def light(self, index: int) -> np.ndarray:
        start, stop = self._starts[index : index + 2]
        self.file.seek(start * LIGHT.itemsize)
        return np.frombuffer(self.file.read((stop - start) * LIGHT.itemsize), LIGHT)


def trace(
    sources: Sequence[Source], rig: Rig, detector: Detector, movement: Movement, laser: int | None, file: IO[bytes]
) -> Traced:
    traced = Traced(file)

    def light_of(seen: tuple[Frame, Rgb]) -> tuple[Frame, np.ndarray]:
        frame, pixels = seen
        return frame, as_light(detector(pixels).stripes, rig)

    lights = overlap.mapped(light_of, _frames(sources, rig, movement, laser), detector.threads)
    for frame, light in progress(lights, "Tracing"):
        traced.add(frame, light)
    return traced


def as_light(stripes: Sequence[Stripe], rig: Rig) -> np.ndarray:
    light = np.empty(sum(len(stripe.points) for stripe in stripes), LIGHT)
    if stripes:
        light["pixel"] = rig.camera.straightened(np.concatenate([stripe.points for stripe in stripes]))
        light["stripe"] = np.repeat(range(len(stripes)), [len(stripe.points) for stripe in stripes])
        light["intensity"] = np.concatenate([stripe.intensity for stripe in stripes])
        light["confidence"] = np.concatenate([stripe.confidence for stripe in stripes])
    return light


def _frames(sources: Sequence[Source], rig: Rig, movement: Movement, laser: int | None) -> Iterator[tuple[Frame, Rgb]]:
    """Photos of one pose by several lasers share its position."""
    places: dict[tuple[str, int], int] = {}
    for source in sources:
        role = photos.role(source.name)
        if role.is_off:
            continue
        if role.laser is None and laser is None and len(rig.planes) > 1:
            raise UserError(
                f"The rig has {len(rig.planes)} lasers. Give --laser, or end the name of {source.name} in _laser1."
            )
        own_laser = role.laser or laser or 1
        rig.plane(own_laser)  # It refuses a laser that the rig lacks.
        pages = (
            (frame.pixels() for frame in video.read(source.path))
            if source.is_video
            else images.read_rgb_pages(source.path)
        )
        for number, pixels in enumerate(pages):
            photos.require_size(pixels, rig.frame_size, source.path, "the rig's frames are")
            place = places.setdefault((role.pose, number), len(places))
            yield Frame(source.name, number, own_laser, movement.position(source.name, place)), pixels
