"""The bundled `spot` on several dots, odd dots and things that are none."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial import KDTree

import laser_jax
from laser_jax.detect.data import frames
from laser_jax.detect.data.formats.label import LabelOptions
from laser_jax.detect.targets import spot as spot_target
from tests import made

CENTRE = 190.4, 120.7


@pytest.fixture(scope="module")
def detector():
    return laser_jax.load("spot")


def on_black(sigma_x, sigma_y, peak):
    y, x = np.mgrid[:300, :400]
    light = peak * np.exp(-0.5 * (((x - CENTRE[0]) / sigma_x) ** 2 + ((y - CENTRE[1]) / sigma_y) ** 2))
    return (4 + light + np.random.default_rng(0).normal(0, 1, x.shape)).clip(0, 255).astype(np.uint8)


def test_every_dot_gets_a_row_and_the_surest_comes_first(cli):
    dots = np.array([(40.3, 50.6), (200.8, 30.1), (120.5, 160.2)])
    made.save(Path("in/three.png"), made.frame((260, 200), [[dot] * 2 for dot in dots]))
    made.save(Path("in/none.png"), made.frame((260, 200)))
    cli("predict", "--model=spot", "--input=in", "--output=out", "--crop=10,10,240,180")
    rows, (_, surest) = made.rows(Path("out/spots.csv")), made.rows(Path("out/predictions.csv"))
    assert ",".join(rows[0]) == "source,frame,time_s,spot,x,y,confidence"
    assert [(row["source"], row["spot"]) for row in rows] == [("three.png", number) for number in "012"]
    assert KDTree([(float(row["x"]), float(row["y"])) for row in rows]).query(dots)[0].max() < 0.5
    assert [row["confidence"] for row in rows] == sorted((row["confidence"] for row in rows), reverse=True)
    assert all(surest[column] == rows[0][column] for column in ("x", "y", "confidence"))


def test_more_dots_than_the_shortlist_are_all_found(detector):
    dots = np.stack(np.meshgrid(np.arange(30.3, 400, 61), np.arange(25.6, 300, 57)), axis=-1).reshape(-1, 2)
    spots = detector(made.frame((420, 300), [[dot] * 2 for dot in dots])).spots
    assert len(spots) == len(dots) and KDTree([(spot.x, spot.y) for spot in spots]).query(dots)[0].max() < 0.5


def test_a_stuck_pixel_does_not_hide_a_dim_dot(detector):
    frame = on_black(2.5, 2.5, 90)
    frame[20, 30] = 255
    (spot,) = detector(frame).spots
    assert (spot.x, spot.y) == pytest.approx(CENTRE, abs=0.5)


@pytest.mark.parametrize(("sigma_x", "sigma_y"), [(30, 5), (25, 25)], ids=["long", "large"])
def test_a_dot_too_big_for_the_nets_is_found_once(detector, sigma_x, sigma_y):
    (spot,) = detector(on_black(sigma_x, sigma_y, 200)).spots
    assert (spot.x, spot.y) == pytest.approx(CENTRE, abs=3)


def test_what_fools_the_reader_from_only_one_side_is_outvoted():
    views = np.zeros((3, 2, 32, 32, 3), np.float32)
    views[0, :, 0, 0] = 12  # A glint, which has light in one corner.
    views[1, :, ::31, ::31] = 8  # A dot, which has it in all four.
    views[2, :, 0, 0] = 4  # Too weak to be worth a second look.
    nets = SimpleNamespace(read=lambda windows: windows[:, :, 0, 0, 0])
    logits = spot_target._read_closely(SimpleNamespace(nets=nets), views, np.zeros(3), np.zeros(3))
    assert logits.tolist() == [3, 8, 4]


def test_a_table_may_label_several_dots_in_a_frame():
    made.save(Path("data/a.png"), made.frame((90, 70), [[(20, 30)] * 2, [(70, 40)] * 2]))
    made.write(Path("data/labels.csv"), "file,x,y\na.png,20,30\na.png,70,40")
    (frame,) = frames.read("data", LabelOptions("spot")).train
    assert [shape.points.tolist() for shape in frame.truth.shapes] == [[[20, 30]], [[70, 40]]]
    assert laser_jax.evaluate("spot", "data").scores["hit_rate_1px"] == 1
