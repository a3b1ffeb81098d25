"""The verb `scan`."""

import json
import math
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from absl import flags

from laser_jax.commands import parsing, tracers
from laser_jax.detect.data.frames import read_rgb
from laser_jax.detect.predictor import Detector
from laser_jax.measure import caveats, clouds, photos, reports, scanning, tables, tracing
from laser_jax.measure.movement import Movement
from laser_jax.measure.profiles import Figures
from laser_jax.measure.rig import Rig, load_rig
from laser_jax.media import files, inputs, outputs
from laser_jax.media.inputs import Source
from laser_jax.messages import UserError, say
from laser_jax.report.tables import inert

COLUMNS = ("source", "frame", "height_mm", "width_mm", "area_mm2", "coverage")


def run(values: flags.FlagValues) -> None:
    rig, output = load_rig(values.rig), Path(values.output)
    sources = inputs.find(Path(values.input), skip=output)
    if values.empty:  # It may lie among the frames.
        sources = [source for source in sources if source.path.resolve() != Path(values.empty).resolve()]
    movement, depth_mm = _movement(values, rig, sources), _depths(values.depth_mm)
    detector = tracers.load(values)
    empty = _bare_bed(Path(values.empty), rig, detector) if values.empty else None

    cloud, report = output / "cloud.ply", output / "report.html"
    with outputs.Folder(output, values.overwrite, [source.path for source in sources]) as folder:
        folder.claim([cloud, report])
        with folder.table("profiles.csv", COLUMNS) as table, tempfile.TemporaryFile(dir=output) as spool:

            def add_row(frame: tracing.Frame, figures: Figures) -> None:
                cells = ("" if math.isnan(value) else f"{value:.3f}" for value in figures[:4])
                table([inert(frame.name.as_posix()), frame.number, *cells])

            traced = tracing.trace(sources, rig, detector, movement, values.laser, spool)
            if not traced.point_count:
                raise UserError(
                    f"No laser line was found in {values.input}. `predict --model=stripe` shows what is seen."
                )
            if empty is not None and len({frame.laser for frame in traced.frames}) > 1:
                raise UserError("--empty shows one laser, and these frames are of several. Scan each laser by itself.")
            with clouds.writer(cloud) as add_points:
                scan = scanning.measure(traced, rig, movement, empty, depth_mm, add_points, add_row)
        notes = caveats.of(scan, rig, movement, traced.frames)
        facts = {
            "Volume": f"{scan.volume_mm3:,.1f} mm³",
            "Points": f"{scan.points:,}, from {len(scan.figures):,} frames",
        }
        files.write_text(report, reports.of_scan(scan, notes, {"Input": values.input, "Rig": values.rig} | facts))
    for line in (*notes, f"The volume is {facts['Volume']}. The cloud, the profiles and a report are in {output}"):
        say(line)
    print(json.dumps(scan.as_json()))


def _movement(values: flags.FlagValues, rig: Rig, sources: Sequence[Source]) -> Movement:
    given = [name for name in ("travel_mm", "turn_deg", "positions") if values[name].value is not None]
    if not given and len(sources) == 1 and not sources[0].is_video:
        return Movement(rig.on_turntable)
    if len(given) != 1:
        raise UserError("Give one of --travel_mm, --turn_deg and --positions, to say how the work moves.")
    if values.positions:
        movement = tables.positions(Path(values.positions), sources)
    elif math.isfinite(step := getattr(values, given[0])):
        movement = Movement(given == ["turn_deg"], step)
    else:
        raise UserError(f"--{given[0]} must be a number.")
    if movement.is_turn and not rig.on_turntable:
        raise UserError(f"{values.rig} knows no turntable. Calibrate with --turntable.")
    if rig.on_turntable and not movement.is_turn:
        raise UserError(f"{values.rig} is of a turntable. Give --turn_deg, or calibrate without --turntable.")
    return movement


def _depths(text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    near, far = parsing.lengths(text, ":", "--depth_mm", "200:450")
    if near >= far:
        raise UserError(f"--depth_mm is {text!r}. Write NEAR:FAR, such as 200:450.")
    return near, far


def _bare_bed(path: Path, rig: Rig, detector: Detector) -> np.ndarray:
    photos.require_size(pixels := read_rgb(path), rig.frame_size, path, "the rig's frames are")
    if not (stripes := detector(pixels).stripes):
        raise UserError(f"No laser line was found in {path}. Take it with the laser on, and nothing on the bed.")
    return tracing.as_light(stripes, rig)
