"""What the verbs and Python programs call."""

import contextlib
import os
import runpy
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from laser_jax import defaults, loading
from laser_jax.loading import Location
from laser_jax.messages import UserError, say
from laser_jax.models import saved
from laser_jax.runs import origins, storage
from laser_jax.runs.folder import Origin, RunFolder, flatten
from laser_jax.tasks import Task
from laser_jax.training import bootstrap, devices, evaluating, feed, settings, stopping
from laser_jax.training.membership import EarlierSplit
from laser_jax.training.parts import Parts
from laser_jax.training.task import Evaluation, Scores

ImageFunction = Callable[[np.ndarray], Any]


def get_config(name: str) -> ConfigDict:
    """A config to change and pass to `train`: a bundled one's name, a file, or `caffe:PATH_TO_SOLVER`."""
    path, arguments = defaults.find_config(name)
    config = runpy.run_path(str(path))["get_config"](*arguments).lock()
    if config.get("name") == "":
        config.name = ":".join([path.stem, *arguments])
    settings.note_as_loaded(config)
    for group in defaults.OPEN:
        with contextlib.suppress(KeyError):  # Training names the keys that a config lacks.
            config[group.removesuffix(".")].unlock()
    return config


def build(config: ConfigDict, *, trust_code: bool = False) -> Parts:
    """What `train` trains with, for a loop of your own: `model`, `dataset`, `optimizer`, `init` and `loss`."""
    given, config = config, settings.checked(config)
    kind = loading.find_task(config.task)
    settings.refuse_idle(given, kind.model_fields(config))
    start = _first_weights(config, trust_code)
    return Parts(kind(config, None), config, start.variables if start else None)


def train(
    config: ConfigDict, workdir: Location, *, dataset: Any = None, trust_code: bool = False, overwrite: bool = False
) -> Scores:
    """Train in `workdir`, or carry on there, and return the last step's validation scores.

    Args:
        config: From `get_config`.
        workdir: The run's folder.
        dataset: A `tf.data.Dataset` of batches to train on, in place of the config's own.
        trust_code: Lets `init` name code of its own.
        overwrite: Lets a run replace files that are no run's.
    """
    given, config, run = config, settings.checked(config), RunFolder(workdir)
    if config.distributed or "JAX_NUM_PROCESSES" in os.environ:
        devices.join_hosts()
    with contextlib.ExitStack() as stack:
        stack.enter_context(storage.explained(workdir))
        # A host that left during start-up would leave the others waiting, so all go on to stop at one step.
        early_signals = stack.enter_context(stopping.deferred_signals()) if jax.process_count() > 1 else []
        if not overwrite:
            run.refuse_foreign_files()
        return _train(given, config, run, dataset, trust_code, early_signals)


def load(
    model: Location,
    *,
    step: int | str | None = None,
    h5_order: str = "matlab",
    trust_code: bool = False,
    **options: Any,
) -> Any:
    """A callable from a numpy image to its task's result: a `Detector` gives a `Detection`, and a `Restorer` an image.

    Args:
        model: A run's folder, a bundled model's name, or an `.npz`, `.safetensors`, `.mat` or `.caffemodel` file.
        step: Which of a run's checkpoints: a number, or "best". The default is the last.
        h5_order: Who wrote a `.caffemodel`'s patches.
        trust_code: A model that names Python code of its own loads only with this.
        **options: Those of the task. A detector takes `crop`, `threshold` and `laser_off`, which is an image of its
            view without the laser, or that image's file. A restorer takes `scale` and `ensemble`.
    """
    return loading.load(model, step, h5_order, trust_code, options)


def evaluate(
    model: Location | ImageFunction,
    data: Location | None = None,
    *,
    split: str = "val",
    encoding: str | None = None,
    config: ConfigDict | str | None = None,
    **options: Any,
) -> Evaluation:
    """Score a model on labelled data, or on its run's validation set.

    Args:
        model: What `load` takes, what it gives, or any function of an image.
        data: The labelled data. Only a run can do without.
        split: Of data that is split, "val", "train", "test" or "all". Other data is scored whole.
        encoding: Of the label files. The default is the model's own.
        config: What a plain function is meant to do, as a config or its name. The default is "restore".
        **options: Those of `load`.
    """
    return evaluate_sets(model, [data], split=split, encoding=encoding, config=config, **options)[0]


def evaluate_sets(
    model: Location | ImageFunction,
    sets: Sequence[Location | None],
    *,
    split: str = "val",
    encoding: str | None = None,
    config: ConfigDict | str | None = None,
    **options: Any,
) -> list[Evaluation]:
    """`evaluate` for several sets of data, with the model loaded once."""
    run = None if callable(model) else RunFolder(model)
    scoring = _scoring(model, encoding, config, options)
    with storage.explained(run.name) if run else contextlib.nullcontext():
        found = [evaluating.evaluate(scoring, run, None if data is None else str(data), split) for data in sets]
    return [bootstrap.with_intervals(evaluation) for evaluation in found]


