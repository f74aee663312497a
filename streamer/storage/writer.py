"""The history thread. It batches writes to reduce SD card wear, and never blocks its callers."""

import contextlib
import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence

from streamer.domain.clock import ClockSnapshot
from streamer.domain.modes import MODES, PAUSED
from streamer.domain.state import AlertRevision, BedState
from streamer.protocol.details import describe_error
from streamer.protocol.messages import Alert, Event, Status, Values
from streamer.storage.changes import Change, EndRecord, Entry, EraseEarlier, Item, Record, SecondRow
from streamer.storage.database import STORAGE_ERRORS, DatabaseDamaged
from streamer.storage.recovery_markers import Marker, UnstoredAlert
from streamer.storage.store import Store

BATCH_SECONDS = 3.0
FIRST_EXPIRY_SECONDS, EXPIRY_INTERVAL_SECONDS = 60.0, 600.0
MAX_ERASE_RETRY_SECONDS = REPAIR_RETRY_SECONDS = 30.0
MAX_PENDING = 20_000


class Writer:
    """Changes that cannot be written are kept and retried. `fault_values` has the error."""

    def __init__(
        self,
        store: Store,
        snapshot: ClockSnapshot,
        retention_seconds: float,
        on_flushed: Callable[[], object] = lambda: None,
    ) -> None:
        self.store, self._retention_seconds = store, retention_seconds
        self.on_flushed = on_flushed  # Called on the history thread.
        self.fault_values: Values | None = None
        self.unsaved_pauses: set[str] = set()  # The beds whose pause a restart would lose.
        self.repair_reports = deque(
            store.get_unreported_damage()
        )  # The caller raises an alert for each.
        self.flushed_ticket = 0  # The last ticket whose write has succeeded or failed.
        self._lock = threading.Condition()  # Guards the next six fields. Never held during I/O.
        self._submitted: list[Change] = []
        self._pending: list[Change] = []
        self._to_erase: list[Record] = []
        self._snapshot, self._ticket, self._is_stopping = snapshot, 0, False
        self._expired_at = self._repair_at = snapshot.elapsed
        self._expire_at = snapshot.elapsed + FIRST_EXPIRY_SECONDS
        self._erase_at = self._erase_retry_seconds = 0.0
        self._may_have_markers = True  # From the previous run.

    def submit_changes(
        self, changes: Sequence[Change], snapshot: ClockSnapshot, urgent: bool = False
    ) -> int:
        """Queue `changes` and return a ticket. If `urgent`, start a write with a new ticket."""
        with self._lock:
            self._submitted += changes
            self._snapshot = snapshot
            if urgent:
                self._ticket += 1
                self._lock.notify()
            return self._ticket

    def get_erasing_beds(self) -> set[str]:
        """Return the beds that have a record awaiting erasure."""
        with self._lock:
            queued = [c.record for c in (*self._pending, *self._submitted) if _is_erasure(c)]
            return {record.bed for record in (*queued, *self._to_erase)}

    def get_unwritten_alerts(self, record: Record) -> list[Alert]:
        with self._lock:
            changes = [*self._pending, *self._submitted]
        return [alert for owner, alert in _select_items(changes, Alert) if owner == record]

    def run(self) -> None:
        is_stopping = False
        while not is_stopping:
            with self._lock:
                self._lock.wait_for(
                    lambda: self._is_stopping or self._ticket > self.flushed_ticket, BATCH_SECONDS
                )
                is_stopping = self._is_stopping
            self.flush_changes()
        self.store.database.close()

    def stop(self) -> None:
        """Make `run` flush once more and return."""
        with self._lock:
            self._is_stopping = True
            self._lock.notify()

    def flush_changes(self) -> None:
        with self._lock:
            submitted, self._submitted = self._submitted, []
            self._pending += submitted
            ticket, snapshot = self._ticket, self._snapshot
        try:
            self._mark_endings(self._pending)
            for _, status in _select_items(submitted, Status):
                self.store.bed_log.write_status(status)
            self._write_pending(snapshot)
        except STORAGE_ERRORS as error:
            self._set_problem(error)
            self._mark_unstored()
            self._mark_unstored_pauses()
            self._erase_at = 0  # Retry erasure as soon as a write succeeds.
            if len(self._pending) > MAX_PENDING:
                self._set_pending(_compact_changes(self._pending))
        except Exception:
            self._write_individually(snapshot)
            raise
        finally:
            self.flushed_ticket = ticket
            self.on_flushed()
        if not self._pending and (self._to_erase or snapshot.elapsed >= self._expire_at):
            self._run_maintenance(snapshot)
            self.on_flushed()

    def _write_pending(self, snapshot: ClockSnapshot) -> None:
        self._repair_database(snapshot)
        self._expand_erase_earlier()
        endings = [change for change in self._pending if isinstance(change, EndRecord)]
        erased_keys = {ending.record.key for ending in endings if ending.erase}
        if not self._pending:
            return
        # `_pending` keeps the entries of erased records, because `_mark_unstored` needs them.
        changes = [
            c for c in self._pending if not (isinstance(c, Entry) and c.record.key in erased_keys)
        ]
        try:
            self.store.write_changes(changes, snapshot)
        except DatabaseDamaged:
            if not self._repair_database(snapshot):
                raise
            self.store.write_changes(changes, snapshot)
        markers, causes = self.store.markers, {a.cause for _, a in _select_items(changes, Alert)}
        if "history_damaged" in causes and not self.repair_reports:
            markers.remove_markers(Marker.UNREPORTED_DAMAGE)
        with self._lock:
            self._pending = []
            self._to_erase += [ending.record for ending in endings if ending.erase]
        if self._may_have_markers:
            markers.remove_markers(Marker.UNSTORED_EVENT)
            markers.set_unstored_alerts(())
            markers.set_unstored_pauses({})
            self.unsaved_pauses = set()
            self._may_have_markers = False
        if not self._erase_retry_seconds:
            self.fault_values = None
        for ending in endings:
            markers.remove_marker(Marker.ENDED, ending.record.key)

    def _repair_database(self, snapshot: ClockSnapshot) -> bool:
        """Replace a damaged file. An attempt reads the whole file, so attempts are rate-limited."""
        if not self.store.database.damage or snapshot.elapsed < self._repair_at:
            return False
        self._repair_at = snapshot.elapsed + REPAIR_RETRY_SECONDS
        self.repair_reports.append(self.store.repair_database())
        return True

    def _mark_endings(self, changes: Sequence[Change]) -> None:
        for ending in (change for change in changes if isinstance(change, EndRecord)):
            self.store.markers.add_marker(
                Marker.ERASE if ending.erase else Marker.ENDED, ending.record.key
            )

    def _mark_unstored(self) -> None:
        """A restart must not restore a removed bed or an ended mode, or lose a distress alert."""
        self._may_have_markers, markers = True, self.store.markers
        for record, event in _select_items(self._pending, Event):
            if event.event in MODES and not event.seconds:
                markers.add_marker(Marker.UNSTORED_EVENT, f"{record.key}-{event.event}")
            elif event.event == "snoozed" and not event.seconds:
                markers.add_marker(Marker.UNSTORED_EVENT, f"{record.key}-snoozed_{event.cause}")
            elif event.event == "removed":  # The database may have only an earlier record.
                for key in _get_ended_keys(self._pending, record.bed):
                    markers.add_marker(Marker.UNSTORED_EVENT, f"{key}-removed")
        latest = {(r.key, alert.id): alert for r, alert in _select_items(self._pending, Alert)}
        markers.set_unstored_alerts(
            UnstoredAlert(key, alert.id, alert.cause, int(alert.since))
            for (key, _), alert in latest.items()
            if alert.is_waiting_distress and alert.cause
        )

    def _mark_unstored_pauses(self) -> None:
        states = {state.bed: state for _, state in _select_items(self._pending, BedState)}
        ends_at = {
            bed: state.mode_ends_at[PAUSED]
            for bed, state in states.items()
            if PAUSED in state.mode_ends_at
        }
        self.store.markers.set_unstored_pauses(ends_at)
        paused_beds = {e.bed for _, e in _select_items(self._pending, Event) if e.event == PAUSED}
        self.unsaved_pauses = {
            bed for bed in paused_beds & ends_at.keys() if not self._can_restore_pause(bed)
        }

    def _can_restore_pause(self, bed: str) -> bool:
        """A restart resumes only the beds that the database has."""
        with contextlib.suppress(*STORAGE_ERRORS):
            rows = self.store.database.query("SELECT 1 FROM records WHERE bed = ? AND open", bed)
            return bool(rows) and self.store.markers.get_unstored_pause(bed) is not None
        return False

    def _expand_erase_earlier(self) -> None:
        """Replace each `EraseEarlier` with an `Ending` per earlier record, stored or pending."""
        changes: list[Change] = []
        for change in self._pending:
            if isinstance(change, EraseEarlier):
                bed = change.record.bed
                keys = _get_ended_keys(changes, bed) | self.store.get_other_keys(change.record)
                endings = [EndRecord(Record(key, bed), erase=True) for key in keys]
                self._mark_endings(endings)
                changes += endings
            else:
                changes.append(change)
        self._set_pending(changes)

    def _run_maintenance(self, snapshot: ClockSnapshot) -> None:
        """Erase and expire. These can take seconds, so they run after the ticket is released."""
        try:
            if self._to_erase and snapshot.elapsed >= self._erase_at:
                self._erase_records(snapshot)
            if snapshot.elapsed >= self._expire_at:
                elapsed, self._expired_at = snapshot.elapsed - self._expired_at, snapshot.elapsed
                self._expire_at = snapshot.elapsed + EXPIRY_INTERVAL_SECONDS
                self.store.expire_rows(snapshot.time, elapsed, self._retention_seconds)
        except STORAGE_ERRORS as error:
            self._set_problem(error)

    def _erase_records(self, snapshot: ClockSnapshot) -> None:
        # Back off: on a nearly full disk, each attempt may rewrite much of the file and then fail.
        self._erase_retry_seconds = min(2 * self._erase_retry_seconds + 1, MAX_ERASE_RETRY_SECONDS)
        self._erase_at = snapshot.elapsed + self._erase_retry_seconds
        self.store.erase_records(*self._to_erase)
        with self._lock:
            self._to_erase = []
        self._erase_at = self._erase_retry_seconds = 0
        self.fault_values = None

    def _write_individually(self, snapshot: ClockSnapshot) -> None:
        """Drop only the entries that raise, so that one invalid entry cannot block the queue."""
        for change in self._pending:
            if isinstance(change, Entry):
                with contextlib.suppress(Exception):
                    self.store.write_changes([change], snapshot)
        self._set_pending([change for change in self._pending if not isinstance(change, Entry)])

    def _set_problem(self, error: Exception) -> None:
        self.fault_values = {**describe_error(error), "path": str(self.store.database.path)}

    def _set_pending(self, changes: list[Change]) -> None:
        with self._lock:
            self._pending = changes


