"""Live sources: passwords, certificates and USB cameras."""

import base64
import contextlib
import errno
import ssl
import sys
import time
from pathlib import Path

import av
import pytest

from laser_jax.media import live
from tests import made
from tests.cameras import Camera
from tests.monitor import parts


def first_tick(source, camera=None):
    """The first frame, or else the first tick after the first complaint, and all that was said."""
    news = []
    with contextlib.closing(live.ticks(source, 1, camera, news.append)) as ticks:
        return next(tick for tick in ticks if tick.pixels is not None or "No picture" in "".join(news)), "".join(news)


def test_a_slow_reader_gets_only_the_newest_frame():
    with Camera() as camera, contextlib.closing(live.ticks(f"http://127.0.0.1:{camera.server_port}/", 30)) as ticks:
        first = next(ticks)
        time.sleep(1)
        assert next(ticks).number > first.number + 3


@pytest.mark.parametrize("refusal", [401, 403])
def test_a_refused_password_is_not_tried_again_for_minutes(refusal):
    with Camera() as camera:
        camera.refusal = refusal
        tick, news = first_tick(f"http://admin:hunter2@127.0.0.1:{camera.server_port}/")
    assert tick.reason == "unauthorized" and "5 minutes" in news and "hunter2" not in news
    assert len(camera.requests) <= 2  # The first asks how to log in.


def test_the_password_comes_from_the_environment(monkeypatch):
    monkeypatch.setenv("LASER_JAX_CAMERA_PASSWORD", "p@ss:/#\\1")
    with Camera() as camera:
        camera.login = "Basic " + base64.b64encode(b"admin:p@ss:/#\\1").decode()
        tick, news = first_tick(f"http://admin@127.0.0.1:{camera.server_port}/")
        assert tick.pixels is not None and news == "Connected: 240×240 at 25 frames a second."
        camera.login = None
        first_tick(f"http://127.0.0.1:{camera.server_port}/?pwd={{password}}")
        assert camera.requests[-1] == "/?pwd=p%40ss%3A%2F%23%5C1"


def check_certificates(address, own):
    tick, news = first_tick(address)
    assert tick.pixels is None and "--camera_certificate" in news
    assert first_tick(address, live.Camera(certificate=str(parts.certificate("other")[0])))[0].pixels is None
    assert first_tick(address, live.Camera(certificate=str(own)))[0].pixels is not None
    assert first_tick(address, live.Camera(insecure=True))[0].pixels is not None


@parts.needs("openssl")
def test_https_verifies_the_camera():
    tls, (certificate, key) = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), parts.certificate()
    tls.load_cert_chain(certificate, key)
    with Camera(tls=tls) as camera:
        check_certificates(f"https://localhost:{camera.server_port}/", certificate)


@parts.needs("openssl", "mediamtx")
def test_rtsps_verifies_the_camera_and_backs_off_from_a_wrong_password():
    tls = parts.certificate()
    with parts.camera_server("hunter2", tls) as server, parts.Publisher(server.port):
        made.wait_until(lambda: first_tick(f"rtsp://admin:hunter2@127.0.0.1:{server.port}/skips")[0].pixels is not None)
        check_certificates(f"rtsps://admin:hunter2@localhost:{server.tls_port}/skips", tls[0])
        assert first_tick(f"rtsp://admin:wrong@127.0.0.1:{server.port}/skips")[0].reason == "unauthorized"


class NotAlwaysReady(contextlib.AbstractContextManager):
    """A video that says EAGAIN before each packet, as a Mac's camera does."""

    def __init__(self, container):
        self.streams, self.format = container.streams, container.format
        self._packets, self._container = container.demux(), container

    def demux(self):
        yield next(self._packets)
        raise av.BlockingIOError(errno.EAGAIN, "Resource temporarily unavailable")

    def __exit__(self, *_):
        self._container.close()


@pytest.mark.parametrize(
    ("platform", "camera", "expected"),
    [
        ("darwin", live.Camera(), ("0", "avfoundation", None, "30")),
        ("linux", live.Camera((1280, 720), 7.5), ("/dev/video0", "v4l2", "1280x720", "7.5")),
    ],
)
def test_a_usb_camera_is_opened_once_with_its_size_and_rate(monkeypatch, platform, camera, expected):
    container, opened = av.open(str(made.video(Path("a.mkv"), [made.texture((32, 32))] * 500))), []

    def open_device(device, format, options, **_):
        opened.append((device, format, options.get("video_size"), options.get("framerate")))
        return NotAlwaysReady(container)

    monkeypatch.setattr(av, "open", open_device)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", platform)
        ticks = live.ticks("0", 30, camera)
    with contextlib.closing(ticks):
        assert any(tick.number > 5 for tick in ticks) and opened == [expected]
