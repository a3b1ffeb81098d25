"""Clean images, whose inputs are made by shrinking, noise or JPEG."""

import dataclasses

import numpy as np
from ml_collections import ConfigDict

from laser_jax.messages import UserError, say
from laser_jax.restore import resizing
from laser_jax.restore.data import image_sets, pages, variants
from laser_jax.restore.data.dataset import Dataset
from laser_jax.restore.data.image_sets import ImageSet
from laser_jax.restore.data.pages import Page
from laser_jax.restore.data.patches import PatchFormat
from laser_jax.restore.preparation import Pair, Preparation
from laser_jax.training.task import Sampler

DEFAULT_SCALE = 3
SMALL_SET_PIXELS = 20_000_000  # Below this, clean images are used at several sizes and with fresh noise.
MAX_NOISY_COPIES = 20
VARIANT_STREAM = 3  # Of random numbers under one seed. `training.sampling` and `patches` use the lower ones.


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
        seed = 0 if preparation.clip_noise else int(self.target.info.digest, 16) + self.target.number
        return preparation.degraded(self.target.read(), seed=seed)


class CleanImages(ImageSet[CleanImage]):
    kind = "clean images"
    makes_inputs = True

    def prepare(self, data: ConfigDict) -> Preparation:
        only_enlarges = not (data.noise or data.jpeg)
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
        if not data.clip_noise and (data.jpeg or not data.noise):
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
            noise=data.noise,
            clip_noise=data.clip_noise,
            jpeg=data.jpeg,
        )

    def check(self, preparation: Preparation) -> None:
        if not preparation.degrades or preparation.input_dtype:
            raise UserError(f"{self.items[0].target.path} is a clean image with no input. Give a scale, or give pairs.")
        super().check(preparation)

    def sampler(self, preparation: Preparation, layout: PatchFormat, stride: int, config: ConfigDict) -> Sampler:
        """A record is one variant of one image at one zoom, with noise of its own. The first variant is the image."""

        def target_size(item: CleanImage, zoom: float) -> tuple[int, ...]:
            sides = (resizing.resized_side(side, zoom) for side in (item.target.info.height, item.target.info.width))
            return tuple(side - side % preparation.scale for side in sides)

        pixels = sum(int(np.prod(target_size(item, 1.0))) for item in self.items)
        is_small = pixels < SMALL_SET_PIXELS
        zooms = list(config.augment.zooms) if is_small else [1.0]
        variant_count = config.augment.variants if is_small else 1
        copies = int(np.clip(SMALL_SET_PIXELS // (2 * pixels + 1), 1, MAX_NOISY_COPIES)) if preparation.noise else 1
        records = [
            (item, copy % variant_count, zoom)
            for item in self.items
            for copy in range(max(copies, variant_count))
            for zoom in zooms
            if zoom == 1 or min(target_size(item, zoom)) >= layout.target_size[0]
        ]
        if not records:
            raise UserError("At the sizes in augment.zooms, every image is smaller than a patch. Add 1.0 to them.")

        def read(record: int) -> Pair:
            item, variant, zoom = records[record]
            image = item.target.read()
            if variant:
                rng = np.random.default_rng([config.seed, VARIANT_STREAM, record])
                image = variants.varied(image, preparation.peak, preparation.inputs == 1, rng)
            return preparation.degraded(image, zoom, seed=record + 1)  # Scoring has other seeds.

        sizes = [target_size(item, zoom) for item, _, zoom in records]
        return image_sets.sampler(read, sizes, np.dtype(np.float32), preparation, layout, stride, config)

    def _pages_in_target_range(self, preparation: Preparation) -> list[Page]:
        return [item.target for item in self.items]
