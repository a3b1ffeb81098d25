"""From a real RTSP server to a real broker, Modbus client and browser, with each part killed in turn."""

import contextlib
import signal
from pathlib import Path

from benchmarks.watch_shift import Episode
from tests import made
from tests.monitor import parts, sites

NAME = "<img src=x onerror=alert(1)>/#1"
TOPICS = "mine/<img src=x onerror=alert(1)>%2F%231", "mine/beam_2"
CODES = {"no_signal": 0, "ok": 1, "absent": 2, "alarm": 3}
CAMERA_PASSWORD, PAGE_PASSWORD = "hunter2@#!", "swordfish"


@parts.needs("mediamtx", "mosquitto", "mosquitto_sub", "mbpoll", "chromium")
def test_every_reader_sees_the_truth_as_each_part_dies(spawn):
    sites.write("site.yaml", ("beam_1", f"'{NAME}'"), ("# length_mm", "length_mm"))
    http, modbus = sites.free_port(), sites.free_port()
    with contextlib.ExitStack() as stack:
        camera = stack.enter_context(parts.camera_server(CAMERA_PASSWORD))
        scene = stack.enter_context(parts.Publisher(camera.port))
        broker = stack.enter_context(parts.broker())
        watch = spawn(
            *("watch", "--site=site.yaml", f"--input=rtsp://admin@127.0.0.1:{camera.port}/skips", "--record=record"),
            *(f"--http={http}", f"--modbus={modbus}", f"--mqtt=mqtt://127.0.0.1:{broker.port}/mine"),
            *("--hold_s=0.5", "--timeout_s=2"),
            LASER_JAX_CAMERA_PASSWORD=CAMERA_PASSWORD,
            LASER_JAX_HTTP_PASSWORD=PAGE_PASSWORD,
        )
        browser = stack.enter_context(parts.Browser())
        made.wait_until(lambda: parts.is_listening(http), watch)
        browser.open(f"http://operator:{PAGE_PASSWORD}@127.0.0.1:{http}/")

        def broker_says(key="state"):
            messages = parts.retained(broker.port)
            return [messages.get(topic, {}).get(key) for topic in TOPICS]

        def all_show(*states, with_broker=True):
            words = [state.upper().replace("_", " ") for state in states]
            made.wait_until(lambda: browser.texts(".state") == words, watch)
            made.wait_until(lambda: parts.registers(modbus)[10::10] == [CODES[state] for state in states], watch)
            made.wait_until(lambda: not with_broker or broker_says() == list(states), watch)

        all_show("ok", "ok")
        assert browser.texts("h2") == [f"1 · {NAME}", "2 · beam_2"]
        made.wait_until(lambda: browser.value("document.querySelector('#view img').naturalWidth") == sites.SIZE[0])
        count = parts.registers(modbus)[0]
        made.wait_until(lambda: parts.registers(modbus)[0] > count, watch)

        camera.kill()
        all_show("no_signal", "no_signal")
        assert broker_says("reason") == ["no_frames"] * 2
        made.wait_until(lambda: browser.texts("#view.old") == ["No live picture"])
        camera.start()
        all_show("ok", "ok")

        broker.kill()
        scene.episode = Episode(1, left="heap")
        all_show("alarm", "ok", with_broker=False)
        broker.start()
        all_show("alarm", "ok")
        assert broker_says("latched") == [True, False]
        made.wait_until(lambda: browser.texts("#events a") == ["Play the clip"], watch)
        for width, height in ((1920, 1080), (360, 740)):
            browser.resize(width, height)
            assert browser.value("document.documentElement.scrollWidth <= innerWidth")
        fetched = browser.value("performance.getEntriesByType('resource').map(entry => new URL(entry.name).host)")
        assert set(fetched) == {f"127.0.0.1:{http}"}

        watch.send_signal(signal.SIGSTOP)  # A hang closes no connection.
        assert parts.registers(modbus) == []
        made.wait_until(lambda: browser.texts(".state") == ["UNKNOWN"] * 2)
        assert browser.texts("#banner")[0].startswith("Not live.")
        watch.kill()
        made.wait_until(lambda: broker_says("reason") == ["stopped"] * 2)
        assert broker_says() == ["no_signal"] * 2

    out, err = watch.communicate()
    assert "Connected: 320×180" in err and "Traceback" not in err
    written = out + err + Path("record/events.jsonl").read_text()
    assert "hunter2" not in written and PAGE_PASSWORD not in written
