"""USB microphones, which no virtual sound server can emulate: PortAudio and /proc are faked."""

import os
import shutil
import subprocess
import sys
import threading
import time
from types import SimpleNamespace

import numpy as np
import pytest

from streamer.audio import cards, devices, microphone
from streamer.audio.devices import DeviceBusy, NoSuchDevice, find_device, list_input_devices
from streamer.audio.microphone import MicrophoneSource
from streamer.audio.overruns import OverrunMeter
from streamer.errors import TonewatchError
from tests.support.servers import wait_until

MODEL = "USB PnP Sound Device: Audio"


class FakeSoundSystem:
    PortAudioError = RuntimeError
    _initialized = False
    default = SimpleNamespace(device=[0, 0])

    def __init__(self, root):
        self.root, self.opened = root, threading.Event()
        self.boot()

    def boot(self, *ports, busy=(), bus=1):
        """Number the cards in the order of `ports`."""
        shutil.rmtree(self.root, ignore_errors=True)
        self._write_file("proc/77/comm", "arecord\n")
        lines, self.listed = "", []
        for card, port in enumerate(ports):
            lines += (
                f" {card} [Device_{card}       ]: USB-Audio - USB PnP Sound Device\n    Maker\n"
            )
            pcm = f"proc/asound/card{card}/pcm0c"
            self._write_file(
                f"{pcm}/info", "id: USB Audio\nname: USB Audio\nsubname: subdevice #0\n"
            )
            state = "state: RUNNING\nowner_pid   : 77\n" if port in busy else "closed\n"
            self._write_file(f"{pcm}/sub0/status", state)
            (link := self.root / f"sys/class/sound/card{card}/device").parent.mkdir(parents=True)
            usb_address = f"{bus}-{port}"
            link.symlink_to(
                self.root / f"sys/devices/xhci-hcd.0/usb{bus}/{usb_address}/{usb_address}:1.0"
            )
            if port not in busy:
                self.listed.append((f"{MODEL} (hw:{card},0)", port))
        self._write_file("proc/asound/cards", lines)

    def get_port(self, name):
        return self.listed[find_device(name).index][1]

    def _write_file(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text)

    def _initialize(self, **_):
        pass

    check_input_settings = _initialize

    def query_devices(self):
        capabilities = {"max_input_channels": 1, "default_samplerate": 16000}
        return [
            {"index": i, "name": name, **capabilities} for i, (name, _) in enumerate(self.listed)
        ]

    def RawInputStream(self, *_, callback, **options):
        self.callback = callback
        return SimpleNamespace(start=self.opened.set, close=self.opened.clear)

    def deliver_block(self, overrun=False):
        self.callback(np.ones((2560, 1)), 2560, None, SimpleNamespace(input_overflow=overrun))


@pytest.fixture
def system(tmp_path, monkeypatch):
    system = FakeSoundSystem(tmp_path / "root")
    monkeypatch.setattr(cards, "ROOT", system.root)
    for module in devices, microphone:
        monkeypatch.setattr(module, "load_portaudio", lambda: system)
    return system


def test_either_of_two_identical_devices_can_be_chosen_under_any_numbering(system):
    system.boot("1", "1.2")
    names = [device.name for device in list_input_devices()]
    assert names == [f"{MODEL} [usb-xhci-hcd.0-1]", f"{MODEL} [usb-xhci-hcd.0-1.2]"]
    with pytest.raises(TonewatchError, match=r"fits several.*hcd\.0-1\].*hcd\.0-1\.2\]"):
        find_device("USB")
    system.boot("1.2", "1", bus=3)
    assert [system.get_port(name) for name in names] == ["1", "1.2"]
    assert system.get_port("usb-xhci-hcd.0-1") == "1"


def test_an_identical_device_never_replaces_the_chosen_one(system):
    system.boot("1", "1.2")
    unplugged, remaining = (device.name for device in list_input_devices())
    system.boot("1.2")
    assert find_device(remaining).name == remaining
    with pytest.raises(NoSuchDevice):
        find_device(unplugged)


