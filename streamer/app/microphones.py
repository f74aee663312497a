"""Lists the microphones in a subprocess, as PortAudio cannot rescan while a stream is open."""

import json
import subprocess
import sys

from streamer.audio.devices import list_input_devices
from streamer.protocol.refusals import Refusal

_TIMEOUT_SECONDS = 15


def list_microphone_names() -> list[str]:
    command = [sys.executable, "-P", "-m", __name__]
    try:
        result = subprocess.run(command, capture_output=True, timeout=_TIMEOUT_SECONDS, check=True)
    except subprocess.SubprocessError as error:
        raise Refusal("microphones_unlisted") from error
    return list(json.loads(result.stdout))


if __name__ == "__main__":
    print(json.dumps([device.name for device in list_input_devices()]))
