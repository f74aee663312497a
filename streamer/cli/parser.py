"""The subcommands, their handlers and their options."""

import argparse
from typing import Any, NoReturn

from streamer import get_version
from streamer.cli.running import create_integer_type, redact_arguments

_SHARED_OPTIONS = {
    "--config": ("FILE", "a TOML settings file (settings.toml in the data directory)"),
    "--data-dir": ("DIR", "the directory of the history, settings, tokens and log"),
    "--bed": ("NAME", "the bed's name"),
    "--device": ("NAME", "a microphone's name, or part of it"),
    "--model": ("PATH", "an int8 model, or the directory that holds it"),
    "--sensitivity": ("LEVEL", "of distress alerts: low, normal or high"),
    "--host": ("H", "the address to listen on (127.0.0.1); any other needs a token"),
    "--port": ("N", "the port of the page and the socket (8765)"),
    "--tls-cert": ("FILE", "serve HTTPS with this certificate"),
    "--tls-key": ("FILE", "and this key"),
    "--mqtt": ("URL", "a broker, as mqtt[s]://[USER:PASSWORD@]HOST[:PORT]"),
}
_DATA = "--config --data-dir"
_ADDRESS = f"--host --port {_DATA}"
_SERVER = f"--tls-cert --tls-key --mqtt {_ADDRESS}"
# By name: the handler in `streamer.cli`, the description, and the shared options.
_COMMANDS = {
    "serve": ("serve:run", "listen, and serve the dashboard and the socket", _SERVER),
    "analyze": ("analyze:run", "analyse recordings", "--model --sensitivity --config --bed"),
    "evaluate": ("evaluate:run", "score alerts on labelled recordings", "--model --config --bed"),
    "send": ("send:run", "send a microphone, or audio piped in, to a monitor", ""),
    "devices": ("machine:run_devices", "list the microphones", ""),
    "doctor": ("machine:run_doctor", "check the microphone, model, disk and port", _ADDRESS),
    "export": ("history:run_export", "print the history", f"--bed {_DATA}"),
    "erase": ("history:run_erase", "erase records that were kept, permanently", _DATA),
    "pair": ("pairing:run_pair", "print a link and a QR code that sign a device in", _ADDRESS),
    "authority": ("pairing:run_authority", "print the certificate that devices trust", _DATA),
    "backup": ("backup:run_backup", "write the history, settings and keys to one file", _DATA),
    "restore": ("backup:run_restore", "restore a backup, even while the monitor runs", _DATA),
    "station": ("serve:run_station", "serve one dashboard for a broker's monitors", _SERVER),
    "service": ("machine:run_service", "print or install a systemd unit", ""),
    "release-relay": ("machine:run_release_relay", "release the nurse-call relay", _DATA),
    "speed": ("machine:run_speed", "measure the analyzer's cost on this machine", "--model"),
}


class _RedactingParser(argparse.ArgumentParser):
    """argparse's errors quote arguments, which may be URLs with passwords."""

    def error(self, message: str) -> NoReturn:
        super().error(redact_arguments(message))


class _VersionAction(argparse.Action):
    """Unlike argparse's own, it looks the version up only when asked."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        print(f"tonewatch {get_version()}")
        parser.exit()


def _add_shared_options(parser: Any, flags: str, **options: Any) -> None:
    for flag in flags.split():
        metavar, text = _SHARED_OPTIONS[flag]
        value_type = int if flag == "--port" else str
        parser.add_argument(flag, metavar=metavar, help=text, type=value_type, **options)


def build_parser() -> argparse.ArgumentParser:
    description = "A bedside voice monitor. Not a medical device."
    parser = _RedactingParser("tonewatch", description=description)
    parser.add_argument("--version", action=_VersionAction, nargs=0, help="print the version")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    commands = {}
    for name, (handler, text, flags) in _COMMANDS.items():
        description = f"{text[0].upper()}{text[1:]}."
        commands[name] = subparsers.add_parser(name, help=text, description=description)
        commands[name].set_defaults(handler=handler)
        _add_shared_options(commands[name], flags)

    _add_shared_options(commands["serve"], "--bed --model --sensitivity")
    _add_shared_options(source := commands["serve"].add_mutually_exclusive_group(), "--device")
    source.add_argument("--input", metavar="URL|FILE", help="a camera's stream, or a file to play")
    source.add_argument("--no-microphone", action="store_true", help="use only /ingest")

    for name in "analyze", "evaluate":
        add = commands[name].add_argument
        add("files", nargs="+", metavar="FILE", help="a file, a directory, or - for standard input")
        add("--visitors", action="store_true", help="as with Visitors or TV turned on")
        add("--voice", metavar="SAMPLE", help="about 30 s of the same patient's ordinary talk")
        add("--report", metavar="OUT.html", help="also write a page with timelines")
    add = commands["analyze"].add_argument
    add("--format", choices=("table", "jsonl", "csv"), default="table")
    add("--summary", action="store_true", help="print one summary a file")
    add = commands["evaluate"].add_argument
    add("--labels", metavar="FILE", help="from Audacity (NAME.txt beside each recording)")

    commands["send"].epilog = "Off loopback, set TONEWATCH_TOKEN to a token from `tonewatch pair`."
    _add_shared_options(commands["send"], "--bed", required=True)
    add = commands["send"].add_argument
    add("url", metavar="URL", help="the monitor, as wss://HOST:8765")
    source = commands["send"].add_mutually_exclusive_group()
    source.add_argument("--device", metavar="NAME", help="a microphone, or - for standard input")
    source.add_argument("--input", metavar="URL", help="a camera's RTSP or HTTP stream")
    add("--rate", metavar="HZ", type=int, help="of raw standard input (16000)")
    add("--tls-ca", metavar="FILE", help="from `tonewatch authority` on the monitor")

    _add_shared_options(commands["doctor"], "--device --model")

    add = commands["export"].add_argument
    add("--from", dest="start", metavar="TIME", help="as 2027-01-02T07:00; local if it has no zone")
    add("--to", dest="end", metavar="TIME")
    add("--format", choices=("csv", "jsonl", "spreadsheet"), default="csv")
    add("--zone", metavar="NAME", help="of a spreadsheet, as Europe/Lisbon (this machine's)")

    add = commands["erase"].add_mutually_exclusive_group(required=True).add_argument
    add("--bed", dest="name", metavar="NAME", help="all that have ended of this bed")
    add("--record", type=int, metavar="N", help="one, by its number in an export")

    commands["pair"].add_argument("--view", action="store_true", help="for a read-only screen")
    add = commands["pair"].add_mutually_exclusive_group().add_argument
    add("--name", metavar="NAME", help="make a token for this carer or screen alone")
    add("--list", action="store_true", help="list the names that have a token")
    add("--revoke", metavar="NAME", help="sign this carer or screen out, at once")
    add("--reset", action="store_true", help="make new tokens, which signs every device out")

    add = commands["authority"].add_mutually_exclusive_group().add_argument
    add("--share", metavar="FILE", help="write it with its key, for others to join")
    add("--join", metavar="FILE", help="use the authority that another has shared")

    commands["backup"].add_argument("file", metavar="FILE", help="a new file, or an earlier backup")
    commands["restore"].add_argument("file", metavar="FILE", help="from `tonewatch backup`")
    commands["restore"].add_argument("--replace", action="store_true", help="overwrite any data")
    commands["service"].add_argument("--install", action="store_true", help="start it (needs root)")
    add = commands["speed"].add_argument
    add("--seconds", type=create_integer_type(1, 3600), default=120, help="of audio (120)")
    return parser
