"""Detection as a task for the trainer."""

import functools
from pathlib import Path

import jax
import numpy as np
from ml_collections import ConfigDict

from laser_jax.detect import calibration, candidates, geometry, heatmaps, pictures, scores
from laser_jax.detect.data import augment, copies, frames, mixing, windows
from laser_jax.detect.data.formats.label import LabelOptions
from laser_jax.detect.data.frames import Frame, FrameSet
from laser_jax.detect.geometry import POINT_COUNTS, Crop
from laser_jax.detect.predictor import Detector, build_net
from laser_jax.messages import UserError, choose, say
from laser_jax.training import devices, modules, saved
from laser_jax.training.evaluating import Scoring
from laser_jax.training.membership import EarlierSplit, Membership
from laser_jax.training.sampling import spread
from laser_jax.training.task import Batch, Evaluation, LossTerms, Scores, Variables

CALIBRATION_FRAMES = 300
CORRECT_PX = 16  # A candidate this near the label is within the refiner's reach.
MAX_RENDERED = 20_000
BACKGROUND_USES = 5  # How many targets are drawn on each of `data.backgrounds`, at least.


def read_data(config: ConfigDict, earlier: EarlierSplit | None = None) -> FrameSet:
    """With backgrounds and no labels, there is nothing to validate on unless `data.eval_path` gives it."""
    data, reading = config.data, LabelOptions(config.target, config.data.encoding)
    built_in = reading.target.built_in_data
    if data.path or not data.backgrounds:
        return frames.for_training(data.path or built_in, data.eval_path, reading, earlier)
    if not data.eval_path:
        return FrameSet([], [], {}, [])
    other = frames.read(data.eval_path, reading, ("val",))
    return FrameSet([], other.val or other.train, other.left_out, other.faults)


def training_frames(config: ConfigDict, real: list[Frame]) -> tuple[list[Frame], list[Frame]]:
    """The cropped real frames, backgrounds included, and the frames rendered on those that have no target."""
    backgrounds = mixing.read_backgrounds(Path(config.data.backgrounds)) if config.data.backgrounds else []
    cropped = [frame.cropped(Crop.parse(config.data.crop)) for frame in real + backgrounds]
    wanted = round(config.data.rendered * len(real)) if config.data.path else 0  # The built-in frames are rendered.
    count = min(MAX_RENDERED, max(wanted, BACKGROUND_USES * len(backgrounds)))
    if count and all(frame.points is not None for frame in cropped):
        say("Nothing is rendered, as no frame is without a target. data.backgrounds can supply some.")
        count = 0
    return cropped, mixing.rendered(cropped, count, POINT_COUNTS[config.target], config.seed) if count else []


