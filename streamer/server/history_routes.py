"""The history routes, for one bed or for all. Queries are passed unchanged to each record."""

import asyncio
import re
from collections.abc import Awaitable, Callable

from websockets.http11 import Response

from streamer.executor import ThreadExecutor
from streamer.pipeline.history import WARD_EXPORT_PARAMETER, get_language, get_zone
from streamer.pipeline.hub import Hub
from streamer.protocol.catalogue import format_entry
from streamer.protocol.codec import from_object, parse_object, to_json, to_object
from streamer.protocol.refusals import Refusal
from streamer.reports import pages
from streamer.reports.document import JSON, Document, DocumentReader, HistoryUnavailable, Query
from streamer.reports.handover import Handover
from streamer.reports.responses import ResponseData, render_response_page
from streamer.reports.ward import BedSummary, WardExport, merge_handovers, render_ward_page
from streamer.server.responses import create_response
from streamer.text import escape_line

MAX_WARD_MB = 100
WARD_TIMEOUT_SECONDS = 25  # Below the 30 s timeout of an HTTP request.
MAX_CONCURRENT_READS = 16
OMITTED_BEDS_HEADER = "Tonewatch-Left-Out"


class HistoryRoutes:
    def __init__(self, hub: Hub, read: DocumentReader) -> None:
        self._hub, self._read = hub, read
        self._executor = ThreadExecutor("reports")
        self._read_semaphore = asyncio.Semaphore(MAX_CONCURRENT_READS)
        self._export_lock = asyncio.Lock()  # The ward's export is held in memory.

    async def get_timeline(self, query: Query) -> Response:
        return _to_response(await self._read_one_bed("/timeline", query))

    async def get_export(self, query: Query) -> Response:
        return _to_response(await self._read_one_bed("/export", query))

    async def get_report(self, query: Query) -> Response:
        section = _parse_document(BedSummary, await self._read_one_bed("/summary", query)).section
        language = get_language(query)
        title = format_entry("report", "shift_summary", language=language)
        return await self._render_page(lambda: pages.render_page(title, [section], language))

    async def get_ward_report(self, query: Query) -> Response:
        documents, errors = await self._read_all_beds("/summary", query)

        def render() -> str:
            summaries = {bed: _parse_document(BedSummary, d) for bed, d in documents.items()}
            return render_ward_page(summaries, errors, get_language(query))

        return await self._render_page(render)

    async def get_handover(self, query: Query) -> Response:
        documents, errors = await self._read_all_beds("/handover", query)
        found = {bed: _parse_document(Handover, document) for bed, document in documents.items()}
        lines = merge_handovers(found, errors).items()
        beds = [{"bed": bed, **to_object(handover)} for bed, handover in lines]
        return create_response(to_json({"beds": beds}), JSON)

    async def get_response_report(self, query: Query) -> Response:
        zone = get_zone(query)
        documents, errors = await self._read_all_beds("/responses", query)

        def render() -> str:
            found = {bed: _parse_document(ResponseData, d) for bed, d in documents.items()}
            return render_response_page(found, errors, zone, get_language(query))

        return await self._render_page(render)

    async def get_ward_export(self, query: Query) -> Response:
        """An export that omits a bed would look complete, so it requires `partial=true`."""
        export, bed_query = WardExport(), query | {WARD_EXPORT_PARAMETER: "true"}
        async with self._export_lock:
            errors = await self._read_each_bed("/export", bed_query, export.append_export)
        document = export.get_document()
        if document is None or (errors and query.get("partial") != "true"):
            raise HistoryUnavailable(" ".join(map(escape_line, errors.values())))
        response = _to_response(document)
        if errors:
            response.headers[OMITTED_BEDS_HEADER] = to_json(list(errors))
        return response

    async def _render_page(self, render: Callable[[], str]) -> Response:
        return await self._executor(
            lambda: create_response(render(), "text/html", inline_style=pages.load_stylesheet())
        )

    async def _read_one_bed(self, path: str, query: Query) -> Document:
        return await self._read(self._hub.resolve_bed(query.get("bed")), path, query)

    async def _read_all_beds(
        self, path: str, query: Query
    ) -> tuple[dict[str, Document], dict[str, str]]:
        """Return the documents, and the error message for each bed that has none."""
        documents: dict[str, Document] = {}
        return documents, await self._read_each_bed(path, query, documents.__setitem__)

    async def _read_each_bed(
        self, path: str, query: Query, consume: Callable[[str, Document], None]
    ) -> dict[str, str]:
        """Call `consume` on a thread in bed order, and return the errors by bed.

        Each document is released once it is consumed, so that an export is not held twice.
        """
        if not (beds := sorted(self._hub.statuses, key=_get_natural_sort_key)):
            raise Refusal("no_beds")
        deadline, total_bytes = asyncio.get_running_loop().time() + WARD_TIMEOUT_SECONDS, 0

        async def read_bed(bed: str) -> Document | str:
            nonlocal total_bytes
            try:
                async with asyncio.timeout_at(deadline), self._read_semaphore:
                    if bed not in self._hub.statuses:
                        return Refusal("no_bed", name=bed).translate(get_language(query))
                    document = await self._read(bed, path, query)
            except HistoryUnavailable as error:
                return str(error)
            except TimeoutError:
                return Refusal("monitor_slow", name=bed).translate(get_language(query))
            if (total_bytes := total_bytes + len(document.body)) > MAX_WARD_MB * 10**6:
                raise Refusal("too_much", most=str(MAX_WARD_MB))
            return document

        tasks = {bed: asyncio.create_task(read_bed(bed)) for bed in beds}
        errors = {}
        try:
            for bed in beds:
                if isinstance(result := await tasks.pop(bed), Document):
                    await self._executor(consume, bed, result)
                else:
                    errors[bed] = result
        finally:
            for task in tasks.values():
                task.cancel()
            await asyncio.gather(*tasks.values(), return_exceptions=True)
        return errors


def _get_natural_sort_key(bed: str) -> str:
    """Sort Room 2 before Room 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), bed.casefold())


def _to_response(document: Document) -> Response:
    return create_response(document.body, document.media_type)


def _parse_document[T](cls: type[T], document: Document) -> T:
    return from_object(cls, parse_object(document.body))


HISTORY_ROUTES: dict[str, Callable[[HistoryRoutes, Query], Awaitable[Response]]] = {
    "/timeline": HistoryRoutes.get_timeline,
    "/report": HistoryRoutes.get_report,
    "/export": HistoryRoutes.get_export,
    "/ward-report": HistoryRoutes.get_ward_report,
    "/handover": HistoryRoutes.get_handover,
    "/response-report": HistoryRoutes.get_response_report,
    "/ward-export": HistoryRoutes.get_ward_export,
}
