"""Whatever fails around it, an alarm reaches the record, the broker and the operator's eye."""

import contextlib
import dataclasses
import errno
import json
import os
import re
import socket
import struct
import threading
import time
from pathlib import Path

import av
import pytest

from laser_jax import UserError
from laser_jax.media.live import Tick
from laser_jax.monitor import site, watching
from laser_jax.monitor.judges import Judgement
from laser_jax.monitor.outputs import clips, modbus, mqtt, page, record, report
from laser_jax.monitor.outputs.mqtt_broker import Broker
from laser_jax.monitor.settings import Address, Settings
from laser_jax.monitor.status import REASONS, Reading
from tests import made
from tests.monitor import parts, sites

DAY_S = 86_400


class Judge:
    """Each frame's first row holds the coverage of each beam, in percent."""

    def __init__(self, count):
        self.beams = tuple(sites.beam(f"skip {number}") for number in range(1, count + 1))

    def __call__(self, time_s, pixels):
        shares = pixels[0, : len(self.beams), 0] / 100
        return Judgement(tuple(Reading(bool(share), 100.0, 100 * share, share) for share in shares.tolist()))


def watch(outputs, *frames, latched=(), name=""):
    """Each of `frames` has a percentage for each beam, and lasts a second."""
    pictures = [made.frame((64, 64)) for _ in frames]
    for picture, percentages in zip(pictures, frames, strict=True):
        picture[0, : len(percentages), 0] = percentages
    watcher = watching.Watcher(
        Judge(len(frames[0])), Settings(hold_s=0, frozen_s=0, name=name), outputs, print, latched
    )
    watcher.watch_recording(Tick(second, second, picture) for second, picture in enumerate(pictures))


def test_events_wait_out_a_full_disk_and_are_then_written_once(monkeypatch):
    news, sync = [], os.fsync
    monkeypatch.setattr(record, "RETRY_S", 0)

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with contextlib.closing(record.EventLog(Path("record"), False, news.append)) as log:
        monkeypatch.setattr(os, "fsync", full)
        log.publish(sites.status("alarm")), log.publish(sites.status("ok"))
        made.wait_until(lambda: news and len(log._unwritten) == 2)
        monkeypatch.setattr(os, "fsync", sync)
        made.wait_until(lambda: log.publish(sites.status("ok", changed=False)) or not log._unwritten)
    assert [entry["state"] for entry in made.lines(Path("record/events.jsonl"))] == ["alarm", "ok"]


def test_a_record_that_cannot_be_made_does_not_stop_the_watch(cli):
    sites.write(), made.save(Path("a.png"), sites.scene().frame(sites.EMPTY)), made.write(Path("file"), "")
    said = cli("watch", "--site=site.yaml", "--input=a.png", "--record=file/record", "--report=a.html")
    assert [event["state"] for event in sites.events(said.out)] == ["ok", "ok"] and "not written" in said.err


def test_a_second_watch_on_a_record_is_refused(cli):
    sites.write(), made.save(Path("a.png"), sites.scene().frame(sites.EMPTY))
    with record.held(Path("record")):
        assert "Another watch" in cli("watch", "--site=site.yaml", "--input=a.png", "--record=record", status=2).err


def test_a_trial_leaves_the_live_watchs_record_and_port_alone(cli):
    made.save(Path("a.png"), sites.scene().frame(sites.EMPTY))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        keys = f"input: rtsp://127.0.0.1/\nrecord: live\nhttp: {taken.getsockname()[1]}"
        sites.write("site.yaml", ("# http: 127.0.0.1:8080", keys))
        assert "http, record go unused" in cli("watch", "--site=site.yaml", "--input=a.png").err
    assert not Path("live").exists()


def test_a_restart_remembers_which_beams_are_latched():
    with contextlib.closing(record.EventLog(Path("record"), True, print)) as log:
        watch([log], (50, 50, 100), (0, 100, 100))
        made.wait_until(lambda: len(record.latest_entries(Path("record"))) == 5)
        watch([log], (0, 0, 0), latched=record.latched_beams(Path("record")))
    assert [entry["latched"] for entry in record.latest_entries(Path("record"))[-3:]] == [True, False, False]


@pytest.mark.parametrize("jumps", ["while watching", "before the start"])
def test_a_clock_that_jumps_forward_deletes_no_clip(monkeypatch, jumps):
    now, paths = time.time(), [Path(clips.name(sites.status("alarm", name).events[0])) for name in "abc"]
    for path, days in zip(paths, (0, 20, 35), strict=True):
        path.touch()
        os.utime(path, (now - days * DAY_S,) * 2)
    calendar = clips.Calendar(Path(), 30)
    monkeypatch.setattr(time, "time", lambda: now + 40 * DAY_S)
    calendar = calendar if jumps == "while watching" else clips.Calendar(Path(), 30)
    clips.prune(Path(), 30, 1, calendar.now())
    assert set(Path().iterdir()) == set(paths[:2])


