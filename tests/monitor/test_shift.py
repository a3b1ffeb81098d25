"""A short form of the rendered shift, through the command line, and the real mine."""

from pathlib import Path

import av
import numpy as np
import pytest

from benchmarks import watch_shift
from laser_jax.lines import polylines
from laser_jax.monitor import site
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
    # Of the six alarms, two pairs come at the same moment and share a clip.
    assert {path.name for path in Path("record/clips").iterdir()} == set(clips) and (len(clips), len(set(clips))) == (
        6,
        4,
    )
    with av.open(f"record/clips/{clips[0]}") as clip:
        assert [frame.time for frame in clip.decode(video=0)][-1] == pytest.approx(20, abs=0.3)
    report = Path("record/report.html").read_text(encoding="utf-8")
    assert report.count("image/jpeg") == len(changes) and report.count("image/svg") == 2
    assert "Limit: at least 2160 mm. Alarms: 3." in report


def test_the_mines_upright_beam_is_ok_only_on_the_empty_skip(cli, reference):
    mine = reference / "lines/mine"
    cli("teach", f"--input={mine}/03.jpg", "--output=mine.yaml")
    middle = (588, 360)  # Of the upright beam. The captions that were drawn on these frames may be taught too.
    beams = site.read(Path("mine.yaml")).beams
    upright = min(beams, key=lambda beam: np.linalg.norm(polylines.resampled(beam.path) - middle, axis=1).min())
    outputs = [cli("watch", "--site=mine.yaml", f"--input={mine}/0{number}.jpg").out for number in (1, 2, 3)]
    assert [sites.changes(out, upright.name)[0][0] for out in outputs] == ["absent", "alarm", "ok"]
