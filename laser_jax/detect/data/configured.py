"""The frames that a config asks for: labelled ones, backgrounds, and those rendered on them."""

from pathlib import Path

from ml_collections import ConfigDict

from laser_jax.detect import targets
from laser_jax.detect.data import frames, mixing
from laser_jax.detect.data.formats.label import LabelOptions
from laser_jax.detect.data.frames import Frame, FrameSet
from laser_jax.detect.geometry import Crop
from laser_jax.detect.targets.base import Target
from laser_jax.messages import UserError, say
from laser_jax.models import saved
from laser_jax.training.membership import EarlierSplit

MAX_RENDERED = 20_000  # Each is placed before the first step, so this bounds the wait.
MAX_REHEARSED = 500  # They take about ten seconds to render.
BACKGROUND_USES = 5  # How many targets are drawn on each of `data.backgrounds`, at least.


def read_data(config: ConfigDict, earlier: EarlierSplit | None = None) -> FrameSet:
    """With backgrounds and no labels, there is nothing to validate on unless `data.eval_path` gives it."""
    data, options = config.data, LabelOptions(config.target, config.data.encoding, repeats=config.second_stage)
    built_in = options.target.built_in_data
    if not (data.path or data.backgrounds or built_in):
        raise UserError(f"The target {config.target} has no built-in frames. Give labelled ones in data.path.")
    if data.path or not data.backgrounds:
        return frames.for_training(data.path or built_in, data.eval_path, options, earlier)
    if not data.eval_path:
        return FrameSet([], [], {}, [])
    other = frames.read(data.eval_path, options, ("val",))
    return FrameSet([], other.val or other.train, other.left_out, other.faults)


def training_frames(config: ConfigDict, real: list[Frame], backgrounds: list[Frame]) -> tuple[list[Frame], list[Frame]]:
    """The cropped real frames, backgrounds included, and the frames rendered on those that have no target."""
    cropped = [frame.cropped(Crop.parse(config.data.crop)) for frame in real + backgrounds]
    wanted = round(config.data.rendered * len(real)) if config.data.path else 0  # The built-in frames are rendered.
    count = min(MAX_RENDERED, max(wanted, BACKGROUND_USES * len(backgrounds)))
    if count and all(frame.truth.present for frame in cropped):
        say("Nothing is rendered, as no frame is without a target. data.backgrounds can supply some.")
        count = 0
    return cropped, mixing.rendered(cropped, count, target_of(config), config.seed) if count else []


def rehearsed_frames(config: ConfigDict, train: list[Frame]) -> list[Frame]:
    """Only a built-in target that is tuned has anything to forget."""
    share, target = config.data.rehearsal, target_of(config)
    if share >= 1:
        raise UserError(f"data.rehearsal is {share:g}. It is a share of the training windows, and must be below 1.")
    if not (share and config.target in targets.TARGETS and _is_tuned(config)):
        return []
    if not all(target.is_like_rendered(frame.truth) for frame in train):
        say(f"No rendered scenes are mixed in, as they would teach that some of your {target.name}s are none.")
        return []
    count = min(MAX_REHEARSED, config.num_steps)
    say(f"{count} rendered scenes are mixed in, and give {share:.0%} of the windows.")
    weight = len(train) * share / (1 - share)  # So that share = weight / (weight + the frames of `train`).
    return mixing.rehearsed(count, weight, target, config.seed)


def target_of(config: ConfigDict) -> Target:
    return targets.named(config.target, config.target_settings.to_dict())


def background_frames(config: ConfigDict) -> list[Frame]:
    return mixing.read_backgrounds(Path(config.data.backgrounds)) if config.data.backgrounds else []


def _is_tuned(config: ConfigDict) -> bool:
    """Whether the net starts from trained weights."""
    return bool(saved.bundled_with_layers(config.target, config.model) if config.init == "auto" else config.init)
