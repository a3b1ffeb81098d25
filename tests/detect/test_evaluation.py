"""Scoring any function, a target of one's own, and the pictures of an evaluation."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import laser_jax
from laser_jax.detect import scores
from laser_jax.detect.targets.base import Outcome
from laser_jax.models import saved
from tests import made

DOT = (70, 40)


@pytest.fixture
def dots():
    for number, lines in enumerate([[(DOT, DOT)], [(DOT, DOT)], []]):
        made.save(Path(f"dots/{number}.png"), made.frame((128, 96), lines, seed=number))
    return made.write(Path("dots/labels.csv"), "file,x,y,present\n0.png,70,40,1\n1.png,73,44,1\n2.png,,,0").parent


def test_any_function_can_be_scored(dots):
    def reddest(frame):
        y, x = np.nonzero(frame[..., 0] > 200)
        return (x.mean(), y.mean()) if len(x) else None

    evaluation = laser_jax.evaluate(reddest, dots, config="detect_spot")
    assert [row["error_px"] for row in evaluation.rows] == pytest.approx([0, 5, None], abs=0.1)
    assert (evaluation.scores["hit_rate_3px"], evaluation.scores["false_alarm_rate"]) == (0.5, 0)
    assert "average precision is 1.0000" in "".join(evaluation.illustrate())


def test_precision_and_recall_keep_equal_confidences_together():
    frames = [(True, 0.9), (False, 0.8), (True, 0.8), (True, 0.3), (False, 0.1)]
    precision, recall = scores.precision_and_recall([Outcome(labelled, True, value, []) for labelled, value in frames])
    assert precision == pytest.approx([1, 2 / 3, 3 / 4, 3 / 5])
    assert recall == pytest.approx([1 / 3, 2 / 3, 1, 1])


def test_a_map_is_brightest_where_the_dot_is(cli, dots):
    cli("predict", "--model=spot", "--input=dots/0.png", "--output=out", "--maps", "--crop=32,8,96,80")
    picture = np.asarray(Image.open("out/0.jpg"), float)
    y, x = np.nonzero(picture[:, 128:, 0] > 200)
    assert picture.shape == (96, 256, 3) and (x.mean(), y.mean()) == pytest.approx(DOT, abs=4)
    assert "for restorers" in cli("eval", "--model=spot", "--input=dots", "--ensemble", status=2).err


def test_a_target_of_ones_own_keeps_its_settings(cli, dots):
    spot = laser_jax.load("spot").saved
    card = spot.card.with_settings(target="tests.own_models:StrictSpot", target_settings={"radius_px": 2.5})
    saved.write_npz(dataclasses.replace(spot, card=card), Path("strict.npz"))
    assert '"radius_px": 2.5' in cli("eval", "--model=strict.npz", "--input=dots", "--trust_code").out
