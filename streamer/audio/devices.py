"""Finds input devices by name, because card numbers change between boots."""

import contextlib
import ctypes
import re
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

from streamer.audio.cards import get_usb_port, list_busy_inputs
from streamer.errors import TonewatchError

_HINT = "Plug one in, or use --input FILE or --no-microphone; `tonewatch devices` lists them."


class NoSuchDevice(TonewatchError):
    pass


class DeviceBusy(TonewatchError):
    pass


@dataclass(frozen=True)
class Device:
    portaudio_name: str  # PortAudio's name, which includes the card number.
    location: str | None  # The USB port, or else the card number.
    index: int = -1
    channels: int = 0
    rate: int = 0
    default: bool = False
    owner: str | None = None  # The process that has it open; `channels` and `rate` are then 0.
    is_pinned: bool = False

    @property
    def model(self) -> str:
        return _strip_card_number(self.portaudio_name)

    @property
    def name(self) -> str:
        return f"{self.model} [{self.location}]" if self.is_pinned else self.model

    def pin_location(self) -> Device:
        """Return a copy whose `name` includes `location`, and so is unique."""
        return replace(self, is_pinned=bool(self.location))

    def describe(self) -> str:
        details = f"in use by {self.owner}" if self.owner else f"{self.rate} Hz, {self.channels} in"
        return f"{self.name}  ({details}{', the default' * self.default})"


def load_portaudio() -> Any:
    _hide_ffmpeg_plugins()
    try:
        import sounddevice
    except OSError as error:
        raise TonewatchError(
            "PortAudio is not installed, so no microphone can be opened. Run `sudo apt install "
            "libportaudio2`, or use --input FILE or --no-microphone."
        ) from error
    except Exception as error:  # `PortAudioError` is unavailable when the import fails.
        raise TonewatchError(f"The sound system does not answer: {error}") from error
    return sounddevice


def list_input_devices() -> list[Device]:
    """Return all inputs, including busy ones. No stream may be open."""
    devices = _list_free_inputs()
    free = {device.portaudio_name for device in devices}
    devices += [
        Device(busy.name, _get_location(busy.name), owner=busy.owner)
        for busy in list_busy_inputs()
        if busy.name not in free
    ]
    models = Counter(device.model for device in devices)
    return [device.pin_location() if models[device.model] > 1 else device for device in devices]


def find_device(name: str | None) -> Device:
    """Return the input that `name` matches fully or uniquely in part; for None, the default."""
    if name and "://" in name:  # Not quoted: it may hold a password.
        raise TonewatchError("a URL is not a microphone's name; give it as the bed's input")
    devices = list_input_devices()
    if name is None:
        if not devices:
            raise NoSuchDevice(f"No microphone was found. {_HINT}")
        matches = [max(devices, key=lambda device: device.default)]
    else:
        matches = _match_devices(name, devices)
    if not matches:
        raise NoSuchDevice(f"No microphone is named {name!r}; `tonewatch devices` lists them.")
    if len(matches) > 1:
        names = ", ".join(repr(device.name) for device in matches)
        raise TonewatchError(f"{name!r} fits several microphones: {names}.")
    if (device := matches[0]).owner:
        raise DeviceBusy(
            f"The microphone {device.name!r} is busy: it is in use by {device.owner}. Stop that "
            "program or, if it is a sound server, choose the device `default`."
        )
    return device


def _match_devices(name: str, devices: list[Device]) -> list[Device]:
    """A location must match exactly, so that port 1 does not select port 1.2."""
    located = [device.pin_location() for device in devices if device.location]
    query, model = name.casefold(), _strip_card_number(name).casefold()
    return (
        [d for d in located if query in (str(d.location).casefold(), d.name.casefold())]
        or [d for d in devices if model == d.model.casefold()]
        or [d for d in devices if model in d.model.casefold()]
    )


def restart_portaudio(sd: Any) -> None:
    """PortAudio enumerates devices only at startup, and sounddevice has no public restart."""
    if sd._initialized:
        sd._terminate()
    _hide_ffmpeg_plugins()  # Termination resets ALSA's configuration.
    sd._initialize()


def _list_free_inputs() -> list[Device]:
    sd = load_portaudio()
    try:
        restart_portaudio(sd)
        return [
            Device(
                device["name"],
                _get_location(device["name"]),
                index=device["index"],
                channels=device["max_input_channels"],
                rate=round(device["default_samplerate"]),
                default=device["index"] == sd.default.device[0],
            )
            for device in sd.query_devices()
            if device["max_input_channels"]
        ]
    except sd.PortAudioError as error:
        raise TonewatchError(f"The sound system does not answer: {error}") from error


def _hide_ffmpeg_plugins() -> None:
    """PortAudio opens every ALSA plugin. These two are not inputs, and loading them costs 17 MB."""
    with contextlib.suppress(OSError):  # There is no ALSA.
        alsa, node = ctypes.CDLL("libasound.so.2"), ctypes.c_void_p()
        if alsa.snd_config_update() >= 0:
            settings = ctypes.c_void_p.in_dll(alsa, "snd_config")
            for name in b"pcm.lavrate", b"pcm.a52":
                if not alsa.snd_config_search(settings, name, ctypes.byref(node)):
                    alsa.snd_config_delete(node)


def _get_location(portaudio_name: str) -> str | None:
    card = re.search(r" \((?:plug)?hw:(\d+),\d+\)$", portaudio_name)
    return get_usb_port(int(card[1])) or f"card {card[1]}" if card else None


def _strip_card_number(name: str) -> str:
    return re.sub(r" \(hw:\d+,0\)$|(?<= \()hw:\d+,(?=\d+\)$)", "", name)
