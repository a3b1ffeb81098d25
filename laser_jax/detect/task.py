"""Detection as a task: its training, and its answer to each of the other verbs."""

import dataclasses
import functools
import os
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import jax
import numpy as np
from ml_collections import ConfigDict

from laser_jax import defaults
from laser_jax.detect import exporting, nets, original, outputs, pictures, pytorch, scanning, scores
from laser_jax.detect.card import DetectorCard
from laser_jax.detect.data import augment, check, copies, frames, windows
from laser_jax.detect.data.configured import background_frames, read_data, target_of, training_frames
from laser_jax.detect.data.formats.label import LabelOptions
from laser_jax.detect.data.frames import Frame
from laser_jax.detect.functions import FunctionDetector
from laser_jax.detect.geometry import Crop
from laser_jax.detect.heatmaps import HeatMapNet
from laser_jax.detect.original import RegressionDetector
from laser_jax.detect.predictor import Detector, build_net
from laser_jax.media.images import Rgb
from laser_jax.media.inputs import Source
from laser_jax.media.outputs import Folder
from laser_jax.messages import UserError, choose, say
from laser_jax.models import modules, saved
from laser_jax.models.exportable import Exportable
from laser_jax.models.modules import Variables
from laser_jax.report.sheets import Findings
from laser_jax.tasks import Task
from laser_jax.training import devices
from laser_jax.training.evaluating import Scoring
from laser_jax.training.membership import EarlierSplit, Membership
from laser_jax.training.sampling import spread
from laser_jax.training.task import Batch, Evaluation, LossTerms, Sampler

# The original detector reads whole frames just as they are, so it has no use for these.
HEAT_MAP_KEYS = (
    "augment.flips",
    "augment.light",
    "augment.zoom",
    "calibration_frames",
    "data.window",
    "search_megapixels",
)


