"""Real programs for the tests to talk to, all on loopback: a camera server, a broker, a Modbus client and a browser."""

import base64
import contextlib
import json
import os
import re
import shutil
import socket
import subprocess
import threading
import time
from pathlib import Path

import av
import pytest

from tests import made
from tests.monitor import sites


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing), reason=f"Not installed: {', '.join(missing)}")


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def certificate(name="localhost"):
    """A self-signed certificate and its key."""
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    command += ["-subj", f"/CN={name}", "-addext", f"subjectAltName=DNS:{name}"]
    subprocess.run([*command, "-out", f"{name}.pem", "-keyout", f"{name}.key"], check=True, capture_output=True)
    return Path(f"{name}.pem").resolve(), Path(f"{name}.key").resolve()


class Server(contextlib.AbstractContextManager):
    def __init__(self, port, *command):
        self.port, self._command = port, command
        self.start()

    def start(self):
        self._process = subprocess.Popen(self._command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        made.wait_until(lambda: is_listening(self.port), self._process)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def __exit__(self, *_):
        self.kill()


def camera_server(password, tls=None):
    """Anyone may publish to it, and `admin` may read. With `tls`, reading is on the next attribute, `tls_port`."""
    port, tls_port = sites.free_port(), sites.free_port()
    settings = dict.fromkeys(("rtmp", "hls", "webrtc", "srt", "api", "metrics", "pprof", "playback"), False) | {
        "rtspAddress": f"127.0.0.1:{port}",
        "rtspTransports": ["tcp"],
        "paths": {"all_others": None},
        "authInternalUsers": [
            {"user": "any", "permissions": [{"action": "publish"}]},
            {"user": "admin", "pass": password, "permissions": [{"action": "read"}]},
        ],
    }
    if tls:
        settings |= {"rtspEncryption": "optional", "rtspsAddress": f"127.0.0.1:{tls_port}"}
        settings |= {"rtspServerCert": str(tls[0]), "rtspServerKey": str(tls[1])}
    server = Server(port, "mediamtx", made.write(Path("mediamtx.yml"), settings))
    server.tls_port = tls_port
    return server


class Publisher(contextlib.AbstractContextManager):
    """Sends `episode` of the scene to a camera server, in real time, whenever that server is up."""

    def __init__(self, port, rate=10):
        self.episode, self._address, self._rate = sites.EMPTY, f"rtsp://127.0.0.1:{port}/skips", rate
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._publish)
        self._thread.start()

    def _publish(self):
        while not self._stopping.wait(0.1):
            options = {"rtsp_transport": "tcp"}
            with contextlib.suppress(av.FFmpegError), av.open(self._address, "w", "rtsp", options) as out:
                stream = out.add_stream("libx264", self._rate, {"tune": "zerolatency", "preset": "veryfast", "g": "5"})
                stream.cctx.width, stream.cctx.height = sites.SIZE
                while not self._stopping.wait(1 / self._rate):
                    pixels = sites.scene().frame(self.episode)
                    out.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))

    def __exit__(self, *_):
        self._stopping.set()
        self._thread.join()


def broker(*settings):
    """`settings` may add listeners. The one that lets anyone in opens last, so all are up once it answers."""
    port = sites.free_port()
    lines = ["per_listener_settings true", "user root", *settings, f"listener {port} 127.0.0.1", "allow_anonymous true"]
    return Server(port, "mosquitto", "-c", made.write(Path("mosquitto.conf"), "\n".join(lines) + "\n"))


def retained(port, count=2):
    """What a new subscriber is told, by topic."""
    command = ["mosquitto_sub", "-h", "127.0.0.1", "-p", str(port), "-t", "#", "--retained-only", "-F", "%j"]
    lines = subprocess.run([*command, "-C", str(count), "-W", "1"], capture_output=True, text=True).stdout.splitlines()
    return {message["topic"]: json.loads(message["payload"]) for message in map(json.loads, lines)}


def mbpoll(port, *arguments):
    command = ["mbpoll", "-1", "-0", "-o", "0.5", "-p", str(port), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def registers(port, count=30, function=3):
    """From register 0, or none where nothing answers."""
    text = mbpoll(port, "-r", 0, "-c", count, "-t", {3: 4, 4: 3}[function], "127.0.0.1").stdout
    return [int(value) for value in re.findall(r"^\[\d+\]:\s+(\d+)", text, re.MULTILINE)]


class Browser(contextlib.AbstractContextManager):
    """One tab of Chromium, driven through the DevTools protocol on a pipe."""

    def __init__(self, language="en"):
        flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
        flags += ["--disable-component-update", "--disable-sync", f"--user-data-dir={Path('profile').resolve()}"]
        flags += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--remote-debugging-pipe"]
        flags.append(f"--accept-lang={language}")
        if os.geteuid() == 0:
            flags.append("--no-sandbox")
        command = ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", *flags]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._number, self._session, self._unread = 0, {}, b""
        tab = self._call("Target.createTarget", url="about:blank")
        self._session = self._call("Target.attachToTarget", flatten=True, **tab)

    def open(self, address):
        self._call("Page.navigate", url=address)

    def value(self, expression):
        return self._call("Runtime.evaluate", expression=expression, returnByValue=True)["result"].get("value")

    def texts(self, selector):
        return self.value(f"[...document.querySelectorAll({selector!r})].map(element => element.innerText)")

    def resize(self, width, height):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self._call("Emulation.setDeviceMetricsOverride", **size)
        time.sleep(0.1)

    def screenshot(self, path):
        Path(path).write_bytes(base64.b64decode(self._call("Page.captureScreenshot")["data"]))

    def _call(self, method, **parameters):
        self._send(method, parameters)
        while True:
            while b"\0" not in self._unread:
                chunk = self._process.stdout.read1()
                assert chunk, "Chromium has ended"
                self._unread += chunk
            message, _, self._unread = self._unread.partition(b"\0")
            if (answer := json.loads(message)).get("id") == self._number:
                return answer["result"]

    def _send(self, method, parameters):
        self._number += 1
        request = {"id": self._number, "method": method, "params": parameters, **self._session}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        self._process.stdin.flush()

    def __exit__(self, *_):
        self._session = {}
        self._send("Browser.close", {})
        self._process.communicate()
