"""The wrapper of every command: one-line errors, and exit codes for signals."""

import argparse
import io
import logging
import os
import re
import signal
import sys
from collections.abc import Callable

from streamer.errors import TonewatchError
from streamer.text import escape_line


def run_command(
    program: str, command: Callable[[argparse.Namespace], int], options: argparse.Namespace
) -> int:
    logging.basicConfig(format=f"{program}: %(message)s")
    if isinstance(sys.stdout, io.TextIOWrapper):  # File names need not be valid text.
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        exit_code = command(options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:  # As when piped into `head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (TonewatchError, OSError) as error:
        print_error(error, program)
        return 1
    return exit_code


def print_error(error: Exception, program: str = "tonewatch") -> None:
    text = str(error)
    if isinstance(error, OSError) and error.filename:
        text = f"{error.filename}: {error.strerror}"
    print(f"{program}: {escape_line(redact_arguments(text))}", file=sys.stderr)


def redact_arguments(text: str) -> str:
    """Remove from `text` the credentials and parameters of each URL in `sys.argv`."""
    for argument in sys.argv[1:]:
        value = re.sub(r"^--[\w-]+=", "", argument)
        address = re.sub(r"^\w+://", "", value)
        if address == value and not re.search(r":.*@|\?.*=", value):  # Not even a schemeless URL.
            continue
        credentials, separator, location = address.rpartition("@")
        replacements = {f"{credentials}@": "…@"} if separator else {}
        if parameters := re.search(r"[/?].*=.*", location):
            replacements[parameters[0]] = "/…"
        for secret, replacement in replacements.items():
            text = text.replace(secret, replacement).replace(repr(secret)[1:-1], replacement)
    return text


def create_integer_type(minimum: int, maximum: int) -> Callable[[str], int]:
    """Return an argument type for whole numbers in a range."""

    def parse_integer(text: str) -> int:
        if not minimum <= int(text) <= maximum:
            raise argparse.ArgumentTypeError(f"must be from {minimum} to {maximum}")
        return int(text)

    return parse_integer
