"""The report on a recording. A temporary database keeps its memory use constant."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager

from streamer.domain.clock import Clock
from streamer.domain.state import Output
from streamer.reports import pages
from streamer.reports.period import Period
from streamer.storage.database import Database
from streamer.storage.reader import RecordReader
from streamer.storage.recorder import Recorder
from streamer.storage.store import Store

_BATCH_SIZE = 1000


class RecordingReport:
    def __init__(self, bed: str, clock: Clock) -> None:
        self._clock, self._recorder, self._store = clock, Recorder(clock), Store(Database(""))
        self._record = self._recorder.get_record(bed)

    def record_outputs(self, outputs: Iterable[Output]) -> None:
        for output in outputs:
            self._recorder.record_item(output)
        self._recorder.emit_seconds()
        if len(self._recorder.changes) > _BATCH_SIZE:
            self._flush()

    def render_section(self, title: str, language: str) -> str:
        """Return the recording's HTML section."""
        with self.read_period(language) as period:
            return pages.render_section(title, period)

    @contextmanager
    def read_period(self, language: str) -> Iterator[Period]:
        """End the recording, and yield all of it. The database is deleted afterwards."""
        self._recorder.emit_seconds(finish=True)
        self._flush()
        with closing(self._store.database) as database:
            record = RecordReader(database, self._record)
            yield Period(record, 0, self._clock.now(), None, language)

    def _flush(self) -> None:
        self._store.write_changes(self._recorder.drain_changes(), self._clock.take_snapshot())
