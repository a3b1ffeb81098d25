"""A whole watch: the source, the watcher, and the outputs that the settings ask for."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from laser_jax.media import live
from laser_jax.messages import UserError, say
from laser_jax.monitor.judges import Judge
from laser_jax.monitor.outputs import clips, lines, modbus, mqtt, page, record, report, systemd
from laser_jax.monitor.outputs.base import Output, Tell, Worker
from laser_jax.monitor.outputs.mqtt_broker import Broker
from laser_jax.monitor.settings import Address, Settings
from laser_jax.monitor.status import Beam
from laser_jax.monitor.watching import Watcher

MESSAGES_KEPT = 100


def run(judge: Judge, settings: Settings, camera: live.Camera, overwrite: bool = False) -> None:
    """Watch until a recording ends, or for ever."""
    if live.is_still(settings.input):
        settings = dataclasses.replace(settings, hold_s=0.0)
    with contextlib.ExitStack() as stack:
        # Like stdout, stderr may be a pipe that nobody reads.
        messages = stack.enter_context(contextlib.closing(Worker(say, lambda _: None, MESSAGES_KEPT)))
        ticks = stack.enter_context(
            contextlib.closing(live.ticks(settings.input, settings.timeout_s, camera, messages.put))
        )
        latched: set[str] = set()
        if settings.record:
            stack.enter_context(record.held(Path(settings.record)))
            latched = set() if live.is_recording(settings.input) else record.latched_beams(Path(settings.record))
        outputs = [
            stack.enter_context(contextlib.closing(output))
            for output in open_outputs(settings, judge.beams, messages.put, overwrite)
        ]
        watcher = Watcher(judge, settings, outputs, messages.put, latched)
        if live.is_recording(settings.input):
            watcher.watch_recording(ticks)
        else:
            watcher.watch_live(ticks)


def open_outputs(settings: Settings, beams: Sequence[Beam], tell: Tell, overwrite: bool = False) -> Iterator[Output]:
    """One at a time, so that the caller can close those that opened before one that fails.

    They are closed in the opposite order: the network's first, so that none shows `ok` while files are being finished.
    """
    is_recording = live.is_recording(settings.input)
    certificates = settings.mqtt_certificate, settings.mqtt_client_certificate
    broker = Broker.parse(settings.mqtt, *certificates, site=settings.name) if settings.mqtt else None
    folder = Path(settings.record) if settings.record else None
    is_alone = not (settings.http or settings.modbus or broker or folder)

    if is_recording:
        source = Path(settings.input)
        usual = folder / "report.html" if folder else Path(f"{source.stem}.report.html")
        yield report.Report(Path(settings.report or usual), f"Watch of {source.name}", beams, overwrite)
    elif settings.report:
        raise UserError("A report is of a recording, and this input is live. Leave out --report, or use --record.")
    yield lines.Lines(settings.save_alarms, is_recording, is_alone, tell)
    if folder:
        yield clips.Clips(settings, is_recording, tell)
        yield record.EventLog(folder, is_recording, tell)
    if settings.http:
        address = Address.parse(settings.http, "http")
        yield page.Page(address, beams, folder)
        tell(f"The page is at http://{address}/")
    if settings.modbus:
        yield modbus.Modbus(Address.parse(settings.modbus, "modbus"), beams)
    if broker:
        yield mqtt.Mqtt(broker, beams, tell, settings.name)
    if os.environ.get(systemd.SOCKET_VARIABLE):
        yield systemd.Systemd(os.environ[systemd.SOCKET_VARIABLE])
