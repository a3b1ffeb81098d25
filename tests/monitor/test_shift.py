"""A short form of the rendered shift, through the command line, and the real mine."""

import json
from pathlib import Path

import av
import pytest

from benchmarks import watch_shift
from laser_jax.monitor import site, teaching
from tests import made
from tests.monitor import sites


def test_a_shift_gives_the_true_events_and_a_record_of_them(cli):
    episodes = watch_shift.story(4)
    watch_shift.write_video(Path("shift.mp4"), watch_shift.Scene(sites.SIZE).frames(episodes, 5), 5)
    sites.write("site.yaml", ("# length_mm: 2400", "length_mm: 2400"))
    events = sites.events(cli("watch", "--site=site.yaml", "--input=shift.mp4", "--record=record").out)
    scores = watch_shift.score(episodes, events)
    assert (scores["true_changes"], scores["missed"], scores["spurious"]) == (32, 0, 0), events

    changes = [event for event in events if event["event"] == "change"]
    assert changes[0]["length_mm"] == pytest.approx(2400, rel=0.02) and changes[1]["length_mm"] is None
    assert all(event["latched"] == (event["state"] == "alarm") for event in changes)
    logged = made.lines(Path("record/events.jsonl"))
    assert [{key: entry[key] for key in changes[0]} for entry in logged] == changes
    clips = [entry["clip"] for entry in logged if entry["state"] == "alarm"]
    assert sorted(path.name for path in Path("record/clips").iterdir()) == sorted(clips) and len(clips) == 4
    with av.open(f"record/clips/{clips[0]}") as clip:
        assert [frame.time for frame in clip.decode(video=0)][-1] == pytest.approx(20, abs=0.3)
    report = Path("record/report.html").read_text(encoding="utf-8")
    assert report.count("image/jpeg") == len(changes) and report.count("image/svg") == 2
    assert "Limit: at least 2160 mm. Alarms: 2." in report


def test_the_mines_upright_beam_is_ok_only_on_the_empty_skip(cli, reference):
    mine = reference / "lines/mine"
    labels = json.loads((mine / "03.json").read_text(encoding="utf-8"))["shapes"]
    lines = sites.finding([shape["points"] for shape in labels if shape["label"] == "laser"], width_px=4)
    site.write(teaching.teach(teaching.read_clip(str(mine / "03.jpg")), lines), Path("mine.yaml"))
    states = [sites.changes(cli("watch", "--site=mine.yaml", f"--input={mine}/0{n}.jpg").out)[0][0] for n in (1, 2, 3)]
    assert states == ["absent", "alarm", "ok"]
