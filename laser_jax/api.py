"""What the verbs and Python programs call. A task's modules load only when it is used, to keep commands quick."""

import contextlib
import copy
import os
import runpy
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ml_collections import ConfigDict

from laser_jax import defaults
from laser_jax.messages import UserError, choose, some
from laser_jax.training import devices, evaluating, modules, saved
from laser_jax.training.membership import EarlierSplit
from laser_jax.training.runs import RunFolder, flatten
from laser_jax.training.task import Evaluation, Scores, Task

if TYPE_CHECKING:
    from laser_jax.detect.predictor import Detector
    from laser_jax.restore.predictor import Restorer

Location = str | os.PathLike[str]
BUNDLED_MODELS = Path(__file__).parent / "bundled"


def get_config(name: str) -> ConfigDict:
    """A config to change and pass to `train`: a bundled one's name, a file, or `caffe:PATH_TO_SOLVER`."""
    path, arguments = defaults.find_config(name)
    return runpy.run_path(str(path))["get_config"](*arguments).lock()


def train(config: ConfigDict, workdir: Location, *, trust_code: bool = False, overwrite: bool = False) -> Scores:
    """Train in `workdir`, or carry on there, and return the last step's validation scores."""
    from laser_jax.report import page
    from laser_jax.training import checkpoints, loop, metrics

    config, run = _checked(config), RunFolder(workdir)
    if config.distributed or "JAX_NUM_PROCESSES" in os.environ:
        devices.join_hosts()
    devices.host_rows(config.batch_size)
    if not overwrite:
        run.refuse_foreign_files()
    resumes = bool(checkpoints.steps(run.checkpoints))
    if resumes:
        config = run.continuing(config)
        run.check_same_run(config.to_dict(), data={})  # A changed recipe is refused before the data is read.
    task = _task(config, None, EarlierSplit(run)) if resumes else _task(config, _first_weights(config))
    with run.locked() if devices.is_lead() else contextlib.nullcontext():
        evaluation = loop.train(task, config, run)
        if devices.is_lead():
            run.write_json("scores.json", evaluation.scores)
            sections = [page.curves(metrics.read(run)), *evaluation.illustrate()]
            run.write("report.html", page.render(f"Run {run.path.name}", evaluation.scores, sections))
    return evaluation.scores


def load(
    model: Location,
    *,
    crop: Sequence[int | str] | None = None,
    threshold: float | None = None,
    scale: int | None = None,
    h5_order: str = "matlab",
    trust_code: bool = False,
) -> "Detector | Restorer":
    """A callable from a numpy image to a `Detection` or to an image.

    `model` is a run's folder, a bundled model's name, or an `.npz`, `.mat` or `.caffemodel` file. `crop` and
    `threshold` replace a detector's own, and `scale` a restorer's. `h5_order` says who wrote a `.caffemodel`'s patches.
    """
    found = _read_model(model, h5_order)
    if not trust_code:
        modules.refuse_code(found.card["model"]["name"], model)
    if found.card["task"] == "detect":
        from laser_jax.detect.predictor import Detector

        if scale is not None:
            raise UserError(f"{model} is a detector, and a scale is for restoration.")
        return Detector(found, crop, threshold)
    from laser_jax.restore.predictor import Restorer

    if crop is not None or threshold is not None:
        raise UserError(f"{model} restores images, and a crop or a threshold is for a detector.")
    return Restorer(found, scale)


def evaluate(
    model: Location, data: Location | None = None, *, split: str = "val", encoding: str | None = None, **options: Any
) -> Evaluation:
    """Score a model on labelled data, or on its run's validation set. `options` are those of `load`.

    Of data that is split, `split` picks "val", "train", "test" or "all". Other data is scored whole.
    """
    predictor: Any = load(model, **options)
    encoding = encoding or predictor.saved.card["encoding"]
    scoring: evaluating.Scoring[Any]
    if predictor.saved.card["task"] == "detect":
        from laser_jax.detect import task

        scoring = task.scoring(predictor, encoding)
    else:
        from laser_jax.restore import task as restoration

        scoring = restoration.scoring(predictor, encoding, options.get("h5_order", "matlab"))
    return evaluating.evaluate(scoring, RunFolder(model), None if data is None else str(data), split)


def _task(config: ConfigDict, start: saved.Saved | None, earlier: EarlierSplit | None = None) -> Task:
    from laser_jax.detect.task import DetectionTask
    from laser_jax.restore.task import RestorationTask

    tasks: dict[str, Any] = {"detect": DetectionTask, "restore": RestorationTask}
    return choose(tasks, config.task, "task")(config, start, earlier)


def _first_weights(config: ConfigDict) -> saved.Saved | None:
    if config.init == "auto":
        bundled = BUNDLED_MODELS / f"{config.get('target')}.npz"
        start = saved.read_npz(bundled) if bundled.is_file() else None
        return start if start and ConfigDict(start.card["model"]).to_json() == config.model.to_json() else None
    return _read_model(config.init, config.data.get("h5_order")) if config.init else None


def _checked(config: ConfigDict) -> ConfigDict:
    """A copy whose paths hold from any working folder."""
    config = copy.deepcopy(config)
    expected = defaults.for_task(config.get("task"))
    ours, theirs = (
        {key for key in flatten(c.to_dict()) if not key.startswith(defaults.OPEN)} for c in (expected, config)
    )
    if ours != theirs:
        fault = (
            f"has the unknown key {some(sorted(theirs - ours))}"
            if theirs - ours
            else f"lacks {some(sorted(ours - theirs))}"
        )
        raise UserError(
            f"The config {fault}. laser_jax/defaults.py lists the keys, and a model's own go in config.model."
        )
    for key, least in defaults.MINIMA.items():
        if key.rpartition(".")[2] in (config.data if "." in key else config) and config[key] < least:
            raise UserError(f"{key} is {config[key]}, and must be at least {least}.")
    for key in (key.removeprefix("data.") for key in defaults.LOCATIONS):
        if config.data.get(key) and (path := Path(config.data[key]).expanduser()).exists():
            config.data[key] = str(path.resolve())
    return config


def _read_model(model: Location, h5_order: str) -> saved.Saved:
    path, run = Path(model).expanduser(), RunFolder(model)
    bundled = {file.stem: file for file in sorted(BUNDLED_MODELS.glob("*.npz"))}
    if not path.is_file() and run.exists():
        return saved.from_run(run)
    if str(model) in bundled:
        return saved.read_npz(bundled[str(model)])
    if path.is_file() and path.suffix.lower() == ".npz":
        return saved.read_npz(path)
    if path.is_file() and path.suffix.lower() in (".mat", ".caffemodel"):
        from laser_jax.restore import filters

        return filters.read(path, h5_order)
    raise UserError(
        f"{model} is not a model. Give a run's folder (it holds run.json), an .npz, .mat or .caffemodel file, "
        f"or one of: {', '.join(bundled)}."
    )
