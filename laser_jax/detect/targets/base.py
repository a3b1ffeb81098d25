"""What the rest of the detector needs to know of a kind of target."""

import abc
import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Protocol

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from laser_jax.detect.arrays import AnyArray
from laser_jax.detect.detection import Detection
from laser_jax.detect.model.scanning import Scan, Tiling, reduction
from laser_jax.detect.truth import Truth
from laser_jax.media.images import Rgb
from laser_jax.messages import UserError
from laser_jax.synthetic import compositing
from laser_jax.synthetic.chance import Rng
from laser_jax.synthetic.realistic.labels import Labelled
from laser_jax.synthetic.realistic.surfaces import Photos
from laser_jax.training.task import Batch, LossTerms, Scores

CloseUp = Callable[[Float[Array, "n side side 3"]], Float[Array, "n side side"]]
Read = Callable[..., Any]  # Runs a target's reader.
Outputs = dict[str, AnyArray]  # What an export gives, by name.


class WindowLabels(Protocol):
    """The labels of all training frames, arranged so that those of a batch of windows are quick to cut out."""

    aimed_share: float  # The share of windows that are placed on a target. The rest lie anywhere.

    def aim(self, rng: Rng, records: Int[np.ndarray, " batch"], draws: np.ndarray) -> Float[np.ndarray, "batch 2"]:
        """A place on a target in each of these frames. `draws` are random numbers, below `aimed_share` if it counts."""

    def cut(self, records: Int[np.ndarray, " batch"], corners: Int[np.ndarray, "batch 2"]) -> dict[str, np.ndarray]:
        """The labels of the windows with these x and y at their top left. There must be "points".

        Each array has the same shape at every step, so pad them. Augmentation moves "points", "width_px" and "ignored".
        """


@dataclasses.dataclass(frozen=True)
class Outcome:
    """How one frame's detection compares with its label."""

    labelled: bool  # Whether the label has a target.
    found: bool
    confidence: float
    measures: Sequence[float]  # As `Target.measure` gives them.


