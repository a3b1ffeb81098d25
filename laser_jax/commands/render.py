"""The verb `render`."""

import dataclasses
import functools
import os
from collections.abc import Iterator
from pathlib import Path

import joblib
import numpy as np
from absl import flags
from PIL import Image

from laser_jax.commands import parsing
from laser_jax.detect import targets
from laser_jax.detect.data import frames, mixing
from laser_jax.detect.data.formats import labelme, table
from laser_jax.detect.data.formats.label import LabelOptions
from laser_jax.detect.data.frames import Frame
from laser_jax.detect.targets.base import Target
from laser_jax.detect.truth import Truth
from laser_jax.media import files, images, overlap
from laser_jax.messages import UserError, progress, say

LARGEST_PHOTO_PX = 1600  # Photographs are kept in memory, shrunk to this.
FRAMES_A_PROCESS = 300  # A process takes seconds to start, which fewer frames would not repay.

Row = tuple[str, Truth]  # A frame's file name, and its label.


def run(values: flags.FlagValues) -> None:
    output, size = Path(values.output), parsing.size(values.size, least=64, most=4096)
    if output.exists() and any(output.iterdir()) and not values.overwrite:
        raise UserError(f"{output} is not empty. Choose a new folder, or replace its files with --overwrite.")
    if values.like and not values.backgrounds:
        raise UserError("--like needs --backgrounds to draw on.")
    if values.photos and values.backgrounds:
        raise UserError("--backgrounds are used as they are, so --photos would do nothing. Give one of the two.")
    target = targets.named(values.target)
    on_site = _on_site(target, values) if values.backgrounds else []
    wanted = _Set(output, values.target, size, values.seed, _photo_files(values.photos))

    output.mkdir(parents=True, exist_ok=True)
    written = _write_on_site(output, target, on_site) if on_site else _write_rendered(wanted, values.count)
    rows = list(progress(written, "Rendering", values.count))
    if target.label_columns:
        table.write(output / table.NAME, values.target, rows)
    say(f"Rendered {values.count} labelled frames in {output}")


@dataclasses.dataclass(frozen=True)
class _Set:
    """All that another process needs to render any frame of a set."""

    output: Path
    target_name: str
    size: tuple[int, int]
    seed: int
    photo_files: tuple[Path, ...]

    def write(self, number: int) -> Row:
        target, rng = targets.named(self.target_name), np.random.default_rng([self.seed, number])
        file, truth = mixing.rendered_scene(target, rng, self.size, _photos(self.photo_files))
        path = self.output / f"{number}.jpg"
        path.write_bytes(file.read())
        return _labelled(path, self.size, target, truth)


def _write_rendered(wanted: _Set, count: int) -> Iterator[Row]:
    """A frame is many small steps of numpy, in which threads would wait for each other. So these are processes."""
    workers = min(joblib.cpu_count(), 1 + count // FRAMES_A_PROCESS)
    return joblib.Parallel(workers, return_as="generator")(
        joblib.delayed(wanted.write)(number) for number in range(count)
    )


def _write_on_site(output: Path, target: Target, on_site: list[Frame]) -> Iterator[Row]:
    def write(number: int) -> Row:
        path, frame = output / f"{number}.png", on_site[number]
        images.write(path, [frame.read()])  # Lossless, so that nothing but the target differs from the site's frames.
        return _labelled(path, (frame.width, frame.height), target, frame.truth)

    return overlap.mapped(write, range(len(on_site)), os.cpu_count() or 1)


def _labelled(path: Path, size: tuple[int, int], target: Target, truth: Truth) -> Row:
    """A target that no table can hold gets a LabelMe file beside its frame."""
    if not target.label_columns:
        document = labelme.document(path.name, size, target, truth, confirmed=True)
        path.with_suffix(".json").write_text(document, encoding="utf-8")
    return path.name, truth


def _on_site(target: Target, values: flags.FlagValues) -> list[Frame]:
    real = frames.read(values.like, LabelOptions(values.target), ("train",)).usable().train if values.like else []
    examples = [frame for frame in real if frame.truth.present]
    backgrounds = mixing.read_backgrounds(Path(values.backgrounds))
    return mixing.rendered(examples + backgrounds, values.count, target, values.seed)


def _photo_files(folder: str | None) -> tuple[Path, ...]:
    found = tuple(files.listing(Path(folder), images.SUFFIXES, deep=True)) if folder else ()
    if folder and not found:
        raise UserError(f"{folder} holds no photographs.")
    return found


@functools.lru_cache(maxsize=1)
def _photos(paths: tuple[Path, ...]) -> list[Image.Image]:
    """Read once in each process. Each is shrunk before the next is read, so only one is ever held at its full size."""
    photos = []
    for path in paths:
        photo = Image.fromarray(frames.read_rgb(path))
        photo.thumbnail((LARGEST_PHOTO_PX, LARGEST_PHOTO_PX))
        photos.append(photo)
    return photos
