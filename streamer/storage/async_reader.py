"""Runs queries on a bed's records off the event loop."""

from collections.abc import Callable

from streamer.executor import ThreadExecutor
from streamer.storage.changes import Record
from streamer.storage.reader import RecordReader, list_records
from streamer.storage.writer import Writer


class AsyncRecordReader:
    def __init__(self, get_record: Callable[[str], Record], writer: Writer) -> None:
        self._get_record, self._writer = get_record, writer
        self._executor = ThreadExecutor("queries")

    async def read[T](self, bed: str, view: Callable[[RecordReader], T]) -> T:
        """Collect the in-memory state on the event loop, then call `view` on another thread."""
        record, database = self._get_record(bed), self._writer.store.database
        unwritten = self._writer.get_unwritten_alerts(record)
        return await self._executor(lambda: view(RecordReader(database, record, unwritten)))

    async def read_with_ended[T](self, bed: str, view: Callable[[list[RecordReader]], T]) -> T:
        """Pass `view` the ended records that were not erased, and then the current one.

        The records of removed beds are read with the oldest open record, and so once per monitor.
        """
        database, erasing_beds = self._writer.store.database, self._writer.get_erasing_beds()

        def read_records(current: RecordReader) -> T:
            stored = list_records(database)
            open_beds = [item.record.bed for item in stored if item.is_open] or [bed]
            ended = [
                RecordReader(database, record)
                for record, _, is_open in stored
                if not is_open
                and record.bed not in erasing_beds
                and bed == (record.bed if record.bed in (bed, *open_beds) else open_beds[0])
            ]
            return view([*ended, current])

        return await self.read(bed, read_records)
