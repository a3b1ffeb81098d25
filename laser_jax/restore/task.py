"""Restoration as a task for the trainer."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from ml_collections import ConfigDict

from laser_jax.media import files, levels, likeness
from laser_jax.media.inputs import Source
from laser_jax.media.outputs import Folder
from laser_jax.messages import UserError, choose, say, some
from laser_jax.models import imports, modules, saved
from laser_jax.models.card import Card
from laser_jax.models.exportable import Exportable
from laser_jax.models.modules import Variables
from laser_jax.report.sheets import Findings
from laser_jax.restore import filters, hdf5, models, outputs, pairs, patches, pictures, scores, sources
from laser_jax.restore.chains import Chain, Images
from laser_jax.restore.predictor import Restorer, build_net
from laser_jax.restore.sources import Item, Picture
from laser_jax.synthetic import lasers
from laser_jax.tasks import Task
from laser_jax.training import devices, splits
from laser_jax.training.evaluating import Scoring
from laser_jax.training.membership import EarlierSplit, Membership
from laser_jax.training.task import Batch, Evaluation, LossTerms, Scores

LOSSES: dict[str, Callable[[Images], Array]] = {
    "mse": lambda error: jnp.mean(error**2),
    "l1": lambda error: jnp.mean(jnp.abs(error)),
    "euclidean": lambda error: jnp.sum(error**2) / (2 * len(error)),
}
MAX_HELD_OUT = 50  # Whole images are slow to score, and this many settle the mean.
SAMPLE_PATCHES = 64  # Real patches for a net that fits its first weights to the data.


def read_data(config: ConfigDict, earlier: EarlierSplit | None = None) -> tuple[list[Item], list[Item]]:
    """Training and validation data, with the latter held out if the user gave none."""
    data, path = config.data, config.data.path or sources.BUILT_IN
    found = sources.read(path, ("train",) if data.eval_path else ("train", "val"), data.h5_order, data.encoding)
    if "train" not in found:
        raise UserError(f"{path} holds validation data only. Add TrainPhotos and TrainLabels, or a train folder.")
    train = found["train"]
    if data.eval_path:
        return train, next(iter(sources.read(data.eval_path, ("val",), data.h5_order, data.encoding).values()))
    if "val" in found or not data.hold_out:
        return train, found.get("val", [])
    hold_out = earlier.hold_out if earlier else splits.hold_out
    held = hold_out([item.name for item in train], None)
    held[np.flatnonzero(held)[:-MAX_HELD_OUT]] = False
    train, val = ([item for item, out in zip(train, held, strict=True) if out == side] for side in (False, True))
    say(f"{path} has no validation split, so {len(val)} are held out: {some([item.name for item in val])}")
    return train, val


class RestorationTask(Task):
    file_readers: ClassVar = {".mat": filters.read, ".caffemodel": filters.read}
    file_writers: ClassVar = {".mat": filters.write_mat}

    def __init__(self, config: ConfigDict, earlier: EarlierSplit | None = None) -> None:
        self._measure = choose(LOSSES, config.loss, "loss")
        train, self._val = read_data(config, earlier)
        self._preparation = preparation = pairs.prepare_for(train, config.data)
        scores.check(preparation, train)
        scores.check(preparation, self._val)
        find_copies = near_copies if config.data.path else None  # The built-in pairs are all different.
        self.membership = Membership.for_training(train, self._val, find_copies, earlier)
        model = config.model.to_dict()
        if not imports.is_import_path(model["name"]):
            model.setdefault("block", max(2, preparation.scale))  # For super-resolution, the small image's own grid.
        self.card = Card(config.task, model, config.data.encoding, {"preparation": dataclasses.asdict(preparation)})
        self.data_identity = {
            f"{split} images": files.combined_digest(item.digest for item in items)
            for split, items in (("training", train), ("validation", self._val))
        }
        deep = preparation.dtype != "uint8"
        self._net = build_net(self.card, jnp.float32 if deep else devices.compute_dtype(config.dtype))

        images = [item for item in train if isinstance(item, Picture)]
        blocks = [item for item in train if isinstance(item, hdf5.Block)]
        if blocks:
            self.sampler = patches.from_blocks(blocks, config)
        else:
            self.sampler = patches.from_pictures(images, preparation, models.block_size(self._net), config)
        self._label_size = blocks[0].label_shape[:2] if blocks else self.sampler.window
        self._unit = 1.0 if blocks else preparation.peak
        clean = bool(images) and images[0].input is None
        self._flips = choose({"auto": clean, "all": True, "none": False}, config.augment.flips, "augment.flips")
        if isinstance(self._net, Chain):
            self._check_sizes(self._net, must_match=bool(blocks) and config.loss == "euclidean")
        self._grid = patches.on_grid(self._val, preparation, self.sampler.window[0], config.data.eval_stride)
        kind = "Blocks of patches" if blocks else "Clean images" if clean else "Pairs"
        channels = f"{'RGB' if preparation.inputs == 3 else 'one channel'}, ×{preparation.scale}, peak {self._unit:g}"
        say(f"{kind} ({channels}): {len(train)} to train on, {len(self._val)} to validate on.")

    def init(self, key: jax.Array) -> Variables:
        # Without the barrier XLA would work on the sample as it compiles, a hundred times slower than running.
        inputs, _ = self._split(jax.lax.optimization_barrier(self._sample()))
        return dict(self._net.init(key, inputs, **modules.mode(self._net, False)))

    def loss(self, variables: Variables, batch: Batch, key: jax.Array) -> tuple[LossTerms, Variables]:
        flip_key, dropout_key = jax.random.split(key)
        inputs, labels = self._split(_flipped(batch["pixels"], flip_key) if self._flips else batch["pixels"])
        outputs, changed = modules.apply_in_training(self._net, variables, dropout_key, inputs)
        cut_off = np.subtract(inputs.shape[1:3], outputs.shape[1:3]) if outputs.ndim == 4 else np.array([-1])
        if (cut_off < 0).any() or (cut_off % 2).any() or outputs.shape[-1] != labels.shape[-1]:
            raise UserError(
                f"For patches of {inputs.shape} the model gives {outputs.shape}. It must give their whole or their "
                f"centre, with `outputs` = {labels.shape[-1]} channels."
            )
        size = np.minimum(outputs.shape[1:3], self._label_size)
        error = patches.centre(outputs, size) - patches.centre(labels, size)
        return {"pixels": self._measure(error)}, changed

    def validate(self, variables: Variables) -> Scores:
        """With `data.eval_stride`, on a sparse grid of patches, which takes milliseconds."""
        if not self._grid:
            return self.evaluate(variables).scores
        restorer = Restorer(saved.Saved(self.card, variables))
        return {"patch_psnr": scores.patch_psnr(restorer, self._grid, lambda pair: pair)[0]}

    def evaluate(self, variables: Variables) -> Evaluation:
        return evaluate(Restorer(saved.Saved(self.card, variables)), self._val).noting(self.membership.caveats())

    @classmethod
    def model_fields(cls, config: ConfigDict) -> set[str]:
        return modules.fields(modules.find(models.MODELS, config.model.name))

    @classmethod
    def load(cls, saved: saved.Saved, scale: int | None = None) -> Restorer:
        return Restorer(saved, scale)

    @classmethod
    def scoring(cls, model: Restorer, encoding: str, h5_order: str = "matlab") -> Scoring[Item]:
        read_splits = functools.partial(sources.read, h5_order=h5_order, encoding=encoding)
        return Scoring(read_splits, read_data, near_copies, functools.partial(evaluate, model), sources.BUILT_IN)

    @classmethod
    def check(cls, config: ConfigDict) -> Findings:
        from laser_jax.restore import check  # It imports this module.

        return check.examine(config)

    @classmethod
    def predict(cls, model: Restorer, sources: Sequence[Source], folder: Folder) -> list[str]:
        return outputs.write_all(model, sources, folder)

    @classmethod
    def exportable(cls, model: Restorer, shape: tuple[int, int, int]) -> Exportable:
        if model.preparation.dtype != "uint8":
            raise UserError(f"An export takes 8-bit frames, and this model was trained on {model.preparation.dtype}.")
        frame = lasers.example("beam", shape)
        return Exportable(model.traceable, frame, {"image": model(frame)}, tolerances={"image": 1})

    def _split(self, windows: Array | np.ndarray) -> tuple[Images, Images]:
        both = jnp.asarray(windows, jnp.float32) / self._unit
        return both[..., : self._preparation.inputs], both[..., self._preparation.inputs :]

    def _sample(self) -> np.ndarray:
        plan = self.sampler.plan(0)
        records = {record: self.sampler.load(record) for record in set(plan.records[:16].tolist())}
        rng, (height, width), windows = np.random.default_rng(0), self.sampler.window, []
        for record in np.resize(plan.records[:16], SAMPLE_PATCHES):
            top, left = rng.integers(np.array(records[record].shape[:2]) // (height, width)) * (height, width)
            windows.append(records[record][top : top + height, left : left + width])
        return np.stack(windows)

    def _check_sizes(self, net: Chain, must_match: bool) -> None:
        lost = sum(size - 1 for i, size in enumerate(net.kernels) if not (net.padded and net.padded[i]))
        size = tuple(side - lost for side in self.sampler.window)
        if min(size) < 1 or (must_match and size != self._label_size):
            raise UserError(
                f"Kernels of {net.kernels} turn a patch of {self.sampler.window} into {size}, and the labels are "
                f"{self._label_size}. Change the kernels, or the size of the patches."
            )


def near_copies(train: list[Item], val: list[Item]) -> dict[str, str]:
    """The name of each validation image whose label has a near copy in training, with that copy's."""
    ours, theirs = ([item for item in items if isinstance(item, Picture)] for items in (val, train))
    twins = likeness.near_copies([picture.label.read for picture in ours], [picture.label.read for picture in theirs])
    return {ours[row].name: theirs[column].name for row, column in twins.items()}


def evaluate(restorer: Restorer, items: list[Item]) -> Evaluation:
    pages = [page for item in items if isinstance(item, Picture) for page in (item.label, item.input) if page]
    if pages and all(page.survey.dtype == "uint16" for page in pages):
        restorer = restorer.for_16_bits(levels.holding(0, max(page.survey.brightest for page in pages)).white)
    found = scores.score(restorer, items)
    return Evaluation(found, lambda: pictures.report_sections(restorer, items, found), found.get("images", ()))


def _flipped(windows: Images, key: jax.Array) -> Images:
    """Each window in one of the eight ways that a square can lie."""
    dice = jax.random.bernoulli(key, shape=(3, len(windows), 1, 1, 1))
    windows = jnp.where(dice[0], windows[:, ::-1], windows)
    windows = jnp.where(dice[1], windows[:, :, ::-1], windows)
    return jnp.where(dice[2], windows.swapaxes(1, 2), windows) if windows.shape[1] == windows.shape[2] else windows
