"""The commands that check or set up this machine, such as `devices`, `doctor` and `service`."""

import argparse
import platform
import time

import numpy as np

from streamer import SAMPLE_RATE
from streamer.analysis import Analyzer, Model
from streamer.analysis.analyzer import HOP_SECONDS
from streamer.app.checks import DoctorChecks
from streamer.audio.devices import list_input_devices
from streamer.cli.options import get_settings_file
from streamer.config.settings import FILE_NAME
from streamer.errors import TonewatchError
from streamer.relay.pin import RelayPin, release_stored_pin
from streamer.system import systemd
from streamer.system.data_directory import SERVICE_DIRECTORY
from streamer.text import escape_line


def run_devices(options: argparse.Namespace) -> None:
    lines = [escape_line(device.describe()) for device in list_input_devices()]
    hint = "No microphone was found. Plug one in; or try `tonewatch serve --input FILE`."
    print("\n".join(lines) or hint)


def run_doctor(options: argparse.Namespace) -> int:
    exit_code = 0
    for name, check in DoctorChecks(get_settings_file(options).load()):
        try:
            print(f"ok    {name}: {escape_line(check())}")
        except (TonewatchError, OSError) as error:
            print(f"FAIL  {name}: {escape_line(str(error))}")
            exit_code = 1
    return exit_code


def run_speed(options: argparse.Namespace) -> None:
    # The energy gate is off, so noise costs as much as speech.
    analyzer = Analyzer(Model.load(options.model), use_energy_gate=False)
    one_second = np.random.default_rng(0).normal(0, 0.05, SAMPLE_RATE).astype(np.float32)
    start = time.process_time()
    for _ in range(options.seconds):
        analyzer.feed(one_second)
    core_fraction = (time.process_time() - start) / options.seconds
    print(
        f"{platform.machine()}, Python {platform.python_version()}: "
        f"{1000 * core_fraction * HOP_SECONDS:.2f} ms of "
        f"CPU a hop. Analysing one bed takes {core_fraction:.2%} of one core."
    )


def run_release_relay(options: argparse.Namespace) -> None:
    """The stored number comes first, as the settings may be damaged or changed since start-up."""
    file = get_settings_file(options)
    if not release_stored_pin(file.default_dir) and (number := file.load().relay_pin) is not None:
        RelayPin(number).set_energized(False)


def run_service(options: argparse.Namespace) -> None:
    if options.install:
        systemd.install_unit(systemd.get_installed_role())
        path = SERVICE_DIRECTORY / FILE_NAME
        print(f"Tonewatch runs, and will start at boot. Its settings go in {path}.")
    else:
        print(systemd.render_unit(systemd.get_installed_role()), end="")
