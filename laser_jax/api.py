"""What the verbs and Python programs call. A task's modules load only when it is used, to keep commands quick."""

import contextlib
import os
import runpy
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from ml_collections import ConfigDict

from laser_jax import defaults
from laser_jax.messages import UserError, choose, say
from laser_jax.models import imports, modules, saved
from laser_jax.training import devices, evaluating, origins, settings, stopping, storage
from laser_jax.training.membership import EarlierSplit
from laser_jax.training.runs import Origin, RunFolder
from laser_jax.training.task import Evaluation, Scores, Trainable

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
    """Train in `workdir`, or carry on there, and return the last step's validation scores.

    `trust_code` is for an `init` that names code of its own. `overwrite` lets a run replace files that are no run's.
    """
    config, run = settings.checked(config), RunFolder(workdir)
    if config.distributed or "JAX_NUM_PROCESSES" in os.environ:
        devices.join_hosts()
    with contextlib.ExitStack() as stack:
        stack.enter_context(storage.explained(workdir))
        # A host that left during start-up would leave the others waiting, so all go on to stop at one step.
        early_signals = stack.enter_context(stopping.deferred_signals()) if jax.process_count() > 1 else []
        if not overwrite:
            run.refuse_foreign_files()
        return _train(config, run, trust_code, early_signals)


def load(
    model: Location,
    *,
    crop: Sequence[int | str] | None = None,
    threshold: float | None = None,
    laser_off: Location | np.ndarray | None = None,
    scale: int | None = None,
    h5_order: str = "matlab",
    trust_code: bool = False,
) -> "Detector | Restorer":
    """A callable from a numpy image to a `Detection` or to an image.

    `model` is a run's folder, a bundled model's name, or an `.npz`, `.mat` or `.caffemodel` file. `crop` and
    `threshold` replace a detector's own, and `scale` a restorer's. `h5_order` says who wrote a `.caffemodel`'s patches.
    `laser_off` is an image, or its file, of a detector's view without the laser.
    A model that names Python code of its own loads only with `trust_code`.
    """
    found = _read_model(model, h5_order)
    has_own_code = imports.is_import_path(found.card.model["name"])
    if has_own_code and not trust_code:
        raise _untrusted(model, found)
    if found.card.task == "detect":
        from laser_jax.detect.predictor import Detector

        if scale is not None:
            raise UserError(f"{model} is a detector, and a scale is for restoration.")
        with saved.described_by(model):
            predictor: Any = Detector(found, crop, threshold, laser_off)
    else:
        from laser_jax.restore.predictor import Restorer

        if crop is not None or threshold is not None or laser_off is not None:
            raise UserError(f"{model} restores images, and a crop, a threshold or laser_off is for a detector.")
        with saved.described_by(model):
            predictor = Restorer(found, scale)
    # Tracing the net takes a moment, and a run of a built-in model has its checksums.
    if has_own_code or Path(model).suffix.lower() == ".npz":
        with saved.described_by(model):
            saved.check_fits(found.variables, jax.eval_shape(predictor.initial_variables), model)
    if has_own_code:
        _warn_of_changed_source(model, found)
    return predictor


def evaluate(
    model: Location, data: Location | None = None, *, split: str = "val", encoding: str | None = None, **options: Any
) -> Evaluation:
    """Score a model on labelled data, or on its run's validation set. `options` are those of `load`.

    Of data that is split, `split` picks "val", "train", "test" or "all". Other data is scored whole.
    """
    predictor: Any = load(model, **options)
    encoding = encoding or predictor.saved.card.encoding
    scoring: Any  # Of frames or of pictures.
    if predictor.saved.card.task == "detect":
        from laser_jax.detect import task

        scoring = task.scoring(predictor, encoding)
    else:
        from laser_jax.restore import task as restoration

        scoring = restoration.RestorationTask.scoring(predictor, encoding, options.get("h5_order", "matlab"))
    with storage.explained(model):
        return evaluating.evaluate(scoring, RunFolder(model), None if data is None else str(data), split)


