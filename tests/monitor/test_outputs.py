"""Each output by itself, and the promise that none can stall the alarm."""

import base64
import contextlib
import errno
import http.client
import itertools
import json
import os
import re
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import av
import pytest

from benchmarks import watch_memory
from laser_jax import UserError
from laser_jax.media.live import Tick
from laser_jax.monitor import running, watching
from laser_jax.monitor.judges import SiteJudge
from laser_jax.monitor.outputs import clips, lines, modbus, mqtt, page, record, systemd
from laser_jax.monitor.outputs.mqtt_broker import Broker
from laser_jax.monitor.settings import Address, Settings
from laser_jax.monitor.status import REASONS
from tests import made
from tests.monitor import parts, sites

ROOT = Path(__file__).parents[2]


def loopback():
    return Address("127.0.0.1", sites.free_port())


def get(address, path, method="GET", **headers):
    with contextlib.closing(http.client.HTTPConnection(address.host, address.port, timeout=30)) as connection:
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read()


@parts.needs("mbpoll")
def test_modbus_registers_are_where_the_guide_says_and_cannot_be_written():
    address = loopback()
    with contextlib.closing(modbus.Modbus(address, [sites.beam()])) as output:
        assert parts.registers(address.port, 20)[10:12] == [0, 10]
        output.publish(sites.status("alarm", frames_judged=65536 + 7))
        for table in (0, 4):  # A coil, and a holding register.
            assert parts.mbpoll(address.port, "-t", table, "-r", 10, "127.0.0.1", 1).returncode != 0
        for function in (3, 4):
            assert parts.registers(address.port, 20, function) == [7, *[0] * 9, 3, 3, 500, 1200, 1, *[0] * 5]
        with pytest.raises(UserError, match="can't listen"):
            modbus.Modbus(address, [sites.beam()])


def test_the_guide_lists_every_reason_with_its_code():
    rows = re.findall(r"^\| (\d+) \| `(\w+)` \|", (ROOT / "docs/watching.md").read_text(encoding="utf-8"), re.MULTILINE)
    assert {reason: int(code) for code, reason in rows} == {why: code for why, (code, _) in REASONS.items() if why}


def test_the_page_needs_a_password_beyond_loopback(monkeypatch):
    monkeypatch.setattr(page, "EventLoop", None)  # Whatever happens, nothing will listen.
    for host in ("0.0.0.0", "::", "192.0.2.1", "plant-pc"):
        with pytest.raises(UserError, match="LASER_JAX_HTTP_PASSWORD"):
            page.Page(Address(host, 8080), [sites.beam()], None)


def test_a_password_guards_every_part_of_the_page(monkeypatch):
    monkeypatch.setenv("LASER_JAX_HTTP_PASSWORD", "pässword")
    address = loopback()
    with contextlib.closing(page.Page(address, [sites.beam()], None)) as output:
        output.publish(sites.status("ok", pixels=made.texture((64, 64))))
        for path in ("/", "/state.json", "/history.json", "/picture.jpg"):
            logins = ["Basic " + base64.b64encode(text.encode()).decode() for text in ("a:", "a:wrong", "a:pässword")]
            assert [get(address, path, Authorization=login)[0] for login in ["", *logins]] == [401, 401, 401, 200]


def test_the_page_serves_its_own_clips_and_nothing_else():
    alarm, address = sites.status("alarm"), loopback()
    name = clips.name(alarm.events[0])
    made.write(Path("record/clips", name), "video"), made.write(Path("record/clips/private.mp4"), "secret")
    made.write(Path("record/events.jsonl"), json.dumps(record.entry(alarm.events[0])) + '\n{"torn')
    with contextlib.closing(page.Page(address, [sites.beam()], Path("record"))) as output:
        output.publish(sites.status("ok"))
        (beam,) = json.loads(get(address, "/state.json")[1])["beams"]
        assert (beam["name"], beam["state"], beam["length_mm"], beam["min_length"]) == ("beam_1", "ok", 2400, 2160)
        events = json.loads(get(address, "/history.json")[1])["events"]
        assert [(event["state"], event["clip"]) for event in events] == [("ok", None), ("alarm", name)]
        assert get(address, f"/clips/{name}", Range="bytes=1-2") == (206, b"id")
        assert [get(address, f"/clips/{other}")[0] for other in ("private.mp4", "..%2Fevents.jsonl")] == [404, 404]
        assert get(address, "/state.json", "POST")[0] == 405
        assert get(address, "/state.json", Host="rebound.example")[0] == 403


