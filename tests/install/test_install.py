"""The package as users get it: pinned, outside the checkout, and on ARM."""

import importlib.metadata
import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest
from packaging.specifiers import SpecifierSet

from tests.support.programs import install_conda_python
from tests.support.servers import get_error_line, parse_json_lines, run_tonewatch

ROOT = Path(__file__).parents[2]
CPUINFO = (
    "processor : {}\nFeatures : fp asimd evtstrm crc32 cpuid\nCPU implementer : "
    "0x41\nCPU architecture: 8\nCPU part : 0xd08\n\n"
)
PYTHON_VERSION = (ROOT / ".python-version").read_text().strip()
CONSTRAINTS = ["--constraints", "constraints.txt", "--build-constraints", "constraints.txt"]
# The glibc of Debian 12, the oldest supported system.
AARCH64_WHEELS = ["--python-platform=aarch64-manylinux_2_36", "--only-binary=:all:"]


def run_command(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr[-3000:]
    return result.stdout


def run_uv(*arguments, **environment):
    return run_command(
        sys.executable, "-m", "uv", *arguments, cwd=ROOT, env=os.environ | environment
    )


def parse_pins(requirements):
    return {line.split()[0] for line in requirements.splitlines() if not line.startswith("#")}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    directory = tmp_path_factory.mktemp("dist")
    run_uv("build", "--build-constraints", "constraints.txt", "--out-dir", directory)
    return next(directory.glob("*.whl"))


def assert_matches_native_output(output, file):
    native = parse_json_lines(run_tonewatch("analyze", file, "--format", "jsonl").stdout)
    assert len(parse_json_lines(output)) == len(native) > 10
    pairs = list(zip(parse_json_lines(output), native, strict=True))
    pairs = [
        (emulated_line, native_line)
        for emulated_line, native_line in pairs
        if native_line["type"] == "estimate"
    ]
    assert (
        sum(native_line["sound"] != emulated_line["sound"] for emulated_line, native_line in pairs)
        <= 1
    )
    for emulated_line, native_line in pairs:
        if emulated_line["probabilities"] and native_line["probabilities"]:
            assert emulated_line["probabilities"] == pytest.approx(
                native_line["probabilities"], abs=0.08
            )


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_install_runs_the_main_job_without_the_training_stack(
    origin, wheel, tmp_path, serve, talk_file
):
    bin_directory, source = tmp_path / "bin", wheel if origin == "wheel" else f"git+file://{ROOT}"
    directories = {"UV_TOOL_DIR": str(tmp_path / "tools"), "UV_TOOL_BIN_DIR": str(bin_directory)}
    run_uv("tool", "install", "--python", PYTHON_VERSION, *CONSTRAINTS, source, **directories)
    installed = {path.name for path in tmp_path.glob("tools/*/lib/*/site-packages/*")}
    assert "streamer" in installed
    assert not installed & {
        "tensorflow",
        "librosa",
        "torch",
        "transformers",
        "cv2",
        "web",
        "models",
    }
    server = serve("--input", talk_file, program=[bin_directory / "tonewatch"], cwd=tmp_path)
    server.connect_client().wait_for("estimate", sound="speech")
    assert 'id="emotion"' in server.get("/")[1]
    assert server.get("/report")[0] == 200
    for command, extra in (
        (["tonewatch-train", "fit", "."], "[train]"),
        (["tonewatch-train", "study", "thesis", "."], "[train]"),
        (["tonewatch-train", "study", "multimodal", "."], "[multimodal]"),
        (["tonewatch", "station"], "[mqtt]"),
    ):
        assert extra in get_error_line(
            subprocess.run(
                [bin_directory / command[0], *command[1:]],
                capture_output=True,
                text=True,
                cwd=tmp_path,
            )
        )


@pytest.mark.parametrize(
    "options",
    [["--all-extras", "--universal"], ["--extra=mqtt", "--extra=train", *AARCH64_WHEELS]],
    ids=["every extra and platform", "wheels for a 64-bit Pi"],
)
def test_the_constraints_pin_every_dependency(options):
    command = ["pip", "compile", "pyproject.toml", "--no-annotate", *CONSTRAINTS, *options]
    resolved = parse_pins(run_uv(*command, f"--python-version={PYTHON_VERSION}"))
    assert any(pin.startswith("ai-edge-litert==") for pin in resolved)
    unpinned = resolved - parse_pins((ROOT / "constraints.txt").read_text())
    assert not unpinned, "run script/update-constraints"


def test_every_installed_package_supports_this_python():
    """uv ignores an upper bound in Requires-Python, and pip would refuse such a pin."""
    for package in importlib.metadata.distributions():
        supported = SpecifierSet(package.metadata.get("Requires-Python", ""))
        assert platform.python_version() in supported, package.name


def test_the_pinned_versions_name_no_registry():
    assert "://" not in (ROOT / "constraints.txt").read_text()
    assert '"resolved"' not in (ROOT / "package-lock.json").read_text()


@pytest.mark.skipif(platform.machine() != "x86_64", reason="compares emulated ARM with x86")
def test_emulated_aarch64_agrees_with_x86(wheel, tmp_path, speech_file):
    python = install_conda_python(tmp_path / "python", "--platform=linux-aarch64") / "bin/python"
    root, apt = tmp_path / "root", tmp_path / "apt"
    for directory in root / "proc", apt / "lists/partial", apt / "archives/partial":
        directory.mkdir(parents=True)
    (apt / "status").touch()
    settings = {
        "APT::Architecture": "arm64",
        "APT::Architectures": "arm64",
        "Dir::State": apt,
        "Dir::State::status": apt / "status",
        "Dir::Cache": apt,
    }
    apt_get = [
        "apt-get",
        *(f"-o{key}={value}" for key, value in settings.items()),
        "-oDebug::NoLocking=1",
    ]
    run_command(*apt_get, "update")
    libraries = ["libc6", "libstdc++6", "libgomp1", "zlib1g"]
    run_command(*apt_get, "install", "-y", "--download-only", "--no-install-recommends", *libraries)
    for package in apt.glob("archives/*.deb"):
        run_command("dpkg", "-x", package, root)
    # LiteRT reads this file, and crashes on an x86 one.
    (root / "proc/cpuinfo").write_text("".join(map(CPUINFO.format, range(os.cpu_count()))))
    run_uv("pip", "install", "--target", tmp_path / "lib", *CONSTRAINTS, *AARCH64_WHEELS, wheel)
    emulated = ["qemu-aarch64-static", "-cpu", "cortex-a72", "-L", root, python, "-m", "streamer"]
    env = os.environ | {"PYTHONPATH": str(tmp_path / "lib")}
    assert_matches_native_output(
        run_command(*emulated, "analyze", speech_file, "--format", "jsonl", env=env, cwd=tmp_path),
        speech_file,
    )