class DetectionTask:
    def __init__(self, config: ConfigDict, start: saved.Saved | None, earlier: EarlierSplit | None = None) -> None:
        self._config, self._start = config, start
        self.card = {
            "task": "detect",
            **{key: config[key] for key in ("target", "method", "threshold")},
            "model": config.model.to_dict(),
            "crop": Crop.parse(config.data.crop),
            "encoding": config.data.encoding,
        }
        self._net = build_net(self.card, devices.compute_dtype(config.dtype))
        self._uses_windows = config.method == "heatmaps"
        choose(dict.fromkeys(("auto", "all", "half_turn", "none")), config.augment.flips, "augment.flips")
        if config.data.window % heatmaps.BLOCK or config.data.window <= 0:
            raise UserError(f"data.window is {config.data.window}. Make it a multiple of {heatmaps.BLOCK}.")

        data = read_data(config, earlier).usable()
        self._val = data.val
        self._real, self._rendered = training_frames(config, data.train)
        train = self._real + self._rendered
        if all(frame.points is None for frame in train):
            raise UserError(f"No training frame has a {config.target}{' in data.crop' * bool(config.data.crop)}.")
        if all(frame.points is not None for frame in train):
            say(f"Every training frame has a {config.target}, so presence is not calibrated.")
        find_copies = copies.near_copies if config.data.path else None  # The built-in frames are all different.
        self.membership = Membership.for_training(data.train, data.val, find_copies, earlier)
        for frame in train + [frame.cropped(self.card["crop"]) for frame in data.val]:
            try:
                self._net.canvas(frame.width, frame.height)
            except UserError as error:
                raise UserError(f"{frame.name}: {error}") from None
        self.data_identity = {
            f"{split} {part}": value
            for split, members in (("training", self._real), ("validation", data.val))
            for part, value in frames.identity(members).items()
        }

        self._flips = augment.safe_flips(train) if config.augment.flips == "auto" else config.augment.flips
        count, pool_mb = POINT_COUNTS[config.target], config.data.pool_mb
        if self._uses_windows:
            self.sampler = windows.around_targets(
                train, count, config.data.window, config.batch_size, config.seed, pool_mb
            )
        else:
            self.sampler = windows.whole_frames(train, count, config.batch_size, config.seed, pool_mb)
        rendered = f" and {len(self._rendered)} rendered" * bool(self._rendered)
        say(f"Frames: {len(self._real)}{rendered} to train on, {len(data.val)} to validate on.")

    def init(self, key: jax.Array) -> Variables:
        batch = {name: value[:1] for name, value in self.sampler.plan(0).labels.items()}
        batch["pixels"] = np.zeros((1, *self.sampler.window, 3), np.float32)
        variables = dict(self._net.init(key, batch, key, train=False))
        return saved.starting_from(self._start, variables) if self._start else variables

    def loss(self, variables: Variables, batch: Batch, key: jax.Array) -> tuple[LossTerms, Variables]:
        augment_key, dropout_key, loss_key = jax.random.split(key, 3)
        if self._uses_windows:
            settings = self._config.augment
            batch = augment.augment(batch, augment_key, self._flips, settings.light, settings.zoom)
        loss, changed = modules.apply_in_training(self._net, variables, dropout_key, batch, loss_key)
        return {"detection": loss}, changed

    def finish(self, variables: Variables) -> Variables:
        """Calibrate on training frames, real ones first."""
        if not self._uses_windows:
            return variables
        sample = spread(self._real, CALIBRATION_FRAMES // (2 if self._rendered else 1))
        sample += spread(self._rendered, CALIBRATION_FRAMES - len(sample))
        detector = Detector(saved.Saved(self.card | {"crop": None}, variables))

        def examine(frame: Frame) -> np.ndarray:
            points, evidence = detector.candidates(frame.read())
            correct = [frame.points is not None and geometry.error_px(p, frame.points) < CORRECT_PX for p in points]
            return np.column_stack([evidence, correct])

        table = devices.map_across_hosts(examine, sample, "Calibrating")
        prior = candidates.prior(POINT_COUNTS[self._config.target])
        present = np.array([frame.points is not None for frame in sample])
        return variables | {
            "calibration": {"weights": calibration.fit(prior, table[..., :-1], table[..., -1] > 0, present)}
        }

    def validate(self, variables: Variables) -> Scores:
        return self.evaluate(variables).scores

    def evaluate(self, variables: Variables) -> Evaluation:
        return evaluate(Detector(saved.Saved(self.card, variables)), self._val).noting(self.membership.caveats())


def scoring(detector: Detector, encoding: str) -> Scoring[Frame]:
    options = LabelOptions(detector.saved.card["target"], encoding)

    def read_splits(path: str, wanted: tuple[str, ...]) -> dict[str, list[Frame]]:
        data = frames.read(path, options, wanted).usable()
        return {"train": data.train, "val": data.val, "test": data.test}

    def read_run(config: ConfigDict, earlier: EarlierSplit) -> tuple[list[Frame], list[Frame]]:
        data = read_data(config, earlier).usable()
        return data.train, data.val

    score = functools.partial(evaluate, detector)
    return Scoring(read_splits, read_run, copies.near_copies, score, options.target.built_in_data)


def evaluate(detector: Detector, labelled: list[Frame]) -> Evaluation:
    outcomes = scores.run(detector, labelled)
    return Evaluation(scores.summarise(outcomes), lambda: pictures.report_sections(outcomes))
