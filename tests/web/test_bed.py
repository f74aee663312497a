"""The Now, History and Settings views of one bed."""

import re
import time
from datetime import UTC, datetime, timedelta
from functools import partial

from playwright.sync_api import expect

from streamer.analysis.labels import EMOTIONS
from tests.support.scripted import fill_history
from tests.support.servers import get_patched_command, run_tonewatch, wait_until
from tests.support.sounds import create_noise, synthesize_long_speech, to_pcm
from tests.web.pages import (
    EXPOSE_SOCKET_SCRIPT,
    PHONE,
    SPEECH_LABEL_PATTERN,
    click_button,
    get_axe_violations,
    has_horizontal_overflow,
    inject_message,
    open_view,
)


def test_microphone_speech_reaches_a_client_and_the_page(pulse, serve, open_page):
    pulse.start()
    pulse.play_noise()
    server = serve(env=pulse.env)
    page, client = open_page(server.url), server.connect_client()
    expect(page.locator("#emotion")).to_have_text("Quiet")
    expect(page.locator("#last-sound")).to_have_text("Nothing yet")
    player = pulse.play(synthesize_long_speech(20))
    assert set(client.wait_for("estimate", sound="speech")["probabilities"]) == set(EMOTIONS)
    expect(page.locator("#emotion")).to_have_text(SPEECH_LABEL_PATTERN)
    expect(page.locator("#probabilities span")).to_have_text([re.compile(r"\d+%")] * 8)
    page.wait_for_timeout(1000)
    player.kill()
    expect(page.locator("#emotion")).to_have_text("Quiet")
    page.clock.set_fixed_time(time.time() + 310)
    expect(page.locator("#last-sound")).to_have_text("Talking")
    expect(page.locator("#last-sound-time")).to_have_text(
        re.compile(r"^5 min\. ago, at \d\d:\d\d$")
    )
    client.send("new_patient")
    expect(page.locator("#last-sound")).to_have_text("Nothing yet")


def test_now_view_shows_last_sound_episode_updates_and_suppressed_episodes(serve, open_page):
    page = open_page(
        serve("--no-microphone").url, lambda page: page.add_init_script(EXPOSE_SOCKET_SCRIPT)
    )
    expect(page.locator("#notice")).to_be_visible()
    now = datetime.now(UTC).isoformat()
    inject_bed_message = partial(inject_message, page, bed="A", time=now)

    inject_bed_message(
        "status", state="listening", visitors_until=now, last_heard={"what": "cough", "time": now}
    )
    expect(page.locator("#last-sound")).to_have_text("Coughing")
    inject_bed_message("heard", what="call", seconds=1)
    expect(page.locator("#last-sound")).to_have_text("Calling out")
    values = {"count": 1, "seconds": 1, "above_db": 20}
    inject_bed_message(
        "alert", id="1", kind="distress", cause="calling", state="raised", since=now, values=values
    )
    expect(page.locator("#reasons")).to_contain_text("Called out once.")
    for event, count in ("episode_grew", 3), ("episode_ended", 4):
        inject_bed_message(
            "event",
            event=event,
            id="1",
            values=values | {"count": count, "seconds": 75},
            reason="-",
        )
        expect(page.locator("#reasons")).to_contain_text(f"Called out {count} times in 1 min 15 s")
    held_back = {"cause": "scream", "since": now, "ongoing": False, "snoozed": False}
    inject_bed_message("status", state="listening", visitors_until=now, held_back=held_back)
    expect(page.locator("#reasons")).to_contain_text(re.compile("Held back at .*: Scream"))


def test_shift_summary_uses_the_selected_period_and_bed(ward_server, open_page):
    page = open_page(f"{ward_server.url}/#bed=local&view=history", **PHONE)
    expect(page.locator("#log-title")).to_have_text("Alerts in the last 12 hours")
    expect(page.locator("#timeline .chart rect.distress").first).to_be_attached()
    click_button(page, "1 hr")
    name = page.inner_text("h1")
    page.goto(f"{ward_server.url}/{page.get_attribute('#shift-summary', 'href')}")
    expect(page.locator("h2")).to_have_text(name)
    start, end = (int(hour) for hour in re.findall(r" (\d\d):", page.inner_text("h2 + p")))
    assert (end - start) % 24 == 1
    assert not has_horizontal_overflow(page)
    assert get_axe_violations(page) == []


