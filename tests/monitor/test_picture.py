"""Judging single pictures: the gauge, the camera's movement, and freezes."""

import dataclasses
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from benchmarks.watch_shift import Episode, Scene, write_video
from laser_jax.detect.model import grey
from laser_jax.lines import joining, polylines
from laser_jax.media import video
from laser_jax.monitor import growing, teaching
from laser_jax.monitor.frozen_picture import FreezeCheck
from laser_jax.monitor.judges import SiteJudge
from tests import made
from tests.monitor import sites


def coverages(judgement):
    return [reading.coverage for reading in judgement.readings]


@pytest.mark.parametrize("seed", range(4))
def test_coverage_is_the_lit_share_of_the_path_in_any_direction(seed):
    rng = np.random.default_rng(seed)
    angle, share, colour = rng.uniform(0, 2 * np.pi), rng.uniform(0.2, 0.85), [made.RED, made.GREEN][seed % 2]
    along, aside = 70 * np.array([np.cos(angle), np.sin(angle)]), np.array([-np.sin(angle), np.cos(angle)])
    path = np.array([80 - along, 80 + along])
    (gauge,) = SiteJudge(sites.along(made.frame((160, 160), [path], colour), path)).gauges

    def coverage(lines, colour=colour):
        return gauge.coverage(
            gauge.lit(made.frame((160, 160), lines, colour, seed=seed + 1), gauge.track.stations, True)
        )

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
    laser, rope = laser.astype(np.uint8), rope.astype(np.uint8)
    judge = SiteJudge(sites.along(laser, [[80, 14], [80, 146]], width_px=4))
    assert [coverages(judge(0, pixels)) for pixels in (laser, rope)] == [[1], [0]]


@pytest.mark.parametrize(
    "light", [1.4, 0.55, (1.1, 1, 0.9), (0.9, 1, 1.1), (0.95, 1.05, 0.95)], ids=lambda light: str(light)
)
def test_other_light_is_no_alarm_and_hides_no_heap(light):
    judge = SiteJudge(sites.taught())
    empty, heap = (
        (sites.scene().frame(Episode(1, left=skip)) * np.array(light)).clip(0, 255).astype(np.uint8)
        for skip in ("empty", "heap")
    )
    assert min(coverages(judge(0, empty))) > 0.97 and coverages(judge(1, heap))[0] < 0.8


@pytest.mark.parametrize(("degrees", "fault"), [(-1.9, None), (1.2, None), (2.7, "moved")])
def test_a_roll_of_up_to_two_degrees_is_followed(degrees, fault):
    judge = SiteJudge(sites.taught())
    rolled = ndimage.rotate(sites.scene().frame(sites.EMPTY), -degrees, reshape=False, order=1, mode="nearest")
    assert judge(0, sites.scene().frame(sites.EMPTY)).fault is None
    judgement = judge(3, rolled)
    assert judgement.fault == fault and judge.tracker.roll_deg == pytest.approx(degrees, abs=0.2)
    assert fault or min(coverages(judgement)) > 0.97


@pytest.mark.parametrize(("aside_px", "load"), [(0, None), (8, "shifted"), (-36, "shifted"), (70, None)])
def test_a_line_beside_its_path_is_shifted_and_one_far_off_is_absent(aside_px, load):
    path = np.array([[100.0, 20], [104, 180]])
    judge = SiteJudge(sites.along(made.frame((220, 200), [path]), path))
    (reading,) = judge(0, made.frame((220, 200), [np.add(path, (aside_px, 0))])).readings
    assert (reading.load, reading.present) == (load, aside_px != 70)


def belt(number):
    """A frame in which rubble runs past under the first beam."""
    rubble = 14 * np.roll(ndimage.gaussian_filter(np.random.default_rng(0).normal(0, 7, (180, 60)), 2), 23 * number, 0)
    pixels = sites.scene().frame(sites.EMPTY).astype(float)
    pixels[:, 60:120] += rubble[..., None]
    return pixels.clip(0, 255).astype(np.uint8)


def test_a_surface_that_pours_is_moving_unless_it_moved_when_taught():
    def loads(site, frames):
        judge = SiteJudge(site)
        return [[reading.load for reading in judge(time_s, frame).readings] for time_s, frame in enumerate(frames)][-1]

    shaken = [sites.scene().frame(sites.EMPTY, offset=offset) for offset in ((0, 0), (2.5, -1.5))]
    assert loads(sites.taught(), shaken) == [None, None]
    assert loads(sites.taught(), map(belt, range(2))) == ["moving", None]
    on_a_belt, _ = teaching.teach([sites.clip([belt(n) for n in range(7)])], sites.finding(sites.scene().beams))
    assert loads(on_a_belt, map(belt, range(10, 12))) == [None, None]


def test_in_the_dark_a_dead_laser_is_absent_and_the_lens_is_not_covered():
    path, dark = [[60, 10], [64, 150]], made.frame((120, 160)) // 20
    judge = SiteJudge(sites.along(np.maximum(dark, made.frame((120, 160), [path]) - made.frame((120, 160))), path))
    judgement = judge(0, dark)
    assert judgement.fault is None and not judgement.readings[0].present