class Target(abc.ABC):
    """A kind of target owns its labels, its maps, its loss, its decoding, its scores and its columns."""

    name: str  # A singular noun, for messages such as "7 frames with a beam".
    config = ""  # The bundled config that trains a detector for it, if one does.
    built_in_data = ""  # The TFDS set that is used where no data is given, if there is one.

    # Labels.
    point_count: int | None  # How many points label one. None is a polyline of any length.
    many_per_frame: bool  # Whether one frame may hold several.
    may_repeat = False  # Whether one that is mostly alone, and is scored so, may be labelled more than once.
    label_columns: tuple[str, ...] = ()  # Its coordinates in a `labels.csv`. Empty where a table can't label it.
    labelme_shapes: tuple[str, ...]  # The LabelMe shapes that label one. Ours are written as the first.

    def describe(self, truths: Sequence[Truth]) -> list[str]:
        """Lines for `check` on the geometry of these labels, all of which have a target."""
        return []

    def render(self, rng: Rng, size: tuple[int, int], photos: Photos) -> Labelled:
        """For the verb `render`: a whole frame of this width and height, which may or may not hold a target."""
        raise UserError(f"The target {self.name} has no method render.")

    def is_like_rendered(self, truth: Truth) -> bool:
        """For `data.rehearsal`: whether the scenes of `render` agree that this frame's labelled shapes are targets."""
        return True

    def place_on_site(self, rng: Rng, size: tuple[int, int], examples: Sequence[compositing.Example]) -> Truth:
        """For `data.rendered` and `data.backgrounds`: where to draw a target on one of a site's own frames."""
        raise UserError(
            f"The target {self.name} has no method place_on_site, so it can't be drawn on your frames. "
            "Set data.rendered to 0, and give no backgrounds."
        )

    def draw_on_site(self, background: Rgb, rng: Rng, truth: Truth, examples: Sequence[compositing.Example]) -> Rgb:
        """A copy of that frame, with the target where `place_on_site` put it."""
        raise UserError(f"The target {self.name} has no method draw_on_site.")

    # Training.
    initial_maps: tuple[float, ...]  # A value for each map, which is added to the net's output.
    logit_count = 1  # How many of the first maps are logits of laser light.
    uses_refiner = False
    reader: Any = None  # The linen module of its second stage, if it has one.
    # If so, a model with no second stage borrows the bundled reader, and keeps the verdict.
    measures_with_reader = False

    def safe_flips(self, truths: Sequence[Truth]) -> str:
        """The value of `augment.flips` that suits these labels."""
        return "all"

    @abc.abstractmethod
    def window_labels(self, truths: Sequence[Truth], side: int) -> WindowLabels:
        """The labels of all the training frames, for windows of this side."""

    @abc.abstractmethod
    def loss(
        self, maps: Float[Array, "batch rows columns maps"], batch: Batch, key: jax.Array, close_up: CloseUp
    ) -> LossTerms:
        """The batch holds these, all as float32 and after augmentation, and whatever else `WindowLabels.cut` gives:

        pixels  batch × side × side × 3, in 0..1
        points  batch × any number × 2: x and y, in pixels of the window
        bounds  batch × 2 × 2: the frame's top-left and bottom-right corners, likewise

        `cells.Grid.of(maps, batch)` says where the maps' cells lie. `close_up` runs the refiner, if it `uses_refiner`.
        """

    def reader_loss(
        self, maps: Float[Array, "batch rows columns maps"], batch: Batch, key: jax.Array, read: Read
    ) -> LossTerms:
        """The terms of the second stage, which `read` runs on what these maps propose."""
        raise NotImplementedError

    def initial_calibration(self) -> np.ndarray | None:
        """Weights that `calibrate` fits after the last step, if the target has any."""
        return None

    def reader_calibration(self) -> np.ndarray:
        """Further columns of those weights, for a detector with a second stage."""
        raise NotImplementedError

    def calibration_table(self, scan: Scan, truth: Truth) -> np.ndarray:
        """What `calibrate` needs to know of one training frame."""
        raise NotImplementedError

    def calibrate(self, tables: np.ndarray, truths: Sequence[Truth]) -> np.ndarray:
        raise NotImplementedError

    # Prediction.
    tiling = Tiling(side=320, overlap=64)  # Half of the overlap should cover what a cell needs to see.
    most_reduction = 16  # However large a frame is, it is searched at no less than this fraction of its size.

    def search_factor(self, size: tuple[int, int], megapixels: float) -> int:
        return reduction(size, megapixels, self.most_reduction)

    @abc.abstractmethod
    def decode(self, scan: Scan) -> Outputs:
        """The part of prediction that an export holds, in the operations of `arrays`.

        `scan.maps` runs the net. The result has "points", as x and y in pixels, and "confidence", as probabilities.
        """

    def detection(self, outputs: Outputs, pixels: Rgb, threshold: float) -> Detection:
        """The rest of prediction, in numpy."""
        raise NotImplementedError

    def detect(self, scan: Scan, threshold: float) -> Detection:
        """All of prediction. A target whose export takes another way overrides this in place of `detection`."""
        return self.detection(self.decode(scan), scan.pixels, threshold)

    @abc.abstractmethod
    def as_truth(self, detection: Detection) -> Truth:
        """The detection as a label, to draw or to correct."""

    # Tables. Each frame has a row in `predictions.csv`, and any number in the further tables.
    columns: tuple[str, ...]
    further_tables: ClassVar[Mapping[str, tuple[str, ...]]] = {}  # A file's name, such as "dots.csv", to its columns.
    has_length = False  # If so, reports plot the length, and otherwise the confidence.
    alternative: str | None = None  # A bundled model to suggest where it finds something and this target nothing.

    @abc.abstractmethod
    def cells(self, detection: Detection) -> list[str]:
        """The values of `columns`."""

    def further_rows(self, detection: Detection) -> Iterator[tuple[str, list[str] | np.ndarray]]:
        """Each row's table and values. An array of numbers stands for many rows, and is much quicker to write."""
        return iter(())

    # Scores.
    @abc.abstractmethod
    def measure(self, truth: Truth, detection: Detection) -> list[float]:
        """What the scores need to know of one frame. There are equally many numbers for every frame."""

    @abc.abstractmethod
    def scores(self, outcomes: Sequence[Outcome]) -> Scores:
        """The target's own scores, with the two numbers behind each rate under "counts"."""

    error_name: str  # What `error` measures, as the title of a histogram.

    @abc.abstractmethod
    def error(self, outcome: Outcome) -> float | None:
        """How wrong one frame is, by which a report picks the worst. None where there is nothing to measure."""


def rates(counts: Mapping[str, tuple[int, int]]) -> Scores:
    """Each count as a share of its total. A rate with nothing to count is None."""
    shares = {name: count / total if total else None for name, (count, total) in counts.items()}
    return shares | {"counts": {name: {"count": count, "of": total} for name, (count, total) in counts.items()}}
