"""PSNR and SSIM, by the protocol of the super-resolution papers."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from scipy import ndimage

from laser_jax.media.images import Pixels
from laser_jax.messages import UserError
from laser_jax.models import modules
from laser_jax.restore import colour, hdf5
from laser_jax.restore.hdf5 import Patches
from laser_jax.restore.pairs import Preparation
from laser_jax.restore.patches import centre
from laser_jax.restore.predictor import Restorer
from laser_jax.restore.sources import Item, Picture
from laser_jax.training import devices
from laser_jax.training.task import Scores

T = TypeVar("T")

MEASURES = ("psnr", "ssim", "input_psnr", "input_ssim")
MAX_PSNR = 100.0  # Equal images would score infinity, which JSON lacks.


@dataclasses.dataclass(frozen=True)
class Comparison:
    """One picture before and after, and its label, as they are scored."""

    before: Pixels
    after: Pixels
    label: Pixels
    peak: float


def psnr(image: np.ndarray, label: np.ndarray, peak: float) -> float:
    return _decibels(np.mean(np.square(image.astype(float) - label)) / peak**2)


def ssim(image: Pixels, label: Pixels, peak: float) -> float:
    """Wang and others' index, with an 11 × 11 Gaussian window of deviation 1.5. NaN for an image smaller than that."""
    if min(image.shape[:2]) < 11:
        return np.nan

    def local_mean(values: np.ndarray) -> np.ndarray:
        return ndimage.gaussian_filter(values, 1.5, radius=5, axes=(0, 1))[5:-5, 5:-5]

    x, y = image.astype(float) / peak, label.astype(float) / peak
    mean_x, mean_y = local_mean(x), local_mean(y)
    product, squares = mean_x * mean_y, mean_x**2 + mean_y**2
    structure = (2 * (local_mean(x * y) - product) + 0.03**2) / (local_mean(x * x + y * y) - squares + 0.03**2)
    return float(np.mean((2 * product + 0.01**2) / (squares + 0.01**2) * structure))


def check(preparation: Preparation, items: Sequence[Item]) -> None:
    """Refuse pictures that can't be made into the pairs that this model expects."""
    pictures = [item for item in items if isinstance(item, Picture)]
    for picture in pictures:
        if not (preparation.degrades or picture.input):
            raise UserError(f"{picture.label.path} is a clean image with no input. Give a scale, or give pairs.")
        if preparation.scale > 1 and min(preparation.size(picture)) <= 2 * preparation.scale:
            raise UserError(f"{picture.label.path} is too small for a scale of {preparation.scale}. Remove it.")
        for page in filter(None, (picture.input, picture.label)):
            if page.survey.dtype != pictures[0].label.survey.dtype:
                raise UserError(f"{page.path} and {pictures[0].label.path} differ in depth. Save all at one depth.")
            preparation.check_range(page.survey.brightest, page.survey.dtype, page.path)


def compare(restorer: Restorer, picture: Picture) -> Comparison:
    preparation, dtype = restorer.preparation, picture.label.survey.dtype
    peak, shave = preparation.peak_of(dtype), preparation.scale * (preparation.scale > 1)
    before, label = preparation.pair(picture)
    after = restorer.restore(before.astype(np.float32), peak)

    def scored(image: Pixels) -> Pixels:
        image = colour.planes(image, 1 if shave else label.shape[2], peak)
        image = image[shave : image.shape[0] - shave, shave : image.shape[1] - shave]
        return np.floor(image + 0.5).clip(0, 255) if dtype == "uint8" else image

    return Comparison(scored(before), scored(after), scored(label), peak)


def score(restorer: Restorer, items: Sequence[Item]) -> Scores:
    pictures = [item for item in items if isinstance(item, Picture)]
    if not pictures:
        return _score_patches(restorer, [item for item in items if isinstance(item, hdf5.Block)])
    preparation = restorer.preparation
    check(preparation, pictures)

    def measure(picture: Picture) -> list[float]:
        c = compare(restorer, picture)
        return [measure(image, c.label, c.peak) for image in (c.after, c.before) for measure in (psnr, ssim)]

    table = devices.map_across_hosts(measure, pictures, "Scoring").astype(float)
    dtype = pictures[0].label.survey.dtype
    steps = [
        "RGB" if preparation.outputs == 3 and preparation.scale == 1 else "luma",
        f"×{preparation.scale} with {preparation.scale} px shaved" if preparation.scale > 1 else "whole image",
        "rounded to 8 bits" if dtype == "uint8" else "unrounded",
        f"peak {preparation.peak_of(dtype):g}",
        "mean over images",
    ]
    means = [column[np.isfinite(column)].mean() if np.isfinite(column).any() else np.nan for column in table.T]
    return _named(means) | {
        "protocol": ", ".join(steps),
        "images": [{"name": picture.name} | _named(row) for picture, row in zip(pictures, table, strict=True)],
    }


def patch_psnr(restorer: Restorer, batches: Sequence[T], read: Callable[[T], tuple[Patches, Patches]]) -> list[float]:
    """Over all the patches together, where the net's output and the label overlap: after restoring, and before."""

    def squared_errors(batch: T) -> list[float]:
        before, labels = read(batch)
        with jax.default_matmul_precision("highest"):
            after = np.asarray(_apply(restorer.net, restorer.saved.variables, before))
        size = np.minimum(after.shape[1:3], labels.shape[1:3])
        errors = [np.mean(np.square(centre(x, size) - centre(labels, size))) for x in (after, before)]
        return [len(labels) * value for value in [1.0, *map(float, errors)]]

    count, *errors = devices.map_across_hosts(squared_errors, batches, "Scoring").sum(axis=0, dtype=float)
    return [_decibels(error / count) for error in errors]


def _score_patches(restorer: Restorer, blocks: Sequence[hdf5.Block]) -> Scores:
    if not blocks:
        return dict.fromkeys(MEASURES) | {"note": "There is no validation data, so nothing is scored."}

    after, before = patch_psnr(restorer, blocks, hdf5.Block.read)
    return _named([after, np.nan, before, np.nan]) | {"protocol": "all stored patches together, unrounded, peak 1"}


@functools.partial(jax.jit, static_argnums=0)
def _apply(net: Any, variables: Any, patches: Any) -> Any:
    return net.apply(variables, patches, **modules.mode(net, False))


def _decibels(relative_error: float) -> float:
    return float(-10 * np.log10(max(relative_error, 10 ** (-MAX_PSNR / 10))))


def _named(values: Sequence[float]) -> Scores:
    return {name: float(value) if np.isfinite(value) else None for name, value in zip(MEASURES, values, strict=True)}
