"""A connection to a monitor's /ingest in which audio cannot queue."""

import json
import socket
import ssl
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from urllib.parse import urlencode, urlsplit

from websockets import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.sync.client import ClientConnection, connect

from streamer import SAMPLE_RATE
from streamer.errors import TonewatchError
from streamer.system.tls import create_client_context

PONG_TIMEOUT_SECONDS = 2.5
_OPEN_TIMEOUT_SECONDS = 5
_SCHEMES = {"ws": "ws", "http": "ws", "wss": "wss", "https": "wss"}
_NOT_YET_VALID = 9  # OpenSSL's code. A Pi's clock is behind until NTP sets it.


class IngestError(TonewatchError):
    """The monitor is unreachable, or temporarily refuses this bed."""


class IngestRejected(IngestError):
    """The token, the certificate or the address is wrong."""


@dataclass(frozen=True)
class Destination:
    url: str
    tls: ssl.SSLContext | None
    token: str = field(repr=False)


def parse_destination(url: str, bed: str, token: str, ca_file: str | None) -> Destination:
    """Build the /ingest address from `url`, which may be an HTTP or a WebSocket URL."""
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in _SCHEMES and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or "@" in parts.netloc:
        raise TonewatchError("the monitor's URL must look like wss://HOST:8765 or ws://HOST:8765")
    if not (token.isascii() and token.isprintable()):
        raise TonewatchError("TONEWATCH_TOKEN does not hold a token from `tonewatch pair`")
    scheme = _SCHEMES[parts.scheme]
    if ca_file and scheme != "wss":
        raise TonewatchError("--tls-ca needs a URL that starts with wss:// or https://")
    query = urlencode({"bed": bed, "rate": SAMPLE_RATE})
    tls = create_client_context(ca_file) if scheme == "wss" else None
    return Destination(f"{scheme}://{parts.netloc}/ingest?{query}", tls, token)


class IngestConnection:
    def __init__(self, connection: ClientConnection) -> None:
        self._connection = connection

    def send_audio(self, audio: bytes) -> None:
        """Send `audio`, if any, and wait until the monitor has received it.

        With one block in flight, a network stall cannot build a backlog of stale audio.
        """
        if audio:
            self._connection.send(audio)
        if not self._connection.ping(ack_on_close=True).wait(PONG_TIMEOUT_SECONDS):
            raise TimeoutError("it does not answer")
        self.check_refusal(0)

    def check_refusal(self, timeout_seconds: float) -> None:
        """Raise if a message arrives: the monitor sends a sender nothing but a refusal."""
        with suppress(TimeoutError):
            if reason := _parse_reason(self._connection.recv(timeout_seconds)):
                raise IngestError(f"The monitor refuses this sender: {reason}.")


@contextmanager
def open_ingest(destination: Destination) -> Iterator[IngestConnection]:
    """Connect to `destination`. An error in connecting or sending becomes an `IngestError`."""
    headers = {"Authorization": f"Bearer {destination.token}"} if destination.token else {}
    try:
        with connect(
            destination.url,
            sock=_open_socket(destination),
            ssl=destination.tls,
            additional_headers=headers,
            proxy=None,
            compression=None,
            ping_interval=None,
            open_timeout=_OPEN_TIMEOUT_SECONDS,
            close_timeout=1,
        ) as connection:
            yield IngestConnection(connection)
    except (WebSocketException, OSError) as error:
        raise _translate_error(error) from error


def _open_socket(destination: Destination) -> socket.socket:
    """Without these options, the kernel would retransmit stale audio for 15 minutes."""
    url = urlsplit(destination.url)
    address = url.hostname, url.port or (443 if destination.tls else 80)
    sock = socket.create_connection(address, _OPEN_TIMEOUT_SECONDS)
    sock.settimeout(None)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    if sys.platform == "linux":
        timeout_ms = round(PONG_TIMEOUT_SECONDS * 1000)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, timeout_ms)
    return sock


def _translate_error(error: Exception) -> IngestError:
    if isinstance(error, InvalidStatus):
        status = error.response.status_code
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            return IngestRejected(
                f"The monitor does not let this sender in (HTTP {status}). Set TONEWATCH_TOKEN to "
                "a token from `tonewatch pair`, made without --view."
            )
        if status == HTTPStatus.NOT_FOUND:
            return IngestRejected(
                "That address takes no audio. Give a monitor's, and not a station's."
            )
    if isinstance(error, ssl.SSLCertVerificationError) and error.verify_code != _NOT_YET_VALID:
        return IngestRejected(
            f"The monitor's certificate is not trusted ({error.verify_message}). Use a name that "
            "it holds, such as HOST.local, and give --tls-ca the file from `tonewatch authority`, "
            "or the certificate or its issuer's."
        )
    if isinstance(error, ConnectionClosed) and error.rcvd and error.rcvd.reason:
        return IngestError(f"The monitor refuses this sender: {error.rcvd.reason}.")
    if isinstance(error, ConnectionClosed):
        return IngestError("The monitor has closed the connection.")
    return IngestError(f"The monitor cannot be reached: {error}.")


def _parse_reason(message: str | bytes) -> str | None:
    try:
        return str(json.loads(message)["reason"])
    except ValueError, KeyError, TypeError:
        return None
