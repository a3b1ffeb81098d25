"""Write a model as one file, in the format of the file's ending.

.onnx, .tflite   all of prediction, for 8-bit frames of one size. They need the extras of the same names.
.mat             the three layers of an SRCNN, for MATLAB or Octave.
.npz             the weights alone, which --model takes.

Example: laser-jax export --model=runs/detect --output=beam.onnx --size=1920x1080
"""

from collections.abc import Sequence
from pathlib import Path

from absl import flags

from laser_jax import api, portable
from laser_jax.commands import parsing
from laser_jax.media import outputs
from laser_jax.messages import UserError, say
from laser_jax.models import saved
from laser_jax.restore import filters
from laser_jax.restore.predictor import Restorer


def run(arguments: Sequence[str]) -> None:
    values = flags.FlagValues()
    parsing.define_model_flags(values)
    flags.DEFINE_string("output", None, "The file to write.", flag_values=values)
    flags.DEFINE_string("size", None, "WIDTHxHEIGHT of the frames, for .onnx and .tflite.", flag_values=values)
    flags.DEFINE_bool("grey", False, "Take one channel in place of RGB, for .onnx and .tflite.", flag_values=values)
    parsing.define_overwrite_flag(values)
    parsing.parse(values, arguments, __doc__, required=["model", "output"])

    path = Path(values.output)
    if path.resolve() == Path(values.model).resolve():
        raise UserError(f"{path} is the model itself. Choose another --output.")
    with outputs.single_file(path, values.overwrite):
        _write(path, values)
    say(f"Wrote {path}")


def _write(path: Path, values: flags.FlagValues) -> None:
    model, ending = api.load(values.model, **parsing.model_options(values)), path.suffix.lower()
    if ending == ".npz":
        saved.write_npz(model.saved, path)
    elif ending == ".mat":
        if not isinstance(model, Restorer):
            raise UserError(
                "x.mat holds three plain convolutions, and this is a detector. Export it to .onnx or .tflite."
            )
        filters.write_mat(model, path)
    elif ending in portable.FORMATS:
        if not values.size:
            raise UserError(f"A {ending} file takes frames of one size. State it: --size=1920x1080.")
        width, height = parsing.size(values.size, least=8, most=8192)
        say(portable.export(model, (height, width, 1 if values.grey else 3), path))
    else:
        raise UserError(f"--output must end in .onnx, .tflite, .mat or .npz, and is {path}.")
