"""Tracing stripes: linking and tiling on their own, then the bundled model through the command line."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from scipy.spatial import KDTree

import laser_jax
from laser_jax.detect import targets
from laser_jax.detect.card import DetectorCard
from laser_jax.detect.geometry import Crop
from laser_jax.detect.model import scanning
from laser_jax.detect.targets.stripe import linking
from laser_jax.lines import polylines
from tests import made

SIZE = 300, 240
X = np.arange(20.0, 280, 0.25)
WAVE = np.column_stack([X, 120 + 25 * np.sin(X / 30)])


def lit(curves, size=SIZE, width=4.0, colour=made.RED):
    """A frame with Gaussian lines along densely sampled curves, by brute force."""
    pixels = np.stack(np.meshgrid(np.arange(size[0]), np.arange(size[1])), axis=-1)
    image = made.frame(size).astype(float)
    for curve in curves:
        distance = KDTree(curve).query(pixels, distance_upper_bound=3 * width)[0]
        image += np.exp(-0.5 * (distance * 2.355 / width) ** 2)[..., None] * colour
    return image.round().clip(0, 255).astype(np.uint8)


def straight(start, stop):
    return np.linspace(start, stop, 1500)


def distances(points, curve):
    return KDTree(curve).query(points)[0]


@pytest.fixture(scope="module")
def detector():
    return laser_jax.load("stripe")


def line_points(rng, *lines):
    """What a net would give for straight lines: shuffled, a little off, and with tangents of either sign."""
    places = [np.linspace(start, stop, int(2 * np.hypot(*(stop - start)))) for start, stop in lines]
    tangents = [np.tile((p[-1] - p[0]) / np.hypot(*(p[-1] - p[0])), (len(p), 1)) for p in places]
    places, tangents = np.concatenate(places), np.concatenate(tangents)
    count = len(places)
    noisy = places + rng.normal(0, 0.05, places.shape)
    points = linking.LinePoints(noisy, tangents * rng.choice([-1, 1], (count, 1)), np.ones(count), rng.random(count))
    return points[rng.permutation(count)]


@pytest.mark.parametrize(
    ("lines", "chain_ends"),
    [
        ([[(0, 0), (20, 0)], [(23, 0), (40, 0)]], [[(0, 0), (20, 0)], [(23, 0), (40, 0)]]),
        ([[(0, 0), (20, 0)], [(20, 1), (40, 1)]], [[(0, 0), (20, 0)], [(20, 1), (40, 1)]]),
        ([[(0, 0), (20, 0)], [(20, 0), (25, 15)]], [[(0, 0), (25, 15)]]),
        (
            [[(0, 0), (19, 0)], [(21, 0), (40, 0)], [(20, -9), (20, -1)], [(20, 1), (20, 9)]],
            [[(0, 0), (40, 0)], [(20, -9), (20, 9)]],
        ),
    ],
    ids=["gap", "step", "corner", "crossing"],
)
def test_points_are_linked_alike_in_every_direction(lines, chain_ends):
    rng = np.random.default_rng(0)
    for angle in rng.uniform(0, 2 * np.pi, 25):
        turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        linked = linking.chains(line_points(rng, *(np.array(lines, float) @ turn)))
        chains = np.split(linked.points.places, linked.lengths.cumsum()[:-1])
        assert len(chains) == len(chain_ends)
        for ends in np.array(chain_ends) @ turn:
            assert min(distances(ends, chain[[0, -1]]).max() for chain in chains) < 0.8


def test_tiles_join_into_the_map_of_the_whole_frame():
    rng = np.random.default_rng(0)
    card = DetectorCard("spot", "heatmaps", 0.5, {}, "utf-8", None, tiled=True)
    nets = scanning.Nets(
        maps=lambda tile: tile[::4, ::4].astype(np.float32), close_up=None, read=None, calibration=None
    )
    for width, height in rng.integers(1, 500, (40, 2)):
        frame = rng.integers(0, 256, (height, width, 3), np.uint8)
        maps = scanning.Scan(frame, nets, card, scanning.Tiling(128, 64)).maps(1, logit_count=1)
        np.testing.assert_array_equal(maps.values, np.pad(frame, ((8, 8), (8, 8), (0, 0)))[::4, ::4])


def test_a_clipped_or_simplified_polyline_keeps_its_shape():
    rng = np.random.default_rng(0)
    for _ in range(30):
        line = polylines.resampled(rng.uniform(0, 100, (6, 2)))
        fewer = polylines.simplified(line, 0.3)
        assert len(fewer) < 20 and distances(line, polylines.resampled(10 * fewer) / 10).max() < 0.36
        pieces = Crop(20, 30, 50, 40).clip(fewer)
        inside = ((line >= (19.5, 29.5)) & (line <= (69.5, 69.5))).all(axis=1)
        assert sum(polylines.arc_length(piece)[-1] for piece in pieces) == pytest.approx(inside.sum(), abs=8)


@pytest.mark.parametrize(("width", "colour"), [(1.5, made.RED), (5, made.GREEN), (30, made.RED), (4, (200, 200, 200))])
def test_a_curve_is_traced_in_order_with_its_width(detector, width, colour):
    frame = lit([WAVE], width=width, colour=colour)
    (stripe,) = detector(frame[..., 0] if len(set(colour)) == 1 else frame).stripes
    inner = stripe.points[(stripe.points[:, 0] > 20 + width) & (stripe.points[:, 0] < 280 - width)]
    assert np.sqrt(np.mean((inner[:, 1] - 120 - 25 * np.sin(inner[:, 0] / 30)) ** 2)) < max(0.1, width / 80)
    np.testing.assert_allclose(np.hypot(*np.diff(stripe.points, axis=0).T), 1, atol=0.05)
    assert (np.diff(stripe.points[:, 0]) > 0).all()
    assert stripe.length_px == pytest.approx(polylines.arc_length(WAVE)[-1], abs=6 + width)
    assert np.median(stripe.width_px) == pytest.approx(width, abs=0.5, rel=0.1)
    assert np.median(stripe.intensity) == pytest.approx(200, rel=0.25)


def test_gaps_and_steps_are_not_bridged_and_crossing_lines_run_on(detector):
    pieces = [[(15, 40), (130, 40)], [(140, 40), (215, 40)], [(215, 49), (285, 49)]]
    pieces += [[(30, 90), (270, 220)], [(60, 225), (240, 80)]]
    stripes = detector(lit([straight(*ends) for ends in pieces], width=3)).stripes
    longest_first = sorted(pieces, key=lambda ends: -np.hypot(*np.subtract(*ends)))
    assert len(stripes) == len(pieces)
    for stripe, ends in zip(stripes, longest_first, strict=True):
        assert distances(ends, stripe.points[[0, -1]]).max() < 4


@pytest.mark.parametrize("zoom", [0.5, 2, 8])
def test_any_resolution_gives_the_same_stripe(detector, zoom):
    picture = Image.fromarray(lit([WAVE])).resize((int(SIZE[0] * zoom), int(SIZE[1] * zoom)), Image.Resampling.BICUBIC)
    (stripe,) = detector(np.asarray(picture)).stripes
    assert np.median(distances((stripe.points + 0.5) / zoom - 0.5, WAVE)) < 0.2
    assert stripe.length_px / zoom == pytest.approx(polylines.arc_length(WAVE)[-1], rel=0.04)


def test_a_very_wide_speckled_line_is_one_stripe(detector):
    y, x = np.mgrid[:600, :1000]
    speckle = np.exp(0.8 * ndimage.gaussian_filter(np.random.default_rng(0).normal(size=x.shape), 1))
    light = np.exp(-0.5 * ((y - 250 - 0.1 * x) / 34) ** 2 - ((x - 500) / 400) ** 2) * speckle
    stripe = detector((light[..., None] * (400, 40, 90)).clip(0, 255).astype(np.uint8)).stripes[0]
    assert stripe.length_px > 800 and np.median(np.abs(stripe.points @ (-0.1, 1) - 250)) < 1.5


@pytest.mark.parametrize("spacing", [9, 14, 24])
def test_each_of_many_parallel_lines_is_one_whole_stripe(detector, spacing):
    lines = [straight((x, 20), (x + 12, 220)) for x in np.arange(25.3, 265, spacing)]
    stripes = detector(lit([np.concatenate(lines)], width=2.5)).stripes
    assert [stripe.length_px for stripe in stripes] == pytest.approx([200] * len(lines), abs=8)


def test_a_line_longer_than_one_strip_is_still_one_stripe(detector):
    frame = np.tile(lit([straight((-20, 30.4), (120, 30.4))], (100, 64)), (1, 50, 1))
    (stripe,) = detector(frame).stripes
    assert stripe.length_px == pytest.approx(5000, abs=6) and np.abs(stripe.points[:, 1] - 30.4).max() < 0.3


def test_the_centre_does_not_lean_towards_white_squares(detector):
    y, x = np.mgrid[: SIZE[1], : SIZE[0]]
    reflectance = ndimage.gaussian_filter(np.where((x // 30 + y // 30) % 2, 0.75, 0.3), 0.8)
    light = np.exp(-0.5 * ((y - 119.5) / 1.6) ** 2)[..., None] * (25, 190, 70)  # Along the edge of a row of squares.
    frame = reflectance[..., None] * (150 + light) + np.random.default_rng(0).normal(0, 1.5, light.shape)
    points = np.concatenate([stripe.points for stripe in detector(frame.clip(0, 255).astype(np.uint8)).stripes])
    assert len(points) > 280 and np.sqrt(np.mean((points[:, 1] - 119.5) ** 2)) < 0.3


def test_each_frame_is_compared_with_its_own_picture_without_the_laser(cli):
    upper, lower = straight((30, 30), (270, 40)), straight((30, 200), (270, 190))
    for name, lookalike in (("a", upper), ("b", lower)):
        made.save(Path(f"on/{name}_on.png"), lit([upper, lower]))
        made.save(Path(f"off/{name}_off.png"), lit([lookalike]))
    made.save(Path("on/c.png"), lit([upper, WAVE]))  # It has no namesake, and looks most like a_off.png.
    cli("predict", "--model=stripe", "--input=on", "--output=out", "--laser_off=off", "--nooverlays")
    rows = made.rows(Path("out/stripes.csv"))
    for source, laser in (("a_on.png", lower), ("b_on.png", upper), ("c.png", WAVE)):
        points = [(float(row["x"]), float(row["y"])) for row in rows if row["source"] == source]
        assert len(points) > 230 and distances(points, laser).max() < 4
    assert (
        "among the inputs"
        in cli("predict", "--model=stripe", "--input=on", "--output=x", "--laser_off=on", status=2).err
    )


def test_predict_writes_each_point_and_drops_what_shows_without_the_laser(cli):
    lookalike = straight((30, 30), (200, 40))
    made.save(Path("in/on.png"), lit([WAVE, lookalike]))
    off = made.save(Path("in/off.png"), lit([lookalike + 1]))
    cli("predict", "--model=stripe", "--input=in", "--output=all")
    assert [row["stripes"] for row in made.rows(Path("all/predictions.csv"))] == ["1", "2"]

    cli("predict", "--model=stripe", "--input=in", "--output=out", f"--laser_off={off}")
    unlit, found = made.rows(Path("out/predictions.csv"))
    assert ",".join(found) == "source,frame,time_s,present,confidence,stripes,length_px"
    assert (unlit["present"], unlit["stripes"], found["present"], found["stripes"]) == ("0", "0", "1", "1")
    rows = made.rows(Path("out/stripes.csv"))
    assert ",".join(rows[0]) == "source,frame,time_s,stripe,x,y,width_px,intensity,confidence"
    assert len(rows) == pytest.approx(float(found["length_px"]), abs=2)
    assert np.median(distances([(float(row["x"]), float(row["y"])) for row in rows], WAVE)) < 0.15
    overlay = np.asarray(Image.open("out/on.jpg"))[60:]
    cyan = np.argwhere((overlay[..., 2] > 200) & (overlay[..., 0] < 130))[:, ::-1] + (0, 60)
    assert np.median(distances(cyan, WAVE)) < 1.5


def test_beam_suggests_stripe_for_a_level_line(cli):
    made.save(Path("level.png"), lit([straight((20, 100), (280, 110))]))
    made.save(Path("empty.png"), lit([]))
    assert "--model=stripe" in cli("predict", "--model=beam", "--input=level.png", "--output=out").err
    assert "--model=stripe" not in cli("predict", "--model=beam", "--input=empty.png", "--output=out").err


def test_guesses_can_be_confirmed_and_scored(cli):
    made.video(Path("clip.mp4"), [lit([WAVE])] * 2)
    cli("predict", "--model=stripe", "--input=clip.mp4", "--output=out", "--to_label=1", "--nooverlays")
    (path,) = Path("out/to_label").glob("*.json")
    guess = json.loads(path.read_text())
    (shape,) = guess["shapes"]
    assert len(shape["points"]) < 40 and np.median(distances(np.subtract(shape["points"], 0.5), WAVE)) < 0.3
    missed = {"label": "laser", "shape_type": "line", "points": [[10, 10], [10 + len(WAVE) / 12, 10]]}
    made.write(path, guess | {"flags": {"confirmed": True}, "shapes": [shape, missed]})
    scores = json.loads(cli("eval", "--model=stripe", "--input=out/to_label").out)
    length = polylines.arc_length(WAVE)[-1]
    assert (scores["precision"], scores["recall"]) == pytest.approx((1, length / (length + len(WAVE) / 12)), abs=0.02)


def test_a_small_net_learns_stripes_from_three_labelled_frames(cli):
    for number in range(3):
        curve = WAVE[:: 1 + number] * (0.4, 0.5) + (0, 10 * number - 20)
        made.save(Path(f"data/{number}.png"), lit([curve], (128, 96)))
        shape = {"label": "laser", "shape_type": "linestrip", "points": (curve[::20] + 0.5).tolist()}
        made.write(Path(f"data/{number}.json"), {"shapes": [shape]})
    keys = {"data__path": "data", "data__window": 64, "model__widths": (16, 16), "batch_size": 8, "num_steps": 250}
    keys |= {"data__rehearsal": 0.0, "data__on_device": True, "optimizer__learning_rate": 0.01}
    cli(*made.flags("detect_stripe", **keys), "--workdir=run")
    assert {"loss/line", "loss/offset", "loss/direction", "loss/laser", "loss/centre"} < made.lines(
        Path("run/metrics.jsonl")
    )[0].keys()
    unseen = WAVE * (0.4, 0.5) + (3, -5)
    (stripe,) = laser_jax.load("run")(lit([unseen], (128, 96))).stripes
    assert np.median(distances(stripe.points, unseen)) < 0.2 and stripe.length_px > 100


@pytest.mark.parametrize("name", list(targets.TARGETS))
def test_rendered_labels_lie_on_laser_light_and_can_be_read_back(cli, name):
    cli("render", f"--target={name}", "--count=8", "--size=256x256", "--output=frames")
    config = targets.named(name).config
    assert "Labels that don't fit their image: 0" in cli("check", *made.flags(config, data__path="frames")).out
    scores = laser_jax.evaluate(name, "frames").scores
    assert scores["frames"] == 8 and scores.get("recall", scores.get("hit_rate_5px")) >= 0.5


def test_stripes_are_drawn_on_a_sites_own_frames(cli):
    made.save(Path("empty/1.png"), made.frame((160, 128)))
    cli("render", "--target=stripe", "--backgrounds=empty", "--count=4", "--output=frames")
    assert laser_jax.evaluate("stripe", "frames").scores["f_score"] > 0.85


def test_the_bundled_model_traces_real_cameras_and_scores_them_as_the_reference_does(cli, reference):
    cli("predict", "--model=stripe", f"--input={reference / 'lines'}", "--output=out", "--nooverlays")
    scorer = reference.parent / "tools/score_lines.py"
    if not scorer.exists():
        pytest.skip("the independent scorer does not lie beside the reference data")
    said = subprocess.run([sys.executable, scorer, reference / "lines", "out/stripes.csv"], capture_output=True).stdout
    theirs = json.loads(said)
    assert theirs["f"] >= 0.9 and theirs["false_frames"] <= 1
    ours = laser_jax.evaluate("stripe", reference / "lines/mine").scores
    assert ours["f_score"] == pytest.approx(theirs["cameras"]["mine"]["f"], abs=0.003)
