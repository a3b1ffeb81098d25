"""The live page: `page.html`, and what it asks for. It only ever answers GET, so nothing can be changed through it."""

import asyncio
import base64
import collections
import hashlib
import hmac
import logging
import math
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from aiohttp import BasicAuth, web
from aiohttp.typedefs import Handler

from laser_jax.messages import UserError
from laser_jax.monitor import drawing
from laser_jax.monitor.outputs import clips, record
from laser_jax.monitor.outputs.base import EventLoop
from laser_jax.monitor.settings import Address, is_loopback
from laser_jax.monitor.status import REASONS, Beam, BeamStatus, Status, wall_clock

PASSWORD_VARIABLE = "LASER_JAX_HTTP_PASSWORD"
HTML = Path(__file__).with_name("page.html").read_text(encoding="utf-8")
PICTURE_PX = 1280
TREND_STEP_S, TREND_STEPS = 2.0, 300  # Ten minutes.
EVENTS_SHOWN, ALARMS_KEPT = 30, 5000


def _content_policy() -> str:
    """The browser runs the page's own script and no other, and loads nothing from anywhere else."""
    (script,) = re.findall(r"<script>(.*)</script>", HTML, re.DOTALL)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return f"default-src 'self' blob: data:; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"


HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": _content_policy(),
    "X-Content-Type-Options": "nosniff",
}


class Page:
    def __init__(self, address: Address, beams: Sequence[Beam], record_folder: Path | None) -> None:
        self._password = os.environ.get(PASSWORD_VARIABLE, "")
        if not self._password and not is_loopback(address.host):
            raise UserError(f"Other machines could open the page at {address}. Set a password in {PASSWORD_VARIABLE}.")
        self._record = record_folder
        self._status = Status(tuple(BeamStatus(beam) for beam in beams), wall_clock())
        entries = record.latest_entries(record_folder) if record_folder else []
        self._events = collections.deque(entries, EVENTS_SHOWN)
        self._alarms = collections.deque((entry for entry in entries if entry["state"] == "alarm"), ALARMS_KEPT)
        self._trends = [collections.deque[tuple[float, float | None, str]](maxlen=TREND_STEPS) for _ in beams]
        self._picture: tuple[Status, bytes] | None = None
        self._drawing = asyncio.Lock()  # However many browsers ask, one picture is drawn at a time.
        logging.getLogger("aiohttp.server").disabled = True  # It would quote a malformed request, password and all.
        self._loop = EventLoop()
        try:
            self._runner = self._loop.run(self._listen(address))
        except OSError as error:
            self._loop.close()
            raise UserError(f"The page can't listen on {address} ({error.strerror}). Choose another.") from None

    def publish(self, status: Status) -> None:
        self._status = status
        self._events.extend(record.entry(event) for event in status.changes)
        self._alarms.extend(record.entry(event) for event in status.changes if event.raises_alarm)
        step_s = math.floor(status.time_s / TREND_STEP_S) * TREND_STEP_S
        for trend, beam in zip(self._trends, status.beams, strict=True):
            length = None if beam.length is None else round(beam.length, 1)
            if not trend or trend[-1][0] != step_s:
                trend.append((step_s, length, beam.state))
            elif trend[-1][2] != "alarm" and (beam.state != "ok" or (length or 0) < (trend[-1][1] or 0)):
                trend[-1] = (step_s, length, beam.state)  # A step shows its worst moment.

    def close(self) -> None:
        self._loop.run(self._runner.cleanup())
        self._loop.close()

    async def _listen(self, address: Address) -> web.AppRunner:
        application = web.Application(middlewares=[self._guard])
        application.router.add_get("/", self._html)
        application.router.add_get("/state.json", self._state)
        application.router.add_get("/history.json", self._history)
        application.router.add_get("/picture.jpg", self._jpeg)
        application.router.add_get("/clips/{name}", self._clip)
        runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.5)
        await runner.setup()
        await web.TCPSite(runner, address.host, address.port).start()
        return runner

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if self._password:
            if not hmac.compare_digest(_password_of(request).encode(), self._password.encode()):
                raise web.HTTPUnauthorized(headers={"WWW-Authenticate": 'Basic realm="laser_jax", charset="UTF-8"'})
        elif not is_loopback(request.url.host or ""):  # A web site can point a name of its own at this machine.
            raise web.HTTPForbidden(text=f"Open this page as localhost, or set {PASSWORD_VARIABLE}.")
        response = await handler(request)
        response.headers.update(HEADERS)
        return response

    async def _html(self, _: web.Request) -> web.Response:
        return web.Response(text=HTML, content_type="text/html")

    async def _state(self, _: web.Request) -> web.Response:
        status = self._status
        beams = [
            {
                "name": beam.beam.name,
                **beam.as_json(),
                "explanation": REASONS[beam.reason][1],
                "length": beam.length,
                "unit": beam.beam.unit,
                "min_length": beam.beam.in_unit(beam.beam.min_length_px),
                "max_length": beam.beam.in_unit(beam.beam.max_length_px)
                if beam.beam.max_length_px < math.inf
                else None,
                "limit": drawing.limit_text(beam.beam),
            }
            for beam in status.beams
        ]
        clock = status.clock.isoformat(timespec="milliseconds")
        return web.json_response(
            {"site": status.site, "beams": beams, "clock": clock, "frames_judged": status.frames_judged}
        )

    async def _history(self, request: web.Request) -> web.Response:
        """`?alarms=N` asks for the latest N."""
        wanted, alarms = request.query.get("alarms", ""), list(self._alarms.copy())
        count = int(wanted[:9]) if wanted.isdecimal() else EVENTS_SHOWN
        history = {
            "trends": [list(trend.copy()) for trend in self._trends],
            "span_s": TREND_STEP_S * TREND_STEPS,
            "step_s": TREND_STEP_S,
            # These ask the disk, which may be slow.
            "events": await asyncio.to_thread(self._shown, list(self._events.copy())[::-1]),
            "alarms": await asyncio.to_thread(self._shown, alarms[::-1][:count]),
            "alarm_count": len(alarms),
        }
        return web.json_response(history)

    def _shown(self, entries: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
        return [
            entry
            | {
                "explanation": REASONS.get(entry.get("reason"), REASONS[None])[1],
                "clip": entry["clip"] if self._clip_path(entry.get("clip", "")) else None,
            }
            for entry in entries
        ]

    async def _jpeg(self, _: web.Request) -> web.Response:
        async with self._drawing:
            status = self._status
            if status.pixels is None:
                return web.Response(status=204)
            if not self._picture or self._picture[0] is not status:
                self._picture = status, await asyncio.to_thread(_draw, status)
            return web.Response(body=self._picture[1], content_type="image/jpeg")

    async def _clip(self, request: web.Request) -> web.FileResponse:
        path = await asyncio.to_thread(self._clip_path, request.match_info["name"])
        if path is None:
            raise web.HTTPNotFound
        return web.FileResponse(path)

    def _clip_path(self, name: str) -> Path | None:
        if self._record is None or not clips.is_ours(name):
            return None
        path = self._record / clips.FOLDER / name
        return path if path.is_file() else None


def _draw(status: Status) -> bytes:
    assert status.pixels is not None
    return drawing.as_jpeg(drawing.overlay(*drawing.shrunk(status.pixels, PICTURE_PX), status.beams))


def _password_of(request: web.Request) -> str:
    """Any user's name will do."""
    try:
        return BasicAuth.decode(request.headers.get("Authorization", ""), encoding="utf-8").password
    except ValueError:
        return ""
