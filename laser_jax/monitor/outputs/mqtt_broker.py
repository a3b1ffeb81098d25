"""Where the MQTT broker is, and how to log in to it."""

import dataclasses
import os
import re
import ssl
import urllib.parse

from paho.mqtt.client import Client, MQTTv5
from paho.mqtt.enums import CallbackAPIVersion

from laser_jax.messages import UserError

PASSWORD_VARIABLE = "LASER_JAX_MQTT_PASSWORD"
PORTS = {"mqtt": 1883, "mqtts": 8883}
DEFAULT_TOPIC = "laser_jax"


@dataclasses.dataclass(frozen=True)
class Broker:
    host: str
    port: int
    user: str | None
    topic: str
    tls: ssl.SSLContext | None

    @classmethod
    def parse(cls, url: str, certificate: str = "", client_certificate: str = "", site: str = "") -> "Broker":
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
        if (certificate or client_certificate) and parts.scheme != "mqtts":
            raise UserError("An MQTT certificate is for TLS. Start the broker's address with mqtts://.")
        tls = _tls(certificate, client_certificate) if parts.scheme == "mqtts" else None
        user = urllib.parse.unquote(parts.username) if parts.username else None
        usual_topic = f"{DEFAULT_TOPIC}/{topic_level(site)}" if site else DEFAULT_TOPIC
        return cls(parts.hostname, port, user, parts.path.strip("/") or usual_topic, tls)

    def topic_of(self, beam: str) -> str:
        return f"{self.topic}/{topic_level(beam)}"

    def client(self, identity: str = "") -> Client:
        """One that is ready to connect."""
        client = Client(CallbackAPIVersion.VERSION2, identity, protocol=MQTTv5)
        if self.user:
            client.username_pw_set(self.user, os.environ.get(PASSWORD_VARIABLE))
        if self.tls:
            client.tls_set_context(self.tls)
        return client


def topic_level(name: str) -> str:
    """A name as one level of a topic: what MQTT gives a meaning to is written as in a URL."""
    return re.sub(r"[/+#%$]", lambda match: f"%{ord(match[0]):02X}", name)


def _tls(certificate: str, client_certificate: str) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=certificate or None)
    except OSError:
        raise UserError(f"{certificate} is missing, or is not a certificate in PEM form.") from None
    try:
        if client_certificate:
            context.load_cert_chain(client_certificate, password="")  # Or OpenSSL would ask for one on the terminal.
    except OSError:
        raise UserError(
            f"{client_certificate} is missing, or does not hold both a certificate and its unencrypted key, as PEM."
        ) from None
    return context
