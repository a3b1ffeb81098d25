"""Restoration as a task: the one object that trains, loads, scores, checks and predicts."""

import copy
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from laser_jax import defaults
from laser_jax.media import files
from laser_jax.media.inputs import Source
from laser_jax.media.outputs import Folder
from laser_jax.messages import UserError, choose, say
from laser_jax.models import imports, modules
from laser_jax.models.card import Card
from laser_jax.models.exportable import Exportable
from laser_jax.models.modules import Variables
from laser_jax.models.saved import Saved
from laser_jax.report.sheets import Findings
from laser_jax.restore import check, filters, geometry, losses, nets, outputs, pictures, scores, symmetry
from laser_jax.restore.chains import Images
from laser_jax.restore.data import dataset, layouts, patches, splitting
from laser_jax.restore.data.dataset import Dataset, Item
from laser_jax.restore.data.own_batches import FirstBatch
from laser_jax.restore.functions import PlainFunction
from laser_jax.restore.predictor import Restorer
from laser_jax.restore.preparation import Preparation
from laser_jax.synthetic import lasers
from laser_jax.tasks import Task
from laser_jax.training import devices
from laser_jax.training.evaluating import Scoring
from laser_jax.training.membership import EarlierSplit, Membership
from laser_jax.training.task import Batch, Evaluation, LossTerms, Scores

# A net may fit its first weights to the data. It is shown this many patches, from up to this many images.
SAMPLE_PATCHES, SAMPLE_RECORDS = 64, 16


