"""Each beam's state as a retained message on an MQTT 5 broker.

A connection has one last will, so each beam has a connection of its own. That way no retained `ok` outlives the watch.
An `ok` also expires, in case the broker restarts from its disk while the watch is gone.
"""

import collections
import contextlib
import hashlib
import json
import ssl
import threading
import time
from collections.abc import Sequence
from typing import Any

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import MQTTErrorCode
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from laser_jax.messages import UserError
from laser_jax.monitor.outputs.base import Tell
from laser_jax.monitor.outputs.mqtt_broker import PASSWORD_VARIABLE, Broker
from laser_jax.monitor.status import Beam, BeamStatus, Event, Status

KEEP_ALIVE_S = 4  # A broker sends the will after one and a half of these in silence.
REPEAT_S, OK_EXPIRY_S = 2.0, 10
FIRST_RETRY_S, LONGEST_RETRY_S = 1, 5
POLL_S = 0.05  # The longest that a message waits for its connection's thread.
CHANGES_QUEUED = 100
LAST_WORD_S = 1.0
RETAINED_WAIT_S = 1.0  # A broker that is there has handed over its retained messages by then.


class Mqtt:
    def __init__(self, broker: Broker, beams: Sequence[Beam], tell: Tell, site: str = "") -> None:
        _refuse_a_topic_in_use(broker, beams)
        self._tell, self._news, self._lock = tell, dict[str, str](), threading.Lock()
        self._links = [_Link(broker, beam, site, self._report) for beam in beams]

    def publish(self, status: Status) -> None:
        changed = {event.status.beam.name for event in status.changes}
        for link, beam in zip(self._links, status.beams, strict=True):
            kind: Any = "change" if beam.beam.name in changed else "heartbeat"
            link.offer(Event(kind, beam, status.frame, status.time_s, status.clock, status.site))

    def close(self) -> None:
        deadline = time.monotonic() + LAST_WORD_S
        for link in self._links:
            link.closing.set()
        for link in self._links:
            link.join(max(0.0, deadline - time.monotonic()))

    def _report(self, topic: str, news: str) -> None:
        """Say it once, however many beams it is true of."""
        with self._lock:
            if news not in self._news.values():
                self._tell(news)
            self._news[topic] = news


