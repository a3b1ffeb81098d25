"""Calibrating and scanning a rig whose geometry is known, through the command line."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

import laser_jax
from laser_jax import main
from laser_jax.measure import poses
from tests import made
from tests.measure import rendered
from tests.measure.rendered import View

BOARD = "--board=8x5", "--square_mm=14"
TRUE_POINTS = np.array([(0, y, z) for y in (-60, 0, 60) for z in (0, 20, 45)], float)
STORED = Path(__file__).parent / "format_1/rig.json"


@pytest.fixture(scope="module")
def boards(tmp_path_factory):
    rendered.boards(folder := tmp_path_factory.mktemp("boards"))
    return folder


@pytest.fixture(scope="module")
def rig_file(tmp_path_factory, boards):
    path = tmp_path_factory.mktemp("rig") / "rig.json"
    assert main.run(["calibrate", f"--input={boards}", *BOARD, f"--output={path}"]) == 0
    return path


def assert_measures_truly(path, within_px):
    """The rig's own x and y may start anywhere, and run either way."""
    rig = laser_jax.load_rig(path)
    found = rig.to_mm(View().pixels(TRUE_POINTS))
    found[:, 1] = (found[:, 1] - found[:, 1].mean()) * np.sign(found[-1, 1] - found[0, 1])
    assert np.sqrt(np.square(found - TRUE_POINTS).sum(axis=1).mean()) < within_px * rig.errors["mm_per_px"]


def scan(cli, rig, frames, *flags):
    for number, frame in enumerate(frames):
        made.save(Path(f"frames/{number}.png"), frame)
    said = cli("scan", f"--rig={rig}", "--input=frames", "--output=out", *flags)
    return json.loads(said.out), made.rows(Path("out/profiles.csv")), trimesh.load("out/cloud.ply").vertices, said.err


def test_the_camera_and_the_plane_are_found(rig_file):
    stated = json.loads(rig_file.read_text())
    assert stated["format"] == 1 and stated["frame_size"] == [640, 480]
    np.testing.assert_allclose(stated["camera"]["matrix"], rendered.MATRIX, atol=2)
    normal = View().rotation @ (-1, 0, 0)
    np.testing.assert_allclose(stated["planes"], [[*normal, 170]], atol=0.004, rtol=0.003)
    assert stated["errors"]["held_out_mm"] < 0.25 * stated["errors"]["mm_per_px"]
    assert_measures_truly(rig_file, within_px=0.15)
    assert rig_file.with_suffix(".html").read_text(encoding="utf-8").count("image/jpeg") == 5


@pytest.mark.parametrize("leaning", ["traces", "colours"])
def test_centres_that_are_straight_but_lean_give_way_to_the_others(cli, monkeypatch, boards, leaning):
    read, leans = poses.read, iter([(0, 1.5), (0, -1.5), (0, 0), (0, 1.5), (0, -1.5)])

    def leaning_poses(*arguments):
        found = read(*arguments)
        for photo, lean in zip((pose.lasers[1] for pose in found), leans, strict=True):
            for points in [stripe.points for stripe in photo.stripes] if leaning == "traces" else [photo.by_colour]:
                points += lean
        return found

    monkeypatch.setattr(poses, "read", leaning_poses)
    cli("calibrate", f"--input={boards}", *BOARD)
    errors = laser_jax.load_rig("rig.json").errors
    assert errors["held_out_mm"] < 0.25 * errors["mm_per_px"]


def test_a_stored_rig_of_format_1_still_measures():
    assert_measures_truly(STORED, within_px=0.15)


@pytest.mark.parametrize("pattern", ["circles", "charuco"])
def test_other_boards_in_pairs_with_a_known_camera(cli, pattern):
    rendered.boards("boards", pattern, pairs=True)
    storage = cv2.FileStorage("camera.yaml", cv2.FILE_STORAGE_WRITE)
    storage.write("camera_matrix", rendered.MATRIX)
    storage.write("distortion_coefficients", rendered.DISTORTION)
    storage.release()
    cli("calibrate", "--input=boards", *BOARD, f"--pattern={pattern}", "--camera=camera.yaml")
    np.testing.assert_array_equal(laser_jax.load_rig("rig.json").camera.matrix, rendered.MATRIX)
    assert_measures_truly("rig.json", within_px=0.3)


