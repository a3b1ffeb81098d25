"""The verb `teach`."""

import dataclasses
from pathlib import Path

from absl import flags

from laser_jax import api
from laser_jax.commands import parsing
from laser_jax.commands.options import CAMERA_SETTINGS
from laser_jax.detect.predictor import Detector
from laser_jax.lines import polylines
from laser_jax.lines.polylines import Polyline
from laser_jax.media import images, outputs
from laser_jax.messages import UserError, say
from laser_jax.monitor import drawing, footage, settings, site, teaching
from laser_jax.monitor.gauge import Gauge, stretches

LEAST_NAMED_GAP_PX = 8  # A joint or a crossing rope leaves less.


def run(values: flags.FlagValues) -> None:
    path = Path(values.output)
    if path.suffix.lower() not in (".yaml", ".yml"):
        raise UserError(f"--output must end in .yaml, and is {path}.")
    picture = path.with_name(f"{path.stem}.jpg")
    camera = settings.Settings(**{name: getattr(values, name) for name in CAMERA_SETTINGS}).camera()
    with outputs.Folder(path.parent, values.overwrite, inputs=[Path(source) for source in values.input]) as folder:
        folder.check([path, site.view_path(path), picture])
        clips = [footage.read_clip(source, camera) for source in values.input]
        laser_off = _read_laser_off(values.laser_off) if values.laser_off else None
        _require_one_size([clip.view for clip in clips] + ([] if laser_off is None else [laser_off]))
        detector = api.load(values.model, **parsing.model_options(values))
        if not isinstance(detector, Detector) or not detector.target.has_length:
            raise UserError(f"{values.model} finds no lines. Teach with a model of stripes or of beams.")
        taught, judge = teaching.teach(clips, detector, laser_off)
        taught = dataclasses.replace(taught, settings={"name": site.name_for(path, taught.view)})
        site.write(taught, path)
        images.write(picture, [drawing.numbered(taught.view, judge.gauges)])
    for beam, gauge in zip(taught.beams, judge.gauges, strict=True):
        _describe(beam, gauge)
    if not judge.tracker.has_landmarks:
        say("The view has no landmarks, so the camera can't be followed, and a knock will look like a shifted beam.")
    if all(len(clip.frames) == 1 for clip in clips):
        say("A still shows no motion. If the surface moves when all is well, as a belt does, teach from a video.")
    say(f"Wrote {path}. Look at {picture}, and delete from the file any beam that is no laser.")


def _read_laser_off(source: str) -> images.Rgb:
    if not Path(source).is_file():
        raise UserError("--laser_off is no file. Check it.")
    return footage.read_clip(source).view


def _require_one_size(views: list[images.Rgb]) -> None:
    if len(sizes := dict.fromkeys(f"{view.shape[1]}×{view.shape[0]}" for view in views)) > 1:
        raise UserError(f"The pictures are {' and '.join(sizes)}. Record them all with the same camera.")


def _describe(beam: site.TaughtBeam, gauge: Gauge) -> None:
    parking = f" It may park {beam.parking_px:g} px off its mark." if beam.parking_px else ""
    say(f"{beam.name}: {gauge.length_px:.0f} px, {_from_to(beam.path)}.{parking}")
    for gap in stretches(gauge.track.stations, ~gauge.judged):
        if (length_px := polylines.length(gap)) >= LEAST_NAMED_GAP_PX:
            say(
                f"  A gap of {length_px:.0f} px {_from_to(gap)} is not watched, and is yellow in the picture. "
                "Was the surface clean? If a lump lay there, teach again."
            )
    if not gauge.is_coloured:
        say("  It shows no colour, so a pale rope on its path would pass for it.")


def _from_to(line: Polyline) -> str:
    (x1, y1), (x2, y2) = line[[0, -1]].round().astype(int)
    return f"from {x1}, {y1} to {x2}, {y2}"
