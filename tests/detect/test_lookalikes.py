"""Things that resemble a laser, and lasers that resemble other things, for the bundled models."""

import numpy as np
import pytest
from PIL import Image, ImageDraw

import laser_jax
from tests import made

MINE_CROP = 450, 150, 600, 700


@pytest.mark.parametrize("model", ["stripe", "beam"])
@pytest.mark.parametrize("colour", [(40, 220, 40), (230, 30, 30)])
def test_a_drawn_box_is_no_laser(model, colour):
    picture = Image.fromarray(made.texture((320, 280), channels=1).repeat(3, axis=2) // 4 + 80)
    ImageDraw.Draw(picture).rectangle((60, 30, 250, 250), outline=colour, width=4)
    assert not laser_jax.load(model)(np.asarray(picture)).present


def test_no_model_takes_the_box_on_the_mines_frames_for_a_laser(reference):
    frames = [np.asarray(Image.open(reference / f"lines/mine/0{number}.jpg")) for number in (1, 2, 3)]
    stripe, beam = laser_jax.load("stripe"), laser_jax.load("beam", crop=MINE_CROP)
    for frame in frames:
        x, y = np.concatenate([found.points for found in stripe(frame).stripes]).T
        assert not ((np.abs(x - 974) < 6) & (y > 570)).any()  # Its right side.
    away, discharging, empty = map(beam, frames)
    assert not away.present
    np.testing.assert_allclose(discharging.points, [(572, 150), (594, 455)], atol=12)
    np.testing.assert_allclose(empty.points, [(572, 150), (606, 570)], atol=12)