@parts.needs("mosquitto", "mosquitto_sub", "mosquitto_passwd", "openssl")
def test_mqtt_verifies_the_broker_logs_in_and_leaves_no_ok_behind(monkeypatch):
    (certificate, key), port, news = parts.certificate(), sites.free_port(), []
    subprocess.run(["mosquitto_passwd", "-c", "-b", "users", "plc", "hunter2"], check=True, capture_output=True)
    secure = f"listener {port} 127.0.0.1", f"certfile {certificate}", f"keyfile {key}", "password_file users"

    def connected(password, trusted):
        monkeypatch.setenv("LASER_JAX_MQTT_PASSWORD", password)
        broker = Broker.parse(f"mqtts://plc@localhost:{port}", str(trusted))
        return contextlib.closing(mqtt.Mqtt(broker, [sites.beam()], news.append))

    with parts.broker(*secure) as broker:
        with connected("hunter2", ""):
            made.wait_until(lambda: "not trusted" in "".join(news))
        with connected("wrong", certificate):
            made.wait_until(lambda: "refused" in "".join(news))
        with connected("hunter2", certificate) as output:
            output.publish(sites.status("ok"))
            made.wait_until(lambda: parts.retained(broker.port, 1).get("laser_jax/beam_1", {}).get("state") == "ok")
        made.wait_until(lambda: parts.retained(broker.port, 1)["laser_jax/beam_1"]["reason"] == "stopped")


def test_the_log_carries_on_after_a_line_that_a_power_cut_tore():
    made.write(Path("record/events.jsonl"), '{"event": "cha')
    with contextlib.closing(record.EventLog(Path("record"), True, print)) as log:
        log.publish(sites.status("alarm")), log.publish(sites.status("alarm", changed=False))
    assert [entry["state"] for entry in record.latest_entries(Path("record"))] == ["alarm"]


def test_a_clip_spans_its_alarm_and_its_name_stays_in_the_folder():
    with contextlib.closing(clips.Clips(Settings(record="record"), True, print)) as output:
        for second in range(40):
            pixels = made.frame((200, 200)) + 4 * second
            output.publish(sites.status("alarm", "../北 1", second, pixels, changed=second == 15))
    (path,) = Path("record").rglob("*.mp4")
    assert path.parent == Path("record/clips") and "北_1" in path.name
    with av.open(str(path)) as clip:
        seconds = [(frame.to_ndarray(format="rgb24")[150:, 100:].mean() - 45) / 4 for frame in clip.decode(video=0)]
    assert seconds == pytest.approx(range(5, 26), abs=0.6)


def test_old_clips_go_by_age_and_size_and_nothing_else_does():
    ours = [Path(clips.name(sites.status("alarm", f"beam_{number}").events[0])) for number in range(4)]
    theirs = [Path("notes.mp4"), Path(f"kept-{ours[0].name}"), Path("20260101-000000-000000-beam_1-0123abcd.mp4")]
    for path, days in zip(ours + theirs, (1, 2, 3, 40, 90, 90, 90), strict=True):
        path.write_bytes(bytes(1000))
        os.utime(path, (time.time() - days * 86400,) * 2)
    clips.prune(Path(), keep_days=30, keep_gb=1, now=time.time())
    assert set(Path().iterdir()) == {*ours[:3], *theirs}
    clips.prune(Path(), keep_days=30, keep_gb=2500e-9, now=time.time())
    assert set(Path().iterdir()) == {*ours[:2], *theirs}


class Listener:
    def __init__(self):
        self.changes = []

    def publish(self, status):
        self.changes += [(event.status.state, event.status.reason) for event in status.changes[:1]]


