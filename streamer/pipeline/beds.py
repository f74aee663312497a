"""Owns the local beds, and stores and publishes their outputs. Event loop only; it never blocks."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from streamer.analysis import Model
from streamer.audio.sources import NetworkSource, NoSource, Source
from streamer.audio.stream import StreamSource
from streamer.audio.stream_reasons import REMOVED
from streamer.config.settings import BedSettings, check_bed_name
from streamer.config.stream_urls import redact_url
from streamer.domain.bed import Bed
from streamer.domain.clock import Clock
from streamer.domain.state import BedState, Output
from streamer.pipeline.faults import ActiveFaults
from streamer.pipeline.feed import Feed, FeedResult
from streamer.pipeline.hub import Hub
from streamer.pipeline.outbox import CallLater, Outbox
from streamer.pipeline.recovery import plan_recovery
from streamer.pipeline.streams import resolve_stream_urls
from streamer.protocol.messages import (
    NO_VALUES,
    RENAMED_TO,
    Alert,
    Delivery,
    EstimateMessage,
    Event,
    Message,
    Problem,
    Status,
    Values,
)
from streamer.protocol.refusals import Refusal
from streamer.protocol.requests import EraseEarlierRecords, Request
from streamer.storage.changes import (
    MACHINE_RECORD,
    Action,
    Entry,
    EraseEarlier,
    Record,
    create_record,
)
from streamer.storage.recorder import Recorder
from streamer.storage.restart import PreviousRun, SavedBed
from streamer.storage.writer import Writer

MAX_BEDS = 1024
BEDS_PER_TICK = 260  # More beds take turns, so that one tick does not delay the estimates.


@dataclass(frozen=True)
class BedContext:
    """What the handler of a bed command acts on."""

    manager: BedManager
    bed: Bed
    feed: Feed
    stored_alert: Alert | None  # The alert that the request names, if only the history has it.


# Returns the bed's outputs, or raises TonewatchError before it changes anything.
type BedHandler[R] = Callable[[BedContext, R], list[Output]]


class BedManager:
    def __init__(
        self,
        *,
        model: Model,
        settings: BedSettings,
        clock: Clock,
        writer: Writer,
        hub: Hub,
        faults: ActiveFaults,
        call_later: CallLater,
        on_source_event: Callable[[Feed], None],
    ) -> None:
        self._model, self._settings, self._clock, self._writer = model, settings, clock, writer
        self._hub, self._faults, self._on_source_event = hub, faults, on_source_event
        self._recorder, self._outbox = Recorder(clock), Outbox(hub.publish, call_later)
        self.beds: dict[str, Bed] = {}
        self.feeds: dict[str, Feed] = {}
        self._feeds_by_source: dict[Source, Feed] = {}
        self.primary_name = ""
        self.primary_source: Source | None = None
        self.retired_names: set[str] = set()  # Names that only the previous process used.
        self._pending_incidents: list[Problem] = []  # Kept until a bed exists to show them.
        self._tick_count = 0
        faults.subscribe(self._on_server_fault)

    def open(self, name: str, source: Source | None, previous_run: PreviousRun) -> None:
        """Create the primary bed from `name` and `source`, and restore the stored beds."""
        self.primary_name, self.primary_source = name, source
        if source:
            self._hub.expect_bed(name)
        urls = self._get_stream_urls(saved.record.bed for saved in previous_run.beds)
        streams = {bed: self._start_stream(bed, url) for bed, url in urls.items()}
        plan = plan_recovery(previous_run, name, source, streams, self.handle_source_update)
        self._recorder.changes += plan.changes
        for saved, bed_source in plan.beds:
            self._add_bed(saved, bed_source)
        self.retired_names = {saved.record.bed for saved in previous_run.beds} - self.beds.keys()
        self._submit(urgent=True)  # Even without beds, so that corruption is detected at once.
        self.sync_with_writer()

    def close(self) -> None:
        for bed in self.beds.values():
            self._record(bed.flush() + bed.save())
        self._recorder.emit_seconds(finish=True)
        self._submit()

    def configure(self, settings: BedSettings) -> None:
        self._settings = settings
        for bed in self.beds.values():
            self._commit(bed, bed.configure(settings.get_bed_settings(bed.name)))
        self._sync_streams()

    def rename_primary_bed(self, name: str, settings: BedSettings | None = None) -> None:
        """Publish `removed` under the old name, then the bed's state under `name`.

        `settings` have the bed's table under `name`, and apply from then on.
        """
        old_name, name = self.primary_name, check_bed_name(name)
        if name == old_name:
            return
        if name in self.beds:
            raise Refusal("bed_exists", f"there is already a bed named {name!r}", name=name)
        self.primary_name, self._settings = name, settings or self._settings
        if not (bed := self.beds.pop(old_name, None)):
            return
        self.beds[name], self.feeds[name] = bed, self.feeds.pop(old_name)
        self.feeds[name].bed = name
        bed.rename(name)
        self._recorder.rename_bed(old_name, name)
        self._record(bed.save())
        ticket = self._submit(urgent=True)
        removed = Event(bed=old_name, event="removed", time=self._clock.now())
        self._outbox.post(old_name, [replace(removed, values={RENAMED_TO: name})], ticket)
        self._outbox.post(name, list(bed.alerts.open.values()), ticket)
        rules = self._settings.get_bed_settings(name)
        self._commit(bed, bed.configure(rules) + bed.update_status())

    def open_network_source(self, name: str) -> NetworkSource:
        """Return a sender's source, adding its bed if needed. It may replace a dead microphone."""
        feed = self.feeds.get(name)
        if feed and isinstance(feed.source, NetworkSource):
            return feed.source
        if feed and feed.source.kind == "microphone" and self.beds[name].health.has_broken_input:
            feed.source.suspend()
        elif feed and not isinstance(feed.source, NoSource):
            raise Refusal("own_input", name=name)
        if not feed and len(self.feeds) >= MAX_BEDS:
            raise Refusal("too_many_beds", most=str(MAX_BEDS))
        source = NetworkSource(self.handle_source_update, is_connecting=True)
        if feed:
            self._attach_source(self.beds[name], source)
        else:
            self._add_bed(SavedBed(create_record(name), BedState(bed=name)), source)
        return source

    def set_sender(self, name: str, kind: str | None) -> None:
        self._commit(self.beds[name], self.beds[name].set_sender(kind))

    def handle_source_update(self, source: Source) -> None:
        """The listener of every source, and so the one method that other threads call."""
        if feed := self._feeds_by_source.get(source):
            self._on_source_event(feed)

    def remove_bed(self, name: str, erase: bool) -> list[Output]:
        (source := self.feeds.pop(name).source).stop()
        del self._feeds_by_source[source]
        return self.beds.pop(name).remove(erase)

    def check_removable(self, name: str) -> None:
        source = self.feeds[name].source
        is_disconnected = isinstance(source, NetworkSource) and source.get_stream_seconds() is None
        if self._get_suspended_source(name):
            raise Refusal("own_bed")
        if isinstance(source, StreamSource):
            raise Refusal("has_stream")
        if not (is_disconnected or isinstance(source, NoSource)):
            message = "only a bed whose sender has disconnected or stalled can be removed"
            raise Refusal("still_heard", message)

    def erase_earlier(self, name: str) -> list[Output]:
        self._recorder.changes.append(EraseEarlier(self.get_record(name)))
        return self.beds[name].set_fault("erasing", NO_VALUES)

    def get_record(self, name: str) -> Record:
        return self._recorder.get_record(name)

    def get_record_key(self, name: str) -> str | None:
        return self.get_record(name).key if name in self.beds else None

    def process_result(self, result: FeedResult) -> None:
        feed = result.feed
        if self.feeds.get(feed.bed) is not feed:  # It was removed while it was being analysed.
            return
        bed = self.beds[feed.bed]
        outputs = bed.report_audio_received() if result.has_audio else []
        if result.skipped_seconds:
            outputs += bed.report_gap(result.skipped_seconds)
        self._save_noise_gate(bed, feed.source)
        is_current = not result.is_paused and result.patient_index == feed.patient_index
        for estimate in result.estimates:
            outputs += bed.process_estimate(estimate) if is_current else bed.check_signal(estimate)
        if (
            result.fault
            and feed.source.error
            and isinstance(feed.source, NetworkSource)
            and (microphone := self._get_suspended_source(bed.name))
        ):
            microphone.is_suspended = False  # The substitute sender has left.
            self._attach_source(bed, microphone, outputs)
            return
        if result.fault:
            code = "microphone_changed" if feed.source.is_rerouted else "source"
            outputs += bed.report_input_failure(code, result.fault.text, result.fault.code)
        elif result.ended:
            outputs += bed.report_input_end(result.ended.text, result.ended.code)
        self._commit(bed, outputs)

    def execute[R: Request](
        self,
        name: str,
        request: R,
        handler: BedHandler[R],
        on_published: Callable[[], None],
        stored_alert: Alert | None = None,
    ) -> None:
        """Run `handler` on bed `name`, and log `request` in the bed's record."""
        if not (bed := self.beds.get(name)):
            raise Refusal("no_bed", name=name)
        if request.record not in (None, self.get_record_key(name)):
            raise Refusal("record_ended")
        details = {k: v for k, v in vars(request).items() if k in ("by", "id", "seconds", "erase")}
        action = Action(bed=name, time=self._clock.now(), action=request.type, **details)
        outputs = handler(BedContext(self, bed, self.feeds[name], stored_alert), request)
        if action.erase or isinstance(request, EraseEarlierRecords):
            self.record_server_action(action)  # Who erased a record must outlast it.
        if name in self.beds:
            self._commit(bed, [*outputs, *bed.update_status(), action], on_published)
        else:  # The `removed` event ends the record, so the action must precede it.
            self._commit(bed, [action, *outputs], on_published)

    def record_delivery(self, delivery: Delivery) -> None:
        if bed := self.beds.get(delivery.bed):
            self._commit(bed, [delivery])

    def record_server_action(self, action: Action) -> None:
        self._recorder.changes.append(Entry(MACHINE_RECORD, action))

    def record_silently(self, row: Alert | Delivery) -> None:
        """Add `row` to its bed's record without publishing it."""
        self._record([row])

    def report_incident(self, name: str, problem: Problem) -> None:
        """Raise an alert that lasts until it is acknowledged, unless the same one is open."""
        alerts = self.beds[name].alerts
        if not any(Problem(a.cause or "", a.values) == problem for a in alerts.open.values()):
            self._commit(self.beds[name], alerts.report_incident(problem))

    def set_bed_fault(self, name: str, code: str, values: Values | None) -> None:
        if bed := self.beds.get(name):
            self._commit(bed, bed.set_fault(code, values))

    def tick(self) -> None:
        """Run the beds' timers, and submit the completed seconds to the writer."""
        stride = len(self.beds) // BEDS_PER_TICK + 1
        self._tick_count += 1
        for bed in list(self.beds.values())[self._tick_count % stride :: stride]:
            outputs = bed.tick(self.feeds[bed.name].source.get_stream_seconds())
            self._commit(bed, outputs + bed.save() if bed.alerts.dirty_ids else outputs)
        self._recorder.emit_seconds()
        self._submit()
        self._report_pending_incidents()
        undisplayed_faults = () if self.beds else self._faults.problems
        self._hub.set_problems([*undisplayed_faults, *self._pending_incidents])

    def sync_with_writer(self) -> None:
        """Publish the messages that the writer has flushed, and display its state."""
        self._outbox.release(self._writer.flushed_ticket)
        self._faults.set_fault("storage", self._writer.fault_values)
        while self._writer.repair_reports:
            values = self._writer.repair_reports.popleft()
            self._pending_incidents.append(Problem("history_damaged", values))
            for bed in self.beds.values():  # The rows of open alerts may have been lost.
                bed.alerts.dirty_ids.update(bed.alerts.open)
                self._record(bed.save())
        self._report_pending_incidents()
        erasing, unsaved = self._writer.get_erasing_beds(), self._writer.unsaved_pauses
        for code, names in ("erasing", erasing), ("pause_unsaved", unsaved):
            for name, bed in self.beds.items():
                if (name in names) != (code in bed.health.active):
                    self.set_bed_fault(name, code, NO_VALUES if name in names else None)

    def _on_server_fault(self, code: str, values: Values | None) -> None:
        for name in self.beds:
            self.set_bed_fault(name, code, values)

    def _report_pending_incidents(self) -> None:
        """A server-wide incident gets one alert, on the first bed."""
        while self.beds and self._pending_incidents:
            self.report_incident(next(iter(self.beds)), self._pending_incidents.pop(0))

    def _get_suspended_source(self, name: str) -> Source | None:
        """Return the microphone of bed `name`, if a sender or a stream substitutes for it."""
        source = self.primary_source
        return source if source and source.is_suspended and name == self.primary_name else None

    def _get_stream_urls(self, bed_names: Iterable[str]) -> dict[str, str]:
        primary = self.primary_source
        names = [self.primary_name, *bed_names] if primary else list(bed_names)
        urls = resolve_stream_urls(self._settings, names)
        if primary and primary.kind != "microphone":  # `--input` overrides the settings.
            urls.pop(self.primary_name, None)
        return urls

    def _start_stream(self, name: str, url: str) -> StreamSource:
        if name == self.primary_name and self.primary_source:
            self.primary_source.suspend()
        (stream := StreamSource(url, self.handle_source_update)).start()
        return stream

    def _sync_streams(self) -> None:
        """Start, replace and stop streams as the settings say."""
        urls = self._get_stream_urls(self.beds)
        for name, feed in list(self.feeds.items()):
            source, url = feed.source, urls.pop(name, None)
            is_own = source is self.primary_source
            if url == (source.url if isinstance(source, StreamSource) and not is_own else None):
                continue
            if not is_own:
                source.stop()
            if url:
                source = self._start_stream(name, url)
            elif microphone := self._get_suspended_source(name):
                source, microphone.is_suspended = microphone, False
            else:
                source = NoSource(REMOVED)
            self._attach_source(self.beds[name], source)
        for name, url in urls.items():
            saved = SavedBed(create_record(name), BedState(bed=name))
            self._add_bed(saved, self._start_stream(name, url))

    def _add_bed(self, saved: SavedBed, source: Source) -> None:
        name = saved.record.bed
        self._recorder.resume_record(saved.record)
        self._outbox.post(name, saved.alerts)
        is_primary = self.primary_source is not None and name == self.primary_name
        state = replace(saved.state, source=source.kind, is_primary=is_primary)
        settings = self._settings.get_bed_settings(name)
        bed = self.beds[name] = Bed(state, settings, self._model, self._clock)
        self._attach_source(bed, source, bed.restore(state, saved.alerts, self._faults.problems))

    def _attach_source(self, bed: Bed, source: Source, earlier: Sequence[Output] = ()) -> None:
        """Replace the bed's feed. `earlier` are outputs of the bed that are not yet committed."""
        previous, outputs = self.feeds.get(bed.name), list(earlier)
        feed = Feed(bed.name, source, self._model, previous.offset if previous else 0.0)
        self.feeds[bed.name], bed.has_new_input = feed, previous is not None
        if previous:
            del self._feeds_by_source[previous.source]
        self._feeds_by_source[source] = feed
        bed.source = source.kind
        if not previous and isinstance(source, StreamSource):
            source.comfort_noise.has_gate = bed.gated_camera == redact_url(source.url)
        else:
            bed.gated_camera = None
        if source.end_reason:
            outputs += bed.report_input_end(source.end_reason.text, source.end_reason.code)
        elif source.error and (previous or "source" not in bed.health):
            outputs += bed.report_input_failure("source", source.error.text, source.error.code)
        self._commit(bed, outputs + bed.update_status() + bed.save())
        self._submit(urgent=True)  # From now on, a restart expects this bed.

    def _save_noise_gate(self, bed: Bed, source: Source) -> None:
        """Store a change of the detected gate, so that a restart in a quiet room is no fault."""
        if not isinstance(source, StreamSource):
            return
        if (has_gate := source.comfort_noise.has_gate) != bool(bed.gated_camera):
            bed.gated_camera = redact_url(source.url) if has_gate else None
            self._record(bed.save())
            self._submit(urgent=True)

    def _commit(
        self,
        bed: Bed,
        outputs: Sequence[Output | Action],
        on_published: Callable[[], None] | None = None,
    ) -> None:
        """Store `outputs`, then publish the messages among them."""
        if not outputs:
            return
        self._record(outputs)
        if len(outputs) == 1 and isinstance(outputs[0], EstimateMessage):  # Nearly every hop.
            self._outbox.post(bed.name, [outputs[0]], 0, on_published)
            return
        if feed := self.feeds.get(bed.name):
            feed.is_paused = bed.is_paused
        messages: list[Message] = [output for output in outputs if isinstance(output, Message)]
        ticket = 0
        if on_published or not all(isinstance(message, EstimateMessage) for message in messages):
            if feed:
                self._record(bed.save())
            if on_published or any(map(_requires_durability, messages)):
                ticket = self._submit(urgent=True)
        messages = [self._add_record_key(message) for message in messages]
        self._outbox.post(bed.name, messages, ticket, on_published)

    def _add_record_key(self, message: Message) -> Message:
        if isinstance(message, Status):
            return replace(message, record=self.get_record_key(message.bed))
        return message

    def _record(self, outputs: Sequence[Output | Action]) -> None:
        for output in outputs:
            self._recorder.record_item(output)

    def _submit(self, urgent: bool = False) -> int:
        changes = self._recorder.drain_changes()
        return self._writer.submit_changes(changes, self._clock.take_snapshot(), urgent)


def _requires_durability(message: Message) -> bool:
    is_durable_event = isinstance(message, Event) and message.event not in ("gap", "episode_grew")
    return is_durable_event or isinstance(message, Alert | Delivery)
