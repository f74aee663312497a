"""A bed that is fed synthetic estimates."""

import copy
import functools
import itertools
from contextlib import closing
from dataclasses import replace

from streamer.analysis import Model
from streamer.analysis.labels import EMOTIONS
from streamer.config.settings import BedSettings
from streamer.domain.bed import Bed
from streamer.domain.clock import ClockSnapshot, RecordingClock
from streamer.domain.state import BedState
from streamer.protocol.codec import to_object
from streamer.protocol.messages import Message
from streamer.protocol.requests import Acknowledge
from streamer.protocol.tone import TONES
from streamer.storage.changes import Entry, Record, SecondRow
from streamer.storage.database import Database
from streamer.storage.recorder import Recorder
from streamer.storage.store import Store
from tests.support.estimates import DECISION, HOP_SECONDS, SAD, SUSTAINED_SECONDS, create_estimate


@functools.cache
def get_scripted_model():
    """The shipped model, with fixed rules, and a calibration in which normal speech is calm."""
    model = copy.copy(Model.load())
    usual_scores = tuple(-0.2 if emotion == "calm" else -4.0 for emotion in EMOTIONS)
    model.calibration = replace(model.calibration, usual_scores=usual_scores)
    model.decision = DECISION
    return model


class ScriptedBed:
    def __init__(self, start=0.0, name="local", **settings):
        self.clock, self.outputs, self._offset = RecordingClock(), [], 0.0
        self.clock.offset = start
        self.recorder = Recorder(self.clock)
        state = BedState(bed=name, source="microphone")
        self.bed = Bed(state, BedSettings(**settings), get_scripted_model(), self.clock)

    def record_outputs(self, outputs):
        """Record the outputs that a method of `bed` returned."""
        self.outputs += outputs
        for output in outputs:
            self.recorder.record_item(output)
        return self

    @property
    def messages(self):
        return [output for output in self.outputs if isinstance(output, Message)]

    def feed_audio(self, seconds, **fields):
        for _ in range(round(seconds / HOP_SECONDS)):
            self._offset += HOP_SECONDS
            self.advance_time(HOP_SECONDS)
            self.process_estimate(create_estimate(self._offset, **fields))
        return self

    def advance_time(self, seconds):
        self.clock.offset += seconds
        self.record_outputs(self.bed.tick())

    def acknowledge(self, alert_id=None, by=None):
        request = Acknowledge(bed=self.bed.name, id=alert_id, by=by)
        self.record_outputs(self.bed.alerts.acknowledge(request))

    def set_mode(self, mode, seconds):
        self.record_outputs(self.bed.set_mode(mode, seconds))

    def process_estimate(self, estimate):
        self.record_outputs(self.bed.process_estimate(estimate))

    def get_messages(self, kind):
        return [to_object(message) for message in self.messages if message.type == kind]

    def get_alert_states(self, field="kind"):
        return [(alert[field], alert["state"]) for alert in self.get_messages("alert")]


def _write_changes(path, changes, snapshot):
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(Database(path)) as database:
        Store(database).write_changes(changes, snapshot)


def fill_history(path, end, seconds, bed="local"):
    """Write a plausible record: quiet, with talk each hour, a pause, a fault and a bad night."""
    record = Record("scripted", bed)

    def create_second_entry(time):
        hour, minute = time // 3600 % 24, time // 60 % 60
        tone, distress = "quiet", None
        if hour == 14 and minute < 40:
            tone = "paused"
        elif hour == 9 and minute < 25:
            tone = "fault"
        elif hour == 3 and minute < 30 and time % 3:
            tone, distress = ("sad", "wordless_distress", "fearful")[time // 7 % 3], 85
        elif hour > 6 and minute % 20 < 6 and time % 5:
            tone, distress = ("neutral", "unsure", "neutral", "happy", "calm")[time // 11 % 5], 20
        voice = 1000 if distress else 0
        return Entry(record, SecondRow(time, TONES.index(tone), distress, -50, 1000, voice))

    state = Entry(record, BedState(bed=bed, source="microphone"))
    rows = map(create_second_entry, range(int(end) - seconds, int(end)))
    _write_changes(path, itertools.chain([state], rows), ClockSnapshot("", 0, end, end))
    return record


def write_open_alert(path, time, bed="local"):
    """Write the history of a monitor that was stopped during a distress alert."""
    script = ScriptedBed(time - 100, name=bed)
    script.recorder.resume_record(Record("scripted", bed))
    script.feed_audio(SUSTAINED_SECONDS, **SAD).record_outputs(script.bed.save())
    _write_changes(path, script.recorder.drain_changes(), script.clock.take_snapshot())
    (alert,) = script.bed.alerts.open.values()
    return to_object(alert)
