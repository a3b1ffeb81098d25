"""What every reader gives: the shapes drawn on one image, as its file states them."""

import contextlib
import dataclasses
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from laser_jax.detect import targets
from laser_jax.detect.geometry import Points
from laser_jax.detect.targets import Target
from laser_jax.detect.truth import Truth
from laser_jax.messages import UserError

IGNORE = "ignore"  # The class of areas where a detection is neither right nor wrong.
INCOMPLETE = "shape with a missing key point"
ELLIPSE_VERTICES = 32  # The polygon then stays within 0.5% of the radius.


class Units(NamedTuple):
    fractions: bool  # Whether coordinates are shares of the image's width and height.
    from_corner: bool  # Whether (0, 0) is the corner of the top-left pixel, where ours is its centre.


PIXELS = Units(fractions=False, from_corner=False)
CORNER_PIXELS = Units(fractions=False, from_corner=True)
FRACTIONS = Units(fractions=True, from_corner=False)
CORNER_FRACTIONS = Units(fractions=True, from_corner=True)


@dataclasses.dataclass(frozen=True)
class Mark:
    """One drawn shape."""

    kind: str  # In LabelMe's words: point, line, linestrip, rectangle, circle or polygon. Any other suits no target.
    points: Points
    name: str = ""  # Its class, where the format has classes.
    width_px: float | None = None
    where: str = ""  # The file and line, where they are not the label's own.

    @property
    def is_ignored_area(self) -> bool:
        return plain_name(self.name) == IGNORE and self.kind in ("polygon", "rectangle", "circle")


@dataclasses.dataclass(frozen=True)
class Label:
    image: Path
    marks: list[Mark] | None  # Empty where the frame is labelled as having no target. None where it can't be used.
    where: str = ""  # The file and line, for messages.
    units: Units = PIXELS
    video_frame: int | None = None  # Set where `image` is a video.
    stated_size: tuple[int, int] | None = None
    unusable: str = "no label"  # Why `marks` is None.
    no_file: bool = False  # Whether "no target" is only implied by a missing file.
    subset: str = ""  # The name of its split, where the format itself gives one.
    listed_classes: frozenset[str] = frozenset()  # Those of its whole set, drawn or not, where a file lists them.
    either_orientation: bool = False  # Whether nothing tells if it was drawn before or after EXIF's rotation.


@dataclasses.dataclass(frozen=True)
class LabelOptions:
    """What a reader must be told."""

    target_name: str
    encoding: str = "utf-8"
    repeats: bool = True  # Whether a frame with several spots is used.

    @property
    def target(self) -> Target:
        return targets.named(self.target_name)

    def wrong_target(self, where: str, found: str, kind: str = "") -> UserError:
        """`found` says what the file holds. `kind` is its kind of mark, by which another config may be suggested."""
        configs = [f"configs/{other.config}.py" for other in targets.TARGETS.values() if kind in other.labelme_shapes]
        advice = f"Mend it, or use {' or '.join(configs)}." if configs else "Mend it."
        return UserError(f"{where} holds {found}, but a {self.target_name} is wanted. {advice}")


def plain_name(name: str) -> str:
    """A class's name, whatever its case and however wide its letters were typed."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def key_points(points: Points, name: str = "", where: str = "") -> Mark:
    kind = {1: "point", 2: "line"}.get(len(points), f"set of {len(points)} key points")
    return Mark(kind, points, name, where=where)


def box(centre: np.ndarray, size: np.ndarray, name: str, where: str = "") -> Mark:
    """A target's box is kept as its centre alone, which spares that a rounding error."""
    whole = Mark("rectangle", np.array([centre - size / 2, centre + size / 2]), name, where=where)
    return whole if whole.is_ignored_area else dataclasses.replace(whole, points=np.array([centre]))


def ellipse(centre: np.ndarray, radii: np.ndarray | float) -> Points:
    angles = np.linspace(0, 2 * np.pi, ELLIPSE_VERTICES, endpoint=False)
    return centre + radii * np.column_stack([np.cos(angles), np.sin(angles)])


def corners(opposite: Points) -> Points:
    """The four corners of an upright rectangle, given two opposite ones."""
    (left, top), (right, bottom) = opposite
    return np.array([[left, top], [right, top], [right, bottom], [left, bottom]])


def traced_marks(truth: Truth, name: str = "") -> list[Mark]:
    """The marks of centre lines that were traced in a picture."""
    lines = [Mark("linestrip", shape.points, name, shape.width_px) for shape in truth.shapes]
    return lines + [Mark("polygon", polygon, IGNORE) for polygon in truth.ignored]


@contextlib.contextmanager
def expecting(format_name: str, path: Path) -> Iterator[None]:
    """Turn the errors of walking through a document of the wrong structure into one message."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
        raise UserError(f"{path} is not {format_name} as expected ({error!r:.200}). Save it again.") from None
