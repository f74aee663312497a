"""The ward's routes, on beds whose documents the test supplies."""

import asyncio
import tracemalloc

import pytest

from streamer.pipeline.hub import Hub
from streamer.protocol.messages import Status
from streamer.protocol.refusals import Refusal
from streamer.reports.document import Document
from streamer.server import history_routes
from streamer.server.history_routes import HistoryRoutes

BEDS = [f"Room {number}" for number in range(1, 13)]
HEADER, ROW_COUNT = b"bed\r\n", 100_000


def create_rows(bed):
    return f"{bed}\r\n".encode() * ROW_COUNT


def export_ward():
    async def read_document(bed, path, query):
        async with database_lock:
            await asyncio.sleep(0.02)
            return Document("text/csv", HEADER + create_rows(bed))

    hub, database_lock = Hub(), asyncio.Lock()
    hub.publish([Status(bed=bed, time=0, state="listening") for bed in reversed(BEDS)])
    return asyncio.run(HistoryRoutes(hub, read_document).get_ward_export({})).body


def test_a_ward_export_is_in_bed_order_and_is_not_held_twice():
    tracemalloc.start()
    try:
        body = export_ward()
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert body == HEADER + b"".join(map(create_rows, BEDS))
    assert peak_bytes < 1.6 * len(body)


def test_a_ward_export_over_the_size_limit_is_refused(monkeypatch):
    monkeypatch.setattr(history_routes, "MAX_WARD_MB", 2)
    with pytest.raises(Refusal) as refusal:
        export_ward()
    assert refusal.value.code == "too_much"
