"""A Debian machine with a live systemd, in a container that has no network. It needs root."""

import hashlib
import json
import os
import platform
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
from platformdirs import user_cache_path

from tests.support.programs import install_conda_python
from tests.support.servers import wait_until

SUITE, SYSTEM_PYTHON_VERSION = "trixie", "3.13"  # The base of Raspberry Pi OS.
BASE_PACKAGES = (
    "systemd-sysv,dbus,sudo,procps,iproute2,ca-certificates,curl,python3,mosquitto,"
    "pulseaudio,pulseaudio-utils,libasound2-plugins"
)
# Fetched, but left for the installer to install.
DOWNLOADED_PACKAGES = ["python3-venv", "libportaudio2", "avahi-daemon", "libnss-mdns"]
CACHE_DIRECTORY = user_cache_path("tonewatch-tests")
_UV_SETTINGS = """\
no-index = true
find-links = ["/wheels"]
python-downloads-json-url = "/wheels/python-downloads.json"
"""
_ENVIRONMENT = {"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin", "LANG": "C.UTF-8"}


def _run_quietly(*command):
    result = subprocess.run(["nice", *command], capture_output=True, text=True)
    assert result.returncode == 0, (result.stdout + result.stderr)[-3000:]


def build_image():
    """Return the root of a small system, which is built once."""
    digest = hashlib.sha256(repr((SUITE, BASE_PACKAGES, DOWNLOADED_PACKAGES)).encode()).hexdigest()[
        :12
    ]
    if not (root := CACHE_DIRECTORY / f"{SUITE}-{digest}").exists():
        shutil.rmtree(staging := root.with_suffix(".partial"), ignore_errors=True)
        staging.mkdir(parents=True)
        _run_quietly(
            "debootstrap", "--variant=minbase", f"--include={BASE_PACKAGES}", SUITE, staging
        )
        _run_quietly(
            "chroot",
            staging,
            "apt-get",
            "install",
            "-dy",
            "--no-install-recommends",
            *DOWNLOADED_PACKAGES,
        )
        _run_quietly("chroot", staging, "useradd", "--create-home", "--groups=sudo", "pi")
        (staging / "etc/sudoers.d/pi").write_text("pi ALL=(ALL) NOPASSWD: ALL\n")
        (staging / "etc/pip.conf").write_text("[global]\nno-index = true\nfind-links = /wheels\n")
        (staging / "etc/apt/apt.conf.d/offline").write_text('Acquire::Retries "0";\n')
        (staging / "etc/resolv.conf").write_text("")
        (staging / "etc/hostname").write_text("room4\n")
        (staging / "etc/hosts").write_text("127.0.0.1 localhost\n127.0.1.1 room4\n")
        staging.rename(root)
    return root


def download_packages(checkout, old_checkouts):
    """Return a directory with the wheels and the Python archive that the installers need."""
    directory = CACHE_DIRECTORY / "packages"
    download = [sys.executable, "-m", "pip", "download", "--dest", directory, "--only-binary=:all:"]
    constraints = f"--constraint={checkout}/constraints.txt"
    _run_quietly(*download, constraints, "uv", "hatchling", f"{checkout}[mqtt,relay]")
    for old_checkout in old_checkouts:
        _run_quietly(
            *download,
            f"--python-version={SYSTEM_PYTHON_VERSION}",
            "hatchling",
            f"{old_checkout}[mqtt]",
        )
    if not (directory / "python-downloads.json").exists():
        _publish_python(directory)
    return directory


def _publish_python(directory):
    """Offer conda-forge's Python to uv in the container, in place of uv's own download."""
    with tempfile.TemporaryDirectory() as staging:
        prefix = install_conda_python(Path(staging, "python"))
        version = subprocess.check_output([prefix / "bin/python", "--version"], text=True)
        _run_quietly("tar", "-czf", directory / "python.tar.gz", "-C", staging, "python")
    major, minor, patch = map(int, version.split()[1].split("."))
    download = {
        "name": "cpython",
        "arch": {"family": platform.machine()},
        "os": "linux",
        "libc": "gnu",
        "major": major,
        "minor": minor,
        "patch": patch,
        "url": "file:///wheels/python.tar.gz",
    }
    (directory / "python-downloads.json").write_text(json.dumps({"conda-forge": download}))