def test_a_clip_is_on_the_disk_before_it_has_ended_and_a_kills_leftovers_go():
    leftover = made.write(Path("record/clips", f".123-{clips.name(sites.status('alarm').events[0])}"), "half")
    with contextlib.closing(clips.Clips(Settings(record="record"), False, print)) as output:
        for second in range(6):
            output.publish(sites.status("alarm", time_s=second, pixels=made.frame((64, 64)), changed=second == 5))
        made.wait_until(lambda: list(Path("record/clips").glob("2*.mp4")) and not leftover.exists())
        with av.open(str(next(Path("record/clips").glob("2*.mp4")))) as clip:
            assert len(list(clip.decode(video=0))) == 6


def test_alarms_that_come_together_share_one_clip():
    outputs = clips.Clips(Settings(record="record"), True, print), record.EventLog(Path("record"), True, print)
    watch(outputs, [100] * 24, [50] * 23 + [100], [50] * 24, name="Shaft 2")
    for output in outputs:
        output.close()
    (clip,) = Path("record/clips").iterdir()
    alarms = [entry for entry in record.latest_entries(Path("record")) if entry["state"] == "alarm"]
    assert [(entry["clip"], entry["site"]) for entry in alarms] == [(clip.name, "Shaft 2")] * 24


def test_a_new_site_gets_a_name_and_one_that_is_taught_again_keeps_its_own():
    view = sites.taught().view
    assert site.name_for(Path("site.yaml"), view) != site.name_for(Path("site.yaml"), view[::-1])
    assert site.name_for(sites.write("old.yaml"), view) == ""
    site.write(dataclasses.replace(sites.taught(), settings={"name": "2 号井 #1"}), Path("new.yaml"))
    assert site.name_for(Path("new.yaml"), view) == site.read(Path("new.yaml")).settings["name"] == "2 号井 #1"
    topics = [
        Broker.parse(url, site=name).topic for url, name in [("mqtt://a", ""), ("mqtt://a", "x/y"), ("mqtt://a/b", "x")]
    ]
    assert topics == ["laser_jax", "laser_jax/x%2Fy", "b"]


def test_modbus_reads_zeros_past_the_last_beam_and_refuses_other_functions():
    address = Address("127.0.0.1", sites.free_port())

    def ask(request):
        with socket.create_connection((address.host, address.port), timeout=10) as connection:
            connection.sendall(struct.pack(">HHHB", 1, 0, len(request) + 1, 1) + request)
            return connection.recv(300)[7:]

    with contextlib.closing(modbus.Modbus(address, [sites.beam()])) as output:
        output.publish(sites.status("alarm"))
        assert ask(struct.pack(">BHH", 3, 10, 100)) == struct.pack(">BB100H", 3, 200, 3, 3, 500, 1200, 1, *[0] * 95)
        assert ask(struct.pack(">BHH", 4, 65_530, 6)) == bytes([4, 12, *[0] * 12])
        for request in (bytes([20, 7, 6, 0, 1, 0, 0, 0, 1]), bytes([21, 9, 6, 0, 1, 0, 0, 0, 1, 0, 5]), bytes([17])):
            assert ask(request) == bytes([0x80 | request[0], 1])


def test_abandoned_modbus_connections_do_not_lock_a_plc_out(monkeypatch):
    monkeypatch.setattr(modbus, "LONGEST_SILENCE_S", 1.0)
    address = Address("127.0.0.1", sites.free_port())
    with contextlib.closing(modbus.Modbus(address, [sites.beam()])) as output, contextlib.ExitStack() as stack:

        def connect():
            return stack.enter_context(socket.create_connection((address.host, address.port), timeout=10))

        output.publish(sites.status("alarm"))
        abandoned = [connect() for _ in range(100)]
        assert [connection.recv(1) for connection in abandoned] == [b""] * 100
        plc = connect()
        plc.sendall(struct.pack(">HHHBBHH", 1, 0, 6, 1, 3, 10, 1))
        assert plc.recv(300)[7:] == struct.pack(">BBH", 3, 2, modbus.STATE_CODES["alarm"])


def said_by_mqtt(url, wanted, *certificates):
    news = []
    with contextlib.closing(mqtt.Mqtt(Broker.parse(url, *map(str, certificates)), [sites.beam()], news.append)):
        made.wait_until(lambda: news)
    return wanted in news[0] or pytest.fail(news[0])


@parts.needs("mosquitto", "openssl")
def test_mqtt_says_why_its_messages_do_not_arrive():
    (certificate, key), secure, guarded = parts.certificate(), sites.free_port(), sites.free_port()
    own = made.write(Path("client.pem"), certificate.read_text() + key.read_text())
    settings = [f"listener {secure} 127.0.0.1", f"certfile {certificate}", f"keyfile {key}", f"cafile {certificate}"]
    settings += ["require_certificate true", "allow_anonymous true", f"listener {guarded} 127.0.0.1"]
    settings += ["allow_anonymous true", f"acl_file {made.write(Path('acl'), 'topic write laser_jax/other')}"]
    with parts.broker(*settings):
        assert said_by_mqtt(f"mqtt://127.0.0.1:{guarded}", "Not authorized")
        assert said_by_mqtt(f"mqtt://127.0.0.1:{secure}", "mqtts://")
        assert said_by_mqtt(f"mqtts://localhost:{secure}", "mqtt_client_certificate", certificate)
        assert said_by_mqtt(f"mqtts://localhost:{secure}", "Connected", certificate, own)


