"""Decides at startup what happens to each bed that the previous process stored."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from streamer.audio.reasons import Reason
from streamer.audio.sources import NetworkSource, NoSource, Source, UpdateListener
from streamer.audio.stream import StreamSource
from streamer.domain.state import BedState
from streamer.storage.changes import Change, EndRecord, Record, RenameBed, create_record
from streamer.storage.restart import PreviousRun, SavedBed
from streamer.text import normalize_name

_REMOTE_KINDS = NetworkSource.kind, StreamSource.kind
_RETIRED_REASON = Reason("bed_retired", "This monitor no longer listens under this name.")


@dataclass
class RecoveryPlan:
    beds: list[tuple[SavedBed, Source]] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)

    def add_bed(self, name: str, source: Source) -> None:
        self.beds.append((SavedBed(create_record(name), BedState(bed=name)), source))

    def resume_bed(self, saved: SavedBed, name: str, source: Source) -> None:
        self.beds.append((_rename_bed(saved, name), source))
        if saved.record.bed != name:
            self.changes.append(RenameBed(Record(saved.record.key, name), saved.record.bed))


def plan_recovery(
    previous_run: PreviousRun,
    name: str,
    source: Source | None,
    streams: Mapping[str, Source],
    on_update: UpdateListener,
) -> RecoveryPlan:
    """`name` and `source` are those of the primary bed, whose record survives a change of name.

    If `source` is None, a bed that this machine used to capture is expected from a sender. So is
    a bed whose stream is no longer in `streams`, which has those of the settings by bed name.
    """
    plan = RecoveryPlan(changes=list(previous_run.endings))
    newest = {normalize_name(saved.record.bed): saved for saved in previous_run.beds}
    sources = {name: source, **streams} if source else streams
    local = [
        saved
        for saved_name, saved in newest.items()
        if _can_follow_rename(saved.state) and saved_name not in streams
    ]
    local.sort(key=lambda saved: saved.state.source != NoSource.kind)
    primary = newest.get(name) or (local[-1] if local else None)
    if source and primary is None:
        plan.add_bed(name, sources[name])
    for saved in previous_run.beds:
        normalized_name = normalize_name(saved.record.bed)
        is_newest = saved is newest[normalized_name]
        is_remote = saved.state.source in _REMOTE_KINDS
        had_input = saved.state.source != NoSource.kind
        if source and saved is primary:
            plan.resume_bed(saved, name, sources[name])
        elif is_newest and normalized_name in streams:
            plan.resume_bed(saved, normalized_name, streams[normalized_name])
        elif is_newest and (is_remote or (saved is primary and had_input)):
            plan.resume_bed(saved, normalized_name, NetworkSource(on_update))
        elif any(alert.is_waiting_distress for alert in saved.alerts):
            display_name = saved.record.bed if is_newest else f"{saved.record.bed} (earlier)"
            plan.beds.append((_rename_bed(saved, display_name), NoSource(_RETIRED_REASON)))
        else:
            plan.changes.append(EndRecord(saved.record, erase=False))
    for stream_name, stream in streams.items():
        if all(planned is not stream for _, planned in plan.beds):
            plan.add_bed(stream_name, stream)
    return plan


def _can_follow_rename(state: BedState) -> bool:
    """Whether `state` is the primary bed's, and no sender still uses its name."""
    if state.is_primary is None:
        return state.source not in _REMOTE_KINDS
    return state.is_primary and state.source != NetworkSource.kind


def _rename_bed(saved: SavedBed, name: str) -> SavedBed:
    alerts = tuple(replace(alert, bed=name) for alert in saved.alerts)
    return SavedBed(Record(saved.record.key, name), replace(saved.state, bed=name), alerts)
