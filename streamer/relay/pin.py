"""The GPIO pin that drives the relay. gpiozero is imported only when a pin is opened."""

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from streamer.protocol.details import DetailedError

if TYPE_CHECKING:
    from gpiozero import DigitalOutputDevice

_PIN_FILE_NAME = "relay.lock"  # Holds the opened pin's number. Backups exclude `*.lock`.


class RelayPin:
    def __init__(self, number: int, data_directory: Path | None = None) -> None:
        """The first `set_energized` opens BCM pin `number`, and stores it in `data_directory`."""
        self._number, self._data_directory = number, data_directory
        self._device: DigitalOutputDevice | None = None

    def set_energized(self, is_energized: bool) -> None:
        """Drive the pin high or low. It blocks, and raises `DetailedError` on any failure."""
        try:
            from gpiozero import Device, DigitalOutputDevice

            from streamer.relay.gpiod_pins import GpiodFactory
        except ImportError as error:
            raise DetailedError(
                "relay_library", f"{error.name} is missing; install the `relay` extra"
            ) from error
        try:
            if self._device is None:
                if not (Device.pin_factory or os.environ.get("GPIOZERO_PIN_FACTORY")):
                    Device.pin_factory = GpiodFactory()
                self._device = DigitalOutputDevice(self._number, initial_value=False)
                self._store_number()
            self._device.value = is_energized
        except Exception as error:  # Each of gpiozero's pin factories has its own exceptions.
            raise DetailedError("relay_pin", f"GPIO {self._number}: {error}") from error

    def _store_number(self) -> None:
        if self._data_directory:
            with suppress(OSError):  # A full or read-only disk must not disable the relay.
                (self._data_directory / _PIN_FILE_NAME).write_text(str(self._number))


def release_stored_pin(data_directory: Path) -> bool:
    """Release the pin that a server opened, and return whether its number was stored."""
    path = data_directory / _PIN_FILE_NAME
    try:
        number = int(path.read_text())
    except OSError, ValueError:
        return False
    RelayPin(number).set_energized(False)
    with suppress(OSError):
        path.unlink()  # The pin may have another use after `relay_pin` changes.
    return True
