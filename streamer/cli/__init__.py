"""The `tonewatch` command. A subcommand's module is imported only when it is run."""

import argparse
import os
import pkgutil
import sys
from collections.abc import Sequence

from streamer.cli.parser import build_parser
from streamer.cli.running import run_command
from streamer.system.data_directory import RestartRequired


def main(arguments: Sequence[str] | None = None) -> int:
    # The matrices are tiny: BLAS's threads would only spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    return run_command("tonewatch", _run_subcommand, build_parser().parse_args(arguments))


def _run_subcommand(options: argparse.Namespace) -> int:
    try:
        return pkgutil.resolve_name(f"streamer.cli.{options.handler}")(options) or 0
    except RestartRequired:
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])