class RestorationTask(Task):
    load_options = ("scale", "ensemble")
    scoring_of_options = ("scale",)
    reads_h5 = True
    file_readers: ClassVar = {".mat": filters.read, ".caffemodel": filters.read}
    file_writers: ClassVar = {".mat": filters.write_mat}

    def __init__(self, config: ConfigDict, earlier: EarlierSplit | None = None, own: FirstBatch | None = None) -> None:
        self._loss_terms = losses.build(config)
        train, self._val = splitting.read(config, earlier, own)
        training_set = dataset.of(train)
        self._preparation = preparation = training_set.prepare(config.data)
        training_set.check(preparation)
        if self._val:
            dataset.of(self._val).check(preparation)

        is_built_in = not (config.data.path or config.data.inputs)  # The built-in pairs are all different.
        find_copies = None if is_built_in else splitting.near_copies
        self.membership = Membership.for_training(train, self._val, find_copies, earlier)
        self.data_identity = {
            "training images": files.combined_digest(item.digest for item in train),
            "validation images": files.combined_digest(item.digest for item in self._val),
        }

        model = config.model.to_dict()
        if not imports.is_import_path(model["name"]):
            model.setdefault("block", nets.default_block(preparation))
        # Scoring runs a user's degradation, so the card names it where loading looks for code.
        own_code = {"degradation": preparation.degradation} if imports.is_import_path(preparation.degradation) else {}
        self.card = Card(config.task, model, config.data.encoding, {"preparation": preparation.as_json(), **own_code})
        is_deep = preparation.dtype != "uint8" or preparation.input_dtype
        self.net = nets.build(self.card, jnp.float32 if is_deep else devices.compute_dtype(config.dtype))

        # A mapping that is given by examples may have a direction, and our degradations have none.
        flips = {"auto": training_set.makes_inputs, "all": True, "none": False}
        self._flips = choose(flips, config.augment.flips, "augment.flips")
        # Weights from `init` need not be symmetric, and then their gradients are not.
        may_tie = self._flips and config.augment.tie_weights and not config.init
        self._tied_blocks = nets.blocks_to_tie(self.net) if may_tie else None

        self._patches = training_set.patch_format(preparation, self._patch_side(config))
        sampler = training_set.sampler(preparation, self._patches, nets.block_size(self.net), config)
        self.sampler = dataclasses.replace(sampler, arrays=self._patches.batch)
        self._check_patch_size(must_match=self._patches.is_stored and config.loss == "euclidean")
        if imports.is_import_path(model["name"]):
            self._try_prediction()

        self._grid = []
        if self._val and config.data.eval_stride:
            side = self._patches.input_size[0]
            self._grid = dataset.of(self._val).grid_patches(preparation, side, config.data.eval_stride)

        channels = "RGB" if preparation.inputs == 3 else "one channel"
        say(
            f"{training_set.kind.capitalize()} ({channels}, ×{preparation.scale}, peak {self._patches.peak:g}): "
            f"{len(train)} to train on, {len(self._val)} to validate on."
        )

    @classmethod
    def for_own_batches(cls, config: ConfigDict, earlier: EarlierSplit | None, first: Batch) -> "RestorationTask":
        """If the config names data too, that settles the model's shape, the flips and the validation set."""
        own = FirstBatch.of(first)
        if not defaults.training_sources(config):
            return cls(config, earlier, own)
        task = cls(config, earlier)
        shown, needed = (own.inputs.shape[3], own.targets.shape[3], own.scale), task._preparation
        if shown != (needed.inputs, needed.outputs, needed.net_scale):
            raise UserError(
                f"The config's data has {needed.inputs} channels in and {needed.outputs} out, at "
                f"×{needed.net_scale}, and the dataset differs. Match them, or give only data.eval_path."
            )
        return task

    def init(self, key: jax.Array) -> Variables:
        # Without the barrier XLA would work on the sample as it compiles, a hundred times slower than running.
        inputs, _ = self._patches.unpack(jax.lax.optimization_barrier(self._sample()))
        variables = dict(self.net.init(key, inputs, **modules.mode(self.net, False)))
        if self._tied_blocks:
            variables["params"] = symmetry.first_weights(variables["params"], *self._tied_blocks)
        return variables

    def loss(self, variables: Variables, batch: Batch, key: jax.Array) -> tuple[LossTerms, Variables]:
        flip_key, dropout_key = jax.random.split(key)
        inputs, targets = batch["input"], batch["target"]
        if self._flips:  # One key turns both alike.
            inputs, targets = _randomly_flipped(inputs, flip_key), _randomly_flipped(targets, flip_key)
        if self._tied_blocks:
            params = symmetry.with_symmetric_gradient(variables["params"], *self._tied_blocks)
            variables = variables | {"params": params}
        predictions, changed = modules.apply_in_training(self.net, variables, dropout_key, inputs)
        return self._loss_terms(*patches.common_centre(predictions.astype(jnp.float32), targets)), changed

    def validate(self, variables: Variables) -> Scores:
        """With `data.eval_stride`, on a sparse grid of patches, which takes milliseconds."""
        if not self._grid:
            return self.evaluate(variables).scores
        restorer = Restorer(Saved(self.card, variables))
        return {"patch_psnr": scores.patch_psnr(restorer, self._grid, read=lambda batch: batch)[0]}

    def evaluate(self, variables: Variables) -> Evaluation:
        evaluation = _evaluate_restorer(Restorer(Saved(self.card, variables)), self._val)
        return evaluation.noting(self.membership.caveats())

    @classmethod
    def model_fields(cls, config: ConfigDict) -> set[str]:
        return modules.fields(modules.find(nets.MODELS, config.model.name))

    @classmethod
    def load(cls, saved: Saved, scale: int | None = None, ensemble: bool = False) -> Restorer:
        return Restorer(saved, scale, ensemble)

    @classmethod
    def scoring(cls, model: Restorer, encoding: str, h5_order: str = "matlab") -> Scoring[Item]:
        options = layouts.Options(h5_order, encoding, model.preparation.scale)
        return _scoring(options, functools.partial(_evaluate_restorer, model))

    @classmethod
    def scoring_of(
        cls, function: Callable[[np.ndarray], Any], config: ConfigDict, scale: int | None = None
    ) -> Scoring[Item]:
        """`config.data` says how clean images are degraded. By default the function gets their own channels."""
        data = copy.deepcopy(config.data)
        if scale is not None:
            data.scale = scale
        if data.channels == "auto":
            data.channels = "rgb"

        def evaluate(items: list[Item]) -> Evaluation:
            found = dataset.of(items)
            preparation = found.prepare(data)
            return _evaluate(PlainFunction(function, found.makes_inputs), preparation, found)

        return _scoring(layouts.Options(data.h5_order, data.encoding, data.scale), evaluate)

    @classmethod
    def check(cls, config: ConfigDict) -> Findings:
        return check.examine(config)

    @classmethod
    def predict(cls, model: Restorer, sources: Sequence[Source], folder: Folder) -> list[str]:
        return outputs.write_all(model, sources, folder)

    @classmethod
    def exportable(cls, model: Restorer, shape: tuple[int, int, int]) -> Exportable:
        for dtype in (model.preparation.dtype, model.preparation.input_dtype):
            if dtype not in ("uint8", None):
                raise UserError(f"An export takes 8-bit frames, and this model was trained on {dtype}.")
        frame = lasers.example("beam", shape)
        return Exportable(model.traceable, frame, {"image": model(frame)}, tolerances={"image": 1})

    def _patch_side(self, config: ConfigDict) -> int:
        side = config.data.window * nets.block_size(self.net)
        multiple = nets.geometry_of(self.net, self._preparation).multiple
        if side % multiple:
            side = geometry.rounded_up(side, multiple)
            say(f"The model takes sides that are a multiple of {multiple}, so patches are {side} pixels across.")
        return side

    def _check_patch_size(self, must_match: bool) -> None:
        """Caffe's loss needs an output of just the labels' size. Others take the part that both share."""
        layout = self._patches
        border = nets.geometry_of(self.net, self._preparation).border
        size = tuple(side * layout.scale - 2 * border for side in layout.input_size)
        if min(size) < 1 or (must_match and size != layout.target_size):
            raise UserError(
                f"The model turns a patch of {layout.input_size} into {size}, and the labels are "
                f"{layout.target_size}. Change its kernels, or the size of the patches."
            )
        geometry.check_size(self.net, self._preparation, layout.input_size)

    def _try_prediction(self) -> None:
        """Run a user's net as scoring will, so that it fails now if it is going to, and not after the last step."""
        blank = jax.tree.map(
            lambda leaf: np.zeros(leaf.shape, leaf.dtype), jax.eval_shape(self.init, jax.random.key(0))
        )
        image = np.zeros((*self._patches.input_size, self._preparation.inputs), np.float32)
        try:
            Restorer(Saved(self.card, blank)).restore(image, peak=1.0, scale=self._preparation.net_scale)
        except UserError:
            raise
        except Exception as error:  # The net is the user's own code.
            raise UserError(f"The model fails on images of the sizes that prediction uses: {error}") from None

    def _sample(self) -> np.ndarray:
        """Windows as the feed gives them."""
        numbers = self.sampler.plan(0).records[:SAMPLE_RECORDS]
        records = {number: self.sampler.load(number) for number in set(numbers.tolist())}
        size = np.array(self.sampler.window)
        rng = np.random.default_rng(0)
        windows = []
        for number in np.resize(numbers, SAMPLE_PATCHES):
            record = records[number]
            top, left = rng.integers(record.shape[:2] // size) * size
            windows.append(record[top : top + size[0], left : left + size[1]])
        degrade = self.sampler.degrade or (lambda window, *_: window)
        return np.stack([degrade(window, 0, row) for row, window in enumerate(windows)])


def _scoring(options: layouts.Options, evaluate: Callable[[list[Item]], Evaluation]) -> Scoring[Item]:
    read_splits = functools.partial(layouts.read, options=options)
    return Scoring(read_splits, splitting.read, splitting.near_copies, evaluate, layouts.BUILT_IN)


def _evaluate_restorer(restorer: Restorer, items: list[Item]) -> Evaluation:
    if not items:
        return Evaluation(dict(scores.NOTHING_SCORED), illustrate=list)
    found = dataset.of(items)
    return _evaluate(restorer, found.white_for(restorer.preparation), found)


def _evaluate(model: scores.Model, preparation: Preparation, found: Dataset) -> Evaluation:
    found.check(preparation)
    if not found.holds_whole_images:
        return Evaluation(scores.of_patches(model, found), illustrate=list)
    results = scores.of_images(model, preparation, found)
    rows = results["images"]

    def illustrate() -> list[str]:
        return pictures.report_sections(rows, lambda index: scores.compare(model, preparation, found.items[index]))

    return Evaluation(results, illustrate, rows)


def _randomly_flipped(images: Images, key: jax.Array) -> Images:
    """Each image in one of the eight ways that a square can lie. An oblong one is not turned."""
    flip_rows, flip_columns, transpose = jax.random.bernoulli(key, shape=(3, len(images), 1, 1, 1))
    images = jnp.where(flip_rows, images[:, ::-1], images)
    images = jnp.where(flip_columns, images[:, :, ::-1], images)
    if images.shape[1] != images.shape[2]:
        return images
    return jnp.where(transpose, images.swapaxes(1, 2), images)
