"""Finding a task by its name, and a model in a run, a file or the package."""

import importlib
import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import jax

from laser_jax.messages import UserError, say
from laser_jax.models import imports, saved
from laser_jax.models.saved import Saved
from laser_jax.runs import best, origins, storage
from laser_jax.runs.folder import RunFolder
from laser_jax.tasks import Predictor, Task

Location = str | os.PathLike[str]
# Each task's module and class. A module loads only when its task is used, to keep commands quick.
BUILT_IN_TASKS = {
    "detect": ("laser_jax.detect.task", "DetectionTask"),
    "restore": ("laser_jax.restore.task", "RestorationTask"),
}


def find_task(name: str) -> type[Task]:
    if imports.is_import_path(name):
        return imports.require_subclass(imports.resolve(name, "task"), Task, f"The task {name}")
    module, attribute = imports.find(BUILT_IN_TASKS, name, "task")
    return getattr(importlib.import_module(module), attribute)


def task_of(model: Predictor) -> type[Task]:
    return find_task(model.saved.card.task)


def load(model: Location, step: int | str | None, h5_order: str, trust_code: bool, options: Mapping[str, Any]) -> Any:
    found = read(model, h5_order, step)
    if not trust_code:
        refuse_own_code(model, found)
    task = find_task(found.card.task)
    given = given_options(options, task.load_options, f"{model} is a model for the task {found.card.task}, which")
    with saved.described_by(model):
        predictor = task.load(found, **given)
        # Tracing the net takes a moment, and a run of a built-in model has its checksums.
        if found.card.import_paths() or Path(model).suffix.lower() == ".npz":
            saved.check_fits(found.variables, jax.eval_shape(predictor.initial_variables), model)
    if found.card.import_paths():
        _warn_of_changed_source(model, found)
    return predictor


def given_options(options: Mapping[str, Any], known: Collection[str], subject: str) -> dict[str, Any]:
    """The options that are not None. One that is not among the known is refused."""
    given = {name: value for name, value in options.items() if value is not None}
    if unused := sorted(given.keys() - known):
        raise UserError(f"{subject} has no use for {' or '.join(unused)}. Leave it out.")
    return given


def read(model: Location, h5_order: str = "matlab", step: int | str | None = None) -> Saved:
    """The card and the weights. No code that they name is run."""
    path, run = Path(model).expanduser(), RunFolder(model)
    with storage.explained(model):
        if not path.is_file() and run.exists():
            return _read_run(run, step)
    if step is not None:
        raise UserError(f"A step chooses among a run's checkpoints, and {model} is no run's folder.")
    bundled, ending = saved.bundled(), path.suffix.lower()
    if str(model) in bundled:
        return saved.read_npz(bundled[str(model)])
    if path.is_file() and ending == ".npz":
        return saved.read_npz(path)
    for task in map(find_task, BUILT_IN_TASKS):
        if path.is_file() and ending in task.file_readers:
            return task.file_readers[ending](path, **task.h5_options(h5_order))
    raise UserError(
        f"{model} is not a model. Give a run's folder (it holds run.json), an .npz, .safetensors, .mat or .caffemodel "
        f"file, or one of: {', '.join(bundled)}."
    )


def refuse_own_code(model: Location, found: Saved, trusted: Collection[str] = ()) -> None:
    if paths := [path for path in found.card.import_paths() if path not in trusted]:
        raise UserError(
            f"{model} names the Python code {' and '.join(map(repr, paths))}, and loading it would run that code. "
            "If you trust both, add --trust_code (in Python, trust_code=True)."
        )


def _read_run(run: RunFolder, step: int | str | None) -> Saved:
    if step == "best":
        return best.read_model(run)
    if step is not None and not str(step).isdecimal():
        raise UserError(f"The step is {step!r}. Give the number of a checkpoint, or best.")
    from laser_jax.runs import checkpoints  # Orbax is slow to import, and a bundled model does without it.

    return checkpoints.read_model(run, None if step is None else int(step))


def _warn_of_changed_source(model: Location, found: Saved) -> None:
    run = RunFolder(model)
    with storage.explained(model):
        if not (run.exists() and (recorded := run.origin().model_source)):
            return
        paths = [path for path in origins.model_code(run.config()) if path in found.card.import_paths()]
    if recorded != origins.source_digest(*paths):
        names = " or ".join(paths)
        say(f"The source of {names} has changed since {model} was trained, so its results may differ from the run's.")