def test_in_the_dark_a_line_that_turns_shows_a_roll_and_one_that_lifts_is_a_load():
    size, path = (800, 160), np.array([[10.0, 80], [790, 80]])

    def dark(ends_moved_px):
        moved = path + np.outer(ends_moved_px, (0, 1))
        return np.maximum(made.frame(size) // 20, made.frame(size, [moved]) - made.frame(size))

    judge = SiteJudge(sites.along(dark((0, 0)), path))

    def second_look(time_s, ends_moved_px):
        judge(time_s, dark(ends_moved_px))
        judgement = judge(time_s + 1, dark(ends_moved_px))
        return judgement.fault, coverages(judgement)[0] > 0.95, judge.tracker.roll_deg

    assert not judge.tracker.has_landmarks
    for time_s, load in ((0, (9, 9)), (2, (0, 16)), (4, (-16, 0)), (6, (-5, 21))):
        assert second_look(time_s, load) == (None, False, 0)
    assert second_look(8, (-10.2, 10.2)) == (None, True, pytest.approx(1.5, abs=0.05))
    assert second_look(10, (-1.2, 19.2))[:2] == (None, False)
    assert second_look(12, (-18, 18))[0] == "moved"
    assert second_look(14, (0, 0)) == (None, True, pytest.approx(0, abs=0.05))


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


def test_a_coloured_caption_does_not_make_a_night_frame_colour():
    night = sites.scene().frame(Episode(1, camera="night"))
    captioned = cv2.putText(night.copy(), "2027-01-02 21:30", (8, 14), cv2.FONT_HERSHEY_PLAIN, 1, (255, 0, 0))
    assert SiteJudge(sites.taught())(0, captioned).fault == "night"
    np.testing.assert_array_equal(grey.with_grey_marked(captioned)[20:], night[20:] * (0, 1, 1))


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


@pytest.mark.parametrize("is_frozen", [False, True])
def test_a_freeze_is_told_from_a_still_scene_at_a_capped_bit_rate(is_frozen):
    scene = Scene(sites.SIZE)
    frames = np.array([scene.frame(sites.EMPTY) for _ in range(150)])
    if is_frozen:
        frames[25:] = frames[24]
    for number, frame in enumerate(frames):
        frame[4:14, 4:10] = 255 * (number // 5 % 2)
    write_video(Path("a.mp4"), frames, 5, bits_a_second=40_000)
    check = FreezeCheck(10)
    said = [check(frame.time_s, frame.pixels()) for frame in video.read(Path("a.mp4"))]
    assert not any(said[:50]) and said[125:] == [is_frozen] * 25 and any(said) == is_frozen


def test_pieces_of_one_line_are_joined_and_others_are_not():
    pieces = [[(10, 10), (12, 80)], [(15, 180), (13, 110)], [(12.2, 86), (12.8, 104)], [(25, 190), (27, 260)]]
    pieces.append([(18, 60), (150, 62)])
    lines = joining.joined([polylines.resampled(np.array(piece, float)) for piece in pieces], growing.SEAM)
    assert sorted(round(polylines.length(line)) for line in lines) == [70, 132, 170]


def test_a_line_that_the_model_finds_in_part_is_taught_whole_and_once():
    laser, crossing, rope = [(60, 20), (70, 220)], [(20, 120), (200, 110)], [(70, 220), (72, 260)]
    pixels = np.maximum(made.frame((220, 280), [laser, crossing]), made.frame((220, 280), [rope], (160, 160, 160)))
    found = sites.finding([[(62, 60), (63, 80)], [(68, 180), (69, 200)], [(110, 115), (146, 113)]])
    beams = teaching.teach([sites.clip([pixels])], found)[0].beams
    np.testing.assert_allclose([beam.path[[0, -1]] for beam in beams], [laser, crossing], atol=5)


def test_teaching_keeps_only_steady_lasers_and_names_them_from_the_left():
    laser, other, passing, rope = ([(x, 20), (x + 4, 140)] for x in (200, 40, 120, 260))
    frames = [made.frame((300, 160), [laser, other, rope, *([passing] if n < 3 else [])], seed=n) for n in range(5)]
    found = sites.finding([laser, passing, rope, other[::-1], [(80, 20), (80, 140)]])
    beams = teaching.teach([sites.clip(frames)], found, laser_off=made.frame((300, 160), [rope]))[0].beams
    assert [beam.name for beam in beams] == ["beam_1", "beam_2"]
    np.testing.assert_allclose([beam.path for beam in beams], [other, laser], atol=2.5)


def test_a_colourless_edge_is_not_taught_in_a_colour_view():
    laser, edge = [(40, 20), (44, 140)], [(120, 20), (124, 140)]
    pixels = np.maximum(made.frame((160, 160), [laser]), made.frame((160, 160), [edge], (160, 160, 160)))
    (beam,) = teaching.teach([sites.clip([pixels])], sites.finding([laser, edge]))[0].beams
    np.testing.assert_allclose(beam.path, laser, atol=2.5)


def test_several_clips_teach_how_far_a_skip_parks():
    def parked(aside_px, lifted_px=0):
        top, middle, bottom = np.add([(100, 20), (102, 100), (104, 180)], (aside_px, 0))
        return made.frame((220, 200), [[top, middle], np.add([middle, bottom], (lifted_px, 0))])

    clips = [sites.clip([parked(aside_px)]) for aside_px in (0, 8, -5)]
    site, _ = teaching.teach(clips, sites.finding([[(100, 20), (104, 180)]]))
    assert site.beams[0].parking_px == 11 and site.beams[0].tolerance_px == 3
    judge = SiteJudge(site)
    readings = [judge(time_s, parked(*how)).readings[0] for time_s, how in enumerate([(-9,), (7,), (0, 8), (20,)])]
    assert [reading.coverage > 0.9 for reading in readings] == [True, True, False, False]
    assert readings[-1].load == "shifted"
