"""Clean images, whose inputs are made by shrinking, blur, noise, JPEG or a function."""

import dataclasses
import math
from collections.abc import Callable, Sequence

import numpy as np
from ml_collections import ConfigDict

from laser_jax.media.images import Pixels
from laser_jax.messages import UserError, say
from laser_jax.restore import colour, degradations, resizing
from laser_jax.restore.data import image_sets, pages, patches, variants
from laser_jax.restore.data.dataset import Dataset
from laser_jax.restore.data.image_sets import ImageSet
from laser_jax.restore.data.pages import Page
from laser_jax.restore.data.patches import PatchFormat
from laser_jax.restore.geometry import rounded_up
from laser_jax.restore.preparation import Pair, Preparation
from laser_jax.training.task import Sampler

DEFAULT_SCALE = 3
SMALL_SET_PIXELS = 20_000_000  # Below this, clean images are used at several sizes.
BLUR_SIGMAS, BICUBIC_TAPS = 3, 4  # How far each reaches. Shrinking and enlarging take two small pixels each.
# Streams of random numbers under one seed. `training.sampling` and `patches` use the lower ones.
VARIANT_STREAM, DEGRADATION_STREAM = 3, 4


@dataclasses.dataclass(frozen=True)
class CleanImage:
    target: Page

    @property
    def name(self) -> str:
        return self.target.name

    @property
    def digest(self) -> str:
        return f"None {self.target.info.digest} {self.target.number}"  # A pair's, with no input. Runs store it.

    @property
    def group(self) -> str:
        return self.target.group

    @property
    def dataset_type(self) -> type[Dataset]:
        return CleanImages

    def pair(self, preparation: Preparation) -> Pair:
        """By the papers' protocol each image has noise of its own. Stored scores for clipped noise share one seed."""
        own_seed = int(self.target.info.digest, 16) + self.target.number
        seed = 0 if preparation.clip_noise else own_seed
        image = self.target.read()
        if preparation.degradation or any(isinstance(getattr(preparation, key), tuple) for key in degradations.KEYS):
            seed = own_seed  # Or else all would be scored at one level.
        return preparation.degraded(
            preparation.clean(image), preparation.peak_of(image.dtype), np.random.default_rng(seed)
        )


class CleanImages(ImageSet[CleanImage]):
    kind = "clean images"
    makes_inputs = True

    def prepare(self, data: ConfigDict) -> Preparation:
        asked = {key: data[key] for key in degradations.KEYS}
        only_enlarges = not Preparation(**asked).spoils
        scale = 1 if data.scale is None else data.scale
        if only_enlarges and data.scale is None:
            scale = DEFAULT_SCALE
            say(
                f"These images have no inputs and no degradation is set, so they are used for ×{scale} "
                "super-resolution. Set data.scale, data.noise or data.jpeg for another task, or give pairs."
            )
        if only_enlarges and scale == 1:
            raise UserError(
                "Clean images need data.scale above 1, data.noise or data.jpeg, or there is nothing to learn."
            )
        if not data.clip_noise and (data.jpeg or not (data.noise or data.poisson)):
            raise UserError("data.clip_noise=False needs data.noise, and no data.jpeg, as JPEG clips and rounds.")
        targets = [item.target for item in self.items]
        channels = 3 if image_sets.in_colour(data, by_default=not only_enlarges) and pages.any_colour(targets) else 1
        return Preparation(
            inputs=channels,
            outputs=channels,
            dtype=pages.common_dtype(targets),
            peak=pages.peak(targets, data.peak),
            scale=scale,
            upsample=data.upsample,
            clip_noise=data.clip_noise,
            **asked,
        )

    def check(self, preparation: Preparation) -> None:
        if not preparation.degrades or preparation.input_dtype:
            raise UserError(f"{self.items[0].target.path} is a clean image with no input. Give a scale, or give pairs.")
        super().check(preparation)

    def sampler(self, preparation: Preparation, layout: PatchFormat, stride: int, config: ConfigDict) -> Sampler:
        """A record is one variant of one image at one zoom. The first variant is the image."""

        def target_size(item: CleanImage, zoom: float) -> tuple[int, ...]:
            sides = (resizing.resized_side(side, zoom) for side in (item.target.info.height, item.target.info.width))
            return tuple(side - side % preparation.scale for side in sides)

        pixels = sum(int(np.prod(target_size(item, 1.0))) for item in self.items)
        is_small = pixels < SMALL_SET_PIXELS
        zooms = list(config.augment.zooms) if is_small else [1.0]
        variant_count = config.augment.variants if is_small else 1
        records = [
            (item, variant, zoom)
            for item in self.items
            for variant in range(variant_count)
            for zoom in zooms
            if zoom == 1 or min(target_size(item, zoom)) >= layout.target_size[0]
        ]
        if not records:
            raise UserError("At the sizes in augment.zooms, every image is smaller than a patch. Add 1.0 to them.")

        def clean(record: int) -> Pixels:
            item, variant, zoom = records[record]
            image = item.target.read()
            if variant:
                rng = np.random.default_rng([config.seed, VARIANT_STREAM, record])
                image = variants.varied(image, preparation.peak, preparation.inputs == 1, rng)
            return preparation.clean(image, zoom)

        def shrunk(record: int) -> Pair:
            return preparation.degraded(clean(record), preparation.peak, np.random.default_rng(0))

        sizes = [target_size(item, zoom) for item, _, zoom in records]
        if not preparation.spoils:  # Shrinking gives the same every time, so it is done once.
            return image_sets.sampler(shrunk, sizes, np.dtype(np.float32), preparation, layout, stride, config)
        in_colour = preparation.inputs == 3 or (
            preparation.jpeg and pages.any_colour([item.target for item in self.items])
        )
        return _degrading(clean, sizes, 3 if in_colour else 1, preparation, layout, stride, config)

    def _pages_in_target_range(self, preparation: Preparation) -> list[Page]:
        return [item.target for item in self.items]


def _degrading(
    clean: Callable[[int], Pixels],
    sizes: Sequence[Sequence[int]],
    channels: int,
    preparation: Preparation,
    layout: PatchFormat,
    stride: int,
    config: ConfigDict,
) -> Sampler:
    """Clean patches, each degraded afresh. They are cut with a margin for what blur and resizing draw on."""
    scale, peak = preparation.scale, preparation.peak
    margin = rounded_up(math.ceil(BLUR_SIGMAS * np.max(preparation.blur)), scale) + (scale > 1) * BICUBIC_TAPS * scale
    side = rounded_up(layout.target_size[0], scale) + 2 * margin
    start = margin // layout.scale
    inner = slice(start, start + layout.input_size[0])

    def load(record: int) -> Pixels:
        image = colour.with_channels(clean(record), channels, peak).astype(np.float32)
        return np.pad(
            image, [*((margin, max(margin, side - margin - length)) for length in image.shape[:2]), (0, 0)], "symmetric"
        )

    def degrade(window: Pixels, step: int, row: int) -> Pixels:
        pair = preparation.degraded(window, peak, np.random.default_rng([config.seed, DEGRADATION_STREAM, step, row]))
        return image_sets.stacked(pair, preparation, np.dtype(np.float32))[inner, inner]

    padded = np.maximum(np.array(sizes) + 2 * margin, side)
    sampler = patches.sampler(load, padded, (side, side), stride * layout.scale, 4 * channels, config)
    return dataclasses.replace(sampler, degrade=degrade)