def test_identical_devices_without_usb_are_distinguished_by_card(system):
    system.boot("1", "2")
    shutil.rmtree(system.root / "sys")
    assert [system.get_port(device.name) for device in list_input_devices()] == ["1", "2"]


def test_a_single_microphone_keeps_its_name_in_any_port(system):
    for port in "12":
        system.boot(port)
        assert find_device("pnp").name == find_device(f"{MODEL} (hw:5,0)").name == MODEL


@pytest.mark.parametrize("name", [None, "USB", MODEL])
def test_a_busy_microphone_is_reported_as_busy_and_retried(system, name):
    system.boot("1", busy=["1"])
    assert [device.describe() for device in list_input_devices()] == [
        f"{MODEL}  (in use by arecord)"
    ]
    (source := MicrophoneSource(name)).start()
    assert "is busy: it is in use by arecord" in wait_until(source.get_fault).text
    source.stop()


def test_a_microphone_that_reappears_busy_is_no_longer_reported_missing(
    system, tmp_path, monkeypatch
):
    """The probe runs in a subprocess, with the real PortAudio."""
    (tmp_path / "sitecustomize.py").write_text(
        f"from streamer.audio import cards\ncards.ROOT = cards.Path({str(system.root)!r})"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    monkeypatch.setattr(microphone, "RETRY_SECONDS", 0.1)
    system.boot("1")
    source = MicrophoneSource(MODEL)
    system.boot()
    source.start()
    assert "No microphone" in wait_until(source.get_fault).text
    system.boot("1", busy=["1"])
    wait_until(lambda: "in use by arecord" in str(source.get_fault()))
    source.stop()


def test_a_free_device_is_not_confused_with_an_identical_busy_one(system):
    system.boot("1", "2", busy=["1"])
    assert system.get_port("usb-xhci-hcd.0-2") == "2"
    with pytest.raises(DeviceBusy):
        find_device("usb-xhci-hcd.0-1")
    with pytest.raises(TonewatchError, match="fits several"):
        find_device(MODEL)


def test_an_overrun_of_a_second_counts_as_a_second(system):
    system.boot("1")
    (source := MicrophoneSource(None)).start()
    assert system.opened.wait(5)
    system.deliver_block()
    time.sleep(1.16)
    system.deliver_block(overrun=True)
    source.stop()
    assert source.lost_seconds == pytest.approx(1, abs=0.25)


def test_neither_late_blocks_nor_a_drifting_clock_change_an_overrun():
    meter, times = OverrunMeter(), np.arange(20_000) * 0.16 * 1.0002
    times[-1] += 1.1  # The block that was buffered in the device arrives first, unflagged.
    assert not sum(meter.measure_loss(0.16, now, False) for now in times)
    now = times[-2] + 0.32 + 1
    assert meter.measure_loss(0.16, now, True) == pytest.approx(1, abs=0.01)
    assert meter.measure_loss(0.16, now + 0.16 + 0.5, True) == pytest.approx(0.5)


def test_restart_portaudio_makes_a_new_device_visible(pulse):
    """Covers the private names of sounddevice, against the real library."""
    code = (
        "from streamer.audio.devices import load_portaudio, restart_portaudio\n"
        "sd = load_portaudio(); print('bedside' in str(sd.query_devices()), flush=True); input()\n"
        "print('bedside' in str(sd.query_devices())); restart_portaudio(sd)\n"
        "print('bedside' in str(sd.query_devices()))"
    )
    pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    with subprocess.Popen(
        [sys.executable, "-c", code], env=os.environ | pulse.env, **pipes
    ) as child:
        assert child.stdout.readline() == "False\n"
        pulse.start()
        assert child.communicate("\n", timeout=60)[0].split() == ["False", "True"]
