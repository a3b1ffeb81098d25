"""The built-in data, as TFDS builders that render it. Nothing is downloaded."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ClassVar

import numpy as np
import tensorflow_datasets as tfds

from laser_jax.media.images import Rgb
from laser_jax.messages import progress
from laser_jax.synthetic import codecs, lasers
from laser_jax.synthetic.realistic import lines


class _Rendered(tfds.core.GeneratorBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    VERSION = tfds.core.Version("3.4.0")  # It changes whenever a renderer does.
    COUNTS: ClassVar[dict[str, int]]
    SIZE: ClassVar[tuple[int, int]]

    def render(self, rng: np.random.Generator) -> dict[str, Any]:
        raise NotImplementedError

    def _split_generators(self, dl_manager: Any) -> dict[str, Any]:
        return {split: self._generate_examples(split) for split in self.COUNTS}

    def _generate_examples(self, split: str) -> Iterator[tuple[int, dict[str, Any]]]:
        seed = int.from_bytes(split.encode())
        rngs = [np.random.default_rng([seed, number]) for number in range(self.COUNTS[split])]
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            yield from enumerate(progress(pool.map(self.render, rngs), f"Rendering {split}", len(rngs)))


class _Targets(_Rendered, skip_registration=True):  # type: ignore[call-arg]
    def frame(self, rng: np.random.Generator) -> tuple[Rgb, lasers.Points | None]:
        raise NotImplementedError

    def _info(self) -> tfds.core.DatasetInfo:
        features = {
            "image": tfds.features.Image(encoding_format="jpeg"),
            "points": tfds.features.Sequence(tfds.features.Tensor(shape=(2,), dtype=np.float32)),
        }
        return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(features))

    def render(self, rng: np.random.Generator) -> dict[str, Any]:
        frame, points = self.frame(rng)
        image = codecs.jpeg(frame, int(rng.integers(70, 96)))
        return {"image": image, "points": [] if points is None else points.astype(np.float32)}


class LaserBeams(_Targets):
    """Frames with the x and y of a beam's two ends, or with no points."""

    SIZE, COUNTS = (512, 512), {"train": 800, "validation": 150}

    def frame(self, rng: np.random.Generator) -> tuple[Rgb, lasers.Points | None]:
        return lasers.beam_frame(rng, self.SIZE)


class LaserBeamsLarge(LaserBeams):
    """Beams at the one size that the original detector reads."""

    SIZE, COUNTS = (1000, 1000), {"train": 1000, "validation": 50}


class LaserSpots(_Targets):
    """Frames with the x and y of a dot, or with no point."""

    SIZE, COUNTS = (320, 240), {"train": 1500, "validation": 150}

    def frame(self, rng: np.random.Generator) -> tuple[Rgb, lasers.Points | None]:
        return lasers.spot_frame(rng, self.SIZE)


class LaserStripes(_Rendered):
    """Realistic frames with the vertices and width of each stripe, and polygons around doubtful light."""

    SIZE, COUNTS = (256, 256), {"train": 1500, "validation": 100}

    def _info(self) -> tfds.core.DatasetInfo:
        vertices = tfds.features.Sequence(tfds.features.Tensor(shape=(2,), dtype=np.float32))
        features = {
            "image": tfds.features.Image(encoding_format="jpeg"),
            "stripes": tfds.features.Sequence({"points": vertices, "width_px": np.float32}),
            "ignored": tfds.features.Sequence(vertices),
        }
        return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(features))

    def render(self, rng: np.random.Generator) -> dict[str, Any]:
        frame = lines.stripe_frame(rng, self.SIZE)
        stripes = zip(frame.shapes, frame.widths_px, strict=True)
        return {
            "image": frame.as_jpeg(rng),
            "stripes": [{"points": points.astype(np.float32), "width_px": width} for points, width in stripes],
            "ignored": [polygon.astype(np.float32) for polygon in frame.ignored],
        }


class DustyPairs(_Rendered):
    """A dusty, noisy frame in, and the clean frame out."""

    SIZE, COUNTS = (192, 192), {"train": 300, "validation": 20}

    def _info(self) -> tfds.core.DatasetInfo:
        features = tfds.features.FeaturesDict({"input": tfds.features.Image(), "label": tfds.features.Image()})
        return tfds.core.DatasetInfo(builder=self, features=features, supervised_keys=("input", "label"))

    def render(self, rng: np.random.Generator) -> dict[str, Any]:
        return dict(zip(("input", "label"), lasers.dusty_pair(rng, self.SIZE), strict=True))


BUILDERS = {builder.name: builder for builder in (LaserBeams, LaserBeamsLarge, LaserSpots, LaserStripes, DustyPairs)}
