"""The site file, as people edit it."""

from pathlib import Path

import numpy as np
import pytest
import yaml

from laser_jax import UserError
from laser_jax.monitor import site
from laser_jax.monitor.settings import Address
from tests import made
from tests.monitor import sites

LAST_HINT = "# http: 127.0.0.1:8080"


def test_what_is_written_is_plain_yaml_and_reads_back():
    path = sites.write()
    plain, found = yaml.safe_load(path.read_text()), site.read(path)
    assert plain["frame_size"] == [320, 180] and len(path.read_text().splitlines()) < 30
    np.testing.assert_array_equal(found.view, sites.taught().view)
    for entry, ours, taught in zip(plain["beams"], found.beams, sites.taught().beams, strict=True):
        assert entry["name"] == ours.name == taught.name and entry["max_motion"] == ours.max_motion == taught.max_motion
        assert entry["path"] == ours.path.tolist() == taught.path.tolist()


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_site_still_opens_and_judges(cli, version):
    stored = Path(__file__).parent / f"format_{version}/site.yaml"
    left, right = site.read(stored).beams
    assert (left.name, left.length_mm, left.min_coverage, right.name) == ("Skip 1", 2400, 0.875, "beam_2")
    made.save(Path("a.png"), sites.scene().frame(sites.EMPTY))
    first, second = sites.events(cli("watch", f"--site={stored}", "--input=a.png").out)
    assert (first["state"], first["length_mm"], second["state"]) == ("ok", pytest.approx(2400, rel=0.02), "ok")


@pytest.mark.parametrize("name", ["no", "010", "1.50", "北箕斗\u30001", "<b>a/b#</b>"])
def test_a_name_stays_the_text_that_was_typed(name):
    assert site.read(sites.write("site.yaml", ("beam_1", name))).beams[0].name == name


def test_a_file_in_another_encoding_is_told_to_be_utf_8():
    path = sites.write("site.yaml", ("beam_1", "北箕斗"))
    path.write_bytes(path.read_text(encoding="utf-8").encode("gbk"))
    with pytest.raises(UserError, match=r"Save it as UTF-8\.$"):
        site.read(path)


def test_the_file_holds_flags_and_its_paths_start_from_its_own_folder(cli):
    made.save(Path("plant/a.png"), sites.scene().frame(sites.EMPTY))
    path = sites.write("plant/site.yaml", (LAST_HINT, "input: a.png\nrecord: log\njudge_grey: Yes\nreport: a.html"))
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))  # As Notepad saves it.
    cli("watch", f"--site={path}", "--report=b.html")
    assert len(made.lines(Path("plant/log/events.jsonl"))) == 2
    assert Path("b.html").exists() and not Path("plant/a.html").exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (LAST_HINT, "hold: 3", "line 11: hold is not a key of the file. The nearest is hold_s"),
        (LAST_HINT, "hold_s: 2,5", "hold_s must be a number"),
        (LAST_HINT, "hold_s: nan", "hold_s must be a number"),
        (LAST_HINT, "hold_s: 1\nhold_s: 2", "line 12: hold_s is there twice"),
        (LAST_HINT, "judge_grey: maybe", "judge_grey must be true or false"),
        (LAST_HINT, "input: rtsp://admin:hunter2@127.0.0.1/", "set LASER_JAX_CAMERA_PASSWORD"),
        (LAST_HINT, "input: http://127.0.0.1/?user=a&pwd=hunter2", "set LASER_JAX_CAMERA_PASSWORD"),
        (LAST_HINT, "mqtt: mqtt://admin:hunter2@127.0.0.1/", "set LASER_JAX_MQTT_PASSWORD"),
        (LAST_HINT, "input: [rtsp://admin:hunter2@127.0.0.1/", "not valid YAML"),
        (LAST_HINT, "hold_s\N{FULLWIDTH COLON}hunter2", "line 11: `hold_s\N{FULLWIDTH COLON}` has a full-width colon"),
        ("# length_mm: 2400", "length_mm: 2.400", "length_mm has a mark that could be for thousands"),
        ("beam_1", "Skip #1", "Put the whole name in quotes"),
        ("tolerance_px", "tolerence_px", "tolerence_px is not a key of a beam. The nearest is tolerance_px"),
        ("min_coverage: 0.9", "min_coverage: 90", "min_coverage must be a number from 0.01 to 1"),
        ("min_coverage: 0.9", "# none", "min_coverage is missing"),
        ("min_coverage: 0.9", "min_length_mm: 2000", "min_length_mm needs length_mm"),
        ("# length_mm: 2400", "length_mm: 2400\n    min_length_mm: 2000", "two forms of one limit"),
        ("beam_1", "Beam_2", "has the name 'beam_2' twice"),
        ("path: [[", "path: [[900, 5], [", "path must be [x, y] points in the frame"),
        ("[320, 180]", "[640, 360]", "frame_size is not the size of site.view.png"),
        ("site.view.png", "gone.png", "which is missing"),
        ("format: 2", "format: 3", "newer laser_jax"),
        ("format: 2", "format: " + "[" * 5000, "not a site file"),
    ],
    ids=lambda text: text[:24],
)
def test_a_mistake_is_named_and_no_password_is_repeated(old, new, message):
    with pytest.raises(UserError) as refusal:
        site.read(sites.write("site.yaml", (old, new)))
    assert message in str(refusal.value) and "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("seed", range(5))
def test_a_damaged_file_is_read_or_refused_and_never_crashes(seed):
    rng, path = np.random.default_rng(seed), sites.write()
    text, refusals = path.read_text(), 0
    for _ in range(15):
        at = rng.integers(len(text))
        path.write_text(text[:at] + rng.choice(list(":-[]{},#&*!\t\n\"'0\0")) + text[at + rng.integers(30) :])
        try:
            assert site.read(path).beams
        except UserError:
            refusals += 1
    assert refusals


@pytest.mark.parametrize(
    ("text", "host"), [("8080", "127.0.0.1"), (":8080", "127.0.0.1"), ("[::1]:8080", "::1"), ("a.b:8080", "a.b")]
)
def test_a_listener_is_on_loopback_unless_told_otherwise(text, host):
    assert Address.parse(text, "http") == Address(host, 8080)
