"""Checks in a subprocess whether a microphone delivers audio.

PortAudio and ALSA leak about 12 kB per device enumeration, which adds up if a microphone is
missing for weeks.
"""

import signal
import subprocess
import sys

from streamer.audio.devices import DeviceBusy, find_device, load_portaudio

TIMEOUT_SECONDS = 5
_BUSY_STATUS = 3


def probe_device(name: str | None) -> bool:
    """Raise `DeviceBusy` if the device exists but another process has it open."""
    command = [sys.executable, "-P", "-m", __name__, *([name] if name else [])]
    try:
        result = subprocess.run(command, capture_output=True, timeout=TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired:
        return False
    if result.returncode == _BUSY_STATUS:
        raise DeviceBusy(result.stdout.decode(errors="replace"))
    return not result.returncode


if __name__ == "__main__":
    signal.alarm(TIMEOUT_SECONDS)  # Exit even if the parent has died.
    try:
        device = find_device(sys.argv[1] if sys.argv[1:] else None)
    except DeviceBusy as error:
        sys.stdout.buffer.write(str(error).encode())
        sys.exit(_BUSY_STATUS)
    channels = min(device.channels, 2)
    with load_portaudio().RawInputStream(device=device.index, channels=channels) as stream:
        stream.read(256)
