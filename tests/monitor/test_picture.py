"""Judging single pictures: the gauge, the camera's movement, and freezes."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from benchmarks.watch_shift import Episode, Scene, write_video
from laser_jax.lines import joining, polylines
from laser_jax.media import video
from laser_jax.monitor import gauge, teaching
from laser_jax.monitor.freezing import FreezeCheck
from laser_jax.monitor.judges import SiteJudge
from tests import made
from tests.monitor import sites


def coverages(judgement):
    return [reading.coverage for reading in judgement.readings]


@pytest.mark.parametrize("seed", range(12))
def test_coverage_is_the_lit_share_of_the_path_in_any_direction(seed):
    rng = np.random.default_rng(seed)
    angle, share, colour = rng.uniform(0, 2 * np.pi), rng.uniform(0.2, 0.85), [made.RED, made.GREEN][seed % 2]
    along, aside = 70 * np.array([np.cos(angle), np.sin(angle)]), np.array([-np.sin(angle), np.cos(angle)])
    path = np.array([80 - along, 80 + along])
    view = made.frame((160, 160), [path], colour)
    meter = gauge.Gauge(path, gauge.laser_colour(view, path, 3), 3, 3, view)

    def coverage(lines, colour=colour):
        return meter.coverage(meter.lit(made.frame((160, 160), lines, colour, seed=seed + 1), np.zeros(2)))

    assert coverage([path + 2 * aside]) > 0.97
    assert coverage([[path[0], path[0] + 2 * share * along]]) == pytest.approx(share, abs=0.04)
    assert coverage([path + 6 * aside]) < 0.1
    assert coverage([path], np.divide(colour, 2.5)) > 0.95  # Dimmed by dust.
    for other in [(150, 150, 150), (160, 135, 100), (30, 40, 200)]:  # A white rope, a tan one, and another laser.
        assert coverage([path], other) < 0.1


def test_an_almost_white_line_in_a_faint_pink_band_is_told_from_a_rope():
    y, x = np.mgrid[:160, :160]
    wall = np.random.default_rng(0).normal(0, 1.5, (160, 160, 3)) + np.array([116, 110, 90])
    rope = wall + (np.exp(-((x - 80) ** 2) / 5) * (np.abs(y - 80) < 70))[..., None] * 100
    laser = rope + (np.exp(-((x - 80) ** 2) / 120) * (np.abs(y - 80) < 70))[..., None] * (7, -3, 2)
    laser, rope, path = laser.astype(np.uint8), rope.astype(np.uint8), np.array([[80.0, 14], [80, 146]])
    meter = gauge.Gauge(path, gauge.laser_colour(laser, path, 4), 4, 4, laser)
    assert [meter.coverage(meter.lit(pixels, np.zeros(2))) for pixels in (laser, rope)] == [1, 0]


@pytest.mark.parametrize("scale", [1, 4])
def test_shake_is_followed_to_a_fraction_of_a_pixel(scale):
    def enlarged(pixels):
        return np.asarray(Image.fromarray(pixels).resize(np.multiply(sites.SIZE, scale).tolist()))

    small = sites.taught()
    beams = [dataclasses.replace(b, path=(b.path + 0.5) * scale - 0.5, width_px=3 * scale) for b in small.beams]
    judge = SiteJudge(dataclasses.replace(small, view=enlarged(small.view), beams=beams, max_shake_px=6 * scale))
    for time_s, offset in enumerate([(0, 0), *np.random.default_rng(0).uniform(-4, 4, (5, 2))]):
        judgement = judge(time_s, enlarged(sites.scene().frame(sites.EMPTY, offset=offset)))
        assert judgement.fault is None and min(coverages(judgement)) > 0.97
        np.testing.assert_allclose(judge.tracker.offset / scale, offset, atol=0.3)


def test_a_knock_is_a_fault_until_the_camera_is_back_even_along_the_beam():
    judge = SiteJudge(sites.taught())
    offsets = [(0, 0), *[(0, 10)] * 30, (1, 0)]
    faults = [judge(time_s, sites.scene().frame(sites.EMPTY, offset=at)).fault for time_s, at in enumerate(offsets)]
    assert faults == [None, *["moved"] * 30, None]
    assert judge(40, ndimage.rotate(sites.scene().frame(sites.EMPTY), 20, reshape=False, order=1)).fault == "moved"


def test_drift_is_followed_only_so_far():
    judge = SiteJudge(sites.taught())
    faults = [judge(20 * x, sites.scene().frame(sites.EMPTY, offset=(x + 0.5, 0))).fault for x in range(0, 30, 2)]
    assert faults == [None] * 12 + ["moved"] * 3


def test_night_mode_says_so_or_is_judged_by_brightness():
    night, heap = (sites.scene().frame(Episode(1, left=skip, camera="night")) for skip in ("empty", "heap"))
    assert SiteJudge(sites.taught())(0, night).fault == "night"
    judge = SiteJudge(sites.taught(), judge_grey=True)
    assert judge(0, night).fault is None and min(coverages(judge(1, night))) > 0.97
    assert coverages(judge(2, heap))[0] < 0.8


def test_beams_are_judged_with_the_lights_off():
    judge, (left, right) = SiteJudge(sites.taught()), sites.scene().beams
    judgement = judge(0, made.frame(sites.SIZE, [[left[0], left.mean(axis=0)]]))
    assert judgement.fault is None and coverages(judgement) == [pytest.approx(0.5, abs=0.04), 0]
    assert judge(1, made.frame(sites.SIZE, [right])).fault is None


def first_frozen_s(frames, rate=5):
    write_video(Path("a.mp4"), frames, rate)
    check = FreezeCheck(10)
    return next((frame.time_s for frame in video.read(Path("a.mp4")) if check(frame.time_s, frame.pixels())), None)


@pytest.mark.parametrize("sigma", [1, 3])
def test_a_still_scene_with_sensor_noise_is_not_frozen(sigma):
    rng, still = np.random.default_rng(0), made.texture((160, 120))
    assert first_frozen_s((still + rng.normal(0, sigma, still.shape)).astype(np.uint8) for _ in range(150)) is None


def test_a_frozen_picture_is_frozen_though_a_clock_ticks_on_it():
    frames = np.repeat(Scene(sites.SIZE).frame(sites.EMPTY)[None], 100, axis=0)  # A new scene, as its noise runs on.
    for number, frame in enumerate(frames):
        frame[4:14, 4:10] = 255 * (number // 5 % 2)
    assert 10 <= first_frozen_s(frames) <= 12.5


def test_pieces_of_one_line_are_joined_and_others_are_not():
    pieces = [[(10, 10), (12, 80)], [(15, 180), (13, 110)], [(12.2, 86), (12.8, 104)], [(25, 190), (27, 260)]]
    pieces.append([(18, 60), (150, 62)])
    lines = joining.joined([polylines.resampled(np.array(piece, float)) for piece in pieces], teaching.SEAM)
    assert sorted(round(polylines.length(line)) for line in lines) == [70, 132, 170]


def test_a_line_that_the_model_finds_in_part_is_taught_whole_and_once():
    laser, crossing, rope = [(60, 20), (70, 220)], [(20, 120), (200, 110)], [(70, 220), (72, 260)]
    pixels = np.maximum(made.frame((220, 280), [laser, crossing]), made.frame((220, 280), [rope], (160, 160, 160)))
    found = sites.finding([[(62, 60), (63, 80)], [(68, 180), (69, 200)], [(110, 115), (146, 113)]])
    beams = teaching.teach(teaching.Clip(pixels, [pixels]), found).beams
    np.testing.assert_allclose([beam.path[[0, -1]] for beam in beams], [laser, crossing], atol=5)


def test_teaching_keeps_only_steady_lasers_and_names_them_from_the_left():
    laser, other, passing, rope = ([(x, 20), (x + 4, 140)] for x in (200, 40, 120, 260))
    frames = [made.frame((300, 160), [laser, other, rope, *([passing] if n < 3 else [])], seed=n) for n in range(5)]
    clip = teaching.Clip(np.median(frames, axis=0).astype(np.uint8), frames)
    found = sites.finding([laser, passing, rope, other[::-1], [(80, 20), (80, 140)]])
    beams = teaching.teach(clip, found, laser_off=made.frame((300, 160), [rope])).beams
    assert [beam.name for beam in beams] == ["beam_1", "beam_2"]
    np.testing.assert_allclose([beam.path for beam in beams], [other, laser], atol=2.5)
    np.testing.assert_allclose(beams[0].colour, np.multiply(made.RED, 255 / 200), atol=12)
