"""`watch` on a file, and on streams that the test serves on loopback."""

import http.server
import io
import json
import threading
import time
from fractions import Fraction
from pathlib import Path

import av
import pytest

from laser_jax.media import live
from tests import made

LONG, SHORT, NONE = (
    made.frame((240, 240), lines) for lines in ([[(100, 20), (110, 220)]], [[(100, 20), (105, 120)]], [])
)


def test_a_file_gives_exactly_the_true_events(cli):
    story = [NONE] * 40 + [LONG] * 40 + [LONG, LONG, NONE] * 7 + [LONG] * 19 + [SHORT] * 15 + [LONG] * 15 + [SHORT] * 50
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


class Camera(http.server.ThreadingHTTPServer):
    """Serves H.264 in MPEG-TS, for at most a minute a connection. The test changes `mode` as it goes."""

    def __init__(self, port=0):
        super().__init__(("127.0.0.1", port), Streamer)
        self.mode = "still"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def kill(self):
        self.mode = "dead"
        self.shutdown()
        self.server_close()


class Streamer(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        pixels, buffer = LONG[:200] if self.server.mode == "resized" else LONG, io.BytesIO()
        with av.open(buffer, "w", format="mpegts", options={"flush_packets": "1"}) as file:
            stream = file.add_stream("libx264", rate=25, options={"tune": "zerolatency", "g": "1"})
            stream.height, stream.width = pixels.shape[:2]
            chunk = b""
            for number in range(1500):
                if self.server.mode in ("still", "resized"):
                    picture = av.VideoFrame.from_ndarray(pixels, format="rgb24")
                    picture.pts, picture.time_base = number, Fraction(1, 25)
                    buffer.seek(0), buffer.truncate()
                    file.mux(stream.encode(picture))
                    chunk = buffer.getvalue()
                try:  # A frozen camera sends its last frame again and again, timestamp and all.
                    self.wfile.write(b"" if self.server.mode == "silent" else chunk)
                except OSError:
                    return
                if self.server.mode == "dead":
                    return
                time.sleep(0.04)

    def log_message(self, *_):
        pass


def test_a_stream_that_dies_freezes_and_changes_size(spawn):
    camera = Camera()
    address = f"http://admin:hunter2@127.0.0.1:{camera.server_port}/live?password=hunter2"
    process = spawn(
        "watch", "--model=beam", f"--input={address}", "--hold_s=0.3", "--timeout_s=1.5", "--heartbeat_s=0.2"
    )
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


def test_a_slow_reader_gets_only_the_newest_frame():
    camera = Camera()
    try:
        ticks = live.ticks(f"http://127.0.0.1:{camera.server_port}/", 30)
        first = next(ticks)
        time.sleep(1.5)
        assert next(ticks).number > first.number + 3
    finally:
        camera.kill()


@pytest.mark.parametrize(
    "arguments",
    [
        ["watch", "--model=beam", "--input=rtps://admin:hunter2@127.0.0.1/"],
        ["watch", "--model=beam", "--input=admin:hunter2@127.0.0.1/"],
        ["watch", "--model=beam", "rtsp://admin:hunter2@127.0.0.1/"],
        ["watch", "--model=rtsp://admin:hunter2@127.0.0.1/", "--input=a.mp4"],
        ["watch", "--model=beam", "--hold_s", "--input=rtsp://admin:hunter2@127.0.0.1/"],
        ["predict", "--model=beam", "--input=rtsp://admin:hunter2@127.0.0.1/", "--output=out"],
    ],
)
def test_no_error_repeats_a_password(cli, arguments):
    assert "hunter2" not in cli(*arguments, status=2).err