def test_an_old_broker_is_not_blamed_on_the_password():
    def refuse_the_version(server):
        with contextlib.suppress(OSError):
            while True:
                with server.accept()[0] as connection:
                    connection.recv(1000)
                    connection.sendall(bytes([0x20, 2, 0, 1]))  # As MQTT 3.1.1 says it.

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=refuse_the_version, args=(server,), daemon=True).start()
        assert said_by_mqtt(f"mqtt://127.0.0.1:{server.getsockname()[1]}", "does not speak MQTT 5")


@parts.needs("mosquitto", "mosquitto_sub")
def test_a_second_watch_on_a_topic_is_refused(monkeypatch):
    monkeypatch.setattr(mqtt, "REPEAT_S", 0.2)
    ended = threading.Event()
    with parts.broker() as server:
        broker = Broker.parse(f"mqtt://127.0.0.1:{server.port}")
        with contextlib.closing(mqtt.Mqtt(broker, [sites.beam()], print)) as first:

            def keep_watching():
                while not ended.wait(0.05):
                    first.publish(sites.status("alarm", changed=False))

            threading.Thread(target=keep_watching, daemon=True).start()
            made.wait_until(lambda: parts.retained(server.port, 1).get("laser_jax/beam_1", {}).get("state") == "alarm")
            with pytest.raises(UserError, match="Another watch publishes to laser_jax/beam_1"):
                mqtt.Mqtt(broker, [sites.beam()], print)
            assert parts.retained(server.port, 1)["laser_jax/beam_1"]["state"] == "alarm"
            ended.set()


def test_a_late_alarm_gets_a_picture_in_the_report_and_a_limit_is_suggested(monkeypatch):
    monkeypatch.setattr(report, "MOST_THUMBNAILS", 4)
    with contextlib.closing(report.Report(Path("a.html"), "", Judge(1).beams, False)) as output:
        watch([output], *[(98,), (0,), (96,), (0,)] * 5, (60,), (64,))
    text = Path("a.html").read_text(encoding="utf-8")
    captions = re.findall(r"<figcaption>(.*?)<", text)
    assert len(captions) == 4 and "0:20.0  1 · skip 1: alarm" in captions[0]
    assert "0.96 to 0.98, and otherwise 0.60 to 0.64" in text and "min_coverage: 0.91" in text


@parts.needs("chromium")
def test_the_page_shows_every_beam_at_once_and_keeps_old_alarms():
    address = Address("127.0.0.1", sites.free_port())
    with contextlib.closing(page.Page(address, Judge(24).beams, None)) as output, parts.Browser() as browser:
        routine = [[100] * 24, [0] * 24] * 4
        watch([output], [50] * 24, *routine, [100] * 22 + [50, 50], [100] * 21 + [0, 0, 50])
        browser.open(f"http://{address}/")
        made.wait_until(lambda: browser.texts(".state")[-4:] == ["OK", "ABSENT", "LEFT LOADED?", "ALARM"])
        assert browser.value("document.title").startswith("ALARM: 24 · skip 24")
        assert browser.texts("#banner") == ["ALARM: 24 · skip 24 | LEFT LOADED?: 23 · skip 23"]
        in_view = "[...document.querySelectorAll('.state')].filter(state => { const box = state.getBoundingClientRect()"
        in_view += "; return box.bottom <= innerHeight && state.scrollWidth <= state.clientWidth }).length"
        for size in ((1920, 1080), (360, 640)):
            browser.resize(*size)
            made.wait_until(lambda: browser.value(in_view) == 24)
        made.wait_until(lambda: len(browser.texts("#alarms li")) == 10)
        browser.value("document.getElementById('older').click()")
        made.wait_until(lambda: len(browser.texts("#alarms li")) == 26)


@parts.needs("chromium")
def test_the_page_speaks_chinese_to_a_chinese_browser():
    address = Address("127.0.0.1", sites.free_port())
    with contextlib.closing(page.Page(address, Judge(2).beams, None)) as output, parts.Browser("zh-CN") as browser:
        watch([output], (100, 50))
        browser.open(f"http://{address}/")
        made.wait_until(lambda: browser.texts(".state") == ["正常", "报警"])
        assert set(browser.value("Object.keys(WORDS.reasons)")) == REASONS.keys() - {None}
        assert (
            json.loads(browser.value("JSON.stringify(Object.keys(LANGUAGES.en).filter(key => !(key in WORDS)))")) == []
        )