@pytest.mark.parametrize(("shape", "volume", "top"), [("cap", rendered.CAP_MM3, 18), ("heap", rendered.HEAP_MM3, 30)])
def test_a_sphere_and_a_heap_are_scanned(cli, rig_file, shape, volume, top):
    height = getattr(rendered, shape)
    frames = [View().profile(height, travel) for travel in np.arange(-38, 39, 2)]
    found, rows, cloud, _ = scan(cli, rig_file, frames, "--travel_mm=2")
    assert found["volume_mm3"] == pytest.approx(volume, rel=0.01) and found["points"] == len(cloud)
    assert float(rows[19]["height_mm"]) == pytest.approx(top, abs=0.25) and float(rows[0]["area_mm2"]) == 0
    assert ",".join(rows[0]) == "source,frame,height_mm,width_mm,area_mm2,coverage"
    rig = laser_jax.load_rig(rig_file)
    y_origin, y_unit = rig.to_mm(View().pixels(np.array([(0.0, 0, 0), (0, 1, 0)])))[:, 1]
    misses = cloud[:, 2] - height(cloud[:, 0] + 38, (cloud[:, 1] - y_origin) * np.sign(y_unit - y_origin))
    assert np.median(np.abs(misses[cloud[:, 2] > 2])) < 0.1 * rig.errors["mm_per_px"]
    assert Path("out/report.html").read_text(encoding="utf-8").count("image/svg") == 3


def test_a_reflection_and_a_far_wall_are_left_out_and_a_long_hole_is_told(cli, rig_file):
    def line(z, first, last):
        return View().light(np.column_stack([np.zeros(2000), np.linspace(first, last, 2000), np.full(2000, z)]))

    frames = [View().profile(rendered.block(10), extra=0.6 * line(24, -20, 20)) for _ in range(2)]
    frames.append(View().profile(rendered.block(10), extra=line(-25, -20, 20)))
    frames.append(View().profile(rendered.block(10)))
    frames[-1][:, 240:400] = 22
    found, rows, cloud, said = scan(cli, rig_file, frames, "--travel_mm=1")
    assert found["points_reflected"] > 250 and cloud[:, 2].max() < 11 and cloud[:, 2].min() > -1
    assert [float(row["area_mm2"]) for row in rows] == pytest.approx([500, 500, 500, 0], rel=0.03)
    assert float(rows[3]["coverage"]) < 0.7 < 0.95 < float(rows[0]["coverage"])
    assert found["unseen_mm2"] == pytest.approx(62, abs=4) and "long hole" in said
    assert scan(cli, rig_file, frames, "--travel_mm=1", "--depth_mm=290:400")[2][:, 2].max() < 1


def test_heights_count_from_the_bed_in_the_frames_which_is_told_to_have_moved(cli, rig_file):
    _, rows, _, said = scan(cli, rig_file, [View().profile(lambda x, y: 6 + rendered.block(10)(x, y))], "--travel_mm=1")
    assert float(rows[0]["height_mm"]) == pytest.approx(10, abs=0.1) and "bed up to 6.0 mm above" in said


def against_a_fence(height_mm):
    """A plate that leaves only a quarter of the line on the bed, all at one end."""
    return View().profile(lambda x, y: height_mm * (y > -42) * (np.abs(x) < 15))


def test_work_that_hides_the_bed_on_one_side_has_its_height(cli, rig_file):
    _, (row,), _, said = scan(cli, rig_file, [against_a_fence(12)])
    assert float(row["height_mm"]) == pytest.approx(12, abs=0.15) and "calibration puts it" not in said

    made.write(Path("heights.csv"), "file,height_mm\n" + "".join(f"{h}.png,{h}\n" for h in (5, 15, 30)))
    for height in (5, 15, 30):
        made.save(Path(f"blocks/{height}.png"), against_a_fence(height))
    cli("calibrate", "--input=blocks", "--heights=heights.csv", "--mm_per_px=0.38")
    _, (row,), _, _ = scan(cli, "rig.json", [against_a_fence(12)])
    assert float(row["height_mm"]) == pytest.approx(12, rel=0.05)  # Blocks can't show how this lens bends the line.


def test_missing_files_and_dark_frames_are_told(cli):
    for number in (7, 8, 9, 10, 11, 14):
        made.save(Path(f"frames/belt{number}.png"), View().profile(rendered.block(10)) * (number != 8))
    said = cli("scan", f"--rig={STORED}", "--input=frames", "--travel_mm=1", "--output=out").err
    assert "missing between belt11 and belt14" in said and "No line was found in 1 of the 6 frames" in said


