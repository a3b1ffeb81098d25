"""Run a model on an image, a folder or a video.

A detector writes predictions.csv and overlays. A restorer writes an image for each image.

Example: laser-jax predict --model=beam --input=clip.mp4 --output=out
"""

from collections.abc import Sequence
from pathlib import Path

from absl import flags

from laser_jax import api
from laser_jax.commands import parsing
from laser_jax.detect import outputs as detections
from laser_jax.detect.predictor import Detector
from laser_jax.media import inputs, outputs
from laser_jax.media.images import Rgb
from laser_jax.messages import UserError, say
from laser_jax.restore import outputs as restorations


def run(arguments: Sequence[str]) -> None:
    values = flags.FlagValues()
    parsing.define_model_flags(values)
    flags.DEFINE_string("input", None, "An image, a video, or a folder of them.", flag_values=values)
    flags.DEFINE_string("output", None, "The folder to write to.", flag_values=values)
    flags.DEFINE_bool("overlays", True, "Draw detections on the frames. --nooverlays is quicker.", flag_values=values)
    about = "An image of the same view without the laser. What shows there too is no laser."
    flags.DEFINE_string("laser_off", None, about, flag_values=values)
    about = "Save this many frames of each video in OUTPUT/to_label, with guesses to correct in LabelMe."
    flags.DEFINE_integer("to_label", 0, about, lower_bound=0, flag_values=values)
    parsing.define_overwrite_flag(values)
    parsing.parse(values, arguments, __doc__, required=["model", "input", "output"])

    output = Path(values.output)
    sources = inputs.find(Path(values.input), skip=output)
    model = api.load(values.model, laser_off=values.laser_off, **parsing.model_options(values))
    if values.to_label and not (isinstance(model, Detector) and any(source.is_video for source in sources)):
        raise UserError("--to_label needs a detector and a video.")
    with outputs.Folder(output, values.overwrite, [source.path for source in sources]) as folder:
        if isinstance(model, Detector):
            writer = detections.Writer(model, folder, values.overlays, values.to_label)
            faults = writer.write_all(sources)
            if not writer.found_any:
                _suggest_another_model(model, writer.sample, values.laser_off)
        else:
            faults = restorations.write_all(model, sources, folder)
    say(f"Done {len(sources) - len(faults)} of {len(sources)} files, in {output}")
    if faults:
        raise UserError("\nError: ".join(faults))


def _suggest_another_model(detector: Detector, frames: Sequence[Rgb], laser_off: str | None) -> None:
    if name := detector.target.alternative:
        other = api.load(name, crop=detector.crop, laser_off=laser_off)
        assert isinstance(other, Detector)
        if any(other(frame).present for frame in frames):
            say(f"No {detector.target.name} was found, but a laser line is there. Try --model={name}.")
