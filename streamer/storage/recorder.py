"""Assigns the beds' output to records, and aggregates estimates to one row per second. No I/O."""

from dataclasses import dataclass, replace

from streamer.analysis.analyzer import HOP_SECONDS
from streamer.domain.clock import Clock
from streamer.domain.state import Output
from streamer.protocol.messages import OFF_HOURS, EstimateMessage, Event, Status
from streamer.protocol.tone import TONES
from streamer.storage.changes import (
    Action,
    Change,
    EndRecord,
    Entry,
    Record,
    RenameBed,
    SecondRow,
    create_record,
)

_INACTIVE_STATES = ("paused", "fault", OFF_HOURS)
_MAX_STEP_SECONDS = 60  # A longer step means that the machine was suspended.


class _SecondAccumulator:
    """Accumulates the current second of one bed."""

    def __init__(self, time: int) -> None:
        self.time = time
        self._milliseconds: dict[str, int] = {}  # By tone.
        self._voice_estimates: list[EstimateMessage] = []
        self._level_db: float | None = None

    def add_duration(self, tone: str, seconds: float) -> None:
        self._milliseconds[tone] = self._milliseconds.get(tone, 0) + round(1000 * seconds)

    def add_estimate(self, estimate: EstimateMessage, seconds: float) -> None:
        self.add_duration(estimate.tone, seconds)
        if estimate.tone != "quiet":
            self._voice_estimates.append(estimate)
        if self._level_db is None or estimate.level_db > self._level_db:
            self._level_db = estimate.level_db

    def create_row(self) -> SecondRow:
        milliseconds, voiced = self._milliseconds, self._voice_estimates
        tone, distress, voice_ms = max(milliseconds, key=milliseconds.__getitem__), None, 0
        if voiced:
            tone = voiced[-1].tone
            distress = round(100 * sum(item.distress or 0 for item in voiced) / len(voiced))
            voice_ms = sum(milliseconds[name] for name in {item.tone for item in voiced})
        elif tone in ("paused", OFF_HOURS):  # See `split_milliseconds`.
            tone, voice_ms = "paused", milliseconds.get(OFF_HOURS, 0)
        level_db = None if self._level_db is None else round(self._level_db)
        total = sum(milliseconds.values())
        return SecondRow(self.time, TONES.index(tone), distress, level_db, total, voice_ms)


@dataclass
class _BedRecording:
    record: Record
    second: _SecondAccumulator | None = None
    offset: float = 0.0
    status: Status | None = None
    inactive_state: str | None = None  # One of `_INACTIVE_STATES`, while the bed is in it.
    counted_until: tuple[float, float] = (0.0, 0.0)  # (wall-clock, monotonic) time of that count.


class Recorder:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._recordings: dict[str, _BedRecording] = {}
        self.changes: list[Change] = []

    def resume_record(self, record: Record) -> None:
        self._recordings[record.bed] = _BedRecording(record)

    def rename_bed(self, old_name: str, bed: str) -> None:
        recording = self._recordings[bed] = self._recordings.pop(old_name)
        recording.record = Record(recording.record.key, bed)
        self.changes.append(RenameBed(recording.record, old_name))

    def get_record(self, bed: str) -> Record:
        return self._get_recording(bed).record

    def record_item(self, item: Output | Action) -> None:
        recording = self._get_recording(item.bed)
        if isinstance(item, EstimateMessage):
            return self._record_estimate(recording, item)
        if isinstance(item, Status):
            self._count_inactive_time(recording)
            recording.inactive_state = item.state if item.state in _INACTIVE_STATES else None
            previous, recording.status = recording.status, item
            if previous and _is_redundant(item, previous):
                return None
        if isinstance(item, Event) and item.event == "episode_grew":  # The alert's row has it.
            return None
        if isinstance(item, Event) and item.event == "new_patient":
            self._end_record(recording, bool(item.erase))
            recording.record, recording.status = create_record(item.bed), None
        self.changes.append(Entry(recording.record, item))
        if isinstance(item, Event) and item.event == "removed":
            self._end_record(self._recordings.pop(item.bed), bool(item.erase))
        return None

    def emit_seconds(self, finish: bool = False) -> None:
        """Emit the completed seconds. With `finish`, also emit the current one."""
        now = int(self._clock.now())
        for recording in self._recordings.values():
            if recording.inactive_state:
                self._count_inactive_time(recording)
            if recording.second and (finish or recording.second.time != now):
                self._emit_second(recording)

    def drain_changes(self) -> list[Change]:
        changes, self.changes = self.changes, []
        return changes

    def _get_recording(self, bed: str) -> _BedRecording:
        if bed not in self._recordings:
            self.resume_record(create_record(bed))
        return self._recordings[bed]

    def _record_estimate(self, recording: _BedRecording, estimate: EstimateMessage) -> None:
        step, recording.offset = estimate.offset - recording.offset, estimate.offset
        if not recording.inactive_state:
            seconds = step if 0 < step < HOP_SECONDS else HOP_SECONDS  # The last may be short.
            self._get_second(recording, self._clock.now()).add_estimate(estimate, seconds)

    def _count_inactive_time(self, recording: _BedRecording) -> None:
        last_time, last_elapsed = recording.counted_until
        now, elapsed = recording.counted_until = self._clock.now(), self._clock.elapsed()
        seconds = min(elapsed - last_elapsed, _MAX_STEP_SECONDS)
        if not recording.inactive_state or seconds <= 0:
            return
        has_clock_jumped = not 0 <= now - last_time <= seconds + 1
        start = now - seconds if has_clock_jumped else last_time
        steps = int(seconds) + 1
        for step in range(1, steps + 1):
            second = self._get_second(recording, start + (now - start) * step / steps)
            second.add_duration(recording.inactive_state, seconds / steps)

    def _get_second(self, recording: _BedRecording, time: float) -> _SecondAccumulator:
        if recording.second is None or recording.second.time != int(time):
            self._emit_second(recording)
            recording.second = _SecondAccumulator(int(time))
        return recording.second

    def _emit_second(self, recording: _BedRecording) -> None:
        if recording.second:
            self.changes.append(Entry(recording.record, recording.second.create_row()))
        recording.second = None

    def _end_record(self, recording: _BedRecording, erase: bool) -> None:
        self._count_inactive_time(recording)
        self._emit_second(recording)
        self.changes.append(EndRecord(recording.record, erase))


def _is_redundant(status: Status, previous: Status) -> bool:
    """Return whether `status` differs only in what the rows of bouts, events and alerts hold."""
    names = "last_heard", "coughs", "held_back", "awaiting_verdict"
    previous = replace(previous, time=status.time)
    merged = replace(previous, **{name: getattr(status, name) for name in names})
    return status != previous and status == merged
