"""A released version, extracted from git and run as a subprocess."""

import io
import os
import re
import subprocess
import sys
import tarfile
from pathlib import Path

COMMIT, COMMIT_0_2 = "853f05f", "4c1e6c1"

# Runs inside release 0.1. It stores two patients; the second has a fault and an open alert.
_WRITE_HISTORY = """
import sys, time
from pathlib import Path
from streamer.care.history import History
from streamer.care.recorder import Seconds
from tests.support.scripted import CHAT, DEAD, SAD, SCREAM, ScriptedBed

script = ScriptedBed(time.time() - 1000, name="Room 4").hear(16, **CHAT).hear(2, **SCREAM)
script.hear(70).bed.new_patient(False)
while not script.bed.alerts.open:
    script.hear(0.32, **SAD)
script.hear(9, **SAD).bed.alerts.acknowledge(*script.bed.alerts.open)
script.hear(141, **SAD).hear(70).bed.alerts.acknowledge(*script.bed.alerts.open)
script.hear(28, **DEAD).hear(5)
while not script.bed.alerts.open:
    script.hear(0.32, **SAD)
script.hear(88, **SAD)
seconds = Seconds()
for message in script.sent:
    seconds.take(message)
seconds.advance(script.clock.now() + 1)
History(Path(sys.argv[1])).write(seconds.ready)
"""


class Release:
    def __init__(self, directory, commit=COMMIT):
        command = ["git", "archive", commit, "streamer", "web", "models", "tests/support"]
        archive = subprocess.check_output(command, cwd=Path(__file__).parents[2])
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(directory)
        (directory / "tests" / "__init__.py").touch()
        # Both releases pass an argument that PyAV 19 does not accept.
        decoder = directory / "streamer" / "audio" / "files.py"
        decoder.write_text(re.sub(r',\s*metadata_errors="\w+"', "", decoder.read_text()))
        # For `tonewatch` and `serve`, which then run this release.
        self.options = {"cwd": directory, "env": os.environ | {"PYTHONPATH": str(directory)}}

    def write_history(self, directory):
        directory.mkdir(parents=True, exist_ok=True)
        path = directory / "history.sqlite"
        subprocess.run([sys.executable, "-c", _WRITE_HISTORY, path], check=True, **self.options)
        return path
