"""`watch` on a file, and on streams that the test serves on loopback."""

import http.server
import json
import os
import re
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import laser_jax
from laser_jax.models import saved
from tests import made
from tests.cameras import Camera
from tests.monitor import sites

LONG, SHORT, NONE = (
    made.frame((240, 240), lines) for lines in ([[(100, 20), (110, 220)]], [[(100, 20), (105, 120)]], [])
)


def test_a_file_gives_exactly_the_true_events(cli):
    story = [NONE] * 40 + [LONG] * 40 + [LONG, LONG, NONE] * 4 + [LONG] * 28 + [SHORT] * 15 + [LONG] * 15 + [SHORT] * 50
    made.video(Path("a.mp4"), story)
    limits = "--min_length=150", "--max_length=230", "--hold_s=1", "--heartbeat_s=3", "--save_alarms=alarms"
    events = [json.loads(line) for line in cli("watch", "--model=beam", "--input=a.mp4", *limits).out.splitlines()]
    assert [(event["event"], event["state"], event["time_s"]) for event in events] == [
        ("change", "absent", 1),
        ("change", "ok", 2.6),
        ("heartbeat", "ok", 3),
        ("heartbeat", "ok", 6),
        ("change", "alarm", 7),
    ]
    assert (events[-1]["frame"], events[-1]["reason"]) == (175, "too_short")
    assert events[-1]["length_px"] == pytest.approx(100, abs=2)
    assert list(Path("alarms").iterdir()) == [Path(events[-1]["image"])]


def test_a_stream_that_dies_freezes_and_changes_size(spawn):
    camera = Camera()
    address = f"http://admin:hunter2@127.0.0.1:{camera.server_port}/live?password=hunter2"
    times = "--hold_s=0.3", "--timeout_s=1.5", "--heartbeat_s=0.2", "--frozen_s=0"
    process = spawn("watch", "--model=beam", f"--input={address}", "--min_length=0", *times)
    seen = []

    def reaches(state):
        for line, _ in zip(process.stdout, range(200), strict=False):
            seen.append(line)
            if (json.loads(line)["event"], json.loads(line)["state"]) == ("change", state):
                return True
        return False

    try:
        assert reaches("ok")
        camera.kill()
        assert reaches("no_signal")
        camera = Camera(camera.server_port)
        assert reaches("ok")
        for fault in ("frozen", "silent"):
            camera.mode = fault
            assert reaches("no_signal")
            camera.mode = "still"
            assert reaches("ok")
        camera.kill()
        camera = Camera(camera.server_port)
        camera.mode = "resized"
        assert reaches("no_signal")
        assert {json.loads(process.stdout.readline())["state"] for _ in range(15)} == {"no_signal"}
    finally:
        camera.kill()
    process.terminate()
    out, err = process.communicate()
    assert "hunter2" not in "".join([*seen, out, err]) and "Traceback" not in err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--model=beam"], "Give --min_length, or --min_length=0"),
        (["--model=beam", "--min_length=0", "--timeout_s=0"], "timeout_s must be above 0"),
        (["--model=spot", "--min_length=5"], "A spot has no length"),
        (["--site=site.yaml", "--min_length=5"], "--min_length does nothing with --site"),
        (["--site=site.yaml"], "taught on frames of 320×180, and these are 240×240"),
        (["--site=site.yaml", "--modbus=plc"], "modbus must be HOST:PORT"),
        (["--site=site.yaml", "--report=site.yaml"], "--overwrite"),
        ([], "Give --site, or --model"),
    ],
)
def test_a_watch_that_could_mislead_is_refused(cli, arguments, message):
    sites.write(), made.save(Path("a.png"), LONG)
    refusal = cli("watch", "--input=a.png", *arguments, status=2)
    assert message in refusal.err and not refusal.out


def test_a_model_with_a_crop_refuses_frames_of_another_size(cli):
    beam = laser_jax.load("beam").saved
    card = beam.card.with_settings(crop=(0, 0, 200, 200), frame_sizes=[(960, 540)])
    saved.write_npz(saved.Saved(card, beam.variables), Path("cropped.npz"))
    made.video(Path("a.mp4"), [LONG] * 2)
    refusal = cli("watch", "--model=cropped.npz", "--input=a.mp4", "--min_length=100", "--hold_s=0", status=2)
    assert "960×540" in refusal.err and "240×240" in refusal.err and not refusal.out


