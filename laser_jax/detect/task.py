"""Detection as a task: its training, and its answer to each of the other verbs."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar

import jax
from ml_collections import ConfigDict

from laser_jax.detect import exporting, scores
from laser_jax.detect.card import DetectorCard
from laser_jax.detect.data import check, configured, copies, frames
from laser_jax.detect.data.configured import read_data, target_of
from laser_jax.detect.data.formats.label import LabelOptions
from laser_jax.detect.data.frames import Frame
from laser_jax.detect.functions import FunctionDetector
from laser_jax.detect.geometry import Crop
from laser_jax.detect.method import Method
from laser_jax.detect.model.method import HeatMaps
from laser_jax.detect.model.predictor import HeatMapDetector
from laser_jax.detect.original import pytorch
from laser_jax.detect.original.method import Regression
from laser_jax.detect.output import pictures, writer
from laser_jax.detect.predictor import Detector, Picture
from laser_jax.media.images import Rgb
from laser_jax.media.inputs import Source
from laser_jax.media.outputs import Folder
from laser_jax.messages import UserError, choose, say
from laser_jax.models import modules, saved
from laser_jax.models.exportable import Exportable
from laser_jax.models.modules import Variables
from laser_jax.report.sheets import Findings
from laser_jax.tasks import Task
from laser_jax.training.evaluating import Scoring
from laser_jax.training.membership import EarlierSplit, Membership
from laser_jax.training.task import Batch, Evaluation, LossTerms

METHODS: dict[str, type[Method]] = {"heatmaps": HeatMaps, "regression": Regression}


class DetectionTask(Task):
    predicts_on = "FRAMES_OR_VIDEO"
    load_options = ("crop", "threshold", "laser_off", "ensemble")
    predict_options = ("overlays", "maps", "to_label", "laser_off")
    file_readers: ClassVar = {".safetensors": pytorch.read} | dict.fromkeys(
        pytorch.PICKLE_SUFFIXES, pytorch.refuse_pickle
    )

    def __init__(self, config: ConfigDict, earlier: EarlierSplit | None = None) -> None:
        crop = Crop.parse(config.data.crop)
        stored = DetectorCard.of(earlier.run.card()) if earlier else None  # A run goes on seeing frames as it did.
        card = DetectorCard(
            target=config.target,
            method=config.method,
            threshold=config.threshold,
            model=config.model.to_dict(),
            encoding=config.data.encoding,
            crop=crop,
            mark_grey=stored.mark_grey if stored else True,
            second_stage=config.second_stage,
            tiled=stored.tiled if stored else False,
            search_megapixels=config.search_megapixels,
            target_settings=config.target_settings.to_dict(),
        )
        self._method = _method(config.method)(config, card)
        self.net = self._method.net

        data = read_data(config, earlier).usable()
        backgrounds = configured.background_frames(config)
        if crop:
            sizes = {(frame.width, frame.height) for frame in data.train + data.val + backgrounds}
            card = dataclasses.replace(card, frame_sizes=tuple(sorted(sizes)))
        self.card = card.as_card(config.task)
        self._val = data.val
        self._real, self._rendered = configured.training_frames(config, data.train, backgrounds)
        train = self._real + self._rendered
        if not any(frame.truth.present for frame in train):
            raise UserError(f"No training frame has a {target_of(config).name}{' in data.crop' if crop else ''}.")
        self.sampler = self._method.prepare(train, [frame.cropped(crop) for frame in data.val])
        find_copies = copies.near_copies if config.data.path else None  # The built-in frames are all different.
        self.membership = Membership.for_training(data.train, data.val, find_copies, earlier)
        self.data_identity = {
            f"{split} {part}": value
            for split, members in (("training", self._real), ("validation", data.val))
            for part, value in frames.identity(members).items()
        }

        rendered = f" and {len(self._rendered)} rendered" if self._rendered else ""
        say(f"Frames: {len(self._real)}{rendered} to train on, {len(data.val)} to validate on.")

    def init(self, key: jax.Array) -> Variables:
        return self._method.init(key)

    def loss(self, variables: Variables, batch: Batch, key: jax.Array) -> tuple[LossTerms, Variables]:
        return self._method.loss(variables, batch, key)

    def finish(self, variables: Variables) -> Variables:
        return self._method.finish(variables, self._real, self._rendered)

    def evaluate(self, variables: Variables) -> Evaluation:
        return evaluate(self.load(saved.Saved(self.card, variables)), self._val).noting(self.membership.caveats())

    @classmethod
    def bundled_model(cls, config: ConfigDict) -> str:
        return config.target

    @classmethod
    def model_fields(cls, config: ConfigDict) -> set[str]:
        method = _method(config.method)
        return modules.fields(modules.find(method.models, config.model.name)) | method.extra_model_keys

    @classmethod
    def load(
        cls,
        saved: saved.Saved,
        crop: Sequence[int | str] | None = None,
        threshold: float | None = None,
        laser_off: Picture | None = None,
        ensemble: bool = False,
    ) -> Detector:
        if ensemble:
            raise UserError(
                "An ensemble is for restorers. A detector may tell its target from other lines by their direction, "
                "which flips and turns would change."
            )
        detector = _method(DetectorCard.of(saved.card).method).detector(saved, crop, threshold)
        return detector if laser_off is None else detector.against(laser_off)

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
        laser_off: Path | None = None,
    ) -> list[str]:
        """`laser_off` is a folder with a picture without the laser for each source."""
        if to_label and not any(source.is_video for source in sources):
            raise UserError("--to_label needs a detector and a video.")
        if maps and not (overlays and isinstance(model, HeatMapDetector)):
            raise UserError("--maps draws a heat-map detector's maps beside its overlays, and needs both.")
        return writer.Writer(model, folder, overlays, to_label, maps).write_all(sources, laser_off)

    @classmethod
    def exportable(cls, model: Detector, shape: tuple[int, int, int]) -> Exportable:
        return exporting.exportable(model, shape)


def _method(name: str) -> type[Method]:
    return choose(METHODS, name, "method")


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
