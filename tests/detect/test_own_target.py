"""A new kind of target from outside the package, through every verb."""

import json
from pathlib import Path

import numpy as np

from laser_jax.models import saved
from tests import made

DOTS = "tests.own_target:Dots"


def test_a_target_with_many_points_renders_trains_scores_and_predicts(cli):
    cli("render", f"--target={DOTS}", "--count=40", "--size=96x64", "--output=frames")
    keys = {"model__widths": (8, 8), "data__window": 64, "num_steps": 200, "batch_size": 8, "data__on_device": True}
    flags = made.flags("detect_spot", target=DOTS, data__path="frames", data__rendered=0.0, augment__zoom=1.0, **keys)
    assert "with a dot" in cli("check", *flags, "--workdir=run").out
    cli(*flags, "--workdir=run")
    scores = json.loads(cli("eval", "--model=run", "--trust_code").out)
    assert min(scores["precision"], scores["recall"]) > 0.8
    assert "dots missed or wrongly marked" in Path("run/report.html").read_text(encoding="utf-8")

    labels = {path: json.loads(path.read_text())["shapes"] for path in Path("frames").glob("*.json")}
    path = next(path for path in sorted(labels) if len(labels[path]) == 2)
    cli("predict", "--model=run", "--trust_code", f"--input={path.with_suffix('.jpg')}", "--output=out")
    found = sorted((float(row["x"]), float(row["y"])) for row in made.rows(Path("out/dots.csv")))
    np.testing.assert_allclose(np.add(found, 0.5), sorted(shape["points"][0] for shape in labels[path]), atol=1.5)


def test_a_target_that_keeps_state_gets_its_frames_one_by_one(cli):
    spot = saved.read_npz(saved.bundled()["spot"])
    card = spot.card.with_settings(target="tests.own_models:SpotAndLevel")
    saved.write_npz(saved.Saved(card, spot.variables), Path("own.npz"))
    for level in range(5):
        made.save(Path(f"in/{level}.png"), np.full((64, 64, 3), level, np.uint8))
    cli("predict", "--model=own.npz", "--trust_code", "--input=in", "--output=out", "--nooverlays")
    assert [row["level"] for row in made.rows(Path("out/predictions.csv"))] == list("01234")


def test_what_a_target_leaves_out_is_named(cli):
    assert "no built-in frames" in cli(*made.flags("detect_spot", target=DOTS), status=2).err
    made.save(Path("empty/a.png"), made.frame((64, 64)))
    refusal = cli("render", f"--target={DOTS}", "--backgrounds=empty", "--output=out", status=2)
    assert "no method place_on_site" in refusal.err
