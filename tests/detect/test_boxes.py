"""The boxes that cameras draw, and the laser lines that resemble them."""

import numpy as np
import pytest
from PIL import Image, ImageDraw

import laser_jax
from laser_jax import polylines
from laser_jax.detect import boxes, end_colours
from tests import made

GREEN = 40, 220, 40


@pytest.mark.parametrize(
    ("light", "turn_deg", "drawn"),
    [((-40, 60, -40), 0, [True, True, False]), ((10, 90, 10), 0, [False] * 3), ((-40, 60, -40), 6, [False] * 3)],
    ids=["a box", "light that hides nothing", "off the pixel grid"],
)
def test_a_boxs_chains_have_square_corners_and_hide_the_scene(light, turn_deg, drawn):
    cos, sin = np.cos(np.radians(turn_deg)), np.sin(np.radians(turn_deg))
    corner, loose_side, red_laser = [(0, 40), (0, 0), (30, 0)], [(50, 5), (50, 40)], [(20, 5), (20, 35)]
    lines = [polylines.resampled(np.array(vertices, float)) for vertices in (corner, loose_side, red_laser)]
    chains = [line @ [[cos, sin], [-sin, cos]] for line in lines]
    lights = [
        np.tile(colour, (len(chain), 1)) for chain, colour in zip(chains, (light, light, (90, 10, 10)), strict=True)
    ]
    assert boxes.are_drawn(chains, lights).tolist() == drawn


@pytest.mark.parametrize(
    ("bottom_x", "crossbar", "is_side"),
    [
        (100, (100, 180), True),
        (100, (20, 100), True),
        (100, (20, 180), False),
        (100, (100, 100), False),
        (125, (100, 180), False),
    ],
    ids=["left side", "right side", "a T", "a lone line", "a leaning line"],
)
def test_a_beam_is_a_side_only_if_it_is_upright_and_ends_in_a_corner(bottom_x, crossbar, is_side):
    picture = Image.fromarray(made.frame((200, 240)))
    draw = ImageDraw.Draw(picture)
    draw.line((100, 30, bottom_x, 220), GREEN, 3)
    draw.line((crossbar[0], 30, crossbar[1], 30), GREEN, 3)
    ends = np.array([(102, 27), (bottom_x - 1, 222)], np.float32)
    assert boxes.is_upright_side(np.asarray(picture), ends) == is_side


def test_no_model_takes_the_box_on_the_mines_frames_for_a_laser(reference):
    frames = [np.asarray(Image.open(reference / f"lines/mine/0{number}.jpg")) for number in (1, 2, 3)]
    stripe, beam = laser_jax.load("stripe"), laser_jax.load("beam", crop=(450, 150, 600, 700))
    for frame in frames:
        x, y = np.concatenate([found.points for found in stripe(frame).stripes]).T
        assert not ((np.abs(x - 974) < 6) & (y > 570)).any()  # Its right side.
    away, discharging, empty = map(beam, frames)
    assert not away.present
    np.testing.assert_allclose(discharging.points, [(572, 150), (594, 455)], atol=12)
    assert any(np.allclose(empty.points, [(572, 150), bottom], atol=12) for bottom in [(605, 570), (624, 728)])


def test_ends_of_two_colours_clash_and_those_of_one_do_not():
    picture = Image.fromarray(made.frame((200, 240)))
    draw = ImageDraw.Draw(picture)
    draw.line((50, 20, 50, 220), (230, 40, 40), 3)
    draw.line((150, 20, 150, 100), (230, 40, 40), 3)
    draw.line((150, 140, 150, 220), GREEN, 3)
    pairs = np.array([[(50, 20), (50, 220)], [(150, 20), (150, 220)]], np.float32)
    one_laser, two_colours = end_colours.clash(np.asarray(picture), pairs)
    assert one_laser == 0 and two_colours > 2
