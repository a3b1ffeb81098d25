"""The verb `render`."""

import itertools
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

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
from laser_jax.detect.truth import Shape, Truth
from laser_jax.media import files, images
from laser_jax.messages import UserError, progress, say
from laser_jax.synthetic import codecs

JPEG_QUALITIES = 60, 98  # Each frame gets one from this range, as cameras differ.
LARGEST_PHOTO_PX = 1600  # Photographs are kept in memory, shrunk to this.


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
    photos = _read_photos(Path(values.photos)) if values.photos else []

    output.mkdir(parents=True, exist_ok=True)

    def write(number: int) -> tuple[str, Truth]:
        if on_site:  # Lossless, so that nothing but the target differs from the site's frames.
            path, pixels, truth = output / f"{number}.png", on_site[number].read(), on_site[number].truth
            images.write(path, [pixels])
        else:
            rng = np.random.default_rng([values.seed, number])
            frame = target.render(rng, size, photos)
            shapes = itertools.starmap(Shape, itertools.zip_longest(frame.shapes, frame.widths_px))
            path, pixels, truth = output / f"{number}.jpg", frame.pixels, Truth(tuple(shapes), tuple(frame.ignored))
            path.write_bytes(codecs.jpeg(pixels, int(rng.integers(*JPEG_QUALITIES))).read())
        if not target.label_columns:
            document = labelme.document(path.name, (pixels.shape[1], pixels.shape[0]), target, truth, confirmed=True)
            path.with_suffix(".json").write_text(document, encoding="utf-8")
        return path.name, truth

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        rows = list(progress(pool.map(write, range(values.count)), "Rendering", values.count))
    if target.label_columns:
        table.write(output / table.NAME, values.target, rows)
    say(f"Rendered {values.count} labelled frames in {output}")


def _on_site(target: Target, values: flags.FlagValues) -> list[Frame]:
    real = frames.read(values.like, LabelOptions(values.target), ("train",)).usable().train if values.like else []
    examples = [frame for frame in real if frame.truth.present]
    backgrounds = mixing.read_backgrounds(Path(values.backgrounds))
    return mixing.rendered(examples + backgrounds, values.count, target, values.seed)


def _read_photos(folder: Path) -> list[Image.Image]:
    photos = []
    for path in files.listing(folder, images.SUFFIXES, deep=True):
        photo = Image.fromarray(images.to_rgb(images.read(path)))
        photo.thumbnail((LARGEST_PHOTO_PX, LARGEST_PHOTO_PX))
        photos.append(photo)
    if not photos:
        raise UserError(f"{folder} holds no photographs.")
    return photos
