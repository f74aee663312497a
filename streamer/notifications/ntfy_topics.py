"""The topic in an ntfy contact's URL: showing it to a phone, and replacing it."""

import re
import secrets
from urllib.parse import SplitResult, urlsplit

from streamer.config.stream_urls import has_host
from streamer.errors import TonewatchError

URL_PREFIXES = ("ntfy://", "ntfys://")
_MAX_STEM_LENGTH = 33  # With its random suffix, a topic has at most 58 characters.


def is_ntfy_url(url: str) -> bool:
    return url.lower().startswith(URL_PREFIXES)


def describe_subscription(contact_url: str) -> dict[str, str]:
    """Return the server, the topic and the link that opens it in the app, without any password."""
    url = _split_url(contact_url)
    host, topic = url.netloc.rpartition("@")[2], url.path.strip("/")
    is_secure = url.scheme != "ntfy"
    link = f"ntfy://{host}/{topic}{'' if is_secure else '?secure=false'}"
    return {"link": link, "server": f"http{'s' * is_secure}://{host}", "topic": topic}


def get_destination(contact_url: str) -> str:
    """Return a key that is equal for all spellings of one ntfy topic, or else the URL itself."""
    url = contact_url.strip()
    if not is_ntfy_url(url) or not has_host(url):
        return url
    parts = urlsplit(url)
    port = "" if parts.port in (None, 80, 443) else parts.port
    return f"ntfy://{parts.hostname}:{port}/{parts.path.strip('/')}"


def renew_topic(contact_url: str) -> str:
    """Return the URL with a new random topic. It keeps its stem, which an access list may match."""
    url = _split_url(contact_url)
    stem = re.sub("-[0-9a-f]{24}$", "", url.path.strip("/"))[:_MAX_STEM_LENGTH]
    return url._replace(path=f"/{stem}-{secrets.token_hex(12)}").geturl()


def _split_url(contact_url: str) -> SplitResult:
    if not is_ntfy_url(contact_url):
        raise TonewatchError("only an ntfy contact has a code")
    return urlsplit(contact_url)
