"""A station's history: fetched from each monitor, with an in-memory cache as the fallback."""

import asyncio

from streamer.domain.clock import Clock
from streamer.errors import TonewatchError
from streamer.executor import ThreadExecutor
from streamer.mqtt.about import ABOUT_PATH, About
from streamer.protocol.catalogue import ENGLISH
from streamer.protocol.codec import DecodeError, from_object, parse_object, to_json, to_object
from streamer.reports.document import JSON, Document, DocumentReader, HistoryUnavailable, Query
from streamer.station.history_client import FetchError, HistoryRpcClient
from streamer.station.monitors import MonitorRegistry
from streamer.station.sanitize import sanitize_document

CACHE_SECONDS = 3600  # The cache is never on disk: a patient's record stays on the monitor.


class RemoteHistory:
    def __init__(
        self,
        monitors: MonitorRegistry,
        client: HistoryRpcClient,
        read_cache: DocumentReader,
        clock: Clock,
    ) -> None:
        self._monitors, self._client, self._read_cache = monitors, client, read_cache
        self._clock = clock
        self._started_at = clock.elapsed()
        self._executor = ThreadExecutor("sanitizer")

    async def read(self, bed: str, path: str, query: Query) -> Document:
        """Only /timeline falls back to the cache, and it then has the field `unavailable`."""
        try:
            return await self._fetch_document(bed, path, query)
        except HistoryUnavailable as error:
            reason = str(error)
            if isinstance(error, FetchError):
                reason = error.translate(query.get("language", ENGLISH))
            if path != "/timeline" or bed not in self._monitors.by_name:
                raise HistoryUnavailable(reason) from error
        seconds = round(min(max(self._clock.elapsed() - self._started_at, 60), CACHE_SECONDS))
        cache_query = {key: query[key] for key in query.keys() - {"from", "to"}}
        cached = await self._read_cache(bed, path, cache_query | {"seconds": str(seconds)})
        fields = {**parse_object(cached.body), "unavailable": reason, "seconds": seconds}
        return Document(JSON, to_json(fields).encode())

    async def describe_monitors(self) -> list[dict[str, object]]:
        return await asyncio.gather(*map(self._describe_monitor, self._monitors.by_name))

    async def _describe_monitor(self, bed: str) -> dict[str, object]:
        request_time = self._clock.now()
        try:
            document = await self._fetch_document(bed, ABOUT_PATH, {})
            about = from_object(About, parse_object(document.body))
        except FetchError as error:
            return {"bed": bed, "unavailable": error.translate(ENGLISH), "code": error.code}
        except TonewatchError as error:
            return {"bed": bed, "unavailable": str(error)}
        # The monitor read its clock during the round trip, so only time outside that is an error.
        error_seconds = about.time - min(max(about.time, request_time), self._clock.now())
        return {"bed": bed, **to_object(about), "clock_error_seconds": round(error_seconds, 1)}

    async def _fetch_document(self, bed: str, path: str, query: Query) -> Document:
        monitor = self._monitors.by_name.get(bed)
        if not monitor or monitor.is_lost:
            raise FetchError("monitor_lost", name=bed)
        instance_id = self._monitors.get_target_id(monitor)
        document = await self._client.fetch(monitor.bed, instance_id, path, query)
        try:
            return await self._executor(sanitize_document, path, document)
        except DecodeError as error:
            raise FetchError("monitor_garbled", name=bed) from error
