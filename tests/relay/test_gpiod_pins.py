"""The pin factory, with real gpiozero and a fake of the kernel's chips."""

import gc
from contextlib import nullcontext
from types import SimpleNamespace
from unittest.mock import create_autospec

import gpiod
import pytest
from gpiod.line import Direction, Value
from gpiozero import Device

from streamer.errors import TonewatchError
from streamer.relay import gpiod_pins
from streamer.relay.pin import RelayPin

PI_3, PI_5 = 0xA02082, 0xD04170


@pytest.fixture
def add_chip(monkeypatch, tmp_path):
    chips, chip_class = {}, gpiod.Chip
    monkeypatch.setattr(Device, "pin_factory", None)
    monkeypatch.setattr(gpiod_pins, "DEVICE_DIRECTORY", tmp_path)
    monkeypatch.setattr(gpiod, "Chip", lambda path: nullcontext(chips[path]))

    def add(label, revision):
        monkeypatch.setattr(gpiod_pins.GpiodFactory, "_get_revision", lambda _: revision)
        (path := tmp_path / f"gpiochip{len(chips)}").touch()
        chip = chips[str(path)] = create_autospec(chip_class, instance=True)
        chip.get_info.return_value = SimpleNamespace(label=label)
        chip.request_lines.return_value = create_autospec(gpiod.LineRequest, instance=True)
        return chip

    yield add
    Device.pin_factory.close()
    gc.collect()  # A device reserves its pin until it is freed.


@pytest.mark.parametrize(("label", "revision"), [("pinctrl-bcm2835", PI_3), ("pinctrl-rp1", PI_5)])
def test_pin_is_opened_low_on_the_chip_of_the_header(add_chip, label, revision):
    other_chip, chip = add_chip("gpio-brcmstb@107d508500", revision), add_chip(label, revision)
    pin, request = RelayPin(17), chip.request_lines.return_value
    for is_energized, value in (True, Value.ACTIVE), (False, Value.INACTIVE):
        pin.set_energized(is_energized)
        request.set_value.assert_called_with(17, value)
    (lines,) = chip.request_lines.call_args.args
    assert (lines[17].direction, lines[17].output_value) == (Direction.OUTPUT, Value.INACTIVE)
    other_chip.request_lines.assert_not_called()


def test_missing_chip_is_an_error_that_names_the_cause(add_chip):
    add_chip("other", PI_5)
    with pytest.raises(TonewatchError, match=r"GPIO 17: .* has no GPIO chip"):
        RelayPin(17).set_energized(True)
