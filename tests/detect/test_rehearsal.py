"""The rendered scenes that are mixed into tuning."""

from pathlib import Path

import jax
import numpy as np
import pytest

import laser_jax
from laser_jax.detect.data import augment
from tests import made

BLUE = 40, 90, 160
LEANING, FLAT = [[50, 5], [80, 120]], [[5, 50], [120, 80]]


def parts(name, points, **keys):
    """The parts of a run on one plain blue frame."""
    made.save(Path("data/blue.png"), np.full((128, 128, 3), BLUE, np.uint8))
    shape = {"label": "laser", "shape_type": "line" if len(points) == 2 else "point", "points": points}
    made.write(Path("data/blue.json"), {"shapes": [shape]})
    config = laser_jax.get_config(name)
    config.update_from_flattened_dict({"data.path": "data", "data.window": 64, "num_steps": 12, **keys})
    return laser_jax.build(config)


def rehearsed_share(built):
    windows = np.concatenate([batch["pixels"] for batch in built.dataset.take(30)])
    return np.mean((windows[:, 31:33, 31:33] != BLUE).any(axis=(1, 2, 3)))


@pytest.mark.parametrize(
    ("name", "points", "share"),
    [("detect_stripe", FLAT, 0.75), ("detect", LEANING, 0.75), ("detect_spot", [[60, 60]], 0.5)],
)
def test_each_bundled_config_rehearses_its_share_of_the_windows(name, points, share):
    assert rehearsed_share(parts(name, points)) == pytest.approx(share, abs=0.07)


@pytest.mark.parametrize("keys", [{"init": ""}, {"init": "auto", "model.widths": (8, 8)}])
def test_a_net_that_starts_from_random_weights_does_not_rehearse(keys):
    assert rehearsed_share(parts("detect_stripe", FLAT, **keys)) == 0


def test_a_flat_beam_is_not_mixed_with_scenes_in_which_flat_lines_are_decoys(capsys):
    assert rehearsed_share(parts("detect", FLAT)) == 0
    assert "No rendered scenes are mixed in" in capsys.readouterr().err


def test_rehearsed_beams_do_not_make_a_beam_that_leans_one_way_be_mirrored(monkeypatch):
    built, used, real = parts("detect", LEANING, num_steps=30), [], augment.augment
    monkeypatch.setattr(augment, "augment", lambda *given: used.append(given[2]) or real(*given))
    key = jax.random.key(0)
    jax.eval_shape(built.loss, jax.eval_shape(built.init, key), next(built.dataset.as_numpy_iterator()), key)
    assert used == ["half_turn"]


def test_a_rehearsal_that_leaves_no_share_to_the_frames_is_refused():
    with pytest.raises(laser_jax.UserError, match="share of the training windows"):
        parts("detect", LEANING, **{"data.rehearsal": 1.0})
