"""Request budgets, quotas and repeats, against ntfy's default limits and Pushover's rules."""

import asyncio
import contextlib
import time
import urllib.error
import urllib.request
from dataclasses import replace

import pytest
from apprise.plugins.pushover import NotifyPushover

from streamer.config.settings import Contact
from tests.support.mock_services import PUSHOVER_TOKEN, PUSHOVER_USER
from tests.support.notifications import make_alert, run_notifications, wait_until_async
from tests.support.ntfy import NtfyServer, trigger_action


def create_ntfy_contacts(ntfy, names):
    return tuple(Contact(name=name, url=ntfy.get_url(name)) for name in names)


async def wait_for_deliveries(harness, count):
    await wait_until_async(lambda: len(harness.deliveries) >= count)


@pytest.fixture
def pushover_contacts(mock_server, monkeypatch):
    monkeypatch.setattr(NotifyPushover, "notify_url", f"{mock_server.url}/1/messages.json")
    url = f"pover://{PUSHOVER_USER}@{PUSHOVER_TOKEN}"
    return tuple(Contact(name=name, url=url) for name in "abc")


def test_four_contacts_and_three_unanswered_alerts_leave_room_for_a_new_one(tmp_path, ntfy):
    async def run():
        async with run_notifications(tmp_path, contacts=create_ntfy_contacts(ntfy, "abcd")) as h:
            h.hub.publish(make_alert(bed, bed=bed) for bed in "123")
            await wait_for_deliveries(h, 12)
            h.advance(60)  # The server's own bucket does not refill meanwhile.
            await wait_for_deliveries(h, 24)
            h.hub.publish([make_alert("new", bed="new")])
            await wait_for_deliveries(h, 28)
            assert all(delivery.ok for delivery in h.deliveries)

    asyncio.run(run())
    assert all(ntfy.get_actionable_messages(name, "Distress: new") for name in "abcd")
    assert ntfy.count_refusals() == 0


def test_a_server_that_another_client_has_exhausted_is_left_alone_and_the_backup_is_notified(
    tmp_path, ntfy, mock_server
):
    backup = Contact(name="Backup", url=f"json://{mock_server.host}", after_seconds=600)
    contacts = (backup, *create_ntfy_contacts(ntfy, "abcd"))

    async def run():
        async with run_notifications(tmp_path, contacts=contacts) as harness:
            with contextlib.suppress(urllib.error.HTTPError):
                while True:
                    urllib.request.urlopen(f"http://127.0.0.1:{ntfy.port}/other", b"x").close()
            harness.hub.publish(make_alert(bed, bed=bed) for bed in "123")
            await wait_until_async(lambda: len(mock_server.accepted) == 3)
            await asyncio.sleep(1)
            assert 1 < (refusal_count := ntfy.count_refusals()) <= 9
            await asyncio.sleep(2)
            assert ntfy.count_refusals() == refusal_count
            await wait_until_async(lambda: any(map(ntfy.get_actionable_messages, "abcd")))

    asyncio.run(run())


def test_each_repeat_has_a_new_id_and_follows_the_clearing_of_the_last(tmp_path, ntfy):
    async def run():
        async with run_notifications(tmp_path, contacts=create_ntfy_contacts(ntfy, "a")) as harness:
            harness.hub.publish([make_alert()])
            for count, seconds in enumerate((60, 120, 120), 1):
                await wait_for_deliveries(harness, count)
                harness.advance(seconds)
            await wait_for_deliveries(harness, 4)
            trigger_action(ntfy.get_actionable_messages("a")[0])
            await wait_until_async(lambda: "a has taken this alert." in ntfy.get_message_texts("a"))

    asyncio.run(run())
    events = [(event["event"], event["sequence_id"]) for event in ntfy.get_events("a")[:-1]]
    ids = dict.fromkeys(sequence_id for _, sequence_id in events)
    assert len(ids) == 4
    assert events == [(kind, item) for item in ids for kind in ("message", "message_clear")]


def test_answering_one_bed_does_not_stop_the_sound_of_another(tmp_path, ntfy):
    async def run():
        async with run_notifications(tmp_path, contacts=create_ntfy_contacts(ntfy, "a")) as harness:
            harness.hub.publish([first := make_alert("1", bed="1"), make_alert("2", bed="2")])
            await wait_for_deliveries(harness, 2)
            harness.hub.publish([replace(first, state="acknowledged", by="Zoë")])
            await wait_until_async(lambda: ntfy.get_message_texts("a")[2:])

    asyncio.run(run())
    first_push, _, withdrawal = ntfy.get_events("a")
    assert (withdrawal["sequence_id"], withdrawal["priority"]) == (first_push["sequence_id"], 2)


def test_the_end_of_a_daily_quota_is_kept_for_new_distress_and_raises_a_fault(tmp_path):
    ntfy = NtfyServer(tmp_path / "ntfy", "visitor-message-daily-limit: 21")

    async def run():
        async with run_notifications(tmp_path, contacts=create_ntfy_contacts(ntfy, "a")) as harness:
            harness.hub.publish([make_alert("old")])
            await wait_until_async(lambda: "daily quota" in (harness.hub.notice or ""))
            harness.advance(900)
            harness.hub.publish([make_alert("new")])
            await wait_for_deliveries(harness, 2)
            await asyncio.sleep(0.3)
            assert [(d.id, d.ok) for d in harness.deliveries] == [("old", True), ("new", True)]

    try:
        asyncio.run(run())
    finally:
        ntfy.stop()


def test_pushover_may_take_five_seconds_and_gets_two_connections(
    tmp_path, mock_server, pushover_contacts
):
    mock_server.may_respond.clear()

    async def run():
        async with run_notifications(tmp_path, contacts=pushover_contacts) as harness:
            harness.hub.publish([make_alert()])
            await wait_until_async(lambda: mock_server.received)
            await asyncio.sleep(5)
            assert len(mock_server.received) == 2
            mock_server.may_respond.set()
            await wait_for_deliveries(harness, 3)
            assert [delivery.ok for delivery in harness.deliveries] == [True] * 3

    asyncio.run(run())
    assert len(mock_server.received) == 3


def test_pushover_is_retried_after_five_seconds_but_not_after_a_4xx(
    tmp_path, mock_server, pushover_contacts, caplog
):
    mock_server.status = 500

    async def run():
        async with run_notifications(tmp_path, contacts=pushover_contacts[:1]) as harness:
            harness.hub.publish([make_alert()])
            await wait_for_deliveries(harness, 1)
            failed_at = time.monotonic()
            mock_server.status = 400
            mock_server.error_body = f'{{"errors":["user {PUSHOVER_USER} is invalid"],"status":0}}'
            harness.advance(4)
            await wait_until_async(lambda: "HTTP 400 (user … is invalid)" in harness.hub.notice)
            assert mock_server.received[1].time - failed_at > 0.8
            harness.advance(3600)
            await asyncio.sleep(0.5)

    asyncio.run(run())
    assert len(mock_server.received) == 2
    assert "a cannot be notified: it answered with an error, HTTP 400 (user … is" in caplog.text
