"""A stripe run that release 0.2.0 tuned, its `.npz`, and what that release traced with them.

Its lines are white in colour frames, which the bundled model takes for ropes.
"""

import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial import KDTree

from tests import made

STORED = Path(__file__).parent / "format_1"


def points_by_frame(path):
    rows = made.rows(path)
    names = {row["source"] for row in rows}
    return {name: np.array([(row["x"], row["y"]) for row in rows if row["source"] == name], float) for name in names}


@pytest.mark.parametrize("model", ["run", "model.npz"])
def test_a_stored_stripe_model_traces_the_same_lines_and_scores_no_worse(cli, model):
    shutil.copytree(STORED, "stored")
    cli("predict", f"--model=stored/{model}", "--input=stored/data/val", "--output=out", "--nooverlays")
    found, expected = points_by_frame(Path("out/stripes.csv")), points_by_frame(STORED / "stripes.csv")
    assert found.keys() == expected.keys()
    for name, points in found.items():
        assert np.median(KDTree(expected[name]).query(points)[0]) < 0.5  # Points lie 1 px apart along a line.
    scores = json.loads(cli("eval", f"--model=stored/{model}", "--input=stored/data").out)
    stored = json.loads((STORED / "run/scores.json").read_text())
    assert scores["f_score"] >= round(stored["f_score"], 3) and scores["presence_accuracy"] == 1


def test_a_stored_run_is_found_again_by_the_flags_that_its_refusal_prints(cli):
    """Today's config has another net, and a key that the stored net lacks."""
    shutil.copytree(STORED, ".", dirs_exist_ok=True)
    keys = {"data__path": "data", "data__window": 128, "data__rendered": 0.0, "num_steps": 300, "model__reduction": 1}
    command = *made.flags("detect_stripe", **keys), "--workdir=run"
    flags = shlex.split(cli(*command, status=2).err.partition("Or resume this one with: ")[2])
    assert "--config.model.name=residual_unet" in flags and "has finished" in cli(*command, *flags).err