def _train(config: ConfigDict, run: RunFolder, trust_code: bool, early_signals: Sequence[int]) -> Scores:
    from laser_jax.report import page
    from laser_jax.training import checkpoints, loop, metrics

    devices.host_rows(config.batch_size)
    source_digest = origins.source_digest(config.model.name)
    if checkpoints.steps(run.checkpoints):
        config = run.continuing(config)
        origin = Origin(_init_digest_if_still_there(config), source_digest)
        run.check_same_run(config.to_dict(), {}, origin)  # A changed recipe is refused before the data is read.
        task, start = _task(config, EarlierSplit(run)), None
    else:
        settings.refuse_idle(config, _model_fields(config))
        start = _first_weights(config, trust_code)
        origin = Origin(_init_digest(config, start), source_digest)
        task = _task(config)
    with run.locked() if devices.is_lead() else contextlib.nullcontext():
        evaluation = loop.train(task, config, run, origin, start.variables if start else None, early_signals)
        if devices.is_lead():
            run.write_json("scores.json", evaluation.scores)
            sections = [page.curves(metrics.read(run)), *evaluation.illustrate()]
            run.write("report.html", page.render(f"Run {run.path.name}", evaluation.scores, sections))
    return evaluation.scores


def _task(config: ConfigDict, earlier: EarlierSplit | None = None) -> Trainable:
    from laser_jax.detect.task import DetectionTask
    from laser_jax.restore.task import RestorationTask

    tasks: dict[str, Any] = {"detect": DetectionTask, "restore": RestorationTask}
    return choose(tasks, config.task, "task")(config, earlier)


def _model_fields(config: ConfigDict) -> set[str]:
    """The keys of `config.model` that have an effect."""
    from laser_jax.detect import nets, original
    from laser_jax.restore import models

    if config.task == "restore":
        return modules.fields(modules.find(models.MODELS, config.model.name))
    if config.method == "regression":
        return modules.fields(modules.find(original.MODELS, config.model.name)) | {"size"}
    return modules.fields(modules.find(nets.MODELS, config.model.name))


def _first_weights(config: ConfigDict, trust_code: bool) -> saved.Saved | None:
    if not config.init:
        return None
    if config.init == "auto":
        return _bundled_start(config)
    start = _read_model(config.init, config.data.get("h5_order"))
    name = start.card.model["name"]
    if imports.is_import_path(name) and name != config.model.name and not trust_code:  # The config's own is trusted.
        raise _untrusted(config.init, start)
    return start


def _bundled_start(config: ConfigDict) -> saved.Saved | None:
    path = BUNDLED_MODELS / f"{config.get('target')}.npz"
    start = saved.read_npz(path) if path.is_file() else None
    if start and ConfigDict(start.card.model).to_json() == config.model.to_json():
        say(f"Starting from the bundled model {path.stem}, as init is auto.")
        return start
    say("Starting from random weights: init is auto, but no bundled model has this config's layers.")
    return None


def _init_digest(config: ConfigDict, start: saved.Saved | None) -> str | None:
    """A bundled model goes by its name alone, or an upgrade would stop every run that began from it."""
    if start is None or config.init == "auto" or config.init in _bundled_models():
        return None
    return origins.weights_digest(start.variables)


def _init_digest_if_still_there(config: ConfigDict) -> str | None:
    """A resumed run has no need of `init`, which may be gone."""
    if config.init in ("", "auto"):
        return None
    try:
        return _init_digest(config, _read_model(config.init, config.data.get("h5_order")))
    except UserError:
        return None


def _untrusted(model: Location, found: saved.Saved) -> UserError:
    return UserError(
        f"{model} names the Python code {found.card.model['name']!r}, and loading it would run that code. "
        "If you trust both, add --trust_code (in Python, trust_code=True)."
    )


def _warn_of_changed_source(model: Location, found: saved.Saved) -> None:
    run, name = RunFolder(model), found.card.model["name"]
    with storage.explained(model):
        recorded = run.origin().model_source if run.exists() else None
    if recorded and recorded != origins.source_digest(name):
        say(f"The source of {name} has changed since {model} was trained, so its results may differ from the run's.")


def _bundled_models() -> dict[str, Path]:
    return {file.stem: file for file in sorted(BUNDLED_MODELS.glob("*.npz"))}


def _read_model(model: Location, h5_order: str) -> saved.Saved:
    path, run = Path(model).expanduser(), RunFolder(model)
    bundled = _bundled_models()
    with storage.explained(model):
        if not path.is_file() and run.exists():
            from laser_jax.training import checkpoints

            return checkpoints.read_model(run)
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
