"""What a researcher does, through a third task that is small enough to train many times."""

import json
import shlex
import shutil
import statistics
import sys
from pathlib import Path

import numpy as np
import pytest

import laser_jax
from laser_jax import main
from laser_jax.runs import checkpoints
from tests import made, own_task

EVERY_FEATURE = {
    "optimizer__name": "optax:lion",
    "optimizer__b1": 0.8,
    "optimizer__accumulate": 3,
    "optimizer__freeze": "body/bias",
    "task_settings__penalty": 0.01,
    "ema": 0.9,
    "keep_best": "other/error",
}


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """In `other`, the labels run the other way, so its error grows as the model learns."""
    root = tmp_path_factory.mktemp("photos")
    for folder, powers in (("train", range(5, 100, 10)), ("val", range(10, 100, 20)), ("other", (1, 98))):
        for power in powers:
            level = 2 * (100 - power if folder == "other" else power)
            made.save(root / folder / f"{power}.png", np.full((8, 8, 3), level, np.uint8))
    return root


def flags(photos, **keys):
    data = {"data__path": photos / "train", "data__eval_path": photos / "val"}
    steps = {"num_steps": 60, "log_every": 10, "eval_every": 10, "checkpoint_every": 20, "checkpoint_gap_s": 0.0}
    recipe = {"optimizer__warmup_steps": 0, "optimizer__learning_rate": 0.1}
    return made.flags(own_task.__file__, **data | steps | recipe | keys)


def rich_flags(photos):
    return flags(photos, **EVERY_FEATURE, data__eval_sets__other=photos / "other")


@pytest.fixture(scope="module")
def runs(tmp_path_factory, photos):
    root = tmp_path_factory.mktemp("runs")
    for name, arguments in {"a": flags(photos), "b": flags(photos, seed=1), "rich": rich_flags(photos)}.items():
        assert main.run([*arguments, f"--workdir={root / name}"]) == 0
    return root


def params(run, step=None):
    return laser_jax.load(run, step=step, trust_code=True).saved.variables["params"]


def scores_of(run):
    return json.loads((run / "scores.json").read_text())


def test_a_third_task_answers_every_verb(cli, photos, runs):
    model = [f"--model={runs / 'a'}", "--trust_code"]
    assert scores_of(runs / "a")["error"] < 0.05
    assert cli("check", *flags(photos)).out == "10 photos\n"
    assert json.loads(cli("eval", *model).out) == scores_of(runs / "a")
    cli("export", *model, "--output=meter.npz")
    cli("predict", "--model=meter.npz", "--trust_code", f"--input={photos / 'val'}", "--output=out")
    powers = [float(row["power"]) for row in made.rows(Path("out/powers.csv"))]
    assert powers == pytest.approx([0.1, 0.3, 0.5, 0.7, 0.9], abs=0.1)
    assert "has no use for scale" in cli("eval", *model, "--scale=2", status=2).err
    assert "ONNX" in cli("export", *model, "--output=meter.onnx", "--size=8x8", status=2).err


@pytest.mark.parametrize("key", ["task", "target"])
def test_a_saved_model_imports_nothing_without_trust(cli, monkeypatch, key):
    monkeypatch.syspath_prepend(Path.cwd())
    made.write(Path("theirs.py"), "Thing = None")
    arrays = dict(np.load(Path(__file__).parent / "format_1/detector/model.npz"))
    description = json.loads(str(arrays.pop("description")))
    description["card"][key] = "theirs:Thing"
    np.savez("sent.npz", description=json.dumps(description), **arrays)
    assert "--trust_code" in cli("eval", "--model=sent.npz", status=2).err
    assert "--trust_code" in cli("--config=detect", "--config.init=sent.npz", status=2).err
    assert "theirs" not in sys.modules


def test_resuming_is_exact_with_every_feature(cli, photos, runs, monkeypatch):
    """The power fails at step 40, so the run goes back to step 20, which lies within an accumulation."""
    save = checkpoints.Checkpoints.save

    def save_or_fail(self, step, items):
        if step == 40:
            raise KeyboardInterrupt
        save(self, step, items)

    with monkeypatch.context() as patch:
        patch.setattr(checkpoints.Checkpoints, "save", save_or_fail)
        cli(*rich_flags(photos), "--workdir=run", status=130)
    assert "Resuming from step 20" in cli(*rich_flags(photos), "--workdir=run").err
    for step in (None, "best"):
        np.testing.assert_equal(params("run", step), params(runs / "rich", step))
    assert "has finished" in cli(*rich_flags(photos), "--workdir=run").err
    assert scores_of(Path("run")) == scores_of(runs / "rich")


