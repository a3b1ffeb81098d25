"""Training and running the heat-map detector, and the bundled models."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import laser_jax
from laser_jax.api import _first_weights
from laser_jax.detect import geometry
from laser_jax.detect.model import refining
from laser_jax.models.saved import BUNDLED_MODELS
from tests import made

ENDS = np.array([[70.3, 30.6], [110.8, 200.2]])


def test_it_learns_flat_green_beams_among_other_lines(beam_run):
    scores = json.loads((beam_run / "scores.json").read_text())
    assert scores["median_error_px"] < 1
    assert scores["hit_rate_3px"] >= 0.9 and scores["presence_accuracy"] >= 0.9


def test_eval_repeats_the_runs_scores(cli, beam_run, beams):
    expected = json.loads((beam_run / "scores.json").read_text())
    assert json.loads(cli("eval", f"--model={beam_run}").out) == expected
    said = cli("eval", f"--model={beam_run}", f"--input={beams}", "--split=all", "--threshold=1", "--output=out")
    assert (json.loads(said.out)["frames"], json.loads(said.out)["miss_rate"]) == (64, 1)
    assert "48 of 48" in said.err and "missed" in Path("out/report.html").read_text(encoding="utf-8")


def test_a_changed_label_is_refused_on_resuming(cli, beam_run, beams):
    shutil.copytree(beam_run, "run")
    labels = Path(shutil.copytree(beams, "data"), "train/labels.csv")
    labels.write_text(labels.read_text().replace("0.png,,,,,0", "0.png,5,5,50,5,1", 1))
    assert "training labels changed" in cli(*made.beam_flags("data"), "--workdir=run", status=2).err


def test_a_researchers_model_trains_and_predicts_in_a_fresh_process(cli, spawn, hasty_children, beams):
    flags = made.beam_flags(beams, model__name="tests.own_models:Normed", data__window=64, num_steps=20)
    cli(*flags, "--workdir=run")
    made.finished(
        spawn("predict", "--model=run", f"--input={beams}/val/1.png", "--output=out", "--threshold=0", "--trust_code")
    )
    detector = laser_jax.load("run", threshold=0, trust_code=True)
    assert np.abs(detector.saved.variables["batch_stats"]["backbone"]["BatchNorm_0"]["mean"]).max() > 0.01
    (row,) = made.rows(Path("out/predictions.csv"))
    expected = detector(np.asarray(Image.open(beams / "val/1.png"))).points
    np.testing.assert_allclose([float(row[key]) for key in ("x1", "y1", "x2", "y2")], expected.ravel(), atol=0.01)


def test_a_beam_below_the_threshold_is_refined_only_for_an_export(monkeypatch):
    frame, strict = made.frame((240, 240), [ENDS], made.RED), laser_jax.load("beam", threshold=1)
    found = laser_jax.load("beam")(frame)
    np.testing.assert_allclose(strict.outputs(frame)["points"], found.points, atol=1e-3)
    monkeypatch.delattr(refining, "refine")
    assert not strict(frame).present and strict(frame).confidence == found.confidence


@pytest.mark.parametrize("colour", [made.RED, made.GREEN, (50, 70, 210)])
def test_the_bundled_beam_keeps_both_ends_on_the_longest_steep_line(colour):
    others = [[(180, 120), (190, 215)], [(10, 225), (230, 232)], [(30, 20), (31, 32)], [(150, 10), (153, 22)]]
    detector = laser_jax.load("beam")
    found = detector(made.frame((240, 240), [ENDS, *others], colour))
    assert geometry.error_px(found.points, ENDS) < 1
    assert found.angle_deg == pytest.approx(13.4, abs=0.5) and found.length_px == pytest.approx(174.4, abs=1.5)
    assert not detector(made.frame((240, 240), others[1:], colour)).present


def test_neither_padding_nor_a_crop_moves_a_point():
    frame = made.frame((330, 300), [ENDS])
    whole = laser_jax.load("beam")(frame).points
    np.testing.assert_allclose(laser_jax.load("beam")(frame[:231, :239]).points, whole, atol=0.05)
    np.testing.assert_allclose(laser_jax.load("beam", crop=(33, 5, 200, 230))(frame).points, whole, atol=0.15)


def test_a_beam_that_the_crop_cuts_ends_at_its_border():
    found = laser_jax.load("beam", crop=(0, 80, 220, 200))(made.frame((330, 300), [ENDS]))
    assert geometry.error_px(found.points, geometry.Crop(0, 80, 220, 200).keep(ENDS)) < 1.5


def test_the_bundled_spot_takes_any_kind_of_array():
    detector, frame = laser_jax.load("spot"), made.frame((45, 37), [[(20.4, 11.7)] * 2])
    for image in (frame, frame / 255, frame * np.uint16(257), np.dstack([frame, frame[..., 0]]), frame[..., 0]):
        np.testing.assert_allclose(detector(image).points, [[20.4, 11.7]], atol=0.3)
    assert not detector(np.zeros((1, 2, 3), np.uint8)).present
    with pytest.raises(laser_jax.UserError, match="from 0 to 1"):
        detector(frame.astype(float))


def test_the_bundled_models_are_small():
    sizes = {path.stem: path.stat().st_size for path in BUNDLED_MODELS.glob("*.npz")}
    assert sizes.keys() == {"beam", "spot", "stripe", "denoise", "x2", "x4"} and max(sizes.values()) < 3 * 10**6


def test_the_bundled_spot_finds_real_dots(reference):
    scores = laser_jax.evaluate("spot", reference / "spots/webcam", split="all").scores
    assert scores["frames"] == 118
    assert scores["hit_rate_5px"] >= 0.97 and scores["presence_accuracy"] >= 0.97


def test_training_from_a_bundled_model_on_backgrounds_alone(cli):
    made.video(Path("empty.mp4"), [made.frame((100, 90), seed=seed) for seed in range(4)])
    made.save(Path("val/1.png"), made.frame((100, 90), [[(40, 50)] * 2]))
    made.write(Path("val/labels.csv"), "file,x,y\n1.png,40,50")
    keys = {"data__backgrounds": "empty.mp4", "data__eval_path": "val", "data__window": 64, "init": "spot"}
    said = cli(*made.flags("detect_spot", num_steps=3, batch_size=2, **keys), "--workdir=run").err
    assert "4 and 20 rendered to train on" in said and "presence is untested" in said
    assert json.loads(Path("run/scores.json").read_text())["hit_rate_1px"] == 1


def test_a_spot_config_starts_from_the_bundled_model_only_where_it_fits():
    config = laser_jax.get_config("detect_spot")
    assert _first_weights(config, trust_code=False).card.settings["target"] == "spot"
    config.model.widths = (8, 8)
    assert _first_weights(config, trust_code=False) is None
