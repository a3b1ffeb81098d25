"""The verb `calibrate`."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from absl import flags

from laser_jax.commands import parsing, tracers
from laser_jax.detect.data.frames import read_rgb
from laser_jax.measure import boards, calibration, camera, gauges, photos, poses, reports, rig, tables
from laser_jax.measure.rig import Rig
from laser_jax.media import files, inputs, outputs
from laser_jax.media.inputs import Source
from laser_jax.messages import UserError, choose, progress, say

BOARD_FLAGS, GAUGE_FLAGS = ("board", "square_mm", "pattern", "camera", "turntable"), ("mm_per_px", "distance_mm")
FAINT_THRESHOLD = 0.2  # A board or a bed tests each line, so fainter ones are tried than elsewhere.


class Evidence(NamedTuple):
    """What was found in the photos. Fitting tells each one that it leaves out why."""

    fit: Callable[[], tuple[Rig, dict[str, float]]]
    page: Callable[[dict[str, str]], str]
    parts: Sequence[poses.Pose | poses.Photo | gauges.Gauge]


def run(values: flags.FlagValues) -> None:
    path = Path(values.output)
    if path.suffix.lower() != ".json":
        raise UserError(f"--output must end in .json, and is {path}.")
    if values.heights and not values.mm_per_px:
        raise UserError("--heights needs --mm_per_px, the millimetres on the bed that one pixel covers.")
    if not (values.heights or (values.board and values.square_mm)):
        raise UserError(
            "Give --board and --square_mm, or else --heights and --mm_per_px. --help has an example of each."
        )
    others = BOARD_FLAGS if values.heights else GAUGE_FLAGS
    if stray := [name for name in others if values[name].present]:
        raise UserError(f"--{stray[0]} does nothing {'with' if values.heights else 'without'} --heights. Leave it out.")
    sources = inputs.find(Path(values.input))
    if videos := [source for source in sources if source.is_video]:
        raise UserError(
            f"{videos[0].path} is a video, and calibrate takes a folder of photos. Save a frame of each pose."
        )

    report = path.with_suffix(".html")
    with outputs.Folder(path.parent, values.overwrite, [source.path for source in sources]) as folder:
        folder.check([path, report])
        fit, page, parts = (_from_gauges if values.heights else _from_boards)(values, sources)
        try:
            found, figures = fit()
        except UserError as refusal:
            files.write_text(report, page({"Refused": str(refusal)}))
            raise UserError(f"{refusal} {report} shows what was found in each photo.") from None
        finally:
            for part in parts:
                if part.why_left_out:
                    say(f"Left out {part.source.name}, as {part.why_left_out}.")
        facts = _facts(found, figures)
        files.write_text(report, page(facts))
        rig.write(found, path)
    for name, text in facts.items():
        say(f"{name}: {text}")
    say(f"Wrote {path}. {report} shows what was used of each photo.")
    print(json.dumps(found.errors | {"depth_mm": found.depth_mm} | figures))


def _from_boards(values: flags.FlagValues, sources: list[Source]) -> Evidence:
    choose(boards.FINDERS, values.pattern, "--pattern")
    counts = parsing.size(values.board, boards.LEAST_SIDE, boards.MOST_SIDE, "--board", "ACROSSxDOWN, such as 11x8")
    pitch_mm = parsing.lengths(values.square_mm, "x×", "--square_mm", "20 or 21.2x21.1")
    if not all(pitch_mm):
        raise UserError("--square_mm must be above 0.")
    board = boards.Board(values.pattern, counts, pitch_mm)
    size = read_rgb(sources[0].path).shape[1::-1]
    known = camera.read(Path(values.camera), size) if values.camera else None
    found = poses.read(sources, size, board, tracers.load(values, FAINT_THRESHOLD))
    return Evidence(
        lambda: calibration.calibrate(board, found, size, known, values.turntable),
        lambda facts: reports.of_poses(found, facts),
        [*found, *(photo for pose in found for photo in pose.lasers.values())],
    )


def _from_gauges(values: flags.FlagValues, sources: list[Source]) -> Evidence:
    heights = tables.heights(Path(values.heights), sources)
    if not heights:
        raise UserError(f"{values.heights} has no rows. Give each frame's file and the height of its block.")
    if values.distance_mm and values.distance_mm <= max(heights.values()):
        raise UserError("--distance_mm is the camera's height above the bed, and must be more than any block's.")
    detector, first, found = tracers.load(values, FAINT_THRESHOLD), next(iter(heights)), []
    size = read_rgb(first.path).shape[1::-1]
    for source, height_mm in progress(heights.items(), "Tracing"):
        photos.require_size(pixels := read_rgb(source.path), size, source.path, f"{first.name} is")
        found.append(gauges.Gauge(source, height_mm, detector(pixels).stripes))
    view = {"view_mm": round(size[0] * values.mm_per_px, 1)}
    return Evidence(
        lambda: (gauges.calibrate(found, size, values.mm_per_px, values.distance_mm), view),
        lambda facts: reports.of_gauges(found, facts),
        found,
    )


def _facts(found: Rig, figures: dict[str, float]) -> dict[str, str]:
    errors, (near, far) = found.errors, found.depth_mm
    facts = {
        "Accuracy": f"{errors['held_out_mm']:.3g} mm RMS, on each board or block as the others measure it",
        "Resolution": f"{errors['mm_per_px']:.3g} mm for each pixel that the line moves",
        "Depths covered": f"{near:g} to {far:g} mm from the camera",
        "Reprojection": f"{errors['reprojection_px']:.2f} px RMS",
    }
    if doubt := errors.get("focal_doubt"):
        facts["Scale"] = f"All depths may also be off together by about {doubt:.1%}, or {doubt * far:.1f} mm"
    if "view_mm" in figures:
        facts["View"] = (
            f"{figures['view_mm']:g} mm across the frame, on the bed. Check this, as every width rests on it"
        )
    if "turn_deg" in figures:
        way = "anticlockwise" if figures["turn_deg"] > 0 else "clockwise, so --turn_deg is negative for that way"
        facts["Turn"] = f"From the first board to the last, {abs(figures['turn_deg']):g}° {way}"
    return facts
