"""The last 4 s of a stream, as the network sees them."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streamer.analysis.alarm_bursts import select_alarm_power
from streamer.analysis.mfcc import (
    CONTEXT_FRAMES,
    HOP_FRAMES,
    HOP_ROWS,
    PAST_HOPS,
    PAST_ROWS,
    STEPS_PER_HOP,
    WINDOW_FRAMES,
    WINDOW_STEPS,
    compute_power_spectra,
)
from streamer.analysis.model import Model
from streamer.analysis.scores import Scores
from streamer.arrays import FloatArray

_MAX_PENDING_HOPS = PAST_HOPS + 2  # The trunk's context spans two more hops.
_MIN_BATCH_HOPS = 4  # For fewer, resizing the trunk costs as much as a batch saves.


class Window:
    """Hops are queued as samples until the scores of one are requested.

    The network then catches up with those that it still needs. So the scores are exactly what
    they would be if every hop had been scored, and never cost more.
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        # The frames before the next hop to score, then those of the hops that follow.
        self._rows, self._energy, self._steps = model.make_initial_state()
        # For each hop whose steps already follow the past in `_steps`, its window's energy.
        self._batch_energy: FloatArray = np.empty(0, np.int8)
        self._pending_hops: list[FloatArray] = []  # Later hops, which are still only samples.
        self._alarm_power: FloatArray = np.empty(0, np.float32)  # Of the hops transformed last.

    def add_hops(self, hops: list[FloatArray]) -> None:
        """Each hop's samples begin with the overlap before it."""
        del self._pending_hops[:-_MAX_PENDING_HOPS]
        self._pending_hops += hops

    def compute_scores(self, later_hop_count: int) -> Scores:
        """Score the hop that `later_hop_count` hops follow, among those that were added last."""
        if self._pending_hops:
            self._transform_pending_hops()
        if skipped_count := (len(self._rows) - PAST_ROWS) // HOP_FRAMES - later_hop_count - 1:
            self._skip_hops(skipped_count)
        if (
            later_hop_count >= _MIN_BATCH_HOPS
            and self._model.can_batch
            and not len(self._batch_energy)
        ):
            self._start_batch()
        if len(self._batch_energy):
            scores = self._model.score_steps(self._steps[:, :WINDOW_STEPS], self._batch_energy[0])
        else:
            rows = self._rows[: PAST_ROWS + HOP_FRAMES][-HOP_ROWS:]
            scores = self._model.compute_scores(rows, self._energy[:WINDOW_FRAMES], self._steps)
        self._drop_hops(1)
        return scores

    def get_alarm_power(self, later_hop_count: int) -> FloatArray:
        """Return `select_alarm_power` of the hop that was just scored."""
        power: FloatArray = self._alarm_power[-1 - later_hop_count]
        return power

    def _start_batch(self) -> None:
        """Run the trunk once for all remaining hops, which saves the rows that they share."""
        steps = self._model.compute_steps(self._rows[PAST_ROWS - CONTEXT_FRAMES :])
        self._steps = np.concatenate([self._steps, steps], axis=1)
        windows = sliding_window_view(self._energy, WINDOW_FRAMES)[::HOP_FRAMES]
        self._batch_energy = self._model.encode_energy(windows)

    def _skip_hops(self, count: int) -> None:
        missing_count = count - len(self._batch_energy)
        self._drop_hops(count)
        if missing_count > 0:
            self._model.catch_up(self._rows[:PAST_ROWS], missing_count, self._steps)

    def _drop_hops(self, count: int) -> None:
        if batch_count := min(count, len(self._batch_energy)):
            self._steps = self._steps[:, batch_count * STEPS_PER_HOP :]
            self._batch_energy = self._batch_energy[batch_count:]
        frame_count = count * HOP_FRAMES
        self._rows, self._energy = self._rows[frame_count:], self._energy[frame_count:]

    def _transform_pending_hops(self) -> None:
        spectra = compute_power_spectra(np.array(self._pending_hops))
        self._alarm_power = select_alarm_power(spectra)
        rows, energy = self._model.compute_features(spectra, self._energy[-1])
        self._rows = np.concatenate([self._rows, rows])
        self._energy = np.concatenate([self._energy, energy])
        self._pending_hops.clear()
