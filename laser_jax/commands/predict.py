"""Run a model on an image, a folder or a video.

A detector writes predictions.csv and overlays. A restorer writes an image for each image.

Example: laser-jax predict --model=beam --input=clip.mp4 --output=out
"""

from collections.abc import Sequence
from pathlib import Path

from absl import flags

from laser_jax import api, loading
from laser_jax.commands import parsing
from laser_jax.media import inputs, outputs
from laser_jax.messages import UserError, say

TASK_FLAGS = ("overlays", "maps", "to_label")  # These go to the task, if they are given.


def run(arguments: Sequence[str]) -> None:
    values = flags.FlagValues()
    parsing.define_model_flags(values)
    flags.DEFINE_string("input", None, "An image, a video, or a folder of them.", flag_values=values)
    flags.DEFINE_string("output", None, "The folder to write to.", flag_values=values)
    flags.DEFINE_bool("overlays", True, "Draw detections on the frames. --nooverlays is quicker.", flag_values=values)
    flags.DEFINE_bool("maps", False, "Draw a detector's heat maps beside each overlay.", flag_values=values)
    about = "An image of the same view without the laser. What shows there too is no laser."
    flags.DEFINE_string("laser_off", None, about, flag_values=values)
    about = "Save this many frames of each video in OUTPUT/to_label, with guesses to correct in LabelMe."
    flags.DEFINE_integer("to_label", 0, about, lower_bound=0, flag_values=values)
    parsing.define_overwrite_flag(values)
    parsing.parse(values, arguments, __doc__, required=["model", "input", "output"])

    output = Path(values.output)
    sources = inputs.find(Path(values.input), skip=output)
    model = api.load(values.model, laser_off=values.laser_off, **parsing.model_options(values))
    options = {name: values[name].value for name in TASK_FLAGS if values[name].value != values[name].default}
    subject = f"{values.model} is a model for the task {model.saved.card.task}, which"
    predict = loading.with_options(loading.task_of(model).predict, options, subject)
    with outputs.Folder(output, values.overwrite, [source.path for source in sources]) as folder:
        faults = predict(model, sources, folder)
    say(f"Done {len(sources) - len(faults)} of {len(sources)} files, in {output}")
    if faults:
        raise UserError("\nError: ".join(faults))
