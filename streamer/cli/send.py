import argparse
import contextlib
import hashlib
import os
import sys
from functools import partial
from pathlib import Path

from streamer.audio.convert import check_rate
from streamer.audio.microphone import MicrophoneSource
from streamer.audio.sources import Source, UpdateListener
from streamer.audio.stream import StreamSource
from streamer.config.settings import check_bed_name
from streamer.config.stream_urls import check_stream_url
from streamer.errors import TonewatchError
from streamer.send.connection import parse_destination
from streamer.send.pipe import PipeSource, is_piped
from streamer.send.sender import Sender
from streamer.system.data_directory import get_user_data_directory
from streamer.system.memory import lock_memory
from streamer.system.systemd import notify_systemd
from streamer.text import escape_line


def run(options: argparse.Namespace) -> None:
    bed, token = check_bed_name(options.bed), os.environ.get("TONEWATCH_TOKEN", "").strip()
    destination = parse_destination(options.url, bed, token, options.tls_ca)
    sender = Sender(partial(_create_source, options, bed), destination, _report_state)
    source = sender.source
    lock_memory()
    source.start()
    notify_systemd("READY=1")
    try:
        sender.run()
    finally:
        source.stop()
        if isinstance(source, PipeSource) and source.failure:
            raise source.failure


def _create_source(options: argparse.Namespace, bed: str, on_update: UpdateListener) -> Source:
    # The service passes its input as `--device`.
    url = options.device if "://" in (options.device or "") else options.input
    if options.device == "-" or (options.device is url is None and is_piped()):
        return PipeSource(None if options.rate is None else check_rate(options.rate), on_update)
    if options.rate is not None:
        raise TonewatchError("--rate is for standard input; other inputs have their own")
    if url is not None:
        return StreamSource(check_stream_url(url), on_update)
    # No page can accept another microphone for a sender. Restarting it does that.
    return MicrophoneSource(options.device or None, _get_device_file(bed), on_update=on_update)


def _get_device_file(bed: str) -> Path:
    """There is one file for each bed, since one machine may send for several."""
    with contextlib.suppress(OSError):
        get_user_data_directory().mkdir(0o700, parents=True, exist_ok=True)
    return get_user_data_directory() / f"microphone-{hashlib.sha256(bed.encode()).hexdigest()[:12]}"


def _report_state(state: str) -> None:
    notify_systemd(f"STATUS={escape_line(state)}")
    with contextlib.suppress(OSError):  # A full or closed log must not silence a bed.
        print(f"tonewatch: {escape_line(state)}", file=sys.stderr)
