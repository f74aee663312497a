"""The duty roster, and its effect on a real service and server."""

import asyncio
from datetime import datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamer.config.hours import is_within_hours, parse_hours
from streamer.config.settings import KINDS, load_settings, parse_contacts
from streamer.notifications.duty import CoverageGap, DutyRoster, create_override, select_covering
from tests.app.test_settings_controller import get_settings, send_request
from tests.support.notifications import (
    get_scream_command,
    make_alert,
    run_notifications,
    trigger_scream,
    wait_until_async,
)

HOUR = 3600
NOON = datetime(2027, 1, 12, 12).timestamp()
DAY, NIGHT = CONTACTS = parse_contacts(
    [
        dict(name="Day", url="a", hours="07:00-19:00"),
        dict(name="Night", url="b", hours=["20:00-07:00"], beds=["room 4"], kinds="distress"),
    ]
)
RANGES = st.lists(st.sampled_from(["07:00-19:00", "19:00-07:00", "22:00-24:00", "11:00-13:00"]))


def format_hours(start_hours, end_hours):
    times = (datetime.now() + timedelta(hours=hours) for hours in (start_hours, end_hours))
    return "-".join(f"{time:%H:%M}" for time in times)


def test_gaps_name_their_beds_kinds_and_hours():
    beds = {"Room 4": (), "Room 5": (), "Room 6": (), "Day room": parse_hours("", "9:00-17:00", 24)}
    assert DutyRoster(CONTACTS, {}).find_gaps(beds, NOON + 10 * HOUR) == [
        CoverageGap(("Room 4",), ("distress",), ("19:00-20:00",)),
        CoverageGap(("Room 4", "Day room"), ("technical",), ("19:00-07:00",)),
        CoverageGap(("Room 5", "Room 6"), KINDS, ("19:00-07:00",)),
    ]


@given(st.lists(RANGES, min_size=1, max_size=3), st.integers(0, 23), st.booleans())
def test_a_gap_is_shown_exactly_when_nobody_covers_the_bed(shifts, hour, on_duty):
    contacts = parse_contacts([dict(name=str(n), url="a", hours=h) for n, h in enumerate(shifts)])
    now = NOON + hour * HOUR
    roster = DutyRoster(contacts, {"0": create_override(contacts[0], on_duty, now)})
    texts = [text for gap in roster.find_gaps({"a": ()}, now) for text in gap.hours]
    for time in range(int(now) + 1800, int(now) + 24 * HOUR, HOUR):
        is_shown = bool(texts) and is_within_hours(parse_hours("", texts, 24), time)
        assert is_shown != bool(select_covering(roster.get_on_duty(time), "a", "distress"))


def test_an_override_ends_at_the_next_change_of_shift():
    overrides = {c.name: create_override(c, c is NIGHT, NOON) for c in CONTACTS}
    roster = DutyRoster(CONTACTS, overrides)
    assert roster.get_on_duty(NOON) == roster.get_on_duty(NOON + 10 * HOUR) == [NIGHT]
    assert roster.get_on_duty(NOON + 24 * HOUR) == [DAY]
    assert {roster.find_duty_change(contact, NOON) for contact in CONTACTS} == {NOON + 19 * HOUR}


def test_the_push_has_the_urgency_of_its_priority_and_a_promotion_is_sent_at_once(tmp_path, ntfy):
    async def run():
        contacts = parse_contacts([dict(name="Ann", url=ntfy.get_url("Ann"))])
        async with run_notifications(tmp_path, contacts=contacts) as harness:
            for count, priority in enumerate(("low", "medium", "high"), 1):
                harness.hub.publish([make_alert(cause="coughing", priority=priority)])
                await wait_until_async(lambda count=count: len(harness.deliveries) == count)

    asyncio.run(run())
    assert [item["priority"] for item in ntfy.get_actionable_messages("Ann")] == [3, 5, 5]


@pytest.mark.parametrize("is_at_station", [False, True])
def test_duty_decides_who_is_rung_and_outlasts_a_restart(
    serve, broker, talk_file, mock_server, is_at_station
):
    arguments = "--input", talk_file, "--sensitivity", "low"
    mqtt, options = ("--mqtt", broker.url), dict(program=get_scream_command())
    if is_at_station:
        serve(*arguments, *mqtt, "--bed", "Room 4", subdirectory="monitor", **options)

    def start_server():
        server = serve(*mqtt, command="station") if is_at_station else serve(*arguments, **options)
        (client := server.connect_client()).wait_for("estimate")
        return server, client

    def expect_reply(kind, name, **values):
        assert (reply := send_request(client, kind, name=name, values=values))["type"] == "reply", (
            reply
        )

    def get_rung_contacts():
        start, alert = len(client.messages), trigger_scream(client)
        client.wait_for("delivery", id=alert["id"])
        client.receive_for(1)
        messages = client.messages[start:]
        send_request(client, "acknowledge", bed="Room 4")
        return {item["contact"] for item in messages if item["type"] == "delivery"}

    server, client = start_server()
    if not is_at_station:
        assert send_request(client, "set_monitor", values={"bed": "Room 4"})["type"] == "reply"
    for name, hours in ("Day", (2, 4)), ("Night", (-1, 2)):
        expect_reply(
            "add_contact",
            name,
            url=f"json://{mock_server.host}/{name}",
            hours=[format_hours(*hours)],
        )
    assert get_rung_contacts() == {"Night"}
    expect_reply("set_duty", "Night", on_duty=False)
    assert get_settings(server)["coverage_gaps"][0]["beds"] == ["Room 4"]
    assert get_rung_contacts() == {"Day", "Night"}
    expect_reply("set_duty", "Day", on_duty=True)
    expect_reply("change_contact", "Day", beds=["Room 4", "Room 9"])
    assert (
        send_request(client, "change_contact", name="Day", values={"name": "Dia"})["type"]
        == "reply"
    )
    expect_reply("move_contact", "Night", index=0)
    server.kill()
    server, client = start_server()
    contacts = get_settings(server)["contacts"]
    assert [(c["name"], c["on_duty"], c["unknown_beds"]) for c in contacts] == [
        ("Night", False, []),
        ("Dia", True, ["Room 9"]),
    ]
    assert get_rung_contacts() == {"Dia"}
    client.send("test_alert")
    assert client.wait_for("route", route="contact")["contact"] == "Dia"
    for kind, values, reason in [
        ("change_contact", {"hours": ["7-19"]}, "22:00-06:30"),
        ("change_contact", {"kinds": ["all"]}, "distress, technical"),
        ("change_contact", {"name": "Night"}, "already"),
        ("change_contact", {"url": None}, "url"),
        ("move_contact", {"index": 2}, "from 0 to 1"),
        ("set_duty", {"on_duty": "yes"}, "true, false or null"),
    ]:
        assert reason in send_request(client, kind, name="Dia", values=values)["reason"]
    if not is_at_station:
        assert send_request(client, "set_monitor", values={"bed": "Room 1"})["type"] == "reply"
        assert load_settings(None, {}, server.directory).contacts[1].beds == ("Room 1", "Room 9")