def test_two_lasers_show_that_the_work_moved_the_other_way(cli):
    stated = json.loads(STORED.read_text())
    stated["planes"].append(np.add(stated["planes"][0], (0, 0, 0, 20)).tolist())  # 20 mm further from the camera.
    made.write(Path("rig.json"), stated)
    for number, travel in enumerate(range(-36, 17, 4)):
        made.save(Path(f"frames/{number}_laser1.png"), View().profile(rendered.block(10), travel))
        further = View(eye=(190, 4, 240), target=(20, 0, 22))
        made.save(Path(f"frames/{number}_laser2.png"), further.profile(rendered.block(10), travel + 20))
    flags = "scan", "--rig=rig.json", "--input=frames", "--output=out"
    assert "doubled" not in cli(*flags, "--travel_mm=4").err
    assert "Change the sign of the travel" in cli(*flags, "--travel_mm=-4").err


def test_a_troughed_belt_is_measured_from_its_empty_picture_at_measured_positions(cli, rig_file):
    made.save(Path("empty.png"), View().profile(lambda x, y: y**2 / 500))
    made.write(Path("at.csv"), "File;Travel (mm)\r\n0.png;0\r\n2.png;4,5\r\n1.png;1,5\r\n")
    frames = [View().profile(lambda x, y: y**2 / 500 + rendered.block(10)(x, y))] * 3
    found, rows, _, _ = scan(cli, rig_file, frames, "--positions=at.csv", "--empty=empty.png")
    assert float(rows[0]["area_mm2"]) == pytest.approx(500, rel=0.03)
    assert found["volume_mm3"] == pytest.approx(500 * (1.5 + 2.25 + 3), rel=0.03)


def test_blocks_of_known_height_calibrate_a_rig_with_no_board(cli):
    made.write(Path("heights.csv"), "file,height_mm\n" + "".join(f"{h}.png,{h}\n" for h in (5, 15, 30, 40)))
    for height in (5, 15, 30, 40):
        made.save(Path(f"blocks/{height}.png"), View().profile(rendered.block(height)))
    scale = 50 / np.linalg.norm(np.diff(View().pixels(np.array([(0.0, -25, 0), (0, 25, 0)])), axis=0))
    assert (
        json.loads(cli("calibrate", "--input=blocks", "--heights=heights.csv", f"--mm_per_px={scale}").out)[
            "held_out_mm"
        ]
        < 0.2
    )
    _, (row,), _, _ = scan(cli, "rig.json", [View().profile(rendered.block(22))])
    assert (float(row["height_mm"]), float(row["width_mm"])) == (
        pytest.approx(22, abs=0.15),
        pytest.approx(50, rel=0.05),
    )

    in_metres = cli(
        "calibrate", "--input=blocks", "--heights=heights.csv", f"--mm_per_px={scale / 1000}", "--overwrite", status=2
    )
    assert "0.0° from upright" in in_metres.err

    made.write(Path("heights.csv"), Path("heights.csv").read_text().replace("png,15", "png,25"))
    assert "15.png is" in cli("calibrate", "--input=blocks", "--heights=heights.csv", "--mm_per_px=1", status=2).err


