"""Write a model as one file, in the format of the file's ending.

.onnx, .tflite   all of prediction, for 8-bit frames of one size. They need the extras of the same names.
.mat             the three layers of an SRCNN, for MATLAB or Octave.
.npz             the weights alone, which --model takes.

Example: laser-jax export --model=runs/detect --output=beam.onnx --size=1920x1080
"""

from collections.abc import Sequence
from pathlib import Path

from absl import flags

from laser_jax import api, loading, portable
from laser_jax.commands import parsing
from laser_jax.media import outputs
from laser_jax.messages import UserError, say
from laser_jax.models import saved


def run(arguments: Sequence[str]) -> None:
    values = flags.FlagValues()
    parsing.define_model_flags(values)
    flags.DEFINE_string("output", None, "The file to write.", flag_values=values)
    flags.DEFINE_string("size", None, "WIDTHxHEIGHT of the frames, for .onnx and .tflite.", flag_values=values)
    flags.DEFINE_bool("grey", False, "Take one channel in place of RGB, for .onnx and .tflite.", flag_values=values)
    parsing.define_overwrite_flag(values)
    parsing.parse(values, arguments, __doc__, required=["model", "output"])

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
