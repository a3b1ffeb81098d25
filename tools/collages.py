"""Add collages to a folder of clean photographs, so that a large net can't learn it by heart.

    python tools/collages.py FOLDER COUNT

Each is a turned and zoomed photograph under "dead leaves" (Achddou et al., 2021): overlapping shapes of every size. A
leaf is cut from another photograph, or has a weave, which few of the photographs show. Some collages get the faint
grain and the light JPEG of a good photograph, so that the net learns to keep those.
"""

import functools
import sys
from pathlib import Path

import cv2
import joblib
import numpy as np
from PIL import Image

from laser_jax.restore import degradations
from laser_jax.synthetic.chance import Rng, log_uniform, sometimes
from laser_jax.synthetic.codecs import to_bytes
from laser_jax.synthetic.drawing import Field, Size, blurred, ellipse_distance, noise, turned_grid
from laser_jax.synthetic.light import Scene, window

SIDE = 256
GREY_SHARE = 0.6  # So that `denoise` learns both kinds.
BARE_SHARE = 0.45  # These have no leaves.
WOVEN_SHARE = 0.25  # Of leaves.
FINISHED_SHARE = 0.4  # These look as a good camera or scanner gives them.
GRAIN = (1 / 255, 5 / 255)  # Its deviation. The camera's noise that `denoise` takes out begins near the top of this.
ZOOMS = (1, 0.85, 0.7, 0.55, 0.4)


@functools.cache
def photos(folder: Path) -> list[np.ndarray]:
    """Each at every zoom. The files that are named by a number are collages."""
    originals = [Image.open(path) for path in sorted(folder.glob("*.png")) if not path.stem.isdigit()]
    return [
        np.asarray(photo.resize([round(zoom * side) for side in photo.size], Image.Resampling.LANCZOS))
        for photo in originals
        for zoom in ZOOMS
    ]


def cutting(rng: Rng, sources: list[np.ndarray], size: Size) -> Scene:
    """Half are turned. The others keep their own pixels, which are sharper."""
    photo = sources[rng.integers(len(sources))]
    middle = rng.integers(np.array(photo.shape[1::-1]) // 6, np.array(photo.shape[1::-1]) * 5 // 6)
    turn = cv2.getRotationMatrix2D(middle.tolist(), sometimes(rng, 0.5, rng.uniform(-45, 45)), 1)
    turn[:, 2] += np.array(size) // 2 - middle
    part = cv2.warpAffine(photo, turn, size, flags=cv2.INTER_LANCZOS4, borderMode=cv2.BORDER_REFLECT) / np.float32(255)
    part = part[..., rng.permutation(3)] if rng.random() < 0.3 else part
    part = 1 - part if rng.random() < 0.15 else part
    return part ** np.float32(log_uniform(rng, 0.7, 1.4))


def weave(rng: Rng, size: Size) -> Field:
    """Stripes or checks about a mean of 0, bent as by folds."""
    folds = sometimes(rng, 0.7, log_uniform(rng, 0.3, 6)) * noise(rng, size, rng.uniform(25, 120))
    period, hardness = log_uniform(rng, 2.6, 24), log_uniform(rng, 0.1, 3)
    axes = turned_grid(size, rng.uniform(0, size), sometimes(rng, 0.8, rng.uniform(0, np.pi)))
    one, other = (np.sin((axis + folds) * np.float32(2 * np.pi / period)) for axis in axes)
    pattern = rng.choice([0, 0, 0, 1]) * other / 2 + one * (other if rng.random() < 0.15 else 1)
    return np.tanh(pattern * np.float32(min(hardness, period / 5))) / np.tanh(min(hardness, period / 5))


def add_leaf(picture: Scene, rng: Rng, sources: list[np.ndarray], radius: float) -> None:
    centre, stretch = rng.uniform(0, SIDE, 2), log_uniform(rng, 1, 12 if radius < 8 else 2.5)
    part, size, corner = window(picture, centre[None], stretch * radius + 4)
    if rng.random() < 0.5:
        outside = ellipse_distance(size, centre - corner, stretch, rng.uniform(0, np.pi)) - radius
    else:
        along, across = turned_grid(size, centre - corner, sometimes(rng, 0.7, rng.uniform(0, np.pi)))
        outside = np.maximum(np.abs(along) - stretch * radius / 1.5, np.abs(across) - radius / 1.5)
    leaf = cutting(rng, sources, size)
    if rng.random() < 0.5:  # A smooth surface.
        leaf = blurred(leaf, rng.uniform(3, 12))
    if radius > 8 and rng.random() < WOVEN_SHARE:
        leaf = leaf * (1 + log_uniform(rng, 0.05, 0.7) * weave(rng, size))[..., None]
    part += (0.5 - outside / log_uniform(rng, 1, 3)).clip(0, 1)[..., None] * (leaf - part)


def finished(picture: Scene, rng: Rng) -> Scene:
    """Sharpened, grainy and lightly compressed, each by chance."""
    detail = picture - degradations.blurred(picture, rng.uniform(0.5, 1.5))
    picture = picture + sometimes(rng, 0.5, rng.uniform(0, 1.5)) * detail
    in_brightness, colour_share = rng.standard_normal((SIDE, SIDE, 1)), sometimes(rng, 0.6, rng.uniform(0, 2))
    grain = in_brightness + colour_share * rng.standard_normal(picture.shape)
    grain = degradations.blurred(grain, rng.uniform(0.25, 0.8))
    picture = picture + sometimes(rng, 0.75, log_uniform(rng, *GRAIN)) * grain / grain.std()
    return degradations.compressed(picture, 1, rng.uniform(75, 98)) if rng.random() < 0.6 else picture


def write(folder: Path, number: int) -> None:
    rng, sources = np.random.default_rng(number), photos(folder)
    picture = cutting(rng, sources, (SIDE, SIDE))
    count = 0 if rng.random() < BARE_SHARE else int(log_uniform(rng, 4, 80))
    for radius in sorted((log_uniform(rng, 1.5, 90) for _ in range(count)), reverse=True):
        add_leaf(picture, rng, sources, radius)
    if rng.random() < GREY_SHARE:
        picture = picture @ rng.dirichlet([1, 2, 0.5])[:, None]
    if rng.random() < FINISHED_SHARE:
        picture = finished(picture, rng)
    Image.fromarray(to_bytes(picture).squeeze()).save(folder / f"{number}.png", compress_level=1)


if __name__ == "__main__":
    from collages import write  # Other processes can't cache photographs in a script's own functions.

    joblib.Parallel(-1)(joblib.delayed(write)(Path(sys.argv[1]), number) for number in range(int(sys.argv[2])))