def test_a_beam_that_a_heap_breaks_is_an_alarm_though_its_ends_are_in_place(cli):
    pieces = [[(100, 20), (104, 100)], [(104, 100), (118, 120)], [(106, 140), (110, 220)]]
    made.save(Path("a.png"), made.frame((240, 240), pieces))
    (event,) = sites.events(cli("watch", "--model=beam", "--input=a.png", "--min_length=150").out)
    assert event["state"] == "alarm" and event["reason"] == ("broken" if event["length_px"] >= 150 else "too_short")


def test_a_reflection_beside_a_stripe_adds_nothing_to_its_length(cli):
    made.save(Path("a.png"), made.frame((240, 240), [[(100, 20), (104, 160)], [(135, 40), (138, 150)]]))
    (event,) = sites.events(cli("watch", "--model=stripe", "--input=a.png", "--min_length=200").out)
    assert (event["state"], event["length_px"]) == ("alarm", pytest.approx(140, abs=5))


def test_a_covered_lens_and_a_frozen_picture_are_no_signal(cli):
    def scene(seed):
        return made.frame((240, 240), [[(100, 20), (110, 220)]], seed=seed) // 4 * 3 + made.texture((240, 240)) // 4

    covered = [made.frame((240, 240), seed=seed) for seed in range(4)]
    made.video(Path("a.mp4"), [*map(scene, range(4)), *covered, *[scene(9)] * 13], rate=1)
    assert sites.changes(cli("watch", "--model=beam", "--input=a.mp4", "--min_length=150").out) == [
        ("ok", None, 2),
        ("no_signal", "covered", 6),
        ("ok", None, 10),
        ("no_signal", "frozen", pytest.approx(19, abs=1)),
    ]


def test_the_guides_notifier_reports_the_end_of_the_watch_and_ends():
    guide = (Path(__file__).parents[2] / "docs/watching.md").read_text(encoding="utf-8")
    (script,) = re.findall(r"```python\n(# notify.py.*?)```", guide, re.DOTALL)
    posted = []

    class Hook(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            posted.append(self.rfile.read(int(self.headers["Content-Length"])).decode())
            self.send_response(204)
            self.end_headers()

    lines = "".join(json.dumps({"beam": "left", "state": state}) + "\n" for state in ("ok", "ok", "alarm"))
    with http.server.HTTPServer(("127.0.0.1", 0), Hook) as hook:
        threading.Thread(target=hook.serve_forever, args=(0.05,), daemon=True).start()
        command = [sys.executable, "-c", script, f"http://127.0.0.1:{hook.server_port}/"]
        ended = subprocess.run(command, input=lines, text=True, timeout=60, env=os.environ | {"no_proxy": "*"})
        hook.shutdown()
    assert posted == ["left: ok", "left: alarm", "The watch has stopped"] and ended.returncode == 1


@pytest.mark.parametrize(
    "arguments",
    [
        ["watch", "--model=beam", "--min_length=0", "--input=rtps://admin:hunter2@127.0.0.1/"],
        ["watch", "--model=beam", "--min_length=0", "--input=admin:hunter2@127.0.0.1/"],
        ["watch", "--model=beam", "rtsp://admin:hunter2@127.0.0.1/"],
        ["watch", "--model=rtsp://admin:hunter2@127.0.0.1/", "--input=a.mp4"],
        ["watch", "--model=beam", "--hold_s", "--input=rtsp://admin:hunter2@127.0.0.1/"],
        ["watch", "--model=spot", "--input=a.png", "--mqtt=mqtt://admin:hunter2@127.0.0.1/"],
        ["teach", "--model=beam", "--input=rtps://admin:hunter2@127.0.0.1/"],
        ["predict", "--model=beam", "--input=rtsp://admin:hunter2@127.0.0.1/", "--output=out"],
    ],
)
def test_no_error_repeats_a_password(cli, arguments):
    made.save(Path("a.png"), LONG)
    assert "hunter2" not in cli(*arguments, status=2).err