def _scoring(
    model: Any, encoding: str | None, config: ConfigDict | str | None, options: dict[str, Any]
) -> evaluating.Scoring[Any]:
    if callable(model) and not hasattr(model, "saved"):
        purpose = config if isinstance(config, ConfigDict) else get_config(config or "restore")
        purpose = settings.checked(purpose)
        purpose.data.encoding = encoding or purpose.data.encoding
        task = loading.find_task(purpose.task)
        given = loading.given_options(options, task.scoring_of_options, f"A function for the task {purpose.task}")
        return task.scoring_of(model, purpose, **given)
    if config is not None:
        raise UserError("A model has its own settings, so `config` is only for a plain function.")
    if callable(model) and options:
        raise UserError(f"This model is loaded already. Give {' and '.join(options)} to laser_jax.load.")
    predictor: Any = model if callable(model) else load(model, **options)
    task = loading.task_of(predictor)
    h5_options = task.h5_options(options.get("h5_order", "matlab"))
    return task.scoring(predictor, encoding or predictor.saved.card.encoding, **h5_options)


def _train(
    given: ConfigDict, config: ConfigDict, run: RunFolder, dataset: Any, trust_code: bool, early_signals: Sequence[int]
) -> Scores:
    from laser_jax.report import page
    from laser_jax.runs import checkpoints, metrics
    from laser_jax.training import loop

    devices.host_rows(config.batch_size)
    kind = loading.find_task(config.task)
    sources = origins.source_digest(*origins.model_code(config)), origins.source_digest(*origins.recipe_code(config))
    if checkpoints.steps(run.checkpoints):
        config, earlier, start = run.continuing(config), EarlierSplit(run), None
        stored = run.config()
        alike = (config, stored) if stored.model.name == config.model.name else ()
        unread = [key for each in alike for key in settings.unread_model_keys(each, kind.model_fields(config))]
        origin = Origin(_init_digest_if_still_there(config), *sources, None, unread, own_dataset=dataset is not None)
        run.check_same_run(config.to_dict(), {}, origin)  # A changed recipe is refused before the data is read.
    else:
        settings.refuse_idle(given, kind.model_fields(config))
        earlier, start = None, _first_weights(config, trust_code)
        started_from = "random weights" if start is None else _bundled_name(config) or Path(config.init).name
        unread = settings.unread_keys(config, kind.model_fields(config))
        origin = Origin(_init_digest(config, start), *sources, started_from, unread, own_dataset=dataset is not None)
    if dataset is None:
        task = kind(config, earlier)
    else:
        task = kind.for_own_batches(config, earlier, feed.first_batch(dataset, config.batch_size))
    with run.locked() if devices.is_lead() else contextlib.nullcontext():
        parts = Parts(task, config, start.variables if start else None)
        evaluation = loop.train(parts, run, origin, dataset, early_signals)
        evaluation = bootstrap.with_intervals(evaluation)
        if devices.is_lead():
            run.write_json("scores.json", evaluation.scores)
            facts = _facts(task, config, run.origin())
            sections = [
                page.curves(metrics.read(run)),
                *evaluation.illustrate(),
                page.config(flatten(config.to_dict())),
            ]
            run.write("report.html", page.render(f"Run {run.path.name}", evaluation.scores, sections, facts))
    return evaluation.scores


def _facts(task: Task, config: ConfigDict, origin: Origin) -> dict[str, str]:
    data = " and ".join(defaults.training_sources(config)) or "the built-in set"
    return {
        "Config": config.name or "one made in Python",
        "Model": f"{config.model.name} for the task {config.task}, {config.num_steps} steps from seed {config.seed}",
        "Started from": origin.started_from or "not recorded",
        "Trained on": "your own dataset" if origin.own_dataset else f"{len(task.membership.train)} items of {data}",
        "Scored on": f"{len(task.membership.val)} items of {config.data.eval_path or data}",
    }


def _first_weights(config: ConfigDict, trust_code: bool) -> saved.Saved | None:
    if not config.init:
        return None
    if config.init == "auto":
        return _bundled_start(config)
    start = loading.read(config.init, config.data.get("h5_order"))
    if not trust_code:
        loading.refuse_own_code(config.init, start, trusted=origins.model_code(config))
    return start


def _bundled_name(config: ConfigDict) -> str | None:
    name = loading.find_task(config.task).bundled_model(config) if config.init == "auto" else config.init
    return f"the bundled {name}" if name in saved.bundled() else None


def _bundled_start(config: ConfigDict) -> saved.Saved | None:
    name = loading.find_task(config.task).bundled_model(config)
    if start := saved.bundled_with_layers(name, config.model):
        say(f"Starting from the bundled model {name}, as init is auto.")
        return start
    say("Starting from random weights: init is auto, but no bundled model has this config's layers.")
    return None


def _init_digest(config: ConfigDict, start: saved.Saved | None) -> str | None:
    """A bundled model goes by its name alone, or an upgrade would stop every run that began from it."""
    if start is None or config.init == "auto" or config.init in saved.bundled():
        return None
    return origins.weights_digest(start.variables)


def _init_digest_if_still_there(config: ConfigDict) -> str | None:
    """A resumed run has no need of `init`, which may be gone."""
    if config.init in ("", "auto"):
        return None
    try:
        return _init_digest(config, loading.read(config.init, config.data.get("h5_order")))
    except UserError:
        return None
