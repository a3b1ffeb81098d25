"""Calibrations and scans of six real rigs against their truth, beside Steger's method.

    python benchmarks/rigs.py "$LASER_JAX_DATA/rigs"

Steger's method gets every advantage: it only places the lines that the model has found, goes through the same
calibration, and is given the channel and the scale that score best on each rig.
"""

import argparse
import contextlib
import copy
import csv
import dataclasses
import io
import itertools
import json
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import steger
from scipy.spatial import KDTree

import laser_jax
from laser_jax import main as command_line
from laser_jax.commands.calibrate import FAINT_THRESHOLD
from laser_jax.detect.data.frames import read_rgb
from laser_jax.detect.detection import Stripe
from laser_jax.lines.fitting import rms, through
from laser_jax.measure import boards, calibration, poses, sections, tracing
from laser_jax.measure.camera import Camera
from laser_jax.measure.rig import Rig
from laser_jax.media import inputs

SETTINGS = list(itertools.product(("grey", "redness", "greenness"), (1.5, 3, 5)))
GUIDED_PX = 5
Placing = Callable[[list[Stripe], Path], list[Stripe]]


def by_steger(channel: str, sigma: float) -> Placing:
    def placed(stripes: list[Stripe], path: Path) -> list[Stripe]:
        ridges = KDTree(steger.ridge_points(steger.channel(read_rgb(path), channel), sigma, least=2)[1])
        found = []
        for stripe in stripes:
            distances, nearest = ridges.query(stripe.points, distance_upper_bound=GUIDED_PX)
            if (is_near := np.isfinite(distances)).sum() > 1:
                others = (values[is_near] for values in dataclasses.astuple(stripe)[1:])
                found.append(Stripe(ridges.data[nearest[is_near]], *others))
        return found

    return placed


def wobble_px(lines: list[np.ndarray], camera: Camera) -> float:
    """How far lines are from straight, once the lens's distortion is taken out."""
    straightened = [camera.straightened(line) for line in lines if len(line)]
    return rms([rms(through(line).across(line)) for line in straightened] or [np.inf])


def board_rig(folder: Path) -> None:
    truth = json.loads((folder / "truth.json").read_text())
    stated, sources = truth["board"], inputs.find(folder / "boards")
    pattern = "circles" if "circle" in stated["type"] else "chess"
    board = boards.Board(pattern, tuple(stated["inner_corners"]), (stated["square_mm"],) * 2)
    size, known = read_rgb(sources[0].path).shape[1::-1], None
    if folder.name in ("green", "needles"):
        (fx, fy, cx, cy), distortion = truth["truth"]["authors_camera"].values()
        known = Camera(np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]]), np.array(distortion))
    found = poses.read(sources, size, board, laser_jax.load("stripe", threshold=FAINT_THRESHOLD))

    def figures(place: Placing | None) -> dict[str, float]:
        own = copy.deepcopy(found)
        for photo in (photo for pose in own for photo in pose.lasers.values()) if place else ():
            photo.stripes = place(photo.stripes, photo.source.path)
            photo.by_colour = photo.points
        rig, more = calibration.calibrate(board, own, size, known, on_turntable=folder.name == "fabscan")
        lit = [(pose, photo) for pose in own for photo in pose.lasers.values() if len(photo.used)]
        traced = [pose.light_on_board(photo.points, board, rig.camera) for pose, photo in lit]
        errors = {"held_out_mm": rig.errors["held_out_mm"], "wobble_px": wobble_px(traced, rig.camera)}
        return errors | more | against_truth(folder, truth, rig, place)

    theirs = []
    for setting in SETTINGS:
        with contextlib.suppress(laser_jax.UserError):
            theirs.append(figures(by_steger(*setting)))
    for name, value in figures(None).items():
        best = min(each[name] for each in theirs) if name.endswith(("_mm", "_px")) else None
        print(f"| `{folder.name}` | {name} | {value:.3f} | {'' if best is None else f'{best:.3f}'} |", flush=True)


def against_truth(folder: Path, truth: dict, rig: Rig, place: Placing | None) -> dict[str, float]:
    if folder.name == "needles":
        tips = next(value for key, value in truth["measured"].items() if key.startswith("needle_tips"))
        spacings = {name: np.linalg.norm(np.diff(rig.to_mm(points), axis=0), axis=1) for name, points in tips.items()}
        misses = [spacing - truth["truth"]["needle_spacing_mm"][name] for name, spacing in spacings.items()]
        return {"spacing_mm": rms(np.concatenate(misses))}
    if folder.name != "blaser":
        return {}
    detector, misses = laser_jax.load("stripe"), []
    for name, plane in truth["truth"]["object_planes"].items():
        stripes = detector(read_rgb(folder / "objects" / name)).stripes
        light = tracing.as_light(place(stripes, folder / "objects" / name) if place else stripes, rig)
        if len(light):
            points = sections.Section(rig, 1, [light], None, None).profile(light, sections.LeftOut()).points
            misses.append(points @ plane[:3] - plane[3])
    medians = [np.median(each) for each in misses]
    return {"frames": len(misses), "medians_mm": rms(medians), "worst_frame_mm": max(map(rms, misses))}


def steps(folder: Path) -> None:
    truth = json.loads((folder / "truth.json").read_text())["truth"]

    def run(*arguments: str) -> dict:
        with contextlib.redirect_stdout(io.StringIO()) as out:
            assert command_line.run(arguments) == 0
        return json.loads(out.getvalue())

    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        rows = [f"{path.name},{path.name.partition('mm')[0]}" for path in (folder / "gauges").iterdir()]
        Path("heights.csv").write_text("\n".join(["file,height_mm", *rows]))
        scale = f"--mm_per_px={1 / truth['px_per_mm_on_bed']}"
        run("calibrate", f"--input={folder}/gauges", "--heights=heights.csv", scale)
        cube = run("scan", "--rig=rig.json", f"--input={folder}/scan/cube", "--travel_mm=-1", "--output=cube")
        run("scan", "--rig=rig.json", f"--input={folder}/scan/stairs", "--travel_mm=-2", "--output=stairs")
        with Path("stairs/profiles.csv").open() as table:
            heights = {int(Path(row["source"]).stem): float(row["height_mm"] or 0) for row in csv.DictReader(table)}
    for frames, height in truth["stairs_mm"].items():
        first, last = map(int, frames.split("-"))
        misses = np.array([value - height for number, value in heights.items() if first <= number <= last])
        print(f"| `steps` | stair of {height} mm: mean, worst | {misses.mean():+.2f}, {np.abs(misses).max():.2f} | |")
    print(f"| `steps` | the cube's volume | {cube['volume_mm3'] / truth['cube_volume_mm3'] - 1:+.1%} | |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rigs", type=Path)
    root = parser.parse_args().rigs.resolve()
    print("| Rig | Figure | laser_jax | Steger, tuned |\n|---|---|---|---|")
    steps(root / "steps")
    for name in ("needles", "blaser", "fabscan", "dots", "green"):
        board_rig(root / name)


if __name__ == "__main__":
    main()
