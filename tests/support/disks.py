"""A real file system, small enough to fill."""

import subprocess

import pytest


class SmallDisk:
    def __init__(self, path):
        self.path, self._filler = path, path / "filler"
        path.mkdir()
        command = ["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", path]
        if subprocess.run(command, capture_output=True).returncode:
            pytest.skip("mounting a small file system needs root")

    def fill(self):
        subprocess.run(["dd", "if=/dev/zero", f"of={self._filler}", "bs=512"], capture_output=True)

    def free(self):
        self._filler.unlink()

    def remount(self, mode):
        subprocess.run(["mount", "-o", f"remount,{mode}", self.path], check=True)

    def unmount(self):
        subprocess.run(["umount", "--lazy", self.path], check=True)