def test_a_turntable_is_found_and_an_off_centre_cylinder_is_scanned_on_it(cli):
    view, upright = (
        View(eye=(150, 230, 150), target=(0, 15, 40)),
        rendered.tilted(0, 0, 0) * Rotation.from_euler("x", -80, degrees=True),
    )
    table = view.light(np.linspace((0, 42, 0), (0, 110, 0), 2000))
    for degrees in (-55, -40, -25, -10, 10):
        turn = Rotation.from_euler("z", degrees, degrees=True)
        photo = view.board(turn.apply((0, 25, 55)), turn * upright)
        made.save(Path(f"boards/{degrees + 100}.png"), np.maximum(photo, table).astype(np.uint8))
    made.write(
        Path("camera.yaml"),
        {
            "image_width": 640,
            "camera_matrix": {"data": rendered.MATRIX.ravel().tolist()},
            "distortion_coefficients": {"data": rendered.DISTORTION.tolist()},
        },
    )
    said = cli("calibrate", "--input=boards", *BOARD, "--turntable", "--camera=camera.yaml")
    assert json.loads(said.out)["turn_deg"] == pytest.approx(65, abs=0.2) and "anticlockwise" in said.err

    def frame(degrees):
        x, y, _ = Rotation.from_euler("z", degrees, degrees=True).apply((8, 0, 0))
        side = y + np.sqrt(25**2 - x**2)
        corners = [(0, 90, 0), (0, side, 0), (0, side, 60)]
        ceiling = np.linspace((0, -90, 95), (0, -20, 95), 1500)
        return (
            22 + view.light(np.vstack([np.linspace(*corners[:2], 2000), np.linspace(*corners[1:], 2000), ceiling]))
        ).astype(np.uint8)

    found, _, cloud, _ = scan(cli, "rig.json", map(frame, range(0, 360, 15)), "--turn_deg=15")
    assert found["volume_mm3"] == pytest.approx(np.pi * 25**2 * 60, rel=0.02) and cloud[:, 2].max() < 62
    side = cloud[cloud[:, 2] > 3, :2]
    assert np.hypot(*side.mean(axis=0)) > 3
    centre = np.linalg.lstsq(np.column_stack([2 * side, np.ones(len(side))]), np.square(side).sum(axis=1))[0][:2]
    assert np.abs(np.hypot(*(side - centre).T) - 25).mean() < 0.15 and np.hypot(*centre) == pytest.approx(8, abs=0.2)


def test_poses_that_fix_no_plane_and_a_wrong_board_are_refused(cli, boards):
    said = cli("calibrate", f"--input={boards}", "--board=9x6", "--square_mm=14", status=2).err
    assert "a chessboard with 9×6 inner corners, which is 10×7 squares" in said and "Left out a.png" in said
    for number, tilt in enumerate((-25, 10, 35, 55)):  # All turn about the same line of light.
        made.save(Path(f"hinged/{number}.png"), View().board(np.array([0.0, 0, 20]), rendered.tilted(0, tilt)))
    made.write(Path("camera.yaml"), {"K": rendered.MATRIX.tolist(), "D": rendered.DISTORTION.tolist()})
    said = cli("calibrate", "--input=hinged", *BOARD, "--camera=camera.yaml", status=2).err
    assert "nearer to the camera and further" in said and not Path("rig.json").exists()


def test_two_lines_off_their_boards_are_left_out_and_named(cli, boards):
    shutil.copytree(boards, "boards")
    for name, tilt in (("e", 30), ("f", 34)):
        lifted = View().light(np.linspace((0, -40, 50), (0, 40, 50), 2000))
        unlit = View().board(np.array([0.0, 0, 30]), rendered.tilted(10, tilt), lit=False)
        made.save(Path(f"boards/{name}.png"), (unlit + lifted).clip(0, 255).astype(np.uint8))
    said = cli("calibrate", "--input=boards", *BOARD).err
    assert "Left out e.png, as its line is" in said and "Left out f.png, as its line is" in said
    assert said.count("Left out") == 2
    assert_measures_truly("rig.json", within_px=0.2)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--input=small.png"], "is 320×240, and the rig's frames are 640×480"),
        (["--input=frames"], "Give one of --travel_mm"),
        (["--input=frames", "--turn_deg=1"], "knows no turntable"),
        (["--input=frames", "--travel_mm=1", "--laser=2"], "no laser 2"),
        (["--input=frames", "--travel_mm=1", "--depth_mm=9"], "NEAR:FAR"),
        (["--input=frames", "--positions=at.csv"], "no row for 1.png"),
        (["--input=frames", "--travel_mm=1"], "No laser line was found"),
    ],
)
def test_a_scan_that_cannot_be_right_is_refused(cli, flags, message):
    made.save(Path("small.png"), made.frame((320, 240)))
    made.write(Path("at.csv"), "frame,travel_mm\n0,0\n")
    for number in range(2):
        made.save(Path(f"frames/{number}.png"), made.frame(rendered.SIZE))
    assert message in cli("scan", f"--rig={STORED}", "--output=out", *flags, status=2).err
    assert not Path("out/cloud.ply").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format": 2}, "newer laser_jax"), ({"planes": [[0, 1, 0, 0]]}, "through the camera"), ({"camera": {}}, "lacks")],
)
def test_a_damaged_rig_is_refused(change, message):
    with pytest.raises(laser_jax.UserError, match=message):
        laser_jax.load_rig(made.write(Path("rig.json"), json.loads(STORED.read_text()) | change))
