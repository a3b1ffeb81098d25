"""The verb `export`."""

from pathlib import Path

from absl import flags

from laser_jax import api, loading
from laser_jax.commands import parsing
from laser_jax.export import portable
from laser_jax.media import outputs
from laser_jax.messages import UserError, say
from laser_jax.models import saved


def run(values: flags.FlagValues) -> None:
    path = Path(values.output)
    if values.ensemble:
        raise UserError("An export holds one pass of the model, and no ensemble. Leave --ensemble out.")
    if path.resolve() == Path(values.model).resolve():
        raise UserError(f"{path} is the model itself. Choose another --output.")
    with outputs.single_file(path, values.overwrite):
        _write(path, values)
    say(f"Wrote {path}")


def _write(path: Path, values: flags.FlagValues) -> None:
    model, ending = api.load(values.model, **parsing.model_options(values)), path.suffix.lower()
    task = loading.task_of(model)
    if ending == ".npz":
        saved.write_npz(model.saved, path)
    elif ending in task.file_writers:
        task.file_writers[ending](model, path)
    elif ending in portable.FORMATS:
        if not values.size:
            raise UserError(f"A {ending} file takes frames of one size. State it: --size=1920x1080.")
        width, height = parsing.size(values.size, least=8, most=8192)
        say(portable.export(task.exportable(model, (height, width, 1 if values.grey else 3)), path))
    else:
        endings = ", ".join([*portable.FORMATS, *task.file_writers])
        raise UserError(f"For the task {model.saved.card.task}, --output must end in {endings} or .npz, and is {path}.")