class Container:
    """It starts from the image each time, and keeps its disk through `reboot`."""

    def __init__(self, package_directory):
        self._package_directory = package_directory

    def __enter__(self):
        with ExitStack() as stack:
            directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            self.root, upper, work = (directory / name for name in ("root", "upper", "work"))
            for path in self.root, upper, work:
                path.mkdir()
            layers = f"lowerdir={build_image()},upperdir={upper},workdir={work}"
            _run_quietly("mount", "-t", "overlay", "-o", layers, "overlay", self.root)
            stack.callback(_run_quietly, "umount", self.root)
            (self.root / "etc/uv").mkdir()
            (self.root / "etc/uv/uv.toml").write_text(_UV_SETTINGS)
            self._cgroups = [] if Path("/run/systemd/system").exists() else _create_cgroups(stack)
            self._console = stack.enter_context((directory / "console").open("w"))
            stack.callback(self._halt)
            self._boot()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def run(self, script, check=True, timeout_seconds=900):
        """Run a shell command as the user `pi`, and return the process, with stderr merged."""
        result = subprocess.run(
            self.build_command(script),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            env=_ENVIRONMENT,
            timeout=timeout_seconds,
        )
        assert not (check and result.returncode), f"{script}\n{result.stdout[-4000:]}"
        return result

    def build_command(self, script):
        enter = ["nice", "nsenter", "--all", f"--target={self._init_pid}"]
        return [*enter, "runuser", "-u", "pi", "--", "bash", "-c", f"cd; {script}"]

    def reboot(self):
        self._halt()
        self._boot()

    def _boot(self):
        def join_cgroups():
            for group in self._cgroups:
                (group / "cgroup.procs").write_text("0")

        self._process = subprocess.Popen(
            [
                *("nice", "systemd-nspawn", "--boot", "--quiet", f"--directory={self.root}"),
                *("--private-network", "--resolv-conf=off", "--console=passive", "--register=no"),
                *("--link-journal=no", f"--bind-ro={self._package_directory}:/wheels"),
                *(["--keep-unit"] if self._cgroups else []),
            ],
            env=_ENVIRONMENT | {"SYSTEMD_NSPAWN_UNIFIED_HIERARCHY": "1"},
            preexec_fn=join_cgroups,
            stdin=subprocess.DEVNULL,
            stdout=self._console,
            stderr=self._console,
        )
        self._init_pid = wait_until(self._find_init_pid, 60)
        state = "systemctl is-system-running"
        wait_until(lambda: self.run(state, False).stdout.strip() in ("running", "degraded"), 120)

    def _find_init_pid(self):
        assert self._process.poll() is None, Path(self._console.name).read_text()[-3000:]
        for child in psutil.Process(self._process.pid).children():
            with suppress(psutil.Error):
                if child.name() == "systemd":
                    return child.pid
        return None

    def _halt(self):
        self._process.send_signal(signal.SIGTERM)  # It asks the container to shut down.
        self._process.wait(120)


def _create_cgroups(stack):
    """Create the container's cgroups, for a host that has no systemd to do that."""
    hierarchies = ("/sys/fs/cgroup", "/sys/fs/cgroup/unified", "/sys/fs/cgroup/systemd")
    groups = [
        Path(hierarchy, f"tonewatch-test-{os.getpid()}")
        for hierarchy in hierarchies
        if Path(hierarchy, "cgroup.procs").exists()
    ]
    for group in groups:
        group.mkdir()
        stack.callback(_remove_cgroup, group)
    return groups


def _remove_cgroup(group):
    for directory, _, _ in os.walk(group, topdown=False):
        os.rmdir(directory)
