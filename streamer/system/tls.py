"""TLS contexts for clients and servers."""

import ssl
from pathlib import Path

from streamer.errors import TonewatchError

AUTHORITY_FILE = "authority.pem"


def create_client_context(ca_file: Path | str | None) -> ssl.SSLContext:
    """Return a client context that trusts `ca_file`, or the system's store if that is None."""
    try:
        certificate = _read_certificate(Path(ca_file)) if ca_file else None
        context = ssl.create_default_context(cadata=certificate)
    except (OSError, ValueError) as error:
        raise TonewatchError(f"{ca_file}: not a readable PEM certificate ({error})") from error
    # This default flag rejects most self-made certificates, which lack extensions.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


def read_authority_der(directory: Path) -> bytes | None:
    """Return the authority's certificate, if any, in the DER form that a phone installs."""
    try:
        return ssl.PEM_cert_to_DER_cert((directory / AUTHORITY_FILE).read_text())
    except OSError, ValueError:
        return None


def _read_certificate(path: Path) -> str | bytes:
    """Accept PEM in any common text encoding, or DER."""
    if not (data := path.read_bytes()):
        raise ValueError("the file is empty")
    text = data.replace(b"\0", b"").decode("ascii", errors="ignore")  # UTF-16 has those zeros.
    return text if "-----BEGIN" in text else data


def create_server_context() -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    # A client that reads on one thread and writes on another, as `send` does, can hang if a
    # session ticket arrives during its first write.
    context.num_tickets = 0
    return context