def test_week_of_history_shows_dates_and_can_be_exported_and_erased(
    serve, talk_file, open_page, tmp_path
):
    fill_history(tmp_path / "data" / "history.sqlite", time.time() - 86_400 + 300, 600, "Zé")
    server = serve("--input", talk_file, "--bed", "Zé")
    page = open_page(f"{server.url}/#view=history", timezone_id="UTC")
    click_button(page, "7 days")
    week_ago = datetime.now(UTC) - timedelta(days=7)
    expect(page.locator(".axis span").first).to_have_text(f"{week_ago:%d %b}")
    page.click("#export")
    with page.expect_download() as download:
        click_button(page, "CSV")
    csv_text = download.value.path().read_text("utf-8")
    assert csv_text.startswith("\ufeff") and csv_text.count("\ufeff") == 1
    assert (
        len(set(csv_text.splitlines())) == len(csv_text.splitlines()) > csv_text.count("Zé") >= 600
    )

    page.click("#export")
    page.fill("#export-to", f"{week_ago + timedelta(days=2):%Y-%m-%dT%H:%M}")
    click_button(page, "CSV")
    expect(page.locator("#toast")).to_have_text("Nothing is stored for that time.")

    open_view(page, "settings")
    page.click("#new-patient")
    page.check("#erase")
    click_button(page, "Start new record")
    wait_until(
        lambda: run_tonewatch("export", "--data-dir", server.directory).stdout.count("\n") < 100
    )


def test_previous_patient_record_can_be_erased_later(alerting_monitor, open_page):
    page, history_page = (
        open_page(f"{alerting_monitor.url}/#view={view}") for view in ("settings", "history")
    )
    expect(history_page.locator("#log")).to_contain_text("Distress")
    page.click("#new-patient")
    expect(page.locator("#patient-dialog")).to_contain_text("Nobody has answered this distress")
    click_button(page, "Start new record")
    expect(history_page.locator("#log")).to_have_text("No alerts.")
    history_path = alerting_monitor.directory / "history.sqlite"
    assert b"sounded distressed" in history_path.read_bytes()
    page.click("#erase-earlier")
    click_button(page, "Erase")
    wait_until(lambda: b"sounded distressed" not in history_path.read_bytes())


def test_voice_calibration_can_be_run_and_deleted(serve, open_page):
    setup_code = (
        "import streamer.analysis as a, tests.support.scripted as s; m = s.get_scripted_model()\n"
    )
    server = serve(
        "--no-microphone", program=get_patched_command(f"{setup_code}a.Model.load = lambda path: m")
    )
    page, sender = open_page(f"{server.url}/#view=settings"), server.connect_sender("local")
    sender.socket.send(to_pcm(create_noise(1)).tobytes())
    click_button(page, "Learn this voice")
    expect(page.locator("#voice-progress")).to_be_visible()
    sender.socket.send(to_pcm(synthesize_long_speech(20)).tobytes())
    wait_until(lambda: page.locator("#voice-progress").evaluate("bar => bar.value") >= 0.5)
    sender.socket.send(to_pcm(synthesize_long_speech(20)).tobytes())
    expect(page.locator("#voice-text")).to_have_text("This voice has been learnt.")
    page.click("#forget-voice")
    expect(page.locator("#voice-text")).to_contain_text("Half a minute")


def test_changed_default_microphone_can_be_accepted(pulse, serve, open_page):
    pulse.start()
    pulse.play_noise()
    page = open_page(serve(env=pulse.env).url)
    expect(page.locator("#emotion")).to_have_text("Quiet")
    pulse.add_sink("other")
    pulse.play_noise("other")
    pulse.run_pactl("set-default-source", "other.monitor")
    expect(page.locator("#reasons")).to_contain_text("may be in another room")
    click_button(page, "Use the new microphone")
    expect(page.locator("#emotion")).to_have_text("Quiet")


def test_heap_does_not_grow_over_a_day_of_messages_in_a_hidden_tab(monitor, open_page):
    hide_page_script = 'Object.defineProperty(document, "hidden", { value: true });'
    page = open_page(
        monitor.url, lambda page: page.add_init_script(hide_page_script + EXPOSE_SOCKET_SCRIPT)
    )
    estimate = monitor.connect_client().wait_for("estimate", sound="speech")
    wait_until(lambda: page.evaluate("window.socket?.readyState === 1"))
    devtools, heap_sizes = page.context.new_cdp_session(page), []
    for hours in 1, 24:
        page.evaluate(
            "([m, n]) => { for (m.seq = 0; m.seq < n; m.seq++) "
            "socket.onmessage({ data: JSON.stringify(m) }); }",
            [estimate, hours * 11_250],
        )
        devtools.send("HeapProfiler.collectGarbage")
        heap_sizes.append(devtools.send("Runtime.getHeapUsage")["usedSize"])
    assert heap_sizes[1] - heap_sizes[0] < 500_000
