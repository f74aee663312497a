"""The listening socket, its public address, and a manually configured TLS certificate."""

import errno
import socket
import ssl
from urllib.parse import urlsplit

from streamer.config.settings import Settings
from streamer.errors import TonewatchError
from streamer.system.data_directory import Address
from streamer.system.local_names import get_mdns_name, is_local, parse_host
from streamer.system.tls import create_server_context


def create_listener(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except (OSError, UnicodeError, TypeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise TonewatchError(f"port {port} is in use; choose another with --port") from error
        raise TonewatchError(f"cannot listen on {host}, port {port}: {error}") from error


def get_public_address(settings: Settings, port: int) -> Address:
    """Return the server's address, with a host name that its automatic certificate covers."""
    address = Address(settings.host, port, bool(settings.tls or settings.tls_cert))
    if settings.tls and not is_local(parse_host(urlsplit(address.url).hostname or "")):
        return address._replace(host=get_mdns_name())
    return address


def load_tls_context(settings: Settings) -> ssl.SSLContext | None:
    if not settings.tls_cert:
        return None
    context = create_server_context()
    try:
        context.load_cert_chain(settings.tls_cert, settings.tls_key, password="")
    except OSError as error:
        raise TonewatchError(
            f"cannot use {settings.tls_cert} with {settings.tls_key} for TLS: {error.strerror}"
        ) from error
    return context
