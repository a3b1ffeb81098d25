"""Caffe's `.h5` files of patches, and the text files that list them."""

import dataclasses
import math
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

import numpy as np
from ml_collections import ConfigDict

from laser_jax.media import files
from laser_jax.messages import UserError, choose
from laser_jax.restore.data import patches
from laser_jax.restore.data.dataset import Dataset, refuse_degrading
from laser_jax.restore.data.patches import Patches, PatchFormat
from laser_jax.restore.preparation import Pair, Preparation
from laser_jax.training.task import Sampler

SUFFIXES = {".h5", ".hdf5"}
KEYS = ("data", "label")  # Caffe's names for the inputs and the targets.
FLOAT_BYTES = 4
BLOCK_BYTES = 1 << 20
MIN_BLOCKS = 8  # Even a small file is cut into this many, so that some can be held out.
MAX_PATCH_VALUES = 1 << 24
MAX_PATCHES = 1 << 31
MAX_VALUE = 4  # White is 1. Anything past this was never divided by it.
# MATLAB stores columns first, so its patches read as transposed. These put each kind as count, row, column, channel.
AXES = {"matlab": (0, 3, 2, 1), "python": (0, 2, 3, 1)}


@dataclasses.dataclass(frozen=True)
class Block:
    """A run of patches that is read at once."""

    path: Path
    start: int
    count: int
    axes: tuple[int, ...]
    input_shape: tuple[int, ...]  # Height, width and channels of one patch.
    target_shape: tuple[int, ...]
    digest: str

    @property
    def name(self) -> str:
        return f"{self.path.name}#{self.start}"

    @property
    def group(self) -> str:
        return self.name

    @property
    def dataset_type(self) -> type[Dataset]:
        return StoredPatches

    def pair(self, preparation: Preparation) -> Pair:
        inputs, targets = self.read()
        return Pair(inputs[0], targets[0], peak=1.0)

    def read(self) -> tuple[Patches, Patches]:
        import h5py

        try:
            with h5py.File(self.path) as file:
                inputs, targets = (file[key][self.start : self.start + self.count] for key in KEYS)
        except OSError as error:
            raise UserError(f"{self.path} is damaged near patch {self.start} ({error}). Write it again.") from None
        return inputs.astype(np.float32).transpose(self.axes), targets.astype(np.float32).transpose(self.axes)


class StoredPatches(Dataset[Block]):
    kind = "blocks of patches"
    holds_whole_images = False

    def describe(self) -> str:
        self._target_margins()
        first, count = self.items[0], sum(block.count for block in self.items)
        return f"{count} patches of {first.input_shape}, with labels of {first.target_shape}"

    def prepare(self, data: ConfigDict) -> Preparation:
        refuse_degrading(data)
        if data.peak not in (None, 1):
            raise UserError("data.peak is for deep images, and .h5 patches run from 0 to 1. Unset it.")
        if not data.upsample:
            raise UserError("data.upsample=False is for images. The inputs of .h5 patches are enlarged already.")
        first = self.items[0]
        return Preparation(inputs=first.input_shape[2], outputs=first.target_shape[2], scale=data.scale or 1)

    def check(self, preparation: Preparation) -> None:
        if not preparation.upsample or preparation.input_dtype:
            raise UserError(f"This model takes small or raw images, so it can't be scored on {self.items[0].path}.")

    def patch_format(self, preparation: Preparation, side: int) -> PatchFormat:
        height, width, channels = self.items[0].input_shape
        target_height, target_width, _ = self.items[0].target_shape
        return PatchFormat((height, width), (target_height, target_width), channels, peak=1.0, is_stored=True)

    def sampler(self, preparation: Preparation, layout: PatchFormat, stride: int, config: ConfigDict) -> Sampler:
        """A record is a block's patches, one below the other."""
        height, width = layout.input_size
        channels = preparation.inputs + preparation.outputs
        rows, columns = self._target_margins()

        def load(record: int) -> np.ndarray:
            inputs, targets = self.items[record].read()
            targets = np.pad(targets, ((0, 0), (rows, rows), (columns, columns), (0, 0)))
            return np.concatenate([inputs, targets], axis=3).reshape(-1, width, channels)

        sizes = np.array([(block.count * height, width) for block in self.items])
        return patches.sampler(load, sizes, layout.input_size, height, FLOAT_BYTES * channels, config)

    def read_patches(self, item: Block) -> tuple[Patches, Patches]:
        return item.read()

    def _target_margins(self) -> tuple[int, int]:
        first = self.items[0]
        input_size, target_size = first.input_shape[:2], first.target_shape[:2]
        rows, columns = np.subtract(input_size, target_size).tolist()
        if min(rows, columns) < 0 or rows % 2 or columns % 2:
            raise UserError(
                f"{first.path}: labels of {target_size} are not the centre of inputs of {input_size}. "
                "For super-resolution, store inputs that are enlarged already."
            )
        return rows // 2, columns // 2


