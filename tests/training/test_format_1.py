"""Runs, a model file and a config that the first release wrote, with what that release predicted from them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import laser_jax
from laser_jax.runs import upgrade
from laser_jax.runs.folder import RunFolder
from tests import made

STORED = Path(__file__).parent / "format_1"
RESUME = ("--config=my_config.py", "--config.data.path=data", "--workdir=unfinished")


@pytest.fixture
def stored_detector():
    shutil.copytree(STORED / "detector", ".", dirs_exist_ok=True)


def assert_same_predictions(found, expected, pixels, confidence):
    assert {row["present"] for row in expected} == {"0", "1"}
    for row, stored in zip(found, expected, strict=True):
        assert (row["source"], row["present"]) == (stored["source"], stored["present"])
        assert float(row["confidence"]) == pytest.approx(float(stored["confidence"]), abs=confidence)
        for column in ("x1", "y1", "x2", "y2") if stored["present"] == "1" else ():
            assert float(row[column]) == pytest.approx(float(stored[column]), abs=pixels)


@pytest.mark.parametrize("model", ["finished", "unfinished", "model.npz"])
def test_a_stored_detector_predicts_the_same(cli, stored_detector, model):
    cli("predict", f"--model={model}", "--input=data/val", "--output=out", "--nooverlays")
    expected = made.rows(Path(model).with_suffix(".csv"))  # The .npz has a threshold of its own, 0.913.
    assert_same_predictions(made.rows(Path("out/predictions.csv")), expected, pixels=0.02, confidence=0.001)


def test_a_stored_detector_resumes_from_a_copied_config(cli, stored_detector):
    assert "Resuming from step 290" in cli(*RESUME).err
    cli("predict", "--model=unfinished", "--input=data/val", "--output=out", "--nooverlays")
    expected = made.rows(Path("finished.csv"))
    assert_same_predictions(made.rows(Path("out/predictions.csv")), expected, pixels=0.2, confidence=0.02)


def test_a_stored_restorer_predicts_the_same_and_resumes(cli):
    stored = Path(shutil.copytree(STORED, "stored", ignore=shutil.ignore_patterns("detector")))
    expected = np.load(stored / "expected.npy")
    np.testing.assert_allclose(laser_jax.load(stored / "run")(expected[0]), expected[1], atol=1e-5)
    recipe = {"optimizer__learning_rate": 10.0, "optimizer__weight_decay": 1e-7, "num_steps": 25}
    assert "Resuming from step 20" in cli(*made.pair_flags(stored / "data", **recipe), "--workdir=stored/run").err


def test_a_key_that_a_run_predates_keeps_the_runs_behaviour(cli, pairs, pair_run, monkeypatch):
    run = RunFolder(shutil.copytree(pair_run, "run"))
    config = run.read("config.json")
    del config["optimizer"]["gamma"], config["optimizer"]["power"]
    run.write_json("config.json", config)
    monkeypatch.setitem(upgrade.EARLIER_VALUES, "optimizer.gamma", 0.5)

    for same in ({}, {"optimizer__gamma": 0.5}, {}):
        assert "has finished" in cli(*made.pair_flags(pairs, **same), "--workdir=run").err
        assert (run.config().optimizer.gamma, run.config().optimizer.power) == (0.5, 1.0)
    said = cli(*made.pair_flags(pairs, optimizer__gamma=0.7, optimizer__power=2.0), "--workdir=run", status=2).err
    assert "optimizer.gamma was 0.5 and is now 0.7; optimizer.power was 1.0 and is now 2.0" in said
    assert json.loads(cli("eval", "--model=run").out)["psnr"] == run.read("scores.json")["psnr"]
