"""What the task needs of a split, whichever kind of data it holds."""

import abc
from collections.abc import Sequence
from typing import Protocol

from ml_collections import ConfigDict

from laser_jax.messages import UserError
from laser_jax.restore import degradations
from laser_jax.restore.data.patches import Patches, PatchFormat
from laser_jax.restore.preparation import Pair, Preparation
from laser_jax.training.task import Sampler


class Item(Protocol):
    """An image, a pair of images, or a block of stored patches."""

    @property
    def name(self) -> str: ...

    @property
    def digest(self) -> str: ...

    @property
    def group(self) -> str:
        """Items of one group, such as the slices of a stack, are held out together."""

    @property
    def dataset_type(self) -> type["Dataset"]: ...

    def pair(self, preparation: Preparation) -> Pair:
        """The item's arrays. A block gives its first patch."""


class Dataset[ItemT: Item](abc.ABC):
    kind: str  # As messages name it.
    makes_inputs = False  # By degrading its images. Otherwise the files hold the inputs.
    holds_whole_images = True  # These are scored one by one. Patches are scored all together.

    def __init__(self, items: Sequence[ItemT]) -> None:
        self.items = list(items)

    @abc.abstractmethod
    def describe(self) -> str: ...

    @abc.abstractmethod
    def prepare(self, data: ConfigDict) -> Preparation:
        """The channels, the levels and the scale for a model that is trained on this set."""

    @abc.abstractmethod
    def check(self, preparation: Preparation) -> None:
        """Refuse items that don't suit a model which was prepared so."""

    @abc.abstractmethod
    def patch_format(self, preparation: Preparation, side: int) -> PatchFormat:
        """How training patches are laid out. `side` is the input patch's, if the data leaves a choice."""

    @abc.abstractmethod
    def sampler(self, preparation: Preparation, layout: PatchFormat, stride: int, config: ConfigDict) -> Sampler:
        """Training patches, whose corners lie on a grid of this stride."""

    def own_scale(self) -> int | None:
        """The scale that the data itself shows, as pairs with smaller inputs do."""
        return None

    def white_for(self, preparation: Preparation) -> Preparation:
        """The preparation for scoring this set, which may be deeper than the one that the model was trained on."""
        return preparation

    def grid_patches(self, preparation: Preparation, side: int, stride: int) -> list[tuple[Patches, Patches]]:
        """Batches of inputs and targets for quick validation, cut every `stride` pixels. There may be none."""
        return []

    def read_patches(self, item: ItemT) -> tuple[Patches, Patches]:
        """All the inputs and targets of an item, in a set that does not hold whole images."""
        raise NotImplementedError

    def near_copies(self, train: "Dataset") -> dict[str, str]:
        """The name of each item whose target has a near copy in `train`, with that copy's."""
        return {}


def refuse_degrading(data: ConfigDict) -> None:
    if asked := [key for key in degradations.KEYS if data[key]] + ["clip_noise"] * (not data.clip_noise):
        raise UserError(f"data.{asked[0]} is for degrading clean images, and this data is pairs already. Unset it.")


def of(items: Sequence[Item]) -> Dataset:
    """The data set that these items make. There must be at least one."""
    kinds = {item.dataset_type for item in items}
    if len(kinds) > 1:
        names = " and ".join(sorted(kind.kind for kind in kinds))
        raise UserError(f"The splits hold different kinds of data ({names}). Score one split at a time.")
    return kinds.pop()(items)
