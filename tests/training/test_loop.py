"""Stopping, resuming and faults, through the command line."""

import errno
import json
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import pytest

import laser_jax
from laser_jax.restore.task import RestorationTask
from laser_jax.runs.folder import RunFolder
from tests import made

posix_signals = pytest.mark.skipif(sys.platform == "win32", reason="Windows can't send these signals to one process")
LONG = {"num_steps": 3000, "checkpoint_every": 100, "checkpoint_gap_s": 0.0, "eval_every": 1000}


@pytest.fixture
def run_copy(pair_run):
    return Path(shutil.copytree(pair_run, "run"))


def test_a_run_leaves_its_files_and_learns(pair_run):
    scores = json.loads((pair_run / "scores.json").read_text())
    assert scores["psnr"] > scores["input_psnr"] + 2
    assert json.loads((pair_run / "run.json").read_text())["format_version"] == 1
    assert [row["step"] for row in made.lines(pair_run / "metrics.jsonl") if "loss" in row] == list(range(10, 201, 10))
    assert b"val/psnr" in next((pair_run / "tensorboard").iterdir()).read_bytes()


@posix_signals
def test_stops_and_kills_end_in_the_unbroken_runs_weights(cli, spawn, pairs):
    flags, run = made.pair_flags(pairs, **LONG), Path("broken")
    cli(*flags, "--workdir=whole")
    reached = 0
    for number in (signal.SIGINT, signal.SIGKILL, signal.SIGTERM, signal.SIGKILL):
        process = spawn(*flags, f"--workdir={run}")
        made.wait_until(lambda: max(made.saved_steps(run), default=0) > reached, process)  # noqa: B023
        if number == signal.SIGINT:
            assert "Another run is training" in cli(*flags, f"--workdir={run}", status=2).err
        process.send_signal(number)
        _, err = made.finished(process, -number if number == signal.SIGKILL else 128 + number)
        reached = made.saved_steps(run)[-1]
        assert number == signal.SIGKILL or f"saved at step {reached}" in err
    with (run / "metrics.jsonl").open("a") as file:
        file.write('{"step": 29')
    assert f"Resuming from step {reached}" in cli(*flags, f"--workdir={run}").err

    np.testing.assert_array_equal(made.weights(run), made.weights("whole"))
    steps = [
        [(row["step"], "loss" in row) for row in made.lines(Path(name, "metrics.jsonl"))] for name in (run, "whole")
    ]
    assert steps[0] == steps[1]
    assert len(made.saved_steps(run)) == 3


def test_both_feeds_and_any_steps_per_call_give_the_same_weights(cli, pairs, pair_run):
    cli(*made.pair_flags(pairs, data__on_device=False), "--workdir=streamed")
    np.testing.assert_array_equal(made.weights("streamed"), made.weights(pair_run))
    cli(*made.pair_flags(pairs, steps_per_call=10, profile=True), "--workdir=looped")
    np.testing.assert_allclose(made.weights("looped"), made.weights(pair_run), atol=1e-4)
    assert list(Path("looped/tensorboard").rglob("*.xplane.pb"))


def test_more_steps_carry_on_with_moved_data(cli, pairs, run_copy):
    moved = shutil.copytree(pairs, "moved")
    said = cli(*made.pair_flags(moved, num_steps=230, log_every=5), "--workdir=run").err
    assert "stretched from 200 to 230" in said
    assert made.saved_steps(run_copy)[-1] == 230
    assert "already reached step 230" in cli(*made.pair_flags(moved), "--workdir=run", status=2).err


def test_another_recipe_or_other_data_is_refused(cli, pairs, run_copy):
    said = cli(*made.pair_flags(pairs, seed=5), "--workdir=run", status=2).err
    assert "seed was 0 and is now 5" in said and "--workdir" in said
    changed = Path(shutil.copytree(pairs, "changed"))
    made.save(changed / "TrainLabels/0.png", made.texture((40, 36), seed=99))
    assert "training images changed" in cli(*made.pair_flags(changed), "--workdir=run", status=2).err
    assert (run_copy / "scores.json").exists()


