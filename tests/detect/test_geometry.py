"""Crops, augmentation and scores, against brute force and sums done by hand."""

import jax
import numpy as np
import pytest

from laser_jax.detect import geometry, scores, targets
from laser_jax.detect.data import augment, windows
from laser_jax.detect.data.frames import Frame
from laser_jax.detect.detection import Detection
from laser_jax.detect.geometry import Crop
from laser_jax.detect.targets import calibration
from laser_jax.detect.truth import Truth
from laser_jax.training import feed
from tests import made


def labelled(points, size=(100, 100)):
    points = None if points is None else np.array(points, float)
    return Frame(
        "", *size, Truth.of(points), "", lambda: made.frame(size, [] if points is None else points[[0, -1]], (9, 9, 9))
    )


def test_a_crop_keeps_just_the_part_of_a_beam_inside_it():
    rng, cut = np.random.default_rng(0), 0
    for _ in range(300):
        crop, ends = Crop(*rng.integers(0, 50, 2), *rng.integers(10, 50, 2)), rng.uniform(0, 100, (2, 2))
        line = np.linspace(*ends, 5000)
        inside = line[((line >= np.array(crop[:2]) - 0.5) & (line <= np.add(crop[:2], crop[2:]) - 0.5)).all(axis=1)]
        if len(inside) and geometry.length(inside[[0, -1]]) > 1.1:
            np.testing.assert_allclose(crop.keep(ends), inside[[0, -1]], atol=0.05)
            cut += 1
        elif not len(inside):
            assert crop.keep(ends) is None
    assert cut > 50


@pytest.mark.parametrize(("flips", "zoom"), [("all", 1.0), ("half_turn", 1.4)])
def test_labels_move_with_the_pixels(flips, zoom):
    spots = [labelled([[70.3, 30.6]], (130, 90)), labelled([[21.0, 25.5]], (45, 50))]
    sampler = windows.around_targets(spots, targets.named("spot"), side=64, batch_size=40, seed=0, pool_mb=10)
    batch = jax.tree.map(lambda array: array[0], next(feed.on_device(sampler, range(1), slice(None))))
    batch = jax.device_get(
        jax.jit(augment.augment, static_argnums=(2, 3, 4))(batch, jax.random.key(0), flips, 0.3, zoom)
    )
    checked = 0
    for pixels, (point,) in zip(batch["pixels"], batch["points"], strict=True):
        if (point > 8).all() and (point < 55).all():
            light = (pixels[..., 0] - 0.75 * pixels[..., 0].max()).clip(0)
            y, x = np.mgrid[:64, :64]
            np.testing.assert_allclose([np.average(x, weights=light), np.average(y, weights=light)], point, atol=0.3)
            checked += 1
    assert checked > 15


def test_beams_that_all_lean_one_way_are_never_mirrored():
    beam = targets.named("beam")
    one_way = [labelled([[10, 10], [30 + n, 90]]).truth for n in range(9)]
    assert beam.safe_flips(one_way) == "half_turn"
    assert beam.safe_flips(one_way + [labelled([[50, 10], [30, 90]]).truth] * 5) == "all"


def test_scores_by_hand():
    beam, truth = targets.named("beam"), np.array([[10.0, 10], [10, 90]])

    def outcome(label, points, confidence):
        return scores.compare(beam, Truth.of(label), Detection(points is not None, confidence, points))

    found = scores.summarise(
        beam,
        [
            outcome(truth, truth[::-1] + np.array([[0, 0.5], [0, 0]]), 1),
            outcome(truth, truth + np.array([[0, 1], [0, -4]]), 1),
            outcome(truth, None, 0),
            outcome(None, truth, 1),
            outcome(None, None, 0),
        ],
    )
    expected = {"median_error_px": 2.25, "length_error_px": 2.75, "hit_rate_1px": 1 / 3, "hit_rate_5px": 2 / 3}
    expected |= {"presence_accuracy": 0.6, "false_alarm_rate": 0.5, "miss_rate": 1 / 3, "brier_score": 0.4}
    assert {name: found[name] for name in expected} == pytest.approx(expected)
    assert found["counts"]["hit_rate_3px"] == {"count": 1, "of": 3}
    untested = scores.summarise(beam, [outcome(truth, truth, 1)])
    assert untested["false_alarm_rate"] is None and "presence is untested" in untested["note"]


def test_calibration_finds_the_true_odds():
    rng = np.random.default_rng(0)
    evidence = np.column_stack([np.ones(4000), rng.normal(size=4000)])
    present = rng.random(4000) < 1 / (1 + np.exp(-evidence @ (-1, 2)))
    weights = calibration.fit(np.array([[0, 4.0], [0, 4]]), evidence[:, None], present[:, None], present)
    np.testing.assert_allclose(weights[1], (-1, 2), atol=0.15)


def test_of_two_equally_likely_beams_the_shorter_is_chosen():
    lengths = np.tile([[[1.0], [0.0]]], (200, 1, 1))
    correct = np.tile([[True, False], [False, True]], (100, 1))
    prior, present = np.ones((2, 1)), np.ones(200, bool)
    even, wary = (
        calibration.fit(prior, lengths, correct, present, overlong=overlong)[0, 0]
        for overlong in (False, ~correct & (lengths[..., 0] > 0))
    )
    assert even == pytest.approx(0, abs=0.02) and wary == pytest.approx(-np.log(3) / 2, abs=0.02)
