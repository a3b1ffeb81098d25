"""Pairs of images: an input, and the target that it should become."""

import dataclasses

import numpy as np
from ml_collections import ConfigDict

from laser_jax.messages import UserError, choose, say
from laser_jax.restore.data import image_sets, pages
from laser_jax.restore.data.dataset import Dataset, refuse_degrading
from laser_jax.restore.data.image_sets import ImageSet
from laser_jax.restore.data.pages import Page
from laser_jax.restore.data.patches import PatchFormat
from laser_jax.restore.preparation import Pair, Preparation
from laser_jax.training import sampling
from laser_jax.training.task import Sampler

MEASURED_PAIRS = 32  # This many settle the ranges of a set.
# Inputs have a range of their own if their contrast differs from the targets' by this factor, or their mean by this
# many of the targets' standard deviations.
RANGES_APART = 2.0


@dataclasses.dataclass(frozen=True)
class ImagePair:
    input: Page
    target: Page
    scale: int  # How many times larger the target is.

    @property
    def name(self) -> str:
        return self.input.name

    @property
    def digest(self) -> str:
        return f"{self.input.info.digest} {self.target.info.digest} {self.target.number}"

    @property
    def group(self) -> str:
        return self.input.group

    @property
    def dataset_type(self) -> type[Dataset]:
        return Pairs

    def pair(self, preparation: Preparation) -> Pair:
        pixels = self.input.read()
        if preparation.input_dtype:
            preparation.check_own_range(pixels, self.input.path)
        return preparation.paired(pixels, self.target.read(), self.scale)


class Pairs(ImageSet[ImagePair]):
    kind = "pairs"

    def prepare(self, data: ConfigDict) -> Preparation:
        refuse_degrading(data)
        inputs, targets = [item.input for item in self.items], [item.target for item in self.items]
        red_label = choose({"same": False, "red": True}, data.label_channel, "data.label_channel")
        in_colour = image_sets.in_colour(data, by_default=True)
        colour_in, colour_out = pages.any_colour(inputs), pages.any_colour(targets) and not red_label
        own_range = self._own_input_range() if data.match_ranges else None
        gain, offset = own_range or (1.0, 0.0)
        return Preparation(
            inputs=3 if in_colour and colour_in else 1,
            outputs=3 if in_colour and colour_out else 1,
            keeps_colour=colour_out or not colour_in,
            red_label=red_label,
            dtype=pages.common_dtype(targets),
            peak=pages.peak(targets if own_range else inputs + targets, data.peak),
            scale=self.own_scale() if data.scale is None else data.scale,
            upsample=data.upsample,
            input_dtype=pages.common_dtype(inputs) if own_range else None,
            input_gain=gain,
            input_offset=offset,
        )

    def check(self, preparation: Preparation) -> None:
        for item in self.items:
            is_enlarged_already = item.scale == 1 and preparation.upsample
            if item.scale != preparation.scale and not is_enlarged_already:
                raise UserError(
                    f"{item.input.path} and its target are a pair for ×{item.scale}, and the model's scale is "
                    f"{preparation.scale}. Give pairs of that scale, or set data.scale (for a filter file, --scale)."
                )
        if preparation.input_dtype and pages.common_dtype([item.target for item in self.items]) != preparation.dtype:
            raise UserError(f"This model gives {preparation.dtype}, and {self.items[0].target.path} has another depth.")
        super().check(preparation)

    def sampler(self, preparation: Preparation, layout: PatchFormat, stride: int, config: ConfigDict) -> Sampler:
        """A record is one pair."""
        sizes = []
        for item in self.items:
            info = item.target.info
            sizes.append((info.height - info.height % item.scale, info.width - info.width % item.scale))

        def read(record: int) -> Pair:
            return self.items[record].pair(preparation)

        return image_sets.sampler(read, sizes, self._record_dtype(preparation), preparation, layout, stride, config)

    def own_scale(self) -> int:
        return self.items[0].scale

    def _record_dtype(self, preparation: Preparation) -> np.dtype:
        """The files' own type, which takes the least memory, unless preparing them makes fractions."""
        dtype = np.dtype(preparation.dtype)
        is_resized = preparation.upsample and any(item.scale > 1 for item in self.items)
        has_deep_colour = dtype != np.uint8 and pages.any_colour(self._pages_in_target_range(preparation))
        if dtype.kind == "f" or is_resized or has_deep_colour or preparation.input_dtype:
            return np.dtype(np.float32)
        return dtype

    def _pages_in_target_range(self, preparation: Preparation) -> list[Page]:
        targets = [item.target for item in self.items]
        return targets if preparation.input_dtype else targets + [item.input for item in self.items]

    def _own_input_range(self) -> tuple[float, float] | None:
        """The gain and offset that give the inputs the targets' mean and contrast, if they are far from having them."""
        first = self.items[0]
        if first.input.info.dtype == first.target.info.dtype == "uint8":
            return None
        measured = sampling.spread(self.items, MEASURED_PAIRS)
        input_mean, input_deviation = pages.mean_and_deviation([item.input for item in measured])
        target_mean, target_deviation = pages.mean_and_deviation([item.target for item in measured])
        if not (input_deviation and target_deviation):
            raise UserError(f"The inputs or the targets are blank, such as those of {first.name}. Check the folders.")
        gain = target_deviation / input_deviation
        contrast_differs = not 1 / RANGES_APART <= gain <= RANGES_APART
        mean_differs = abs(input_mean - target_mean) > RANGES_APART * target_deviation
        if not (contrast_differs or mean_differs or first.input.info.dtype != first.target.info.dtype):
            return None
        say(
            f"The inputs ({input_mean:.4g} ± {input_deviation:.4g}) and the targets ({target_mean:.4g} ± "
            f"{target_deviation:.4g}) have different ranges, so the model scales each input to the targets' range."
        )
        return gain, target_mean - gain * input_mean
