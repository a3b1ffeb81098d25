"""The settings that configs share. A file in `configs/` starts from one of these and states what differs."""

import re
from pathlib import Path

from ml_collections import ConfigDict, FieldReference
from ml_collections.config_dict import placeholder

from laser_jax.messages import UserError, choose

# A run may resume with other values for these. Any other change makes it a different run.
FREE_ON_RESUME = frozenset(
    {
        "name",
        "num_steps",
        "keep_best",
        "log_every",
        "eval_every",
        "checkpoint_every",
        "checkpoint_gap_s",
        "keep_checkpoints",
        "steps_per_call",
        "profile",
        "distributed",
        "data.on_device",
        "data.encoding",
        "data.eval_stride",
    }
)
# These say where files lie. A resumed run compares the files' content instead.
LOCATIONS = frozenset({"data.path", "data.eval_path", "data.backgrounds", "data.inputs", "data.targets"})
# A run on one of these carries on when a release renders it anew. Each name gives the set that it means today.
BUILT_IN_SETS = {
    **{name: name for name in ("laser_beams", "laser_beams_large", "laser_spots", "laser_stripes", "dusty_pairs")},
    "laser_beams_visible": "laser_beams",
}
# Under these, a config names its own keys, and more may be added to it.
OPEN = ("model.", "optimizer.", "task_settings.", "target_settings.", "loss_settings.", "data.eval_sets.")
MINIMA = {
    **dict.fromkeys(
        ("num_steps", "batch_size", "log_every", "keep_checkpoints", "data.window", "optimizer.accumulate"), 1
    ),
    "augment.variants": 1,
    "calibration_frames": 1,
    **dict.fromkeys(("seed", "eval_every", "checkpoint_every", "steps_per_call"), 0),
    **dict.fromkeys(("data.rendered", "data.rehearsal", "data.eval_stride"), 0),
}


def bundled_configs() -> list[Path]:
    package = Path(__file__).parent
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"  # Wheel or checkout.
    return sorted(folder.glob("*.py"))


def find_config(name: str) -> tuple[Path, list[str]]:
    """The file that `FILE`, `NAME` or `NAME:ARGUMENT` means, and the arguments for its `get_config`."""
    file, *arguments = re.split(r"(?<=..):", name, maxsplit=1)  # Not at a drive letter's colon.
    bundled = {
        spelling: path for path in bundled_configs() for spelling in (path.stem, path.name, f"configs/{path.name}")
    }
    if Path(file).is_file() and Path(file).suffix == ".py":
        return Path(file), arguments
    if file not in bundled:
        names = ", ".join(sorted({path.stem for path in bundled.values()}))
        raise UserError(f"{file}: no such config. Give a .py file, or one of: {names}.")
    return bundled[file], arguments


def is_free_on_resume(key: str) -> bool:
    return key in FREE_ON_RESUME or key.startswith("data.eval_sets.")


def training_sources(config: ConfigDict) -> list[str]:
    """Where the user's training data lies. There is none for a built-in set."""
    keys = sorted(LOCATIONS - {"data.eval_path"})
    return [path for key in keys if (path := config.data.get(key.removeprefix("data.")))]


def for_task(task: str) -> ConfigDict:
    """A task from outside the package, named as `module:Class`, gets the keys that the trainer reads."""
    if ":" in str(task):
        return _common(task)
    return choose({"detect": detection, "restore": restoration}, task, "task")()


def detection() -> ConfigDict:
    config = _common("detect")
    config.target = "beam"  # Or "spot", "stripe" or your own, as module:Class.
    config.target_settings = ConfigDict()  # Keyword arguments for a target of your own.
    config.method = "heatmaps"  # Or "regression", the original detector's.
    config.threshold = 0.5
    config.calibration_frames = 300  # Training frames on which the evidence for a beam or a spot is weighed.
    config.search_megapixels = 0.0  # A larger frame is halved until it is no larger, and then searched. 0 never is.
    config.second_stage = True  # A second net looks closely at what the first proposes, and has the verdict.
    config.data.crop = placeholder(tuple)  # x, y, width, height
    config.data.window = 256  # The side of the squares that training cuts from frames.
    config.data.rendered = 0.0  # Frames with a rendered target to add, for each real frame.
    config.data.rehearsal = 0.0  # In tuning, the share of the windows that are cut from whole rendered scenes.
    config.data.backgrounds = placeholder(str)  # A folder or video of target-free frames to render on.
    config.augment = ConfigDict()
    config.augment.flips = "auto"  # "all", "half_turn" or "none". "auto" mirrors only if beams lean both ways.
    config.augment.light = 0.3  # How far exposure, contrast and haze vary.
    config.augment.zoom = 1.0  # The largest factor by which a window is enlarged or shrunk.
    return config


