"""`pair` and `authority`: the token and the certificate that a new device needs."""

import argparse
import sys
from datetime import datetime
from pathlib import Path

import segno

from streamer.cli.options import get_settings_file
from streamer.config.settings import Settings
from streamer.errors import TonewatchError
from streamer.server.access import is_loopback
from streamer.server.listener import get_public_address
from streamer.server.tokens import CONTROL, VIEW, Tokens, grant_token, load_tokens, revoke_token
from streamer.system.authority import SECRET_FILE, Authority
from streamer.system.data_directory import Address, find_running_server
from streamer.system.private_file import get_invoking_user, write_private_file
from streamer.text import escape_line


def run_pair(options: argparse.Namespace) -> None:
    settings = get_settings_file(options).load()
    settings.data_dir.mkdir(0o700, parents=True, exist_ok=True)
    tokens = load_tokens(settings.data_dir, options.reset)
    if options.list:
        _print_holders(tokens)
    elif options.revoke is not None:
        print(f"{revoke_token(settings.data_dir, options.revoke).name} is signed out.")
        if settings.contacts:
            names = escape_line(", ".join(contact.name for contact in settings.contacts))
            print(
                f"These contacts still get alerts: {names}. If the device was the phone of one,"
                " choose Change, and then New topic or Remove, in the page's Settings."
            )
    elif options.name is not None:
        holder = grant_token(settings.data_dir, options.name, VIEW if options.view else CONTROL)
        _print_link(holder.token, options, settings)
        print(f"What is done with it is recorded under the name {holder.name}.")
    else:
        _print_link(tokens.view if options.view else tokens.control, options, settings)


def _print_holders(tokens: Tokens) -> None:
    width = max((len(holder.name or "") for holder in tokens.named), default=0)
    for holder in tokens.named:
        since = datetime.fromtimestamp(holder.since or 0)
        print(f"{holder.name or '':{width}}  {holder.role:7}  since {since:%Y-%m-%d %H:%M}")
    if not tokens.named:
        print("No token has a name. Make one with `tonewatch pair --name NAME`.")


def _print_link(token: str, options: argparse.Namespace, settings: Settings) -> None:
    running = find_running_server(settings.data_dir)
    default_address = running or get_public_address(settings, settings.port)
    host, port, has_tls = default_address
    address = Address(options.host or host, options.port or port, has_tls)
    link = f"{address.url}pair?token={token}"
    segno.make(link).terminal(compact=True)
    rights = "look" if options.view else "look, acknowledge, pause, erase and send audio"
    print(f"\n{link}\n\nWhoever has this link can {rights}.")
    print(f"A program sends the header: Authorization: Bearer {token}")
    if settings.tls and address.tls:
        _print_authority(settings)
    if is_loopback(address.host):
        print("The monitor listens on this machine alone; other devices need --host 0.0.0.0.")


def _print_authority(settings: Settings) -> None:
    try:
        authority = Authority.load_or_create(settings.data_dir)
    except (TonewatchError, OSError) as error:  # The link is still usable.
        print(f"The certificate authority cannot be read: {error}")
        return
    print(
        "A new phone warns about the certificate. Go on, and the page shows how to trust"
        f" {authority.name}.\nCheck that the phone gives this SHA-256: {authority.fingerprint}"
    )


def run_authority(options: argparse.Namespace) -> None:
    settings = get_settings_file(options).load()
    directory = settings.data_dir
    if options.join:
        (authority := Authority.read(Path(options.join))).store(directory)
        _print_note(f"This machine now uses {authority.name}, and its devices must trust that.")
    elif not settings.tls and not (directory / SECRET_FILE).exists():
        raise TonewatchError(f'{directory} has no authority; put tls = "auto" in its settings')
    elif options.share:
        if (path := Path(options.share)).exists():
            raise TonewatchError(f"{path} exists; give the name of a new file")
        authority = Authority.load_or_create(directory)
        write_private_file(path, authority.to_secret_pem(), get_invoking_user())
        _print_note(f"{path} holds the key of {authority.name}. Delete it once all have joined.")
    else:
        print((authority := Authority.load_or_create(directory)).to_public_pem().decode(), end="")
    _print_note(f"SHA-256: {authority.fingerprint}")
    if not settings.tls:
        _print_note('It has no effect until the settings say tls = "auto".')


def _print_note(text: str) -> None:
    print(escape_line(text), file=sys.stderr)
