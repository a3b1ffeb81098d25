"""The command line itself, and the verbs `check` and `render`."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import laser_jax
from laser_jax import main
from laser_jax.commands import configs, parsing, render
from laser_jax.detect.data import frames
from laser_jax.detect.data.formats.label import LabelOptions
from tests import made


@pytest.mark.parametrize("verb", main.VERBS)
def test_help_shows_a_verbs_flags_and_an_example(cli, verb):
    said = cli(verb, "--help").out
    assert re.search("Examples?: laser-jax ", said) and re.search(r"\n  --(model|config|output): ", said)


def test_help_loads_no_heavy_library():
    script = "import sys; from laser_jax.main import *; [run([v, '--help']) for v in VERBS]; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "absl.flags" in loaded and not {"jax", "numpy", "av", "cv2"} & set(loaded)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fly"], "not a verb"),
        (["--config=detekt"], "no such config. Give a .py file, or one of: caffe, detect,"),
        (["--config=detect", "--config.num_step=5"], "Did you mean num_steps?"),
        (["--config=detect", "--config.num_steps=many"], "num_steps"),
        (["--config=detect", "--config.num_steps=0"], "at least 1"),
        (["--config=detect", "--config.data.path=my/frames"], "my/frames: no such file or folder"),
        (["--config=detect", "--config.data.crop=1,2"], "x,y,width,height"),
        (["--config=detect", "--config.model.name=nowhere:Net"], "can't be imported"),
        (["--config=detect", "--wordir=x"], "workdir"),
        (["--config=caffe"], "Name the solver"),
        (["predict", "--model=beam"], "Give --input and --output"),
        (["predict", "--model=beam", "--input=a", "--input", "b", "--output=c"], "--input is given 2 times"),
        (["predict", "--overlays", "--nooverlays"], "--overlays is given 2 times"),
        (["eval", "--model=beam", "--crop=0,0,9,9", "-crop=9,9,9,9"], "--crop is given 2 times"),
        (["--config=detect", "--config=restore"], "--config is given 2 times"),
        (["--config=detect", "--config.seed=1", "--config.seed=2"], "--config.seed is given 2 times"),
        (["eval", "--model=nothing"], "is not a model"),
        (["eval", "--model=beam"], "no validation set of its own"),
        (["export", "--model=beam", "--output=a.mat"], "must end in .onnx, .tflite or .npz"),
    ],
)
def test_a_mistake_gets_one_message(cli, arguments, message):
    said = cli(*arguments, status=2).err
    assert message in said and said.count("Error") == 1
    assert not Path("runs").exists()


def test_a_fault_in_a_config_names_its_line(cli):
    made.write(Path("mine.py"), "def get_config():\n    return 1 / 0\n")
    assert "mine.py, line 2: ZeroDivisionError" in cli("--config=mine.py", status=2).err


@pytest.mark.parametrize(
    ("key", "message"), [("num_step", "unknown key num_step"), ("model.width", "no setting width")]
)
def test_a_mistyped_key_in_a_config_file_is_refused(cli, key, message):
    lines = ["import laser_jax", "def get_config():", " c = laser_jax.get_config('detect').unlock()", f" c.{key} = 5"]
    made.write(Path("mine.py"), "\n".join([*lines, " return c"]))
    assert message in cli("--config=mine.py", status=2).err


def test_a_tilde_after_a_flag_is_the_home_folder(cli, monkeypatch, tmp_path):
    monkeypatch.setattr(Path, "home", lambda: tmp_path / "home")
    cli("render", "--output=~/set", "--count=1", "--size=64x64")
    assert Path("home/set/labels.csv").exists()


def test_a_runs_name_holds_the_overrides_that_make_it_another_run():
    flags = made.flags("configs/detect.py", seed=1, num_steps=9, data__path="a/shaft", data__crop="0,300,1000,1000")
    config, workdir = configs.chosen(*parsing.parse("train", flags))
    assert Path(workdir) == Path("runs/detect-crop=0,300,1000,1000-path=shaft-seed=1")
    assert config.data.crop == (0, 300, 1000, 1000)


@pytest.fixture
def small_built_in_sets(monkeypatch):
    from laser_jax.synthetic import builders

    for builder in builders.BUILDERS.values():
        monkeypatch.setattr(builder, "COUNTS", {"train": 6, "validation": 2})


@pytest.mark.parametrize("name", ["detect", "detect_spot", "srcnn", "srcnn_original", "restore", "restore_large"])
def test_every_config_finds_built_in_data(cli, small_built_in_sets, name):
    said = cli("check", f"--config={name}").out
    assert "train: 6 " in said and "val: 2 " in said
    assert Image.open(f"runs/{name}/check.jpg").width > 500


def test_the_original_detector_has_built_in_frames_of_its_size(small_built_in_sets):
    from laser_jax.detect import task

    assert {(f.width, f.height) for f in task.read_data(laser_jax.get_config("detect_original")).train} == {
        (1000, 1000)
    }


def test_a_fresh_run_is_quiet_and_ends_with_scores_and_the_next_command(spawn, pairs):
    out, err = made.finished(spawn(*made.pair_flags(pairs, data__on_device=False), "--workdir=run"))
    ours = r"Pairs|Training|name |\d\.png|psnr|ssim|input_|Protocol|In brackets|The report|$"
    ours += "|Next: .* predict --model=run "
    assert not out and [line for line in err.splitlines() if not re.match(ours, line)] == []


def test_check_counts_and_finds_faults(cli, beams):
    data = Path(shutil.copytree(beams, "data"))
    made.save(data / "train/unlabelled.png", made.frame((20, 20)))
    made.save(data / "val/copy.jpg", np.asarray(Image.open(data / "train/1.png")), quality=95)
    copied = (data / "train/labels.csv").read_text().splitlines()[2].replace("1.png", "copy.jpg")
    with (data / "val/labels.csv").open("a") as file:
        file.write(f"\n{copied}\nfar.png,5,5,900,5,1")
    made.save(data / "val/far.png", made.frame((20, 20)))
    said = cli("check", "--config=detect", "--config.data.path=data", status=2)
    assert "train: 48 frames, 36 with a beam, 12 labelled empty" in said.out
    assert "no label: 1 (train/unlabelled.png)" in said.out and "val/copy.jpg ~ train/1.png" in said.out
    assert "line 19" in said.err and "lies outside far.png" in said.err


def test_rendering_on_backgrounds_changes_nothing_but_the_target(cli, beams):
    background = made.frame((400, 300), seed=3)
    made.save(Path("empty/a.png"), background)
    cli("render", "--output=out", "--backgrounds=empty", f"--like={beams}", "--count=12")
    found = frames.read("out", LabelOptions("beam")).train
    assert {frame.points is None for frame in found} == {True, False}
    for frame in found:
        added = frame.read().astype(int) - background
        if frame.points is None:
            assert not added.any()
            continue
        changed, line = np.argwhere(added.any(axis=2))[:, ::-1], np.linspace(*frame.points, 30)
        assert np.linalg.norm(changed[:, None] - line, axis=2).min(axis=1).max() < 90
        assert added.sum(axis=(0, 1)).argmax() == 1  # Green and flat, as the labelled beams are.
        assert np.ptp(frame.points[:, 0]) > 3 * np.ptp(frame.points[:, 1])
    assert "not empty" in cli("render", "--output=out", status=2).err


def test_a_set_is_the_same_however_many_processes_render_it(cli, monkeypatch):
    flags = "--target=spot", "--count=6", "--size=64x64"
    cli("render", "--output=one", *flags)
    monkeypatch.setattr(render, "FRAMES_A_PROCESS", 3)
    cli("render", "--output=two", *flags)
    one, two = ({path.name: path.read_bytes() for path in Path(name).iterdir()} for name in ("one", "two"))
    assert len(one) == 7 and one == two


def test_a_rendered_lines_brightness_halves_at_its_label():
    from laser_jax.synthetic import light

    scene = np.zeros((60, 21, 3), np.float32)
    light.add_line(scene, np.random.default_rng(0), np.array([[10, 12.0], [10, 47.0]]), light.Glow(np.ones(3), 9, 1.5))
    np.testing.assert_allclose(scene[[12, 47], 10, 0], scene.max() / 2, atol=0.01)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows forbids such names")
def test_a_files_name_stays_text_in_a_report(cli, pair_run):
    for folder in ("Photos", "Labels"):
        made.save(Path("data", folder, '<script>"x.png'), made.texture((30, 30), seed=len(folder)))
    scores = json.loads(cli("eval", f"--model={pair_run}", "--input=data", "--output=out").out)
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert scores["images"][0]["name"] == '<script>"x.png'
    assert "<script" not in page and "&lt;script&gt;&quot;x.png" in page
    assert set(re.findall(r'src="(.{5})', page)) == {"data:"}
