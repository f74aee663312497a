"""External programs that a development machine may lack."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


def require_program(name, hint):
    """Return the program's path. If it is missing, skip the test, or fail it when `CI` is set."""
    if path := shutil.which(name, path=Path(sys.executable).parent) or shutil.which(name):
        return path
    abort = pytest.fail if os.environ.get("CI") else pytest.skip
    return abort(f"{name} is not on the PATH; {hint}")


def install_conda_python(prefix, *options):
    """Install conda-forge's build of the running Python's minor version in `prefix`."""
    micromamba = require_program("micromamba", "this test gets its Python from conda-forge")
    package = f"python={sys.version_info.major}.{sys.version_info.minor}"
    command = [micromamba, "create", "--quiet", "--yes", "--channel=conda-forge", *options]
    subprocess.run([*command, "--prefix", prefix, package], check=True)
    return prefix
