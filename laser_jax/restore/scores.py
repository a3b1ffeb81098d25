"""Scoring a model on a data set, by the protocol of the super-resolution and denoising papers."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from laser_jax.media.images import Pixels
from laser_jax.restore import colour, metrics
from laser_jax.restore.data.dataset import Dataset, Item
from laser_jax.restore.data.patches import Patches, common_centre
from laser_jax.restore.preparation import Pair, Preparation
from laser_jax.training import devices
from laser_jax.training.task import Scores

MEASURES = ("psnr", "ssim", "input_psnr", "input_ssim")
NOTHING_SCORED = dict.fromkeys(MEASURES) | {"note": "There is no validation data, so nothing is scored."}


class Model(Protocol):
    """A restorer, or a plain function that is scored as one."""

    @property
    def protocol(self) -> list[str]: ...

    def restore_pair(self, pair: Pair, preparation: Preparation) -> Pixels: ...

    def restore_patches(self, patches: Patches) -> Patches: ...


@dataclasses.dataclass(frozen=True)
class Comparison:
    """One item's images, as they are scored."""

    input: Pixels
    output: Pixels
    target: Pixels
    peak: float
    rgb_psnr: float = np.nan  # Where the rest is the luma of a colour output. Luma can't tell one that has turned grey.


def compare(model: Model, preparation: Preparation, item: Item) -> Comparison:
    """Super-resolution is scored on luma, with `scale` pixels shaved from each side. 8-bit images are rounded."""
    pair = item.pair(preparation)
    is_enlarged = preparation.scale > 1
    channels = 1 if is_enlarged else pair.target.shape[2]
    shave = preparation.scale if is_enlarged else 0
    is_rounded = pair.target.dtype == np.uint8

    def as_scored(image: Pixels, rounded: bool = is_rounded, channels: int = channels) -> Pixels:
        image = colour.with_channels(image, channels, pair.peak)
        image = image[shave : image.shape[0] - shave, shave : image.shape[1] - shave]
        return np.floor(image + 0.5).clip(0, 255) if rounded else image

    output, rgb_psnr = model.restore_pair(pair, preparation), np.nan
    if channels < pair.target.shape[2]:
        rgb_psnr = metrics.psnr(as_scored(output, channels=3), as_scored(pair.target, channels=3), pair.peak)
    return Comparison(
        input=as_scored(preparation.enlarged_input(pair), is_rounded and preparation.clip_noise),
        output=as_scored(output),
        target=as_scored(pair.target),
        peak=pair.peak,
        rgb_psnr=rgb_psnr,
    )


def of_images(model: Model, preparation: Preparation, dataset: Dataset) -> Scores:
    """Each image's scores, under "images", and their means."""

    def measure(item: Item) -> list[float]:
        seen = compare(model, preparation, item)
        pairs = [(image, metric) for image in (seen.output, seen.input) for metric in (metrics.psnr, metrics.ssim)]
        return [*(metric(image, seen.target, seen.peak) for image, metric in pairs), seen.rgb_psnr]

    table = devices.map_across_hosts(measure, dataset.items, "Scoring").astype(float)
    table = table if np.isfinite(table[:, -1]).any() else table[:, :-1]
    means = [column[np.isfinite(column)].mean() if np.isfinite(column).any() else np.nan for column in table.T]
    rows = [{"name": item.name} | _named(row) for item, row in zip(dataset.items, table, strict=True)]
    protocol = _protocol(preparation, dataset.items[0].pair(preparation)) + model.protocol
    return _named(means) | {"protocol": ", ".join(protocol), "images": rows}


def of_patches(model: Model, dataset: Dataset) -> Scores:
    output_psnr, input_psnr = patch_psnr(model, dataset.items, dataset.read_patches)
    protocol = "all stored patches together, unrounded, peak 1"
    return _named([output_psnr, np.nan, input_psnr, np.nan]) | {"protocol": protocol}


def patch_psnr[T](
    model: Model, batches: Sequence[T], read: Callable[[T], tuple[Patches, Patches]]
) -> tuple[float, float]:
    """Of the outputs and of the inputs, over all the patches together, where the output and the target overlap."""

    def summed_errors(batch: T) -> list[float]:
        inputs, targets = read(batch)
        outputs, targets = common_centre(model.restore_patches(inputs), targets)
        errors = [np.mean(np.square(np.subtract(*common_centre(images, targets)))) for images in (outputs, inputs)]
        return [len(targets), *(len(targets) * float(error) for error in errors)]

    totals = devices.map_across_hosts(summed_errors, batches, "Scoring").sum(axis=0, dtype=float)
    count, output_error, input_error = totals
    return metrics.decibels(output_error / count), metrics.decibels(input_error / count)


def _protocol(preparation: Preparation, sample: Pair) -> list[str]:
    scale = preparation.scale
    steps = [
        "RGB" if preparation.outputs == 3 and scale == 1 else "luma",
        f"×{scale} with {scale} px shaved" if scale > 1 else "whole image",
        "rounded to 8 bits" if sample.target.dtype == np.uint8 else "unrounded",
        f"peak {sample.peak:g}",
        "mean over images",
    ]
    if not preparation.clip_noise:
        steps.append("noise unclipped")
    if preparation.input_dtype:
        steps.append("input scaled to the targets' range")
    return steps


def _named(values: Sequence[float]) -> Scores:
    return {
        name: float(value) if np.isfinite(value) else None
        for name, value in zip((*MEASURES, "psnr_rgb"), values, strict=False)
    }
