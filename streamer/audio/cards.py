"""Reads what PortAudio does not report from sysfs and procfs: USB ports and busy inputs."""

import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path("/")


@dataclass(frozen=True)
class BusyInput:
    name: str  # The name under which PortAudio would list it.
    owner: str


def get_usb_port(card: int) -> str | None:
    """Return the USB port of `card`. Unlike the bus number, it is stable across reboots."""
    path = (ROOT / f"sys/class/sound/card{card}/device").resolve()
    match = re.search(r"/([^/]+)/usb\d+/(?:.*/)?\d+-([\d.]+):[\d.]+$", str(path))
    return f"usb-{match[1]}-{match[2]}" if match else None


def list_busy_inputs() -> list[BusyInput]:
    """Return the inputs that a process has open, which PortAudio does not list."""
    directory, busy = ROOT / "proc/asound", []
    cards = _read_text(directory / "cards")
    for card, card_name in re.findall(r"^ *(\d+) \[.*?\]: .*? - (.*)", cards, re.M):
        for pcm in sorted(directory.glob(f"card{card}/pcm*c")):
            pids = [_read_field(status, "owner_pid") for status in pcm.glob("sub*/status")]
            if pids and all(pids):
                name = _strip_common_prefix(_read_field(pcm / "info", "name"), card_name)
                program = _read_text(ROOT / f"proc/{pids[0]}/comm").strip() or "another program"
                busy.append(BusyInput(f"{card_name}: {name} (hw:{card},{pcm.name[3:-1]})", program))
    return busy


def _strip_common_prefix(name: str, card_name: str) -> str:
    words = name.split()
    for word in card_name.split():
        if words[:1] != [word]:
            break
        del words[0]
    return " ".join(words) or "-"


def _read_field(path: Path, key: str) -> str:
    match = re.search(rf"^{key} *: *(.*)", _read_text(path), re.M)
    return match[1] if match else ""


def _read_text(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:  # There is no sound card, or it was just unplugged.
        return ""