def restoration() -> ConfigDict:
    config = _common("restore")
    config.loss = "mse"  # Or "rmse", "log_mse", "l1", Caffe's "euclidean", or your own as module:function.
    config.data.inputs = placeholder(str)  # Two folders of pairs, in place of data.path.
    config.data.targets = placeholder(str)
    config.loss_settings = ConfigDict()  # Keyword arguments for a loss of your own.
    config.data.scale = placeholder(int)  # Unset: what the pairs show, or 3 for clean images with no other degradation.
    config.data.upsample = True  # False gives the net the small image, and it enlarges that itself.
    # These degrade clean images. Each is a number, or a range such as "5:50" that every patch draws from. 0 is none.
    config.data.blur = _level()  # The σ of a Gaussian, in pixels.
    config.data.poisson = _level()  # The photons that make white.
    config.data.noise = _level()  # The σ of Gaussian noise, in levels out of 255.
    config.data.jpeg = _level()  # The quality.
    config.data.clip_noise = True  # False does not clip the noisy image, as in the denoising papers.
    config.data.degradation = ""  # "any_noise", or your own as module:function, from a patch and a numpy Generator.
    config.data.channels = "auto"  # "luma" or "rgb". "auto" is luma for grey images and plain super-resolution.
    config.data.label_channel = "same"  # "red" trains against the labels' first channel, as the MATLAB scripts did.
    config.data.peak = placeholder(float)  # The value of white. Unset: 255, 4095 or 65535, by the training set.
    config.data.match_ranges = True  # Deep inputs whose range is far from their targets' are scaled to it.
    config.data.window = 48  # The side of an input patch, in pixels, or in blocks of pixels for the residual nets.
    config.data.eval_stride = 0  # Validate during training on patches this far apart. 0 uses whole images.
    config.data.order = "shuffled"  # "file" reads .h5 patches in their stored order.
    config.data.hold_out = True  # Whether to hold out validation data where there is none.
    config.data.h5_order = "matlab"  # "python" for .h5 files whose patches are not transposed.
    config.augment = ConfigDict()
    config.augment.flips = "auto"  # "all" or "none". "auto" flips clean images only, as a mapping may have a direction.
    config.augment.tie_weights = True  # With flips, a new "resnet" learns each filter once for all eight orientations.
    config.augment.zooms = (1.0, 0.8, 0.6)  # The sizes at which a small set of clean images is used.
    config.augment.variants = 1  # Above 1, such a set also gives shifted, turned, filtered and negative images.
    return config


def _level() -> FieldReference:
    return FieldReference(0, field_type=object)


def _common(task: str) -> ConfigDict:
    config = ConfigDict()
    config.name = ""  # For reports. Unset: the name that the config was loaded by.
    config.task = task
    config.seed = 0
    config.num_steps = 1000
    config.batch_size = 16
    config.init = ""  # A model to start from, whole or in part. "auto" is the bundled one, if its layers fit.
    config.ema = 0.0  # The decay of a moving average of the weights, such as 0.999. The average is then the model.
    config.dtype = "auto"  # bfloat16 on accelerators that have it, otherwise float32.
    config.log_every = 50
    config.eval_every = 2000
    config.checkpoint_every = 500
    config.checkpoint_gap_s = 5.0  # A periodic checkpoint is skipped if the last is younger than this.
    config.keep_checkpoints = 3
    config.keep_best = ""  # A validation score. The step at which it is best is kept, for --step=best.
    config.steps_per_call = 0  # Steps in one dispatch. 0 is 1 on a CPU and 10 on an accelerator.
    config.profile = False
    config.distributed = False
    config.model = ConfigDict()
    config.task_settings = ConfigDict()  # For a task from outside the package to read.

    config.data = ConfigDict()
    config.data.path = placeholder(str)
    config.data.eval_path = placeholder(str)
    config.data.eval_sets = ConfigDict()  # Further validation sets: a name to a path.
    config.data.encoding = "utf-8"
    config.data.on_device = False
    config.data.pool_mb = 512.0  # Memory for decoded images.

    config.optimizer = ConfigDict()
    config.optimizer.name = "sgd"  # Or "adam", "muon", "caffe_sgd", or an import path such as "optax:lion".
    config.optimizer.learning_rate = 0.01
    config.optimizer.momentum = 0.9
    config.optimizer.nesterov = True
    config.optimizer.weight_decay = 1e-4
    config.optimizer.clip_norm = 0.0
    config.optimizer.accumulate = 1  # The weights move once in this many steps, by the mean of their gradients.
    config.optimizer.freeze = ""  # Layers that keep their weights, such as "backbone/Conv_0,refiner". * is a wildcard.
    config.optimizer.schedule = "cosine"
    config.optimizer.warmup_steps = 100
    config.optimizer.gamma = 0.1  # This and the next three shape Caffe's schedules.
    config.optimizer.power = 1.0
    config.optimizer.stepsize = 1000
    config.optimizer.stepvalues = ()
    config.optimizer.lr_mult = ConfigDict()  # For "caffe_sgd": a layer's name to (weights, biases).
    config.optimizer.decay_mult = ConfigDict()
    return config
