"""The verb `predict`."""

from pathlib import Path

from absl import flags

from laser_jax import api, loading
from laser_jax.commands import parsing
from laser_jax.media import inputs, outputs
from laser_jax.messages import UserError, say

TASK_FLAGS = ("overlays", "maps", "to_label")  # These go to the task, if they are given.


def run(values: flags.FlagValues) -> None:
    output = Path(values.output)
    sources = inputs.find(Path(values.input), skip=output)
    has_off_frames = bool(values.laser_off) and Path(values.laser_off).is_dir()
    model = api.load(
        values.model, laser_off=None if has_off_frames else values.laser_off, **parsing.model_options(values)
    )
    options = {name: values[name].value for name in TASK_FLAGS if values[name].value != values[name].default}
    if has_off_frames:
        options["laser_off"] = Path(values.laser_off)
    subject = f"{values.model} is a model for the task {model.saved.card.task}, which"
    task = loading.task_of(model)
    options = loading.given_options(options, task.predict_options, subject)
    with outputs.Folder(output, values.overwrite, [source.path for source in sources]) as folder:
        faults = task.predict(model, sources, folder, **options)
    say(f"Done {len(sources) - len(faults)} of {len(sources)} files, in {output}")
    if faults:
        raise UserError("\nError: ".join(faults))
