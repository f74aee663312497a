"""Alerts and bouts of sound from samples, for programs in Python.

>>> import numpy as np
>>> listener = Listener(sample_rate=16_000, alert_noise=True)
>>> room = np.random.default_rng(0).normal(0, 0.001, 40 * 16_000)
>>> room[30 * 16_000 :][:4000] *= 300 * np.exp(-np.arange(4000) / 800)  # A crash at 30 s.
>>> for message in listener.feed(room) + listener.flush():
...     if isinstance(message, Alert):
...         print(message.state, message.cause)
...     elif isinstance(message, Heard):
...         print(message.what, round(message.offset))
raised noise
noise 30
"""

from collections.abc import Iterable
from itertools import chain
from typing import Any

from numpy.typing import NDArray

from streamer import SAMPLE_RATE
from streamer.analysis import Analyzer, Estimate, Model
from streamer.analysis import voice as voices
from streamer.analysis.voice import Voice
from streamer.config.settings import parse_bed_settings
from streamer.domain.playback import Playback
from streamer.errors import TonewatchError
from streamer.protocol.messages import Alert, BedMessage, EstimateMessage, Event, Heard, Status
from streamer.protocol.messages import SummaryMessage as Summary

__all__ = [
    "Alert",
    "EstimateMessage",
    "Event",
    "Heard",
    "Listener",
    "Model",
    "Status",
    "Summary",
    "TonewatchError",
    "Voice",
    "learn_voice",
]


def learn_voice(
    samples: NDArray[Any], sample_rate: int = SAMPLE_RATE, model: Model | None = None
) -> Voice:
    """Learn from about 30 s of a patient's ordinary talk. The result holds only for `model`."""
    analyzer = Analyzer(model, sample_rate)
    return voices.learn_voice(analyzer.feed(samples) + analyzer.flush(), analyzer.model.calibration)


class Listener:
    """One stream of audio, processed like a monitor's bed. Times are seconds from its start."""

    def __init__(
        self,
        sample_rate: int = SAMPLE_RATE,
        model: Model | None = None,
        *,
        visitors: bool = False,
        voice: Voice | None = None,
        **settings: object,
    ) -> None:
        """`settings` are a bed's keys of settings.toml, such as `sensitivity="high"`.

        `visitors` turns on Visitors or TV, and `voice` is a result of `learn_voice`.
        """
        if not isinstance(voice, Voice | None):
            raise TonewatchError(f"voice must come from learn_voice, not {type(voice).__name__}")
        bed_settings = parse_bed_settings(settings)
        self._analyzer = Analyzer(model, sample_rate)
        self._playback = Playback("local", bed_settings, self._analyzer.model, voice)
        self.set_visitors(visitors)

    def set_visitors(self, is_on: bool) -> None:
        """Turn Visitors or TV on or off, for the samples that follow."""
        self._playback.set_visitors_mode(is_on)

    def feed(self, samples: NDArray[Any]) -> list[BedMessage]:
        """Process any number of samples, and return the messages that they complete."""
        return self._process_estimates(self._analyzer.feed(samples))

    def flush(self) -> list[BedMessage]:
        """End the stream, and return the remaining messages."""
        messages = self._process_estimates(self._analyzer.flush())
        return messages + _select_messages(self._playback.finish())

    def summary(self) -> Summary:
        return self._playback.get_summary()

    def _process_estimates(self, estimates: list[Estimate]) -> list[BedMessage]:
        return _select_messages(
            chain.from_iterable(map(self._playback.process_estimate, estimates))
        )


def _select_messages(outputs: Iterable[object]) -> list[BedMessage]:
    return [output for output in outputs if isinstance(output, BedMessage)]
