"""Write a labelled synthetic set: images and a labels.csv.

With --backgrounds, the targets are drawn on a site's own target-free frames, just as training draws them.

Example: laser-jax render --output=rendered --backgrounds=empty_skip.mp4
"""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from absl import flags

from laser_jax.commands import parsing
from laser_jax.detect.data import frames, mixing
from laser_jax.detect.data.formats import table
from laser_jax.detect.data.formats.label import LabelOptions
from laser_jax.detect.geometry import POINT_COUNTS, Points
from laser_jax.media import files, images
from laser_jax.messages import UserError, progress, say
from laser_jax.synthetic import camera, lasers


def run(arguments: Sequence[str]) -> None:
    values = flags.FlagValues()
    flags.DEFINE_string("output", None, "A new or empty folder.", flag_values=values)
    flags.DEFINE_string("backgrounds", None, "A folder or a video of frames without a target.", flag_values=values)
    flags.DEFINE_string(
        "like", None, "Labelled frames whose targets to imitate on the backgrounds.", flag_values=values
    )
    flags.DEFINE_enum("target", "beam", list(POINT_COUNTS), "What to draw.", flag_values=values)
    flags.DEFINE_integer("count", 200, "How many frames.", lower_bound=1, flag_values=values)
    flags.DEFINE_string("size", "640x640", "WIDTHxHEIGHT, where there are no backgrounds.", flag_values=values)
    flags.DEFINE_integer("seed", 0, "The same seed gives the same frames.", lower_bound=0, flag_values=values)
    parsing.define_overwrite_flag(values)
    parsing.parse(values, arguments, __doc__, required=["output"])

    output, size = Path(values.output), parsing.size(values.size, least=64, most=4096)
    if output.exists() and any(output.iterdir()) and not values.overwrite:
        raise UserError(f"{output} is not empty. Choose a new folder, or replace its files with --overwrite.")
    on_site = []
    if values.backgrounds:
        real = frames.read(values.like, LabelOptions(values.target), ("train",)).usable().train if values.like else []
        known = [frame for frame in real if frame.points is not None] + mixing.read_backgrounds(
            Path(values.backgrounds)
        )
        on_site = mixing.rendered(known, values.count, POINT_COUNTS[values.target], values.seed)
    elif values.like:
        raise UserError("--like needs --backgrounds to draw on.")

    def write(number: int) -> tuple[str, Points | None]:
        if on_site:  # Lossless, so that nothing but the target differs from the site's frames.
            images.write(output / f"{number}.png", [on_site[number].read()])
            return f"{number}.png", on_site[number].points
        rng = np.random.default_rng([values.seed, number])
        frame, points = lasers.FRAMES[values.target](rng, size)
        with files.atomic_write(output / f"{number}.jpg") as partial:
            partial.write_bytes(camera.jpeg(frame, int(rng.integers(70, 96))).read())
        return f"{number}.jpg", points

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        rows = list(progress(pool.map(write, range(values.count)), "Rendering", values.count))
    table.write(output / table.NAME, values.target, rows)
    say(f"Rendered {values.count} frames and their {table.NAME} in {output}")
