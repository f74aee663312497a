"""`serve` and `station`: the application, with one backend or the other."""

import argparse
import asyncio
import logging
import os
import sys
from functools import partial
from typing import NoReturn

from streamer.analysis import Model
from streamer.app.application import Application
from streamer.app.settings_controller import MICROPHONE_FILE
from streamer.audio.microphone import MicrophoneSource
from streamer.audio.sources import FileSource, SourceFactory
from streamer.audio.stream import StreamSource
from streamer.cli.options import get_settings_file
from streamer.cli.running import print_error
from streamer.config.stream_urls import check_stream_url
from streamer.errors import TonewatchError
from streamer.pipeline.local_backend import LocalBackend
from streamer.pipeline.selector import BatchingSelector


def run(options: argparse.Namespace) -> NoReturn:
    settings = (file := get_settings_file(options, prefer_service=False)).load()
    model = Model.load(settings.model)
    create_source: SourceFactory | None = None
    if options.input is not None and "://" in options.input:
        create_source = partial(StreamSource, check_stream_url(options.input))
    elif options.input is not None:
        create_source = partial(FileSource, options.input)
    elif not options.no_microphone:
        device_file = settings.data_dir / MICROPHONE_FILE
        create_source = partial(
            MicrophoneSource, settings.device, device_file, device_file.with_suffix(".route")
        )
    create_backend = partial(
        LocalBackend, settings=settings, model=model, create_source=create_source
    )
    _run_application(partial(Application, "monitor", file, settings, create_backend))


def run_station(options: argparse.Namespace) -> NoReturn:
    from streamer.mqtt.broker import Broker
    from streamer.station.backend import MqttBackend

    settings = (file := get_settings_file(options, prefer_service=False)).load()
    if not settings.mqtt:
        raise TonewatchError("a station needs a broker: give --mqtt URL")
    broker = Broker(settings.mqtt, settings.mqtt_ca)
    create_backend = partial(MqttBackend, broker=broker, data_directory=settings.data_dir)
    _run_application(partial(Application, "station", file, settings, create_backend))


def _run_application(create_application: partial[Application]) -> NoReturn:
    async def create_and_run() -> None:
        await create_application().run()

    exit_code = 1
    try:
        asyncio.SelectorEventLoop(BatchingSelector()).run_until_complete(create_and_run())
        exit_code = 0
    except (TonewatchError, OSError) as error:
        print_error(error)
    except Exception:
        logging.getLogger("streamer").exception("The server crashed")
    # Everything is stored by now. A normal exit would wait for a hung sound server or thread.
    sys.stderr.flush()
    os._exit(exit_code)
