"""The verb `teach`."""

import dataclasses
from pathlib import Path

from absl import flags

from laser_jax import api
from laser_jax.commands import parsing
from laser_jax.commands.options import SOURCE_SETTINGS
from laser_jax.detect.predictor import Detector
from laser_jax.media import images, outputs
from laser_jax.messages import UserError, say
from laser_jax.monitor import drawing, settings, site, teaching
from laser_jax.monitor.judges import SiteJudge


def run(values: flags.FlagValues) -> None:
    path = Path(values.output)
    if path.suffix.lower() not in (".yaml", ".yml"):
        raise UserError(f"--output must end in .yaml, and is {path}.")
    picture = path.with_name(f"{path.stem}.jpg")
    camera = settings.Settings(**{name: getattr(values, name) for name in SOURCE_SETTINGS}).camera()
    with outputs.Folder(path.parent, values.overwrite, inputs=[Path(values.input)]) as folder:
        folder.check([path, site.view_path(path), picture])
        clip = teaching.read_clip(values.input, camera)
        laser_off = _read_laser_off(values.laser_off, clip) if values.laser_off else None
        detector = api.load(values.model, laser_off=laser_off, **parsing.model_options(values))
        if not isinstance(detector, Detector) or not detector.target.has_length:
            raise UserError(f"{values.model} finds no lines. Teach with a model of stripes or of beams.")
        taught = teaching.teach(clip, detector, laser_off)
        taught = dataclasses.replace(taught, settings={"name": site.name_for(path, taught.view)})
        site.write(taught, path)
        images.write(picture, [drawing.numbered(taught)])
    _describe(taught)
    say(f"Wrote {path}. Look at {picture}, and delete from the file any beam that is no laser.")


def _read_laser_off(source: str, clip: teaching.Clip) -> images.Rgb:
    if not Path(source).is_file():
        raise UserError("--laser_off is no file. Check it.")
    view = teaching.read_clip(source).view
    if view.shape != clip.view.shape:
        raise UserError(
            f"--laser_off is {view.shape[1]}×{view.shape[0]}, and --input is "
            f"{clip.view.shape[1]}×{clip.view.shape[0]}. Record both with the same camera."
        )
    return view


def _describe(taught: site.Site) -> None:
    judge = SiteJudge(taught)
    for beam, gauge in zip(taught.beams, judge.gauges, strict=True):
        (x1, y1), (x2, y2) = beam.path[[0, -1]].round().astype(int)
        say(f"{beam.name}: {gauge.length_px:.0f} px, from {x1}, {y1} to {x2}, {y2}.")
        if not gauge.is_coloured:
            say(
                "  It shows no colour. It may be no laser, and if it is one, a pale rope on its path would pass for it."
            )
    if not judge.tracker.has_landmarks:
        say("The view has no landmarks, so the camera's drift can't be followed, and a knock will look like no beam.")