@pytest.mark.skipif(sys.platform == "win32", reason="It fills a POSIX pipe")
@pytest.mark.parametrize("disk", ["full", "hung"])
def test_no_output_can_stall_the_alarm(monkeypatch, disk):
    released, news, listener, address = threading.Event(), [], Listener(), loopback()

    def failing(_):
        if disk == "hung":
            released.wait()
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", failing)
    monkeypatch.setattr(mqtt, "LAST_WORD_S", 0)
    judge = SiteJudge(sites.taught())
    frames = [sites.scene().frame(sites.Episode(1, left=skip)) for skip in ("empty", "heap")]
    unread, stdout = os.pipe()
    with contextlib.ExitStack() as stack:
        monkeypatch.setattr(sys, "stdout", stack.enter_context(os.fdopen(stdout, "w")))
        mute_broker = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        settings = Settings(
            *("rtsp://127.0.0.1/", 0),
            heartbeat_s=0.01,
            frozen_s=0,
            record="record",
            save_alarms="alarms",
            http=str(address),
            mqtt=f"mqtt://127.0.0.1:{mute_broker.getsockname()[1]}",
        )
        outputs = [
            stack.enter_context(contextlib.closing(o)) for o in running.open_outputs(settings, judge.beams, news.append)
        ]
        stack.callback(os.close, unread), stack.callback(released.set)
        slow_browser = stack.enter_context(socket.create_connection((address.host, address.port)))
        slow_browser.sendall(b"GET /picture.jpg HTTP/1.1\r\nHost: localhost\r\n\r\n" * 20)

        ticks = (Tick(number / 5, number, frames[number // 100 % 2]) for number in range(300))  # They fill the pipe.
        watching.Watcher(judge, settings, [*outputs, listener]).watch_recording(ticks)
        assert listener.changes == [("ok", None), ("alarm", "broken"), ("ok", None)]
        assert json.loads(get(address, "/state.json")[1])["frames_judged"] == 300
    assert "The event log was not written: No space left on device." in "".join(news)


def test_a_watcher_that_hangs_says_no_signal_and_must_hold_afresh(monkeypatch):
    monkeypatch.setattr(watching, "STALL_MARGIN_S", 0)
    listener, pixels = Listener(), sites.scene().frame(sites.EMPTY)

    def ticks():
        for number in itertools.count():
            if listener.changes[-1:] == [("ok", None)]:
                if len(listener.changes) > 1:
                    return
                made.wait_until(lambda: len(listener.changes) == 2)
            yield Tick(number, number, pixels)

    watching.Watcher(SiteJudge(sites.taught()), Settings(timeout_s=0.5), [listener]).watch_live(ticks())
    assert listener.changes == [("ok", None), ("no_signal", "stalled"), ("ok", None), ("no_signal", "stopped")]


@pytest.mark.skipif(sys.platform == "win32", reason="It closes a POSIX pipe")
def test_a_watch_whose_only_reader_has_gone_ends(monkeypatch):
    unread, stdout = os.pipe()
    os.close(unread)
    with os.fdopen(stdout, "w") as stream, contextlib.redirect_stdout(stream):
        output = lines.Lines("", False, True, print)
        with contextlib.closing(output), pytest.raises(BrokenPipeError):
            made.wait_until(lambda: output.publish(sites.status("ok")))


@parts.needs("systemd-analyze")
def test_the_service_is_valid_and_its_watchdog_is_fed(monkeypatch):
    command = ["systemd-analyze", "verify", ROOT / "launch/laser-jax-watch.service"]
    verdict = subprocess.run(command, capture_output=True, text=True)
    assert verdict.returncode == 0 and "laser-jax" not in verdict.stderr
    monkeypatch.setattr(systemd, "EVERY_S", 0)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind("notify")
        with contextlib.closing(systemd.Systemd("notify")) as output:
            output.publish(sites.status("alarm"))
            output.publish(sites.status("no_signal", reason="stalled"))
        assert [manager.recv(99), manager.recv(99)] == [b"READY=1", b"WATCHDOG=1"]
        with pytest.raises(BlockingIOError):
            manager.recv(99, socket.MSG_DONTWAIT)


@parts.needs("mosquitto")
@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc")
def test_memory_stays_flat_with_every_output_on():
    with parts.broker() as broker:
        sizes = watch_memory.measure(
            Path(), f"mqtt://127.0.0.1:{broker.port}", 1200, sites.free_port(), sites.free_port()
        )
    assert len(list(Path("clips").iterdir())) == 1
    assert sizes[-1] - sizes[5] < 20  # Keeping those frames would take 80 MB.