def _select_items[T: Item](changes: Iterable[Change], kind: type[T]) -> list[tuple[Record, T]]:
    """Return the entries whose item is a `kind`. An `AlertRevision` counts as its alert."""
    entries = (change for change in changes if isinstance(change, Entry))
    items = ((r, item.alert if isinstance(item, AlertRevision) else item) for r, item in entries)
    return [(record, item) for record, item in items if isinstance(item, kind)]


def _get_ended_keys(changes: Iterable[Change], bed: str) -> set[str]:
    return {c.record.key for c in changes if isinstance(c, EndRecord) and c.record.bed == bed}


def _is_erasure(change: Change) -> bool:
    return isinstance(change, EraseEarlier) or (isinstance(change, EndRecord) and change.erase)


def _compact_changes(changes: list[Change]) -> list[Change]:
    """Bound memory in a long outage. Drop seconds, then old messages; keep every alert's row."""
    latest: dict[object, Change] = {}
    for index, change in enumerate(changes):
        identity: object = index
        if isinstance(change, Entry):
            item, is_old = change.item, index < len(changes) - MAX_PENDING // 2
            if isinstance(item, BedState):
                identity = change.record
            elif isinstance(item, AlertRevision):
                identity = change.record, item.alert.id
            elif is_old and isinstance(item, Alert):
                identity = change.record, item.id
            elif is_old or isinstance(item, SecondRow):
                continue
        latest.pop(identity, None)
        latest[identity] = change
    return list(latest.values())
