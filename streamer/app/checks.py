"""The checks of `tonewatch doctor`. Each returns its finding, or raises with a remedy."""

import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import closing

import numpy as np

from streamer.analysis import Analyzer, Estimate, Model
from streamer.analysis.signal_faults import DEAD_DB, HUM, STUCK
from streamer.audio.devices import find_device
from streamer.audio.microphone import MicrophoneSource
from streamer.audio.sources import Source
from streamer.audio.stream import StreamSource
from streamer.config.settings import Settings
from streamer.config.stream_urls import redact_url
from streamer.errors import TonewatchError
from streamer.protocol.catalogue import format_reason
from streamer.server.listener import create_listener
from streamer.storage.database import FILE_NAME, STORAGE_ERRORS, Database
from streamer.storage.reader import list_records
from streamer.system import memory, systemd
from streamer.system.data_directory import SERVICE_DIRECTORY, find_running_server
from streamer.system.local_names import get_local_names

LISTEN_SECONDS = 4
MIN_FREE_MB = 250
MIN_PEAK_DB, MAX_FLOOR_DB = -65, -38


class DoctorChecks:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._model: Model | None = None
        self._estimates: list[Estimate] = []

    def __iter__(self) -> Iterator[tuple[str, Callable[[], str]]]:
        yield "model", self._check_model
        yield "disk", self._check_disk
        yield "port", self._check_port
        if self._settings.tls:
            yield "certificate", self._check_certificate
        if self._settings.data_dir == SERVICE_DIRECTORY and systemd.UNIT_PATH.exists():
            yield "swap", self._check_swap
        yield "device", self._check_device
        if self._estimates:
            yield "level", self._check_level
            yield "clipping", self._check_clipping
            yield "noise floor", self._check_noise_floor

    def _check_model(self) -> str:
        try:
            self._model = Model.load(self._settings.model)
        except TonewatchError as error:
            raise TonewatchError(
                f"{error}. Copy it again with its .json, or leave out --model."
            ) from error
        return f"{self._model.name} loads"

    def _check_disk(self) -> str:
        directory = self._settings.data_dir.absolute()
        nearest = next(path for path in (directory, *directory.parents) if path.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise TonewatchError(f"{directory} cannot be written. Give another --data-dir.")
        if (free_mb := shutil.disk_usage(nearest).free // 10**6) < MIN_FREE_MB:
            raise TonewatchError(
                f"only {free_mb} MB are free for {directory}. Free {MIN_FREE_MB} "
                "MB, or lower retention_days."
            )
        if (path := directory / FILE_NAME).exists():
            try:
                with closing(Database(path, read_only=True)) as database:
                    list_records(database)
            except STORAGE_ERRORS as error:
                raise TonewatchError(
                    f"{path} cannot be read ({error}). A monitor recovers it at startup."
                ) from error
        return f"{free_mb} MB free for {directory}"

    def _check_port(self) -> str:
        running = find_running_server(self._settings.data_dir)
        if running and running.port == self._settings.port:
            return f"Tonewatch is running at {running.url}"
        create_listener(self._settings.host, self._settings.port).close()
        return f"{self._settings.port} is free"

    def _check_certificate(self) -> str:
        from streamer.system.authority import SECRET_FILE, Authority

        if not (path := self._settings.data_dir / SECRET_FILE).exists():
            return "an authority will be made as Tonewatch starts"
        names = ", ".join(sorted(map(str, get_local_names(self._settings.host))))
        return f"{Authority.read(path).name} issues certificates for {names}"

    def _check_swap(self) -> str:
        if not memory.has_swap():
            return "this machine has none"
        if systemd.get_installed_role() == "station":
            return "a station holds no audio"
        if not (pid := int(systemd.get_unit_properties("MainPID")["MainPID"])):
            return "the service is stopped, so its memory was not checked"
        if not memory.is_locked(pid):
            raise TonewatchError(
                "audio could be written to swap. Run `sudo script/install` again, or turn swap off."
            )
        return "the service's memory is locked out of it"

    def _create_source(self) -> tuple[str, Source]:
        """Return the name and the source of the primary bed's input."""
        settings = self._settings
        if url := settings.bed_inputs.get(settings.get_table_name(settings.primary_bed)):
            return redact_url(url), StreamSource(url)
        return find_device(settings.device).name, MicrophoneSource(settings.device)

    def _check_device(self) -> str:
        model, (name, source) = self._model or Model.load(), self._create_source()
        prompt = "Say a few words, as the patient would."
        print(f"      Listening to {name!r} for {LISTEN_SECONDS} s. {prompt}", flush=True)
        source.start()
        analyzer, deadline = None, time.monotonic() + LISTEN_SECONDS
        while time.monotonic() < deadline and not source.get_fault():
            time.sleep(0.1)
            if source.rings:
                ring = source.rings[0]
                analyzer = analyzer or Analyzer(model, ring.rate)
                self._estimates += analyzer.feed(ring.read(ring.rate, LISTEN_SECONDS)[0])
        fault = source.get_fault()
        source.stop()
        if fault or not self._estimates:
            is_running = bool(find_running_server(self._settings.data_dir))
            may_be_held = is_running and isinstance(source, MicrophoneSource)
            hint = " Tonewatch is running, and may hold it: stop it first." * may_be_held
            raise TonewatchError(f"{fault or source.stall_reason}{hint}")
        return f"{name!r} delivers {source.rings[0].rate} Hz"

    def _check_level(self) -> str:
        peak = max(estimate.level_db for estimate in self._estimates)
        if peak <= DEAD_DB:
            raise TonewatchError(format_reason("dead_input"))
        if peak < MIN_PEAK_DB:
            raise TonewatchError(
                f"at most {peak} dB. Raise the gain (alsamixer, F4), or move the microphone nearer."
            )
        has_speech = any(estimate.sound == "speech" for estimate in self._estimates)
        return f"up to {peak} dB; {'speech was heard' if has_speech else 'nobody spoke'}"

    def _check_clipping(self) -> str:
        if any(estimate.clipped for estimate in self._estimates):
            raise TonewatchError(format_reason("clipping"))
        return "none"

    def _check_noise_floor(self) -> str:
        for estimate in self._estimates:
            if estimate.signal_fault in (HUM, STUCK):
                raise TonewatchError(format_reason(estimate.signal_fault))
        levels = [estimate.level_db for estimate in self._estimates]
        floor = float(np.percentile(levels, 10, method="lower"))
        if floor <= DEAD_DB:
            raise TonewatchError(format_reason("dead_input"))
        if floor > MAX_FLOOR_DB:
            raise TonewatchError(
                f"{floor} dB, which would mask a weak voice. Move the "
                "microphone away from fans and pumps, "
                "or lower its gain. If you spoke throughout, try again with a pause."
            )
        return f"{floor} dB"
