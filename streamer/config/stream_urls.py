"""The URL of a camera or another audio stream. No function here reveals its credentials."""

import re
from urllib.parse import urlsplit

from streamer.protocol.refusals import Refusal

STREAM_SCHEMES = ("rtsp", "rtsps", "http", "https")
_PREFIXES = tuple(f"{scheme}://" for scheme in STREAM_SCHEMES)
_BRACKET_ESCAPES = str.maketrans({"[": "%5B", "]": "%5D"})


def is_stream_url(text: str) -> bool:
    return text.lower().startswith(_PREFIXES)


def check_stream_url(value: object) -> str:
    """Return `value` trimmed, with a lower-case scheme and no brackets in its credentials."""
    url = value.strip() if isinstance(value, str) else ""
    # `urlsplit` takes any bracket for a part of an IPv6 address. FFmpeg decodes the escapes.
    url = re.sub(r"^\w+://[^/?#]*@", lambda match: match[0].translate(_BRACKET_ESCAPES), url)
    if not (is_stream_url(url) and url.isprintable() and has_host(url)):
        reason = (
            f"input must be a URL that starts with {' or '.join(_PREFIXES)}; in its password,"
            " write / ? # as %2F %3F %23"
        )
        raise Refusal("bad_input", reason)
    scheme, separator, remainder = url.partition("://")
    return scheme.lower() + separator + remainder  # FFmpeg's schemes are case-sensitive.


def has_host(url: str) -> bool:
    """Whether `url` has a host, and a valid port if it has one."""
    try:
        parts = urlsplit(url)
        return bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def redact_url(url: str) -> str:
    """Return the scheme, host and port. Cameras also take passwords in the path or the query."""
    parts = urlsplit(url)
    # After an unescaped `/`, `?` or `#` in a password, the "host" is a part of the credentials.
    is_ambiguous = "@" in parts.path + parts.query + parts.fragment
    return f"{parts.scheme}://{'…' if is_ambiguous else parts.netloc.rpartition('@')[2]}"
