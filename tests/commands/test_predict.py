import json
from pathlib import Path

import av
import numpy as np
import pytest
import tifffile
from PIL import Image

import laser_jax
from laser_jax.detect.output import guesses
from laser_jax.report.traces import Trace
from tests import made

ENDS = [(100.0, 20.0), (110.0, 220.0)]
BEAM, EMPTY = made.frame((240, 240), [ENDS]), made.frame((240, 240))


def test_a_video_gives_true_times_an_overlay_and_a_report(cli):
    times = [0, 0.04, 0.5, 0.9]
    made.video(Path("clip.mp4"), [EMPTY, BEAM, BEAM, EMPTY], times)
    cli("predict", "--model=beam", "--input=clip.mp4", "--output=out", "--crop=20,5,200,230")
    rows = made.rows(Path("out/predictions.csv"))
    assert ",".join(rows[0]) == "source,frame,time_s,present,confidence,x1,y1,x2,y2,length_px,angle_deg,coverage"
    assert [(float(row["time_s"]), row["present"]) for row in rows] == list(zip(times, "0110", strict=True))
    assert [float(value) for value in list(rows[1].values())[5:-1]] == pytest.approx(
        [*np.ravel(ENDS), 200.2, 2.9], abs=1
    )
    assert float(rows[1]["coverage"]) > 0.97
    assert set(list(rows[0].values())[5:]) == {""}
    with av.open("out/clip.mp4") as file:
        rings = [frame.to_ndarray(format="rgb24")[205:228, 95:125, 2].max() for frame in file.decode(video=0)]
    assert [ring > 180 for ring in rings] == [False, True, True, False]
    assert "present in 2 of 4 frames" in Path("out/report.html").read_text(encoding="utf-8")


def test_one_bad_image_is_reported_and_the_rest_are_done(cli):
    for name in ("a.jpg", "a.png", "sub/a.png", "=1+1.jpg"):
        made.save(Path("in", name), BEAM)
    made.write(Path("in/b.jpg"), "broken")
    assert "b.jpg can't be decoded" in cli("predict", "--model=beam", "--input=in", "--output=in/out", status=2).err
    Path("in/b.jpg").unlink()
    cli("predict", "--model=beam", "--input=in", "--output=in/out")
    assert [row["source"] for row in made.rows(Path("in/out/predictions.csv"))] == [
        "./=1+1.jpg",
        "a.jpg",
        "a.png",
        "sub/a.png",
    ]
    assert len(list(Path("in/out").rglob("*.jpg"))) == 4


@pytest.mark.parametrize("source", ["in", "in/a.jpg", "in/a.png"])
def test_no_output_replaces_an_input(cli, source):
    before = [made.save(Path("in", name), BEAM).read_bytes() for name in ("a.jpg", "a.png")]
    assert "among the inputs" in cli("predict", "--model=beam", f"--input={source}", "--output=in", status=2).err
    assert [path.read_bytes() for path in sorted(Path("in").iterdir())] == before


def test_only_an_earlier_output_is_replaced_and_only_by_a_good_one(cli):
    before = [made.save(Path(day, "a.jpg"), BEAM).read_bytes() for day in ("day1", "day2")]
    assert "no earlier output" in cli("predict", "--model=beam", "--input=day1", "--output=day2", status=2).err
    assert Path("day2/a.jpg").read_bytes() == before[1]
    cli("predict", "--model=beam", "--input=day1", "--output=out")
    made.write(Path("day1/a.jpg"), "broken")
    cli("predict", "--model=beam", "--input=day1", "--output=out", status=2)
    assert len(made.rows(Path("out/predictions.csv"))) == 1


def test_guesses_never_overwrite_a_label(cli):
    made.video(Path("clip.mp4"), [BEAM] * 6 + [EMPTY] * 6)
    command = "predict", "--model=beam", "--input=clip.mp4", "--output=out", "--to_label=4", "--nooverlays"
    cli(*command)
    first, *others = sorted(Path("out/to_label").glob("*.json"))
    document = json.loads(first.read_text())
    assert len(others) == 3 and document["flags"] == {"confirmed": False}
    np.testing.assert_allclose(document["shapes"][0]["points"], np.add(ENDS, 0.5), atol=1)
    made.write(first, "corrected")
    assert "kept 4" in cli(*command).err
    assert first.read_text() == "corrected"


@pytest.mark.parametrize("doubtful", [3, 17, 99])
def test_the_least_certain_frame_is_among_a_spread(doubtful):
    chosen = guesses.choose_frames(np.where(np.arange(100) == doubtful, 0.55, 0.99), 0.5, 10)
    assert doubtful in chosen and sorted(number // 10 for number in chosen) == list(range(10))


def test_a_long_trace_stays_small_and_keeps_its_extremes():
    trace = Trace()
    for number in range(20_001):
        trace.add(number / 25, 7 if number % 47 == 1 else 500, True)
    assert len(trace._stretches) <= 2000 and min(stretch.least for stretch in trace._stretches) == 7
    assert "lie from 500 to 500" in trace.section("clip", "length")


def test_restored_files_keep_their_kind(cli, pair_run):
    colour = made.texture((31, 17))
    stack = np.stack([colour[..., n] for n in range(3)]) * np.uint16(200)
    made.save(Path("in/grey.bmp"), colour[..., 0])
    made.save(Path("in/alpha.png"), np.dstack([colour, colour[::-1, :, 0]]))
    tifffile.imwrite("in/stack.tif", stack, photometric="minisblack")
    cli("predict", f"--model={pair_run}", "--input=in", "--output=out")
    restorer = laser_jax.load(pair_run)
    np.testing.assert_array_equal(Image.open("out/grey.png"), restorer(colour[..., 0]))
    np.testing.assert_array_equal(Image.open("out/alpha.png"), np.dstack([restorer(colour), colour[::-1, :, 0]]))
    with tifffile.TiffFile("out/stack.tif") as file:
        pages = np.stack([page.asarray() for page in file.pages])
    assert pages.dtype == np.uint16 and (pages % 257).any()
    np.testing.assert_array_equal(pages, [restorer(page) for page in stack])
