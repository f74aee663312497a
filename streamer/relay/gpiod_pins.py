"""A gpiozero pin factory for outputs, on the kernel's GPIO character device.

gpiozero's own driver does not support a Raspberry Pi 5, and lgpio has no wheel for this Python.
"""

from pathlib import Path
from typing import Any

import gpiod
from gpiod.line import Direction, Value
from gpiozero import PinInvalidFunction
from gpiozero.pins.local import LocalPiFactory, LocalPiPin

DEVICE_DIRECTORY = Path("/dev")
_HEADER_LABEL_PREFIX = "pinctrl-"  # Followed by bcm2835, bcm2711 or rp1.


class GpiodPin(LocalPiPin):  # type: ignore[misc]
    def __init__(self, factory: GpiodFactory, info: Any) -> None:
        super().__init__(factory, info)
        self._offset = int(info.name.removeprefix("GPIO"))
        line_settings = gpiod.LineSettings(direction=Direction.OUTPUT, output_value=Value.INACTIVE)
        with gpiod.Chip(find_header_chip()) as chip:
            self._request = chip.request_lines({self._offset: line_settings}, consumer="tonewatch")

    def close(self) -> None:
        if self._request:
            self._set_state(False)
            self._request.release()

    def _get_function(self) -> str:
        return "output"

    def _set_function(self, value: str) -> None:
        if value != "output":
            raise PinInvalidFunction(f"GPIO {self._offset} can only be an output, not {value!r}")

    def _get_state(self) -> bool:
        return self._request.get_value(self._offset) == Value.ACTIVE

    def _set_state(self, value: bool) -> None:
        self._request.set_value(self._offset, Value.ACTIVE if value else Value.INACTIVE)


class GpiodFactory(LocalPiFactory):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.pin_class = GpiodPin


def find_header_chip() -> str:
    """Return the device of the 40-pin header, whose number depends on the model and the kernel."""
    for path in sorted(DEVICE_DIRECTORY.glob("gpiochip*")):
        with gpiod.Chip(str(path)) as chip:
            if chip.get_info().label.startswith(_HEADER_LABEL_PREFIX):
                return str(path)
    raise OSError(f"{DEVICE_DIRECTORY} has no GPIO chip of a Raspberry Pi")
