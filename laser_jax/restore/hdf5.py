"""Caffe's `.h5` files of patches, and the text files that list them."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

import numpy as np
from jaxtyping import Float

from laser_jax.media import files
from laser_jax.messages import UserError, choose

SUFFIXES = {".h5", ".hdf5"}
BLOCK_BYTES = 1 << 20
MAX_PATCH_VALUES = 1 << 24
# MATLAB stores columns first, so its patches read as transposed. These put each kind as count, row, column, channel.
AXES = {"matlab": (0, 3, 2, 1), "python": (0, 2, 3, 1)}

Patches = Float[np.ndarray, "count height width channels"]


@dataclasses.dataclass(frozen=True)
class Block:
    """A run of patches that is read at once."""

    path: Path
    start: int
    count: int
    axes: tuple[int, ...]
    input_shape: tuple[int, ...]  # Height, width and channels of one patch.
    label_shape: tuple[int, ...]
    digest: str

    @property
    def name(self) -> str:
        return f"{self.path.name}#{self.start}"

    def read(self) -> tuple[Patches, Patches]:
        import h5py

        try:
            with h5py.File(self.path) as file:
                inputs, labels = (file[key][self.start : self.start + self.count] for key in ("data", "label"))
        except OSError as error:
            raise UserError(f"{self.path} is damaged near patch {self.start} ({error}). Write it again.") from None
        return inputs.astype(np.float32).transpose(self.axes), labels.astype(np.float32).transpose(self.axes)


def resolve(name: str, beside: Path) -> Path:
    """Caffe's paths start wherever it was run: try the working folder, then the naming file's and its parents."""
    parts = Path(name.replace("\\", "/"))
    for folder in (Path.cwd(), *beside.resolve().parents):
        if (folder / parts).is_file():
            return (folder / parts).resolve()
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
    import h5py

    axes = choose(AXES, order, "data.h5_order")
    found: list[Block] = []
    for path in paths:
        try:
            with h5py.File(path) as file:
                shapes = [file[key].shape for key in ("data", "label")]
        except (OSError, KeyError, AttributeError) as error:
            raise UserError(f"{path} is not an HDF5 file with `data` and `label` ({error}).") from None
        if (
            any(len(shape) != 4 or 0 in shape or shape[1] not in (1, 3) for shape in shapes)
            or shapes[0][0] != shapes[1][0]
        ):
            raise UserError(
                f"{path}: data is {shapes[0]} and label {shapes[1]}. Both must be N × (1 or 3) × side × side."
            )
        values = max(int(np.prod(shape[1:], dtype=float)) for shape in shapes)
        if values > MAX_PATCH_VALUES or shapes[0][0] > 2**31:
            raise UserError(f"{path} claims patches of {shapes[0]}, past the limit of {MAX_PATCH_VALUES} values each.")
        input_shape, label_shape = (tuple(shape[axis] for axis in axes[1:]) for shape in shapes)
        if found and (input_shape, label_shape) != (found[0].input_shape, found[0].label_shape):
            raise UserError(f"The patches of {path} and {found[0].path} differ in size.")
        total, digest = shapes[0][0], files.digest(path)
        size = max(1, min(BLOCK_BYTES // (4 * values), total // 8))
        found += [
            Block(path, start, min(size, total - start), axes, input_shape, label_shape, f"{digest} {start}")
            for start in range(0, total, size)
        ]
        if not (largest := max(np.abs(part).max() for part in found[-1].read())) <= 4:
            raise UserError(f"{path} holds values up to {largest:g}, and images reach a net as 0..1. Divide by white.")
    return found
