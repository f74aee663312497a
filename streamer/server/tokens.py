"""The tokens file: two shared tokens, and one for each named carer or screen."""

import contextlib
import fcntl
import secrets
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from streamer.config.settings import check_name
from streamer.errors import TonewatchError
from streamer.protocol.codec import DecodeError, encode, from_object, parse_object
from streamer.protocol.refusals import Refusal
from streamer.protocol.requests import ANONYMOUS_ACTORS
from streamer.protocol.times import Time
from streamer.system.private_file import open_directory, write_private_file
from streamer.system.tombstones import add_tombstone, has_tombstone

CONTROL, VIEW = "control", "view"
FILE_NAME = "tokens.json"


def _generate_token() -> str:
    return secrets.token_urlsafe(24)


@dataclass(frozen=True)
class TokenHolder:
    """The identity behind a token. A shared token has no `name`."""

    role: str
    token: str = field(repr=False)
    name: str | None = None
    since: Time | None = None


@dataclass(frozen=True)
class Tokens:
    control: str = field(repr=False)
    view: str = field(repr=False)
    named: tuple[TokenHolder, ...] = ()

    @property
    def holders(self) -> tuple[TokenHolder, ...]:
        return TokenHolder(CONTROL, self.control), TokenHolder(VIEW, self.view), *self.named

    def find_holder(self, name: str) -> TokenHolder | None:
        return next((h for h in self.named if (h.name or "").casefold() == name.casefold()), None)


def read_tokens(directory: Path) -> Tokens:
    path = directory / FILE_NAME
    with contextlib.suppress(DecodeError):
        tokens = from_object(Tokens, parse_object(path.read_bytes()))
        if all(len(h.token) >= 16 and h.role in (CONTROL, VIEW) for h in tokens.holders):
            return tokens
    raise Refusal("tokens_damaged", path=str(path))


def load_tokens(directory: Path, reset: bool = False) -> Tokens:
    """Return the tokens, creating them on first use."""
    with _lock_directory(directory):
        if reset or not (directory / FILE_NAME).exists():
            _write_tokens(directory, Tokens(_generate_token(), _generate_token()))
        return read_tokens(directory)


def grant_token(directory: Path, name: str, role: str) -> TokenHolder:
    """Return the holder called `name`, creating a token only if it has none."""
    name = check_name(name, "a token's")
    if name.casefold() in map(str.casefold, ANONYMOUS_ACTORS):
        raise Refusal("name_kept", name=name)
    with _lock_directory(directory):
        tokens = read_tokens(directory)
        if not (holder := tokens.find_holder(name)):
            holder = TokenHolder(role, _generate_token(), name, time.time())
            _write_tokens(directory, replace(tokens, named=(*tokens.named, holder)))
    if holder.role != role:
        raise TonewatchError(f"{holder.name!r} has a {holder.role} token; --revoke that first")
    return holder


def revoke_token(directory: Path, name: str) -> TokenHolder:
    with _lock_directory(directory):
        tokens = read_tokens(directory)
        if not (holder := tokens.find_holder(check_name(name, "a token's"))):
            raise Refusal("no_device", name=name)
        remaining = tuple(other for other in tokens.named if other != holder)
        _write_tokens(directory, replace(tokens, named=remaining))
    return holder


def replace_shared_token(directory: Path, role: str) -> None:
    """Sign out everything that uses the shared token of `role`. Named tokens stay valid."""
    with _lock_directory(directory):
        tokens, token = read_tokens(directory), _generate_token()
        tokens = replace(tokens, control=token) if role == CONTROL else replace(tokens, view=token)
        _write_tokens(directory, tokens)


def remove_revoked(staging: Path, directory: Path) -> None:
    """Remove from a backup's tokens in `staging` those that were revoked in `directory`."""
    tokens = read_tokens(staging)
    named = tuple(holder for holder in tokens.named if not has_tombstone(directory, holder.token))
    remaining = replace(tokens, named=named)
    current = Tokens(_generate_token(), _generate_token())
    with contextlib.suppress(Refusal, OSError):
        current = read_tokens(directory)
    if has_tombstone(directory, tokens.control):  # A reset may have revoked all of them.
        remaining = current
    elif has_tombstone(directory, tokens.view):
        remaining = replace(remaining, view=current.view)
    if remaining != tokens:
        _write_tokens(staging, remaining)


def _write_tokens(directory: Path, tokens: Tokens) -> None:
    with contextlib.suppress(Refusal, OSError):  # A reset must work on a damaged file too.
        for holder in set(read_tokens(directory).holders) - set(tokens.holders):
            add_tombstone(directory, holder.token)
    write_private_file(directory / FILE_NAME, encode(tokens))


@contextlib.contextmanager
def _lock_directory(directory: Path) -> Iterator[None]:
    """Without the lock, a concurrent writer could restore a token that was just revoked."""
    with open_directory(directory) as descriptor:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
