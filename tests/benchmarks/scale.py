"""The time and memory of `analyze` and `evaluate`, on small and large inputs."""

import os
import tempfile
from pathlib import Path

import av

from tests.benchmarks.timing import time_command
from tests.support.sounds import encode_audio, synthesize_long_speech, write_wav


def write_short_files(directory, count):
    """Fill `directory` with `count` recordings of 3 s, and return it."""
    first = write_wav(directory / "0.wav", synthesize_long_speech(3))
    for number in range(1, count):
        os.link(first, directory / f"{number}.wav")
    return directory


def write_long_mp3(file, seconds):
    """Write continuous speech. At most ten minutes are encoded, and then repeated."""
    part_seconds = min(seconds, 600)
    with av.open(
        encode_audio(file, synthesize_long_speech(part_seconds), "libmp3lame", 16000)
    ) as part:
        packets = b"".join(bytes(packet) for packet in part.demux() if packet.size)
    file.write_bytes(packets * round(seconds / part_seconds))
    return file


def measure_recordings(directory):
    time_command("--help", "--help")
    time_command("one 3 s file", "analyze", write_short_files(directory / "1", 1))
    for count in 500, 5000:
        files = write_short_files(directory / str(count), count)
        time_command(f"{count} files of 3 s", "analyze", files, "--summary")


def measure_long_recordings(directory):
    report = "--report", directory / "report.html"
    for hours in 1, 10:
        file = write_long_mp3(directory / f"{hours}.mp3", 3600 * hours)
        time_command(f"a {hours} h MP3 with a report", "analyze", file, *report)
        labels = (f"{start}\t{start + 5}\tcry\n" for start in range(0, 3600 * hours, 300))
        file.with_suffix(".txt").write_text("".join(labels))
        time_command(f"evaluate on a {hours} h MP3 with a report", "evaluate", file, *report)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        measure_recordings(Path(name))
        measure_long_recordings(Path(name))
