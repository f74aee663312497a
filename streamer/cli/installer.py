"""The steps of `script/install` that need the package: python -m streamer.cli.installer STEP"""

import argparse
import getpass
import json
import shutil
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

from streamer.app import initial_settings
from streamer.cli import main as tonewatch
from streamer.cli import probe
from streamer.cli.running import run_command
from streamer.config.settings import FILE_NAME, check_bed_name, load_settings
from streamer.config.stream_urls import is_stream_url
from streamer.errors import TonewatchError
from streamer.notifications.channel import create_channels
from streamer.send.connection import parse_destination
from streamer.system import systemd
from streamer.system.authority import Authority
from streamer.system.data_directory import SERVICE_DIRECTORY
from streamer.system.private_file import write_private_file
from streamer.text import escape_line, read_text

_SERVER_OPTIONS = ("port", "mqtt", "authority", "config")
_OPTIONS_BY_ROLE = {
    "bedside": ("bed", "device", *_SERVER_OPTIONS),
    "station": _SERVER_OPTIONS,
    "sender": ("bed", "device", "monitor", "token_file", "tls_ca"),
}
_ALL_OPTIONS = sorted({name for names in _OPTIONS_BY_ROLE.values() for name in names})
_MONITOR_CA_FILE = "monitor-authority.pem"


def prepare_update(options: argparse.Namespace) -> None:
    """Validate the options on a copy of the settings, and record the old version's health."""
    has_token = options.token_file or (SERVICE_DIRECTORY / systemd.SENDER_FILE).exists()
    if options.role == "sender" and not has_token and sys.stdin.isatty():
        token = getpass.getpass("A token from `tonewatch pair` on the monitor: ")
        write_private_file(options.work_directory / "token", token)
    with tempfile.TemporaryDirectory(dir=options.work_directory) as copy_directory:
        for path in SERVICE_DIRECTORY.glob("*"):
            if path.name.lower().startswith(FILE_NAME) or path.suffix in (".env", ".pem"):
                shutil.copy(path, copy_directory)
        try:
            _configure(options, Path(copy_directory))
        except TonewatchError as error:
            raise TonewatchError(
                str(error).replace(copy_directory, str(SERVICE_DIRECTORY))
            ) from error
    same_role = options.role == systemd.get_installed_role()
    previous_health = probe.get_health(SERVICE_DIRECTORY) if same_role else probe.Health()
    (options.work_directory / "health").write_text(json.dumps(asdict(previous_health)))


def start_service(options: argparse.Namespace) -> None:
    SERVICE_DIRECTORY.mkdir(0o700, exist_ok=True)
    _configure(options, SERVICE_DIRECTORY)
    systemd.install_unit(options.role)
    previous_health = probe.Health(**json.loads((options.work_directory / "health").read_text()))
    for problem in filter(
        None, probe.wait_until_stable(SERVICE_DIRECTORY, previous_health).descriptions
    ):
        print(f"Needs attention: {escape_line(problem)}")


def print_instructions(options: argparse.Namespace) -> None:
    if options.role == "sender":
        print(f"The sender's settings are in {SERVICE_DIRECTORY / systemd.SENDER_FILE}.")
        return
    tonewatch(["pair", "--data-dir", str(SERVICE_DIRECTORY)])
    settings = load_settings(None, {}, SERVICE_DIRECTORY)
    if settings.tls:
        authority = Authority.load_or_create(SERVICE_DIRECTORY)
        print(f"A browser warns until it trusts {authority.name}; see docs/tls.md.")
    elif not settings.tls_cert:
        print(f'TLS is off. To turn it on, put tls = "auto" in {SERVICE_DIRECTORY / FILE_NAME}.')


def _configure(options: argparse.Namespace, data_directory: Path) -> None:
    for name in _ALL_OPTIONS:
        if getattr(options, name) is not None and name not in _OPTIONS_BY_ROLE[options.role]:
            raise TonewatchError(f"--{name.replace('_', '-')} is not for --role {options.role}")
    (_configure_sender if options.role == "sender" else _configure_server)(options, data_directory)


def _configure_server(options: argparse.Namespace, data_directory: Path) -> None:
    overrides = {key: getattr(options, key) for key in ("bed", "device", "port", "mqtt")}
    if is_stream_url(options.device or ""):
        raise TonewatchError("--device names a microphone; add a camera in the page's Settings")
    if options.authority:
        Authority.read(Path(options.authority)).store(data_directory)
        overrides["tls"] = "auto"
    settings = initial_settings.write_initial_settings(
        data_directory,
        {key: value for key, value in overrides.items() if value is not None},
        Path(options.config) if options.config else None,
    )
    if options.role == "station" and not settings.mqtt:
        raise TonewatchError("a station needs a broker: give --mqtt URL")
    create_channels(settings)  # Reject an invalid contact URL before the old version is stopped.


def _configure_sender(options: argparse.Namespace, data_directory: Path) -> None:
    values = initial_settings.read_environment(data_directory / systemd.SENDER_FILE)
    overrides = {"MONITOR": options.monitor, "BED": options.bed, "DEVICE": options.device}
    values |= {key: value for key, value in overrides.items() if value is not None}
    if not (values.get("MONITOR") and values.get("BED")):
        raise TonewatchError("a sender needs --monitor wss://HOST:8765 and --bed NAME")
    if options.token_file or (options.work_directory / "token").exists():
        token_file = Path(options.token_file or options.work_directory / "token")
        values["TONEWATCH_TOKEN"] = read_text(token_file).strip()
    bed, token = check_bed_name(values["BED"]), values.get("TONEWATCH_TOKEN", "")
    parse_destination(values["MONITOR"], bed, token, options.tls_ca or values.get("TLS_CA"))
    if options.tls_ca:
        if b"PRIVATE KEY" in (certificate := Path(options.tls_ca).read_bytes()):
            raise TonewatchError("a sender needs no key: give what `tonewatch authority` prints")
        write_private_file(data_directory / _MONITOR_CA_FILE, certificate)
        values["TLS_CA"] = str(data_directory / _MONITOR_CA_FILE)
    initial_settings.write_environment(data_directory / systemd.SENDER_FILE, values)


_STEPS = {"prepare": prepare_update, "start": start_service, "instructions": print_instructions}


def _run_step(options: argparse.Namespace) -> int:
    _STEPS[options.step](options)
    return 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser("script/install")
    parser.add_argument("step", choices=_STEPS)
    parser.add_argument(
        "work_directory", type=Path, help="a private directory that the steps share"
    )
    parser.add_argument("--role", choices=systemd.ROLES, default=systemd.get_installed_role())
    for option in _ALL_OPTIONS:
        parser.add_argument(f"--{option.replace('_', '-')}", type=int if option == "port" else str)
    sys.exit(run_command("install", _run_step, parser.parse_args()))