def resolve(name: str, beside: Path) -> Path:
    """Caffe's paths start wherever it was run: try the working folder, then the naming file's and its parents."""
    relative = Path(name.replace("\\", "/"))
    for folder in (Path.cwd(), *beside.resolve().parents):
        if (folder / relative).is_file():
            return (folder / relative).resolve()
    if (alone := beside.parent / PureWindowsPath(name).name).is_file():  # The folder was copied out of its tree.
        return alone.resolve()
    raise UserError(f"{beside} names {name}, which is not in the working folder, beside it or in a folder above it.")


def listed(path: Path, encoding: str) -> list[Path]:
    """The `.h5` file itself, or those that a list names."""
    if path.suffix.lower() in SUFFIXES:
        return [path]
    names = [line.strip() for line in files.read_text(path, encoding).splitlines() if line.strip()]
    if not names:
        raise UserError(f"{path} is empty. It should name one .h5 file a line.")
    return [resolve(name, path) for name in names]


def blocks(paths: Sequence[Path], order: str) -> list[Block]:
    axes = choose(AXES, order, "data.h5_order")
    found: list[Block] = []
    for path in paths:
        shapes = _checked_shapes(path)
        input_shape, target_shape = (tuple(shape[axis] for axis in axes[1:]) for shape in shapes)
        if found and (input_shape, target_shape) != (found[0].input_shape, found[0].target_shape):
            raise UserError(f"The patches of {path} and {found[0].path} differ in size.")
        total, digest = shapes[0][0], files.digest(path)
        patch_bytes = FLOAT_BYTES * max(math.prod(input_shape), math.prod(target_shape))
        size = max(1, min(BLOCK_BYTES // patch_bytes, total // MIN_BLOCKS))
        for start in range(0, total, size):
            count = min(size, total - start)
            found.append(Block(path, start, count, axes, input_shape, target_shape, f"{digest} {start}"))
        largest = max(np.abs(part).max() for part in found[-1].read())
        if not largest <= MAX_VALUE:
            raise UserError(f"{path} holds values up to {largest:g}, and images reach a net as 0..1. Divide by white.")
    return found


def _checked_shapes(path: Path) -> list[tuple[int, ...]]:
    """Of the inputs and of the targets, as stored."""
    import h5py

    try:
        with h5py.File(path) as file:
            shapes = [file[key].shape for key in KEYS]
    except (OSError, KeyError, AttributeError) as error:
        raise UserError(f"{path} is not an HDF5 file with `data` and `label` ({error}).") from None
    are_images = all(len(shape) == 4 and 0 not in shape and shape[1] in (1, 3) for shape in shapes)
    if not are_images or shapes[0][0] != shapes[1][0]:
        raise UserError(f"{path}: data is {shapes[0]} and label {shapes[1]}. Both must be N × (1 or 3) × side × side.")
    if max(math.prod(shape[1:]) for shape in shapes) > MAX_PATCH_VALUES or shapes[0][0] > MAX_PATCHES:
        raise UserError(f"{path} claims patches of {shapes[0]}, past the limit of {MAX_PATCH_VALUES} values each.")
    return shapes
