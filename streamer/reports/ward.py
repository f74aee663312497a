"""Combines the beds' summaries, or their exports, into one for the ward."""

import io
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from streamer.protocol.catalogue import ENGLISH, format_entry
from streamer.reports import pages
from streamer.reports.document import Document, HistoryUnavailable
from streamer.reports.handover import UNKNOWN, Handover, create_handover, sort_worst_first
from streamer.reports.period import Period


@dataclass(frozen=True, kw_only=True)
class BedSummary:
    section: str  # HTML.
    episodes: int
    fault_seconds: float
    paused_seconds: float
    stopped_seconds: float
    handover: Handover | None = None  # Release 0.2 sends neither of these two.
    period_text: str = ""

    @classmethod
    def from_period(cls, period: Period) -> Self:
        handover = create_handover(period)
        times = {
            "start": period.format_time(period.start),
            "end": period.format_time(period.end, "whole"),
        }
        return cls(
            section=pages.render_section(period.bed, period, handover),
            episodes=period.episode_count,
            fault_seconds=period.totals["fault"],
            paused_seconds=period.totals["paused"],
            stopped_seconds=period.stopped_seconds,
            handover=handover,
            period_text=format_entry("report", "period", times, period.language),
        )


def merge_handovers(
    found: Mapping[str, Handover], missing: Mapping[str, str]
) -> dict[str, Handover]:
    """`missing` maps each bed without a handover to the sentence that explains why."""
    unknown = {bed: Handover(reason, UNKNOWN) for bed, reason in missing.items()}
    return sort_worst_first({**found, **unknown})


def render_ward_page(
    found: Mapping[str, BedSummary], missing: Mapping[str, str], language: str = ENGLISH
) -> str:
    """Each bed is one line, which expands to its summary."""
    handovers = {
        bed: summary.handover
        or Handover(
            format_entry("handover", "old_monitor", {"count": summary.episodes}, language), UNKNOWN
        )
        for bed, summary in found.items()
    }
    overview = pages.render_template(
        "ward.html",
        language,
        found=found,
        handovers=merge_handovers(handovers, missing),
        period_text=max((summary.period_text for summary in found.values()), default=""),
    )
    title = format_entry("report", "ward_summary", language=language)
    return pages.render_page(title, [overview], language)


class WardExport:
    """Concatenates the beds' exports. A CSV result has one header row."""

    def __init__(self) -> None:
        self._body = io.BytesIO()
        self._first_bed: str | None = None
        self._media_type, self._header = "", b""

    def append_export(self, bed: str, export: Document) -> None:
        is_csv = export.media_type.startswith("text/")
        header = export.body[: export.body.find(b"\n") + 1] if is_csv else b""
        if self._first_bed is None:
            self._first_bed, self._media_type, self._header = bed, export.media_type, header
            self._body.write(header)
        elif (export.media_type, header) != (self._media_type, self._header):
            raise HistoryUnavailable(
                f"Beds {self._first_bed!r} and {bed!r} export different columns. Update their"
                " monitors, or export JSON Lines."
            )
        self._body.write(memoryview(export.body)[len(header) :])

    def get_document(self) -> Document | None:
        """Return None if no export was appended."""
        if self._first_bed is None:
            return None
        return Document(self._media_type, self._body.getvalue())
