"""Each beam's state as a retained message on an MQTT 5 broker.

A connection has one last will, so each beam has a connection of its own. That way no retained `ok` outlives the watch.
An `ok` also expires, in case the broker restarts from its disk while the watch is gone.
"""

import dataclasses
import json
import os
import re
import ssl
import threading
import time
import urllib.parse
from collections.abc import Sequence
from typing import Any

from paho.mqtt.client import Client, MQTTv5
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from laser_jax.messages import UserError
from laser_jax.monitor.outputs.base import Tell
from laser_jax.monitor.status import Beam, BeamStatus, Event, Status

PASSWORD_VARIABLE = "LASER_JAX_MQTT_PASSWORD"
PORTS = {"mqtt": 1883, "mqtts": 8883}
DEFAULT_TOPIC = "laser_jax"
KEEP_ALIVE_S = 4  # A broker sends the will after one and a half of these in silence.
REPEAT_S, OK_EXPIRY_S = 2.0, 10
LONGEST_RETRY_S = 5
LAST_WORD_S = 1.0


@dataclasses.dataclass(frozen=True)
class Broker:
    host: str
    port: int
    user: str | None
    topic: str
    tls: ssl.SSLContext | None

    @classmethod
    def parse(cls, url: str, certificate: str) -> "Broker":
        """No message repeats the address, which may hold a password."""
        try:
            parts = urllib.parse.urlsplit(url)
            port = parts.port or PORTS[parts.scheme]
            if parts.scheme not in PORTS or not parts.hostname or parts.query or re.search("[#+]", url):
                raise ValueError
        except (ValueError, KeyError):
            raise UserError("mqtt must be mqtt://HOST or mqtts://USER@HOST:PORT/TOPIC, with no # or +.") from None
        if parts.password is not None:
            raise UserError(f"mqtt holds a password. Take it out, and set {PASSWORD_VARIABLE} in the environment.")
        if certificate and parts.scheme != "mqtts":
            raise UserError("mqtt_certificate is for TLS. Start the broker's address with mqtts://.")
        try:
            tls = ssl.create_default_context(cafile=certificate or None) if parts.scheme == "mqtts" else None
        except OSError:
            raise UserError(f"{certificate} is missing, or is not a certificate in PEM form.") from None
        user = urllib.parse.unquote(parts.username) if parts.username else None
        return cls(parts.hostname, port, user, parts.path.strip("/") or DEFAULT_TOPIC, tls)


def topic_level(name: str) -> str:
    """A name as one level of a topic: what MQTT gives a meaning to is written as in a URL."""
    return re.sub(r"[/+#%$]", lambda match: f"%{ord(match[0]):02X}", name)


class Mqtt:
    def __init__(self, broker: Broker, beams: Sequence[Beam], tell: Tell) -> None:
        self._tell, self._news = tell, ""
        self._links = [_Link(broker, beam, self._report) for beam in beams]

    def publish(self, status: Status) -> None:
        changed = {event.status.beam.name for event in status.changes}
        for link, beam in zip(self._links, status.beams, strict=True):
            kind: Any = "change" if beam.beam.name in changed else "heartbeat"
            link.offer(Event(kind, beam, status.frame, status.time_s, status.clock))

    def close(self) -> None:
        for link in self._links:
            link.close()

    def _report(self, news: str) -> None:
        if news != self._news:
            self._tell(news)
        self._news = news


class _Link:
    """One beam's connection. Paho's thread does all of the waiting. Nothing is queued while the broker is away."""

    def __init__(self, broker: Broker, beam: Beam, report: Tell) -> None:
        self._topic, self._report = f"{broker.topic}/{topic_level(beam.name)}", report
        self._latest: dict[str, Any] = {"event": "change", "beam": beam.name, **BeamStatus(beam).as_json()}
        self._sent_at, self._was_connected = 0.0, False
        self._lock = threading.Lock()  # Or else a reconnection could send an older state after a newer one.
        # The will is fixed at connecting, when it can't know whether the beam will be latched.
        self._stopped = self._latest | {"reason": "stopped", "latched": None}

        self._client = client = Client(CallbackAPIVersion.VERSION2, protocol=MQTTv5)
        client.will_set(self._topic, json.dumps(self._stopped), qos=1, retain=True)
        if broker.user:
            client.username_pw_set(broker.user, os.environ.get(PASSWORD_VARIABLE))
        if broker.tls:
            client.tls_set_context(broker.tls)
        client.on_connect, client.on_connect_fail, client.on_disconnect = self._connected, self._failed, self._dropped
        client.reconnect_delay_set(1, LONGEST_RETRY_S)
        client.connect_async(broker.host, broker.port, KEEP_ALIVE_S)
        client.loop_start()

    def offer(self, event: Event) -> None:
        if event.kind == "change" or time.monotonic() - self._sent_at >= REPEAT_S:
            with self._lock:
                self._latest, self._sent_at = event.as_json(), time.monotonic()
                self._send()

    def close(self) -> None:
        with self._lock:
            self._latest = self._stopped | {"latched": self._latest["latched"]}
            self._send()
        self._client.on_disconnect = None
        self._client.disconnect()
        stopping = threading.Thread(target=self._client.loop_stop, daemon=True)  # It waits for a dead broker.
        stopping.start()
        stopping.join(LAST_WORD_S)

    def _send(self) -> None:
        if self._client.is_connected():
            properties = Properties(PacketTypes.PUBLISH)
            if self._latest["state"] == "ok":
                properties.MessageExpiryInterval = OK_EXPIRY_S
            self._client.publish(self._topic, json.dumps(self._latest), retain=True, properties=properties)

    def _connected(self, _client: Client, _data: Any, _flags: Any, answer: Any, _properties: Any) -> None:
        if answer.is_failure:
            self._report(f"The MQTT broker refused: {answer}. Check the user's name and {PASSWORD_VARIABLE}.")
            return
        self._report("Connected to the MQTT broker.")
        self._was_connected = True
        with self._lock:
            self._send()

    def _failed(self, _client: Client, _data: Any) -> None:
        self._report("The MQTT broker does not answer, or its certificate is not trusted. Trying again.")

    def _dropped(self, *_: Any) -> None:
        if self._was_connected:
            self._report("The MQTT broker has gone. Trying again.")
        self._was_connected = False
