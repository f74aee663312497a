"""Prints the time and memory of a command."""

import os
import subprocess
import time

import psutil

from tests.support.servers import TONEWATCH


def time_command(description, *arguments):
    start, peak, before = time.perf_counter(), 0, sum(os.times()[2:4])
    with psutil.Popen(
        [*TONEWATCH, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.01)
    assert process.returncode == 0
    seconds, cpu = time.perf_counter() - start, sum(os.times()[2:4]) - before
    print(f"{description}: {seconds:.2f} s, {cpu:.2f} s of CPU, {peak / 1e6:.0f} MB", flush=True)
