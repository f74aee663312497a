"""A virtual microphone that records what is played into a PulseAudio null sink."""

import os
import subprocess
import tempfile
from pathlib import Path

from tests.support.servers import wait_until
from tests.support.sounds import create_noise, write_wav

_ALSA = """
pcm.!default { type pulse }
ctl.!default { type pulse }
pcm.bedside { type pulse  device "mic.monitor"  hint.description "Bedside" }
"""


_DAEMON = "pulseaudio -n --daemonize=no --exit-idle-time=-1 --use-pid-file=no --disable-shm=yes"


class PulseServer:
    def __init__(self):
        self._directory = tempfile.TemporaryDirectory(prefix="pulse")  # Short, for the socket path.
        self.home = home = Path(self._directory.name)
        (home / ".asoundrc").write_text(_ALSA)
        (home / "client.conf").write_text("autospawn = no\n")
        self.env = {
            "HOME": str(home),
            "XDG_RUNTIME_DIR": str(home),
            "PULSE_SERVER": f"unix:{home}/native",
            "PULSE_CLIENTCONFIG": str(home / "client.conf"),
        }
        self.process, self._players = None, []

    def start(self, rate=16000, channels=1):
        self.process = self._spawn(
            *_DAEMON.split(),
            f"--load=module-native-protocol-unix socket={self.home}/native auth-anonymous=1",
        )
        wait_until(lambda: self._spawn("pactl", "info").wait() == 0)
        return self.add_sink("mic", rate, channels)

    def add_sink(self, name, rate=16000, channels=1):
        """Return the module index. An idle sink yields exact zeros, like a dead microphone."""
        arguments = f"sink_name={name} rate={rate} channels={channels} norewinds=1"
        return self.run_pactl("load-module", "module-null-sink", arguments).strip()

    def run_pactl(self, *arguments):
        return subprocess.check_output(["pactl", *arguments], env=os.environ | self.env, text=True)

    def play(self, samples, sink="mic", rate=16000):
        path = write_wav(self.home / f"{len(self._players)}.wav", samples, rate)
        self._players.append(self._spawn("paplay", "-d", sink, path))
        return self._players[-1]

    def play_noise(self, sink="mic"):
        return self.play(create_noise(90), sink)

    def stop(self):
        for process in filter(None, (*self._players, self.process)):
            process.kill()
            process.wait()
        (self.home / "native").unlink(missing_ok=True)

    def close(self):
        self.stop()
        self._directory.cleanup()

    def _spawn(self, *command):
        null = subprocess.DEVNULL
        return subprocess.Popen(command, env=os.environ | self.env, stdout=null, stderr=null)
