"""The one path from samples to estimates, for live audio, files, network beds and evaluation."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from streamer import SAMPLE_RATE
from streamer.analysis.alarm_bursts import AlarmBurstDetector, select_alarm_power
from streamer.analysis.energy_gate import EnergyGate
from streamer.analysis.estimate import Estimate, make_estimate
from streamer.analysis.legacy import LevelActivity
from streamer.analysis.levels import measure_levels
from streamer.analysis.mfcc import (
    HOP_SAMPLES,
    OVERLAP_SAMPLES,
    STRIDE_SAMPLES,
    WINDOW_FRAMES,
    compute_power_spectra,
)
from streamer.analysis.model import Model
from streamer.analysis.signal_faults import DEAD_DB, SignalFaultDetector
from streamer.analysis.window import Window
from streamer.arrays import FloatArray
from streamer.audio.convert import Resampler
from streamer.audio.mixer import Mixer

HOP_SECONDS = HOP_SAMPLES / SAMPLE_RATE
WINDOW_SECONDS = WINDOW_FRAMES * STRIDE_SAMPLES / SAMPLE_RATE
_BATCH_HOPS = 16
_MAX_DEAD_HOPS = 3  # After so many hops of digital silence, inference is skipped.


class Analyzer:
    """Turns one stream of audio into an estimate every 0.32 s, however it is cut into blocks.

    >>> analyzer = Analyzer(sample_rate=48_000)
    >>> [estimate.sound for estimate in analyzer.feed(np.zeros(24_000)) + analyzer.flush()]
    ['none', 'none']
    """

    def __init__(
        self,
        model: Model | None = None,
        sample_rate: int = SAMPLE_RATE,
        use_energy_gate: bool = True,
    ) -> None:
        """With `use_energy_gate`, hops that do not exceed the noise floor skip inference."""
        self.model = model or Model.load()
        self._sample_rate = sample_rate
        self._use_energy_gate = use_energy_gate
        self._energy_gate = EnergyGate()
        self._position = 0
        self._is_inference_enabled = True
        self._reset_stream()

    @property
    def offset(self) -> float:
        """Seconds of audio so far, with those that were skipped."""
        return (self._position + self._pending_count) / SAMPLE_RATE

    @property
    def seconds_to_next(self) -> float:
        """How much more audio the next estimate needs."""
        return self._mix.get_required_input_seconds(
            max(HOP_SAMPLES - self._pending_count, 0) / SAMPLE_RATE
        )

    def feed(self, samples: ArrayLike) -> list[Estimate]:
        """Take floats of full scale 1, int16 or int32, as mono or as (frames, channels)."""
        self._append(self._resample(self._mix(samples)))
        return self._analyze_whole_hops()

    def flush(self) -> list[Estimate]:
        """End the stream: return the estimate of its last, partial hop."""
        self._append(self._resample(self._mix.flush(), last=True))
        estimates = self._analyze_whole_hops()
        if sample_count := self._pending_count:
            self._append(np.full(HOP_SAMPLES - sample_count, self._buffer[OVERLAP_SAMPLES:].mean()))
            estimates += self._analyze_hops(1, sample_count)
        self._reset_stream()
        self._energy_gate = EnergyGate()
        return estimates

    def skip(self, seconds: float) -> None:
        """Advance over audio that was not analyzed. What came before it leaves the window.

        The noise floor stays. If each skip opened the energy gate, a ward that had once fallen
        behind would never catch up.
        """
        self._position += self._pending_count + round(seconds * SAMPLE_RATE)
        self._reset_stream()

    def enable_inference(self, is_enabled: bool) -> None:
        """While inference is disabled, estimates have only the levels, faults and alarm bursts."""
        if is_enabled != self._is_inference_enabled:
            self._is_inference_enabled = is_enabled
            self.skip(0)

    def _reset_stream(self) -> None:
        self._fault_detector = SignalFaultDetector()
        self._burst_detector = AlarmBurstDetector()
        self._resample = Resampler(self._sample_rate)
        self._mix = Mixer(self._sample_rate)
        self._window = Window(self.model)
        self._level_activity = LevelActivity() if self.model.is_legacy else None
        # The end of the previous hop, then all samples that have no estimate yet.
        self._buffer = np.zeros(OVERLAP_SAMPLES, np.float32)
        self._dead_hop_count, self._is_first_hop = _MAX_DEAD_HOPS, True

    @property
    def _pending_count(self) -> int:
        return len(self._buffer) - OVERLAP_SAMPLES

    def _append(self, samples: FloatArray) -> None:
        self._buffer = np.concatenate([self._buffer, samples])

    def _analyze_whole_hops(self) -> list[Estimate]:
        estimates = []
        while count := min(self._pending_count // HOP_SAMPLES, _BATCH_HOPS):
            estimates += self._analyze_hops(count)
        return estimates

    def _analyze_hops(self, count: int, sample_count: int = HOP_SAMPLES) -> list[Estimate]:
        """Take `count` hops from the buffer. `sample_count` is that of a last, padded hop."""
        buffer, size, end = self._buffer, OVERLAP_SAMPLES + HOP_SAMPLES, count * HOP_SAMPLES
        if self._is_first_hop:  # A DC offset must not make the stream begin with a click.
            buffer[:OVERLAP_SAMPLES] = buffer[OVERLAP_SAMPLES:size].mean()
            self._is_first_hop = False
        hops = [buffer[start : start + size] for start in range(0, end, HOP_SAMPLES)]
        self._buffer = buffer[end:]
        if self._is_inference_enabled:
            self._window.add_hops(hops)
        return [
            self._analyze_hop(hop, count - number, sample_count)
            for number, hop in enumerate(hops, 1)
        ]

    def _analyze_hop(
        self, samples: FloatArray, later_hop_count: int, sample_count: int
    ) -> Estimate:
        """`samples` are the hop with the overlap before it."""
        hop = samples[OVERLAP_SAMPLES:]
        self._position += sample_count
        offset, levels = round(self._position / SAMPLE_RATE, 4), measure_levels(hop, sample_count)
        fault = self._fault_detector.detect_fault(hop, levels.db)
        self._dead_hop_count = self._dead_hop_count + 1 if levels.db <= DEAD_DB else 0
        has_sound = self._dead_hop_count < _MAX_DEAD_HOPS and (
            not self._use_energy_gate or self._energy_gate.is_open(levels)
        )
        alarm_power: FloatArray | None
        if has_sound and self._is_inference_enabled:
            scores = self._window.compute_scores(later_hop_count)
            estimate = make_estimate(scores, self.model.calibration, offset, levels, fault)
            alarm_power = self._window.get_alarm_power(later_hop_count)
        else:
            estimate = Estimate(offset, levels.db, levels.clipped, levels.band_db, fault)
            alarm_power = select_alarm_power(compute_power_spectra(samples)) if has_sound else None
        if burst := self._burst_detector.detect_burst(alarm_power, offset):
            estimate = replace(estimate, alarm_burst=burst)
        self._energy_gate.update(levels, estimate.voice)
        return self._level_activity.add_activity(estimate) if self._level_activity else estimate