def test_nan_stops_the_run_and_leaves_the_last_good_checkpoint(cli, pairs):
    growing = {"optimizer__schedule": "exp", "optimizer__gamma": 1.5, "optimizer__clip_norm": 0.0}
    flags = made.pair_flags(pairs, optimizer__learning_rate=1e-4, checkpoint_every=5, checkpoint_gap_s=0.0, **growing)
    assert "diverged at step" in cli(*flags, "--workdir=run", status=2).err
    assert made.saved_steps(Path("run"))[-1] < 200
    assert np.isfinite(made.weights("run")).all()


def test_checkpoints_seconds_apart_are_skipped(cli, pairs):
    cli(*made.pair_flags(pairs, checkpoint_every=10, checkpoint_gap_s=1000.0), "--workdir=run")
    assert made.saved_steps(Path("run")) == [10, 200]


@pytest.mark.parametrize("damage", ["cut", "flipped", "gone"])
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # Orbax closes its loop on a failure.
def test_a_damaged_checkpoint_gives_way_to_the_one_before(cli, pairs, pair_run, damage):
    flags = [*made.pair_flags(pairs, checkpoint_every=100), "--workdir=run"]
    cli(*flags)
    for path in Path("run/checkpoints/200/variables").rglob("d/*"):
        content = path.read_bytes()
        path.write_bytes(content[:9] if damage == "cut" else content[:-60] + bytes(8) + content[-52:])
        if damage == "gone":
            path.unlink()
    said = cli(*flags).err
    assert "200 is damaged" in said and "Resuming from step 100" in said
    np.testing.assert_array_equal(made.weights("run"), made.weights(pair_run))


def test_a_full_disk_is_a_message_and_costs_no_checkpoint(cli, pairs, pair_run, run_copy, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("orbax.checkpoint.CheckpointManager.save", full)
    assert "No space left" in cli(*made.pair_flags(pairs, num_steps=210), "--workdir=run", status=2).err
    np.testing.assert_array_equal(made.weights(run_copy), made.weights(pair_run))


def test_a_moved_run_predicts_without_its_data(cli, run_copy):
    config = json.loads((run_copy / "config.json").read_text())
    config["data"]["path"] = "/gone/away"
    made.write(run_copy / "config.json", config)
    assert laser_jax.load(run_copy.rename("elsewhere"))(made.texture((20, 20))).shape == (20, 20, 3)
    assert "no such file or folder" in cli("eval", "--model=elsewhere", status=2).err


def test_a_run_from_a_later_release_is_refused(cli, run_copy):
    RunFolder(run_copy).write_json("run.json", {"format_version": 2})
    assert "format 2" in cli("eval", "--model=run", status=2).err


def test_named_loss_terms_are_summed_and_logged(cli, pairs, pair_run, monkeypatch):
    whole_loss = RestorationTask.loss

    def split_loss(*arguments):
        terms, changed = whole_loss(*arguments)
        (loss,) = terms.values()
        return {"quarter": loss / 4, "rest": 3 * loss / 4}, changed

    monkeypatch.setattr(RestorationTask, "loss", split_loss)
    cli(*made.pair_flags(pairs, steps_per_call=5), "--workdir=run")
    logged, unsplit = (made.lines(Path(run, "metrics.jsonl"))[0] for run in ("run", pair_run))
    assert logged["loss"] == pytest.approx(unsplit["loss"], rel=1e-4)
    assert logged["loss/rest"] == pytest.approx(0.75 * logged["loss"], rel=1e-4)
    assert not any(name.startswith("loss/") for name in unsplit)
    assert b"loss/quarter" in next(Path("run/tensorboard").iterdir()).read_bytes()
    assert "terms by step" in Path("run/report.html").read_text(encoding="utf-8")