class DetectionTask(Task):
    predicts_on = "FRAMES_OR_VIDEO"
    file_readers: ClassVar = {".safetensors": pytorch.read} | dict.fromkeys(
        pytorch.PICKLE_SUFFIXES, pytorch.refuse_pickle
    )

    def __init__(self, config: ConfigDict, earlier: EarlierSplit | None = None) -> None:
        self._config, self._target = config, target_of(config)
        crop = Crop.parse(config.data.crop)
        card = DetectorCard(
            target=config.target,
            method=config.method,
            threshold=config.threshold,
            model=config.model.to_dict(),
            encoding=config.data.encoding,
            crop=crop,
            mark_grey=config.mark_grey,
            tiled=config.tiled,
            search_megapixels=config.search_megapixels,
            target_settings=config.target_settings.to_dict(),
        )
        self._net = build_net(card, devices.compute_dtype(config.dtype))
        self._check_settings()

        data = read_data(config, earlier).usable()
        backgrounds = background_frames(config)
        if crop:
            sizes = {(frame.width, frame.height) for frame in data.train + data.val + backgrounds}
            card = dataclasses.replace(card, frame_sizes=tuple(sorted(sizes)))
        self.card, self._card = card.as_card(config.task), card
        self._val = data.val
        self._real, self._rendered = training_frames(config, data.train, backgrounds)
        train = self._real + self._rendered
        self._check_frames(train, [frame.cropped(crop) for frame in data.val])
        find_copies = copies.near_copies if config.data.path else None  # The built-in frames are all different.
        self.membership = Membership.for_training(data.train, data.val, find_copies, earlier)
        self.data_identity = {
            f"{split} {part}": value
            for split, members in (("training", self._real), ("validation", data.val))
            for part, value in frames.identity(members).items()
        }

        self._flips = config.augment.flips
        if self._flips == "auto":
            self._flips = self._target.safe_flips([frame.truth for frame in train])
        self.sampler = self._sampler(train)
        rendered = f" and {len(self._rendered)} rendered" if self._rendered else ""
        say(f"Frames: {len(self._real)}{rendered} to train on, {len(data.val)} to validate on.")

    def init(self, key: jax.Array) -> Variables:
        return self._net.initial_variables(key)

    def loss(self, variables: Variables, batch: Batch, key: jax.Array) -> tuple[LossTerms, Variables]:
        augment_key, dropout_key, loss_key = jax.random.split(key, 3)
        if isinstance(self._net, RegressionDetector):
            loss, changed = modules.apply_in_training(self._net, variables, dropout_key, batch, loss_key)
            return {"squared_error": loss}, changed
        settings = self._config.augment
        batch = augment.augment(batch, augment_key, self._flips, settings.light, settings.zoom)
        maps, changed = modules.apply_in_training(self._net, variables, dropout_key, batch["pixels"])

        def close_up(windows: jax.Array) -> Any:
            return self._net.apply(variables, windows, method=HeatMapNet.close_up)

        return self._target.loss(maps, batch, loss_key, close_up), changed

    def finish(self, variables: Variables) -> Variables:
        """Calibrate on training frames, real ones first."""
        if "calibration" not in variables:
            return variables
        count = self._config.calibration_frames
        sample = spread(self._real, count // 2 if self._rendered else count)
        sample += spread(self._rendered, count - len(sample))
        detector = Detector(saved.Saved(self.card.with_settings(crop=None, frame_sizes=()), variables))

        def examine(frame: Frame) -> np.ndarray:
            return self._target.calibration_table(detector.scan(frame.read()), frame.truth)

        tables = devices.map_across_hosts(examine, sample, "Calibrating")
        weights = self._target.calibrate(tables, [frame.truth for frame in sample])
        return variables | {"calibration": {"weights": weights}}

    def evaluate(self, variables: Variables) -> Evaluation:
        return evaluate(Detector(saved.Saved(self.card, variables)), self._val).noting(self.membership.caveats())

    @classmethod
    def bundled_model(cls, config: ConfigDict) -> str:
        return config.target

    @classmethod
    def model_fields(cls, config: ConfigDict) -> set[str]:
        if config.method == "regression":
            return modules.fields(modules.find(original.MODELS, config.model.name)) | {"size"}
        return modules.fields(modules.find(nets.MODELS, config.model.name))

    @classmethod
    def load(
        cls,
        saved: saved.Saved,
        crop: Sequence[int | str] | None = None,
        threshold: float | None = None,
        laser_off: str | os.PathLike[str] | np.ndarray | None = None,
        ensemble: bool = False,
    ) -> Detector:
        if ensemble:
            raise UserError(
                "An ensemble is for restorers. A detector may tell its target from other lines by their direction, "
                "which flips and turns would change."
            )
        return Detector(saved, crop, threshold, laser_off)

    @classmethod
    def scoring(cls, model: Detector, encoding: str) -> Scoring[Frame]:
        return _scoring(model, LabelOptions(model.card.target, encoding))

    @classmethod
    def scoring_of(cls, function: Callable[[Rgb], Any], config: ConfigDict) -> Scoring[Frame]:
        detector = FunctionDetector(function, target_of(config), Crop.parse(config.data.crop))
        return _scoring(detector, LabelOptions(config.target, config.data.encoding))

    @classmethod
    def check(cls, config: ConfigDict) -> Findings:
        return check.examine(config)

    @classmethod
    def predict(
        cls,
        model: Detector,
        sources: Sequence[Source],
        folder: Folder,
        overlays: bool = True,
        maps: bool = False,
        to_label: int = 0,
    ) -> list[str]:
        if to_label and not any(source.is_video for source in sources):
            raise UserError("--to_label needs a detector and a video.")
        if maps and not (overlays and isinstance(model.net, HeatMapNet)):
            raise UserError("--maps draws a heat-map detector's maps beside its overlays, and needs both.")
        writer = outputs.Writer(model, folder, overlays, to_label, maps)
        faults = writer.write_all(sources)
        if not writer.found_any:
            outputs.suggest_another_model(model, writer.sample)
        return faults

    @classmethod
    def exportable(cls, model: Detector, shape: tuple[int, int, int]) -> Exportable:
        return exporting.exportable(model, shape)

    def _check_settings(self) -> None:
        config = self._config
        choose(dict.fromkeys(augment.FLIPS), config.augment.flips, "augment.flips")
        if config.data.window % scanning.BLOCK:
            raise UserError(f"data.window is {config.data.window}. Make it a multiple of {scanning.BLOCK}.")
        if isinstance(self._net, RegressionDetector):
            for key in HEAT_MAP_KEYS:
                if config[key] != defaults.detection()[key]:
                    raise UserError(
                        f"{key} does nothing for the original detector, which reads whole frames. Unset it."
                    )

    def _check_frames(self, train: list[Frame], val: list[Frame]) -> None:
        name = self._target.name
        if not any(frame.truth.present for frame in train):
            place = " in data.crop" if self._card.crop else ""
            raise UserError(f"No training frame has a {name}{place}.")
        if all(frame.truth.present for frame in train) and self._target.initial_calibration() is not None:
            say(f"Every training frame has a {name}, so presence is not calibrated.")
        if isinstance(self._net, RegressionDetector):
            for frame in train + val:
                try:
                    self._net.check_size(frame.width, frame.height)
                except UserError as error:
                    raise UserError(f"{frame.name}: {error}") from None

    def _sampler(self, train: list[Frame]) -> Sampler:
        config = self._config
        settings = config.batch_size, config.seed, config.data.pool_mb
        if isinstance(self._net, RegressionDetector):
            return windows.whole_frames(train, self._target, *settings)
        searched = [self._as_searched(frame) for frame in train]
        return windows.around_targets(searched, self._target, config.data.window, *settings)

    def _as_searched(self, frame: Frame) -> Frame:
        """The frame as the backbone will see it in prediction."""
        factor = self._target.search_factor((frame.width, frame.height), self._card.search_megapixels)

        def read() -> Rgb:
            pixels = scanning.with_grey_marked(frame.read()) if self._card.mark_grey else frame.read()
            return scanning.reduced(pixels, factor)

        truth = frame.truth if factor == 1 else frame.truth.scaled(1 / factor)
        return dataclasses.replace(
            frame, width=frame.width // factor, height=frame.height // factor, truth=truth, read=read
        )


def _scoring(detector: Detector | FunctionDetector, options: LabelOptions) -> Scoring[Frame]:
    def read_splits(path: str, wanted: tuple[str, ...]) -> dict[str, list[Frame]]:
        data = frames.read(path, options, wanted).usable()
        return {"train": data.train, "val": data.val, "test": data.test}

    def read_run(config: ConfigDict, earlier: EarlierSplit) -> tuple[list[Frame], list[Frame]]:
        config.target = options.target_name  # The card's may have been trusted, and that in config.json has not.
        data = read_data(config, earlier).usable()
        return data.train, data.val

    score = functools.partial(evaluate, detector)
    return Scoring(read_splits, read_run, copies.near_copies, score, options.target.built_in_data)


def evaluate(detector: Detector | FunctionDetector, labelled: list[Frame]) -> Evaluation:
    outcomes = scores.run(detector, labelled)
    target = detector.target
    return Evaluation(
        scores.summarise(target, outcomes),
        illustrate=lambda: pictures.report_sections(detector, labelled, outcomes),
        rows=[scores.row(target, frame.name, outcome) for frame, outcome in zip(labelled, outcomes, strict=True)],
        rescore=lambda indices: scores.summarise(target, [outcomes[index] for index in indices]),
    )
