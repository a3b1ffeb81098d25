import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from benchmarks.watch_shift import Episode, write_video
from laser_jax.monitor import site
from tests import made
from tests.monitor import sites


def test_two_commands_lead_from_a_clip_to_an_alarm(cli):
    scene = sites.scene()
    write_video(Path("empty.mp4"), [scene.frame(Episode(1), offset=(shake, -shake)) for shake in (0, 2, -1, 0, 1)], 5)
    assert "site.jpg" in cli("teach", "--input=empty.mp4", "--output=site.yaml").err
    beams = site.read(Path("site.yaml")).beams
    for beam, (start, end) in zip(beams, scene.beams, strict=True):
        assert abs(np.hypot(*(beam.path[-1] - beam.path[0])) - np.hypot(*(end - start))) < 10
    made.save(Path("a.png"), scene.frame(Episode(1, right="heap")))
    events = sites.events(cli("watch", "--site=site.yaml", "--input=a.png").out)
    assert [(event["beam"], event["state"]) for event in events] == [("beam_1", "ok"), ("beam_2", "alarm")]

    edited = made.write(Path("site.yaml"), Path("site.yaml").read_text().replace("beam_1", "north")).read_text()
    assert "--overwrite" in cli("teach", "--input=empty.mp4", status=2).err
    assert Path("site.yaml").read_text() == edited


def test_a_gap_is_named_and_drawn(cli):
    made.save(Path("lump.png"), made.frame((200, 360), [[(100, 20), (100, 150)], [(100, 190), (100, 340)]]))
    said = cli("teach", "--input=lump.png").err
    assert int(re.search(r"A gap of (\d+) px from 100, 15", said)[1]) == pytest.approx(40, abs=6)
    picture = np.asarray(Image.open("site.jpg")).astype(int)
    assert picture[170, 100, 2] < 100 < picture[170, 100, 0] and picture[100, 100, 0] < 100 < picture[100, 100, 2]


def test_what_shows_with_the_laser_off_is_no_beam(cli):
    made.save(Path("on.png"), sites.scene().frame(Episode(1)))
    made.save(Path("off.png"), sites.scene().frame(Episode(1, right="away")))
    cli("teach", "--input=on.png", "--laser_off=off.png")
    (beam,) = site.read(Path("site.yaml")).beams
    np.testing.assert_allclose(beam.path[[0, -1]], sites.scene().beams[1], atol=6)
    assert (
        "No steady laser line" in cli("teach", "--input=on.png", "--laser_off=on.png", "--output=b.yaml", status=2).err
    )
    assert not list(Path().glob("b.*"))
