"""`NotificationService` in one process, against a real ntfy server and mock services."""

import asyncio
import json
import subprocess
import sys
import time
from dataclasses import replace
from email import message_from_bytes, policy

import pytest
from aiosmtpd.controller import Controller
from apprise.plugins.pushover import NotifyPushover
from apprise.plugins.slack import NotifySlack
from apprise.plugins.telegram import NotifyTelegram

from streamer.config.settings import Contact
from streamer.domain.clock import RecordingClock
from streamer.notifications import channel, endpoints, transports
from streamer.notifications.budget import RequestBudget, ServerLimits
from streamer.notifications.contact_client import ContactClient
from streamer.notifications.transports.base import Notification
from streamer.protocol import catalogue
from streamer.protocol.messages import Event
from tests.support import mock_services
from tests.support.notifications import make_alert, run_notifications, wait_until_async
from tests.support.ntfy import trigger_action
from tests.support.servers import get_free_port

BED = "<!channel> Sala & <4>"


@pytest.fixture
def mailbox():
    class Handler(list):
        async def handle_DATA(self, server, session, envelope):
            self.append(message_from_bytes(envelope.content, policy=policy.default))
            return "250 OK"

    server = Controller(Handler(), hostname="127.0.0.1", port=get_free_port())
    server.start()
    yield server
    server.stop()


def test_pushover_telegram_slack_and_mail_each_accept_an_alert_and_its_withdrawal(
    tmp_path, mock_server, mailbox, monkeypatch
):
    monkeypatch.setattr(NotifyPushover, "notify_url", f"{mock_server.url}/1/messages.json")
    monkeypatch.setattr(NotifyTelegram, "notify_url", f"{mock_server.url}/bot")
    monkeypatch.setattr(NotifySlack, "webhook_url", f"{mock_server.url}/services")
    urls = (
        f"pover://{mock_services.PUSHOVER_USER}@{mock_services.PUSHOVER_TOKEN}",
        f"tgram://{mock_services.TELEGRAM_TOKEN}/{mock_services.TELEGRAM_CHAT}",
        f"slack://{mock_services.SLACK_HOOK}",
        f"mailto://127.0.0.1:{mailbox.port}?from=pi@example.org&to=ann@example.org",
    )

    async def run():
        contacts = tuple(Contact(name=url[:5], url=url) for url in urls)
        async with run_notifications(tmp_path, contacts=contacts) as harness:
            harness.hub.publish([alert := make_alert(bed=BED)])
            await wait_until_async(lambda: len(harness.deliveries) == 4)
            assert [delivery.reason for delivery in harness.deliveries] == [None] * 4
            harness.hub.publish([replace(alert, state="acknowledged", by="Zoë")])
            await wait_until_async(
                lambda: len(mock_server.accepted) == 6 and len(mailbox.handler) == 2
            )

    asyncio.run(run())
    alert_push, withdrawal = mock_server.get_payloads("/1/")
    assert (alert_push["priority"], alert_push["title"]) == ("2", f"Distress: {BED}")
    assert (withdrawal["priority"], withdrawal["message"]) == ("-1", "Zoë has taken this alert.")
    assert "A scream was heard" in mock_server.get_payloads("/bot")[0]["text"]
    assert "<!channel>" not in json.dumps(mock_server.get_payloads("/services"))
    assert mailbox.handler[0]["Subject"] == f"Distress: {BED}"


def test_distress_fails_over_past_a_stalled_contact_and_fifty_faults(
    tmp_path, mock_server, ntfy, monkeypatch
):
    monkeypatch.setattr("streamer.notifications.policy.GRACE_SECONDS", 0)
    monkeypatch.setattr(channel, "SEND_TIMEOUT_SECONDS", 100)
    mock_server.is_stalling = True
    contacts = (
        Contact(name="Stalled", url=f"ntfy://{mock_server.host}/a"),
        Contact(name="Next", url=ntfy.get_url("next"), after_seconds=600),
    )

    async def run():
        async with run_notifications(tmp_path, contacts=contacts) as harness:
            harness.hub.publish(
                make_alert(f"f{n}", kind="technical", cause=f"c{n}") for n in range(50)
            )
            await wait_until_async(lambda: mock_server.received)
            harness.hub.publish([make_alert()])
            first, *_ = await wait_until_async(lambda: harness.deliveries)
            assert (first.id, first.contact, first.ok) == ("a", "Next", True)

    asyncio.run(run())