def test_the_best_step_and_any_kept_step_can_be_chosen(cli, photos, runs):
    logged = {
        row["step"]: row["val/other/error"] for row in made.lines(runs / "rich/metrics.jsonl") if "loss" not in row
    }
    best = min(logged, key=logged.get)
    assert best != 60
    command = ["eval", f"--model={runs / 'rich'}", "--trust_code", f"--input={photos / 'other'}"]
    for choice, step in (("best", best), (40, 40)):
        assert json.loads(cli(*command, f"--step={choice}").out)["error"] == pytest.approx(logged[step])
    assert "It has: 20, 40, 60" in cli(*command, "--step=30", status=2).err
    assert "keep_best=SCORE" in cli("eval", f"--model={runs / 'a'}", "--step=best", status=2).err


def test_init_takes_what_fits_and_frozen_layers_keep_it(cli, photos, runs):
    keys = {"init": runs / "a", "model__width": 6, "optimizer__freeze": "*/bias", "num_steps": 10}
    said = cli(*flags(photos, **keys), "--workdir=run").err
    assert "Took 1 of 4 weight arrays from init: head/bias." in said and "Frozen: 2 of 4" in said
    assert params("run")["head"]["bias"] == params(runs / "a")["head"]["bias"] != 0


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"optimizer__lerning_rate": 1}, "Did you mean optimizer.learning_rate?"),
        ({"optimizer__name": "optax:lion", "optimizer__b3": 1}, "optax:lion has no setting b3"),
        ({"optimizer__name": "optax:adam", "optimizer__weight_decay": 0.123}, "does nothing with"),
        ({"optimizer__name": "optax:lbfgs"}, "can't be used as the optimiser"),
        ({"optimizer__freeze": "neck"}, "the layers are: body, head"),
        ({"keep_best": "psnr"}, "validation gives: error"),
        ({"model__depth": 3}, "no setting depth"),
        ({"ema": 1.0}, "below 1"),
    ],
)
def test_a_wrong_setting_is_refused_before_the_first_step(cli, photos, keys, message):
    assert message in cli(*flags(photos, **keys), "--workdir=run", status=2).err
    assert not made.saved_steps(Path("run"))


def test_a_refused_resumption_gives_the_flags_that_work(cli, photos, runs):
    shutil.copytree(runs / "rich", "run")
    bare = [flag for flag in rich_flags(photos) if not flag.startswith(("--config.ema", "--config.optimizer.b1"))]
    advice = cli(*bare, "--workdir=run", status=2).err.partition("resume this one with: ")[2]
    assert "has finished" in cli(*bare, *shlex.split(advice), "--workdir=run").err


def test_several_sets_share_a_table_and_each_item_has_a_row(cli, photos, runs):
    sets = [f"--input={photos / name}" for name in ("val", "other")]
    said = cli("eval", f"--model={runs / 'a'}", "--trust_code", *sets, "--output=out")
    scores, rows = json.loads(said.out), made.rows(Path("out/scores.csv"))
    assert said.err.split()[:3] == ["val", "other", "error"] and len(rows) == 7
    for name, found in scores.items():
        errors = [float(row["error"]) for row in rows if row["set"] == name]
        low, high = found["intervals"]["error"]
        assert min(errors) <= low < found["error"] == pytest.approx(np.mean(errors))
        assert found["error"] < high <= max(errors)
    report = Path("out/report.html").read_text(encoding="utf-8")
    assert "<dd>own_task</dd>" in report and str(photos / "train") in report


def test_compare_groups_seeds_and_shows_what_differs(cli, runs):
    Path("notes").mkdir()
    said = cli("compare", *(runs / name for name in ("a", "rich", "b")), "notes", "--output=out").err
    errors = [scores_of(runs / name)["error"] for name in "ab"]
    assert f"{statistics.mean(errors):.4f} ± {statistics.stdev(errors):.4f}" in said
    assert "optimizer.name" in said and "batch_size" not in said and "notes is no run's folder" in said
    rows = [(Path(row["run"]).name, row["experiment"], row["ema"]) for row in made.rows(Path("out/runs.csv"))]
    assert rows == [("a", "#1", "0.0"), ("b", "#1", "0.0"), ("rich", "#2", "0.9")]
    assert "validation scores by step" in Path("out/report.html").read_text(encoding="utf-8")
    assert "no such run" in cli("compare", "nothing", status=2).err