class _Link(threading.Thread):
    """One beam's connection. Each try has a new client, or paho would repeat an old, unanswered `ok`."""

    def __init__(self, broker: Broker, beam: Beam, site: str, report: Any) -> None:
        super().__init__(daemon=True)
        self.closing = threading.Event()
        self._broker, self._topic = broker, broker.topic_of(beam.name)
        self._report: Tell = lambda news: report(self._topic, news)
        named = {"site": site} if site else {}
        self._latest: dict[str, Any] = {"event": "change", **named, "beam": beam.name, **BeamStatus(beam).as_json()}
        # The will is fixed at connecting, when it can't know whether the beam will be latched.
        self._stopped = self._latest | {"reason": "stopped", "latched": None}
        self._unsent: collections.deque[dict[str, Any]] = collections.deque(maxlen=CHANGES_QUEUED)
        self._offered_at = 0.0
        self._lock = threading.Lock()  # Or else a reconnection could send an older state after a newer one.
        self._answer: ReasonCode | None = None  # The broker's, to this connection.
        self.start()

    def offer(self, event: Event) -> None:
        if event.kind == "change" or time.monotonic() - self._offered_at >= REPEAT_S:
            with self._lock:
                self._latest, self._offered_at = event.as_json(), time.monotonic()
                self._unsent.append(self._latest)

    def run(self) -> None:
        wait_s = FIRST_RETRY_S
        while not self.closing.is_set():
            self._answer = None
            try:
                complaint = self._converse()
            except OSError as error:
                complaint = _explained(error)
            if not self.closing.is_set():
                self._report(f"The MQTT broker {complaint}. Trying again.")
            wait_s = FIRST_RETRY_S if self._answer == "Success" else min(2 * wait_s, LONGEST_RETRY_S)
            self.closing.wait(wait_s)

    def _converse(self) -> str:
        """Publish for as long as one connection lasts, and say how it ended."""
        # With a fixed identity, the broker ends an old session, and sends its will, before this one has said anything.
        client = self._broker.client("laserjax" + hashlib.sha256(self._topic.encode()).hexdigest()[:15])
        client.will_set(self._topic, json.dumps(self._stopped), qos=1, retain=True)
        client.on_connect, client.on_publish = self._connected, self._acknowledged
        client.connect(self._broker.host, self._broker.port, KEEP_ALIVE_S)
        outcome = MQTTErrorCode.MQTT_ERR_SUCCESS
        while not (outcome or self.closing.is_set()):
            while client.is_connected() and self._unsent:
                self._send(client, self._unsent.popleft())
            outcome = client.loop(POLL_S)
        if not outcome and client.is_connected():
            for fields in [*self._unsent.copy(), self._stopped | {"latched": self._latest["latched"]}]:
                sent = self._send(client, fields)
            while not (sent.rc or sent.is_published() or client.loop(POLL_S)):
                pass
        client.disconnect()
        return self._ending(timed_out=outcome == MQTTErrorCode.MQTT_ERR_KEEPALIVE)

    def _send(self, client: Client, fields: dict[str, Any]) -> Any:
        properties = Properties(PacketTypes.PUBLISH)
        if fields["state"] == "ok":
            properties.MessageExpiryInterval = OK_EXPIRY_S
        return client.publish(self._topic, json.dumps(fields), qos=1, retain=True, properties=properties)

    def _connected(self, _client: Client, _data: Any, _flags: Any, answer: ReasonCode, _properties: Any) -> None:
        self._answer = answer
        with self._lock:  # What happened while the broker was away is stale.
            self._unsent.clear()
            self._unsent.append(self._latest)

    def _acknowledged(self, _client: Client, _data: Any, _number: int, answer: ReasonCode, _properties: Any) -> None:
        refusal = f"The MQTT broker drops our messages: {answer}. Let this user write to {self._broker.topic}/#."
        self._report(refusal if answer.is_failure else "Connected to the MQTT broker.")

    def _ending(self, timed_out: bool) -> str:
        if self._answer == "Success":
            return "has gone"
        if self._answer == "Unsupported protocol version":
            return "does not speak MQTT 5, which `watch` needs"
        if self._answer is not None:
            return f"refused: {self._answer}. Check the user's name and {PASSWORD_VARIABLE}"
        if timed_out:
            return "does not answer"
        if self._broker.tls:
            return "hung up. If it wants a client's certificate, give one as mqtt_client_certificate"
        return "hung up. If it wants TLS, start its address with mqtts://"


def _explained(error: OSError) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return "has a certificate that is not trusted. Give its authority's as mqtt_certificate"
    if isinstance(error, ssl.SSLError | ConnectionResetError):
        return "refused TLS. It may want mqtt://, or a client's certificate as mqtt_client_certificate"
    return "does not answer"


def _refuse_a_topic_in_use(broker: Broker, beams: Sequence[Beam]) -> None:
    """A living watch renews its messages. One that has died may have left one, which is not renewed."""
    heard: list[MQTTMessage] = []
    client, started = broker.client(), time.monotonic()
    client.connect_timeout = RETAINED_WAIT_S

    def subscribe(*_: Any) -> None:
        client.subscribe([(broker.topic_of(beam.name), 0) for beam in beams])

    def hear(_client: Client, _data: Any, message: MQTTMessage) -> None:
        if b'"reason": "stopped"' not in message.payload:
            heard.append(message)

    client.on_connect, client.on_message = subscribe, hear
    with contextlib.suppress(OSError):  # The links say what is wrong with the broker.
        client.connect(broker.host, broker.port, KEEP_ALIVE_S)
        while time.monotonic() - started < RETAINED_WAIT_S + bool(heard) * REPEAT_S and not client.loop(POLL_S):
            if renewed := [message.topic for message in heard if not message.retain]:
                client.disconnect()
                raise UserError(
                    f"Another watch publishes to {renewed[0]}. Give this site a `name` of its own, or a topic of its "
                    "own at the end of the broker's address."
                )
        client.disconnect()
