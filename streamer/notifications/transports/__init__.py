"""The transport table. A transport's module, with its libraries, is imported on first use."""

import pkgutil
from typing import NamedTuple

from streamer.errors import TonewatchError
from streamer.notifications import ntfy_topics
from streamer.notifications.transports.base import Transport


class TransportSpec(NamedTuple):
    class_path: str  # Relative to this package. The constructor takes the URL.
    url_prefixes: tuple[str, ...] = ()  # The contact URLs that select it.


TRANSPORTS = {
    "ntfy": TransportSpec("ntfy:NtfyTransport", ntfy_topics.URL_PREFIXES),
    "apprise": TransportSpec("apprise:AppriseTransport"),  # Any other contact URL.
    "webhook": TransportSpec("endpoints:WebhookTransport"),
    "heartbeat": TransportSpec("endpoints:HeartbeatTransport"),
}


def select_transport(contact_url: str) -> str:
    """Return the key in `TRANSPORTS` for `contact_url`."""
    url = contact_url.lower()
    if url.startswith(("https://ntfy.", "http://ntfy.")):  # Apprise would send it with no button.
        raise TonewatchError("write an ntfy address with ntfys:// in place of https://")
    matches = (name for name, spec in TRANSPORTS.items() if url.startswith(spec.url_prefixes))
    return next(matches, "apprise")


def create_transport(name: str, url: str) -> Transport:
    transport: Transport = pkgutil.resolve_name(f"{__name__}.{TRANSPORTS[name].class_path}")(url)
    return transport