def test_contacts_can_be_replaced_during_an_alert_and_each_has_its_language(
    tmp_path, ntfy, monkeypatch
):
    (tmp_path / "en.json").write_text(json.dumps(catalogue.load_catalogue()))
    translations = {
        "reasons": {"scream": "Ouviu-se um grito."},
        "notifications": {"acknowledge": "Vou"},
    }
    (tmp_path / "xx.json").write_text(json.dumps(translations))
    monkeypatch.setattr(catalogue, "get_bundled_path", lambda name: tmp_path)
    ann = Contact(name="Ann", url=ntfy.get_url("ann"), language="en")

    async def run():
        async with run_notifications(tmp_path, contacts=(ann,)) as harness:
            harness.hub.publish([make_alert()])
            await wait_until_async(lambda: harness.deliveries)
            contacts = (ann, Contact(name="Rui", url=ntfy.get_url("rui")))
            harness.change_settings(contacts=contacts, language="xx-br")
            await wait_until_async(lambda: harness.deliveries[1:])
            assert [delivery.contact for delivery in harness.deliveries] == ["Ann", "Rui"]

    asyncio.run(run())
    ((english,), (translated,)) = (
        ntfy.get_actionable_messages("ann"),
        ntfy.get_actionable_messages("rui"),
    )
    assert english["message"].startswith("A scream")
    assert translated["message"].startswith("Ouviu-se um grito.")
    assert (translated["title"], translated["actions"][0]["label"]) == ("Distress: Room 4", "Vou")


def test_after_an_outage_the_webhook_gets_only_the_latest_state_of_an_alert(
    tmp_path, mock_server, monkeypatch
):
    monkeypatch.setattr(endpoints, "RETRY_SECONDS", 0.05)
    mock_server.status, mock_server.headers = 429, {"Retry-After": "1"}

    async def run():
        async with run_notifications(tmp_path, webhook_url=mock_server.url) as harness:
            harness.hub.publish([cleared_alert := make_alert("over", kind="technical")])
            await wait_until_async(lambda: "quota" in (harness.hub.notice or ""))
            harness.hub.publish([replace(cleared_alert, state="cleared"), make_alert()])
            mock_server.status = 200
            await wait_until_async(
                lambda: len(mock_server.accepted) == 2 and not harness.hub.notice
            )

    start_time = time.monotonic()
    asyncio.run(run())
    assert mock_server.accepted[0].time - start_time >= 1
    assert [(a["id"], a["state"]) for a in mock_server.get_payloads("/")] == [
        ("a", "raised"),
        ("over", "cleared"),
    ]


