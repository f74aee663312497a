"""The systemd unit, its installation, and sd_notify."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from streamer.errors import TonewatchError
from streamer.system.data_directory import SERVICE_DIRECTORY

UNIT_PATH = Path("/etc/systemd/system/tonewatch.service")
USERS_PATH = Path("/etc/sysusers.d/tonewatch.conf")
_INACCESSIBLE_PATHS = ("/home", "/root", "/tmp", "/run/user")
SENDER_FILE = "sender.env"
_PYTHON = sys.executable.replace("%", "%%")


@dataclass(frozen=True)
class Role:
    description: str
    command: str
    unit_options: str = ""
    service_options: str = ""


# DeviceAllow is resolved as the unit starts. Without the module then, as on a Pi that boots with
# no microphone, one that is plugged in later would be forbidden.
_SOUND_MODULE = """\
Wants=modprobe@snd.service
After=modprobe@snd.service sound.target
"""
_AUDIO = """\
SupplementaryGroups=audio
DeviceAllow=char-alsa rw
# This lets it lock its memory. MemorySwapMax needs a cgroup that a Raspberry Pi boots without.
LimitMEMLOCK=infinity
MemorySwapMax=0
"""
# A pin keeps its level when its process is killed, so a second command releases the relay.
_SERVER = f"""\
WatchdogSec=30
DeviceAllow=char-gpiochip rw
ExecStopPost=-"{_PYTHON}" -I -m streamer release-relay --data-dir {SERVICE_DIRECTORY}
"""
ROLES = {
    "bedside": Role(
        "bedside voice monitor",
        f"serve --data-dir {SERVICE_DIRECTORY}",
        _SOUND_MODULE,
        _SERVER + _AUDIO,
    ),
    "station": Role("ward station", f"station --data-dir {SERVICE_DIRECTORY}", "", _SERVER),
    "sender": Role(
        "sender",
        "send ${MONITOR} --bed=${BED} --device=${DEVICE} --tls-ca=${TLS_CA}",
        _SOUND_MODULE,
        f"EnvironmentFile={SERVICE_DIRECTORY / SENDER_FILE}\n"
        f"Environment=XDG_DATA_HOME={SERVICE_DIRECTORY.parent}\n{_AUDIO}",
    ),
}


def get_installed_role() -> str:
    """Return the role of the installed unit, or `bedside` if there is none."""
    text = UNIT_PATH.read_text() if UNIT_PATH.exists() else ""
    for name, role in ROLES.items():
        if f" -m streamer {role.command.split()[0]} " in text:
            return name
    return "bedside"


def get_unit_properties(*names: str) -> dict[str, str]:
    output = _run_command("systemctl", "show", f"--property={','.join(names)}", UNIT_PATH.name)
    return dict(line.split("=", 1) for line in output.splitlines())


def render_unit(name: str) -> str:
    """ProtectHostname is left out, as it would hide a change of name from the certificate.

    ProtectClock is too, as it blocks the adjtimex(2) call that reads the synchronisation state.
    Without CAP_SYS_TIME, the service still cannot set the clock.
    """
    role = ROLES[name]
    return f"""\
[Unit]
Description=Tonewatch {role.description}
After=network.target
{role.unit_options}StartLimitIntervalSec=0

[Service]
Type=notify
ExecStart="{_PYTHON}" -I -m streamer {role.command}
Restart=on-failure
RestartSec=2
User=tonewatch
StateDirectory={SERVICE_DIRECTORY.name}
StateDirectoryMode=0700
UMask=0077
# A core dump would hold the last seconds of audio.
LimitCORE=0
{role.service_options}
CapabilityBoundingSet=
NoNewPrivileges=yes
DevicePolicy=closed
LockPersonality=yes
PrivateTmp=yes
ProtectControlGroups=yes
ProtectHome=yes
ProtectKernelLogs=yes
ProtectKernelModules=yes
ProtectKernelTunables=yes
ProtectProc=invisible
ProtectSystem=strict
RemoveIPC=yes
RestrictAddressFamilies=AF_UNIX AF_INET AF_INET6
RestrictNamespaces=yes
RestrictSUIDSGID=yes
SystemCallArchitectures=native
SystemCallErrorNumber=EPERM
SystemCallFilter=@system-service adjtimex clock_adjtime clock_adjtime64

[Install]
WantedBy=multi-user.target
"""


def install_unit(role: str) -> None:
    for path in Path(sys.executable), Path(sys.executable).resolve(), Path(__file__).resolve():
        if any(path.is_relative_to(prefix) for prefix in _INACCESSIBLE_PATHS):
            raise TonewatchError(f"the service may not read {path}; use `sudo script/install`")
    if not shutil.which("systemctl"):
        raise TonewatchError("this machine has no systemd")
    try:
        USERS_PATH.parent.mkdir(exist_ok=True)
        USERS_PATH.write_text(f'u tonewatch - "Tonewatch" {SERVICE_DIRECTORY}\nm tonewatch gpio\n')
        UNIT_PATH.write_text(render_unit(role))
    except PermissionError as error:
        raise TonewatchError("installing the service needs root: use sudo") from error
    _run_command("systemd-sysusers", str(USERS_PATH))
    _run_command("systemctl", "daemon-reload")
    _run_command("systemctl", "enable", UNIT_PATH.name)
    _run_command("systemctl", "restart", UNIT_PATH.name)


def notify_systemd(state: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sock:
            sock.setblocking(False)
            sock.sendto(state.encode(), "\0" + address[1:] if address[0] == "@" else address)


def _run_command(*command: str) -> str:
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        raise TonewatchError(f"`{' '.join(command)}` failed: {result.stderr.strip()}")
    return result.stdout
