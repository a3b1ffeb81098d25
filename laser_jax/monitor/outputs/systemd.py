"""Telling systemd that the watch has started, and that it is still going (sd_notify)."""

import contextlib
import socket
import time

from laser_jax.monitor.status import Status

SOCKET_VARIABLE = "NOTIFY_SOCKET"
EVERY_S = 1.0


class Systemd:
    """A camera that is away is no reason for a restart, but a watcher that has stalled is."""

    def __init__(self, address: str) -> None:
        self._address = "\0" + address[1:] if address.startswith("@") else address  # @ is the abstract namespace.
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.setblocking(False)
        self._send("READY=1")

    def publish(self, status: Status) -> None:
        if time.monotonic() - self._sent_at >= EVERY_S and status.is_running:
            self._send("WATCHDOG=1")

    def close(self) -> None:
        self._socket.close()

    def _send(self, message: str) -> None:
        self._sent_at = time.monotonic()
        with contextlib.suppress(OSError):
            self._socket.sendto(message.encode(), self._address)