@pytest.mark.parametrize(
    ("contacts", "expected"),
    [("", []), ("Contact(name='a', url='ntfy://127.0.0.1/a')", ["httpcore2", "httpx2"])],
)
def test_a_library_is_imported_only_for_a_contact_that_needs_it(contacts, expected):
    code = (
        "import sys, streamer.cli.serve\n"
        "from streamer.config.settings import Contact, Settings\n"
        "from streamer.notifications.channel import create_channels\n"
        f"create_channels(Settings(data_dir=None, contacts=[{contacts}]))\n"
        "print(*sorted({'httpcore2', 'httpx2', 'apprise'} & sys.modules.keys()))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == expected


def test_an_unusable_delivery_log_file_blocks_neither_notification_nor_button(tmp_path, ntfy):
    (tmp_path / "deliveries.json").mkdir()

    async def run():
        contacts = (Contact(name="Ann", url=ntfy.get_url("ann")),)
        async with run_notifications(tmp_path, contacts=contacts) as harness:
            harness.hub.publish([make_alert()])
            await wait_until_async(lambda: harness.deliveries)
            trigger_action(ntfy.get_actionable_messages("ann")[0])
            await wait_until_async(lambda: harness.hub.get_open_alerts()[0].by == "Ann")

    asyncio.run(run())


def test_a_delayed_contact_with_a_padded_url_gets_the_latest_text(tmp_path, mock_server):
    contacts = (Contact(name="Ann", url=f" ntfy://{mock_server.host}/a ", after_seconds=0.2),)

    async def run():
        async with run_notifications(tmp_path, contacts=contacts) as harness:
            alert = make_alert(cause="newer", reason="Called out twice.")
            growth_event = Event(
                bed=alert.bed, event="episode_grew", time=0, id="a", reason="Nine times."
            )
            harness.hub.publish([alert, growth_event])
            await wait_until_async(lambda: harness.deliveries)

    asyncio.run(run())
    assert mock_server.get_payloads("/")[0]["message"].startswith("Nine times.")


def test_a_delivery_for_the_previous_patient_is_not_recorded_for_the_next(tmp_path, mock_server):
    mock_server.may_respond.clear()

    async def run():
        contacts = (Contact(name="Ann", url=f"json://{mock_server.host}"),)
        async with run_notifications(tmp_path, contacts=contacts) as harness:
            harness.hub.publish([old := make_alert("old")])
            await wait_until_async(lambda: mock_server.received)
            change = Event(bed=old.bed, event="new_patient", time=0, erase=True)
            harness.hub.publish([replace(old, state="cleared"), change, make_alert("new")])
            mock_server.may_respond.set()
            assert (await wait_until_async(lambda: harness.deliveries))[0].id == "new"

    asyncio.run(run())


def test_a_consistently_slow_contact_is_not_stalled(mock_server):
    ntfy_channel, clock = channel.Channel("ntfy", f"ntfy://{mock_server.host}/a"), RecordingClock()
    client = ContactClient(None, ntfy_channel, RequestBudget(ServerLimits()), clock)

    async def is_stalled_after(seconds):
        send_task = asyncio.create_task(client.send_notification(Notification("", "", "urgent")))
        await asyncio.sleep(0)
        clock.offset += seconds
        is_stalled = client.is_stalled
        assert await send_task is None
        return is_stalled

    results = [asyncio.run(is_stalled_after(seconds)) for seconds in (3, 3, 7, 0, 2)]
    assert results == [True, False, True, False, True]


def test_a_stalled_webhook_delays_neither_contact_nor_heartbeat(tmp_path, mock_server, ntfy):
    mock_server.is_stalling = True
    settings = dict(
        contacts=(Contact(name="Ann", url=ntfy.get_url("ann")),),
        webhook_url=mock_server.url,
        heartbeat_url=f"http://127.0.0.1:{ntfy.port}/v1/health",
    )

    async def run():
        async with run_notifications(tmp_path, **settings) as harness:
            harness.hub.listeners.append(lambda message, _: messages.append(message))
            harness.hub.publish([make_alert(test=True)])
            await wait_until_async(lambda: len(messages) == 3)
            assert len(mock_server.received) == 1

    messages = []
    asyncio.run(run())
    assert {(m.route, m.ok) for m in messages[1:]} == {("contact", True), ("heartbeat", True)}


def test_changing_a_url_cancels_the_pending_send_and_notifies_the_new_url(
    tmp_path, mock_server, ntfy
):
    mock_server.is_stalling = True
    contact = Contact(name="Ann", url=f"ntfy://{mock_server.host}/a")

    async def run():
        async with run_notifications(
            tmp_path, contacts=(contact,), webhook_url=mock_server.url
        ) as harness:
            harness.hub.publish([make_alert()])
            await wait_until_async(lambda: len(mock_server.received) == 2)
            moved = replace(contact, url=ntfy.get_url("ann"))
            harness.change_settings(contacts=(moved,), webhook_url=None)
            await wait_until_async(lambda: harness.deliveries)
            mock_server.is_stalling = False  # Fails any request that is still pending.
            await asyncio.sleep(0.5)
            assert [delivery.ok for delivery in harness.deliveries] == [True]
            assert harness.hub.notice is None

    asyncio.run(run())
    assert len(ntfy.get_actionable_messages("ann")) == 1


def test_a_crashing_planner_does_not_stop_the_webhook(tmp_path, mock_server, monkeypatch, caplog):
    monkeypatch.setattr("streamer.notifications.policy.get_due_steps", lambda *_: 1 / 0)

    async def run():
        async with run_notifications(tmp_path, webhook_url=mock_server.url) as harness:
            harness.hub.publish([make_alert()])
            await wait_until_async(lambda: mock_server.accepted)

    asyncio.run(run())
    assert "ZeroDivisionError" in caplog.text


def test_a_route_test_that_times_out_reports_the_last_error(tmp_path, mock_server, monkeypatch):
    monkeypatch.setattr("streamer.notifications.service.ROUTE_TEST_TIMEOUT_SECONDS", 0.2)
    mock_server.status, mock_server.headers = 429, {"Retry-After": "600"}
    contacts = (Contact(name="Ann", url=f"ntfy://{mock_server.host}/a"),)

    async def run():
        async with run_notifications(
            tmp_path, contacts=contacts, webhook_url=mock_server.url
        ) as harness:
            harness.hub.publish([make_alert()])
            await wait_until_async(lambda: len(harness.hub.problems) == 2)
            harness.hub.listeners.append(lambda message, _: messages.append(message))
            harness.hub.publish([make_alert("test", test=True)])
            await wait_until_async(lambda: len(messages) == 3)

    messages = []
    asyncio.run(run())
    assert [(m.route, "quota" in m.reason) for m in messages[1:]] == [
        ("contact", True),
        ("webhook", True),
    ]


def test_a_row_in_the_transport_table_serves_contacts_with_its_url_prefix(
    tmp_path, mock_server, monkeypatch
):
    spec = transports.TransportSpec("endpoints:WebhookTransport", (mock_server.url,))
    monkeypatch.setitem(transports.TRANSPORTS, "pager", spec)
    contacts = (Contact(name="Ann", url=f"{mock_server.url}/pager"),)

    async def run():
        async with run_notifications(tmp_path, contacts=contacts) as harness:
            harness.hub.publish([make_alert()])
            assert (await wait_until_async(lambda: harness.deliveries))[0].ok

    asyncio.run(run())
    assert [request.path for request in mock_server.accepted] == ["/pager"]
