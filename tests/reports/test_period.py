import codecs
import csv
import html
import io
import json
import re
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamer.domain.sound_statistics import QuietIntervals, compute_sound_statistics
from streamer.protocol import catalogue
from streamer.protocol.messages import Alert, Heard
from streamer.reports import pages
from streamer.reports.chart import Chart
from streamer.reports.period import Period
from streamer.storage.export import export_records
from streamer.storage.spreadsheet import export_spreadsheet
from tests.support.estimates import DEAD
from tests.support.night import EVENING, MORNING, ZONE, write_nights
from tests.support.simulated import DAY, SimulatedMonitor


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    return write_nights(tmp_path_factory.mktemp("nights") / "history.sqlite", earlier=2, note="1/2")


def test_a_night_is_compared_with_earlier_nights(record):
    period = Period(record, EVENING, MORNING, ZONE)
    sounds = period.night.sounds
    assert (sounds.quiet_start_time - EVENING, sounds.quiet_seconds) == (
        290 * 60 + 20.5,
        230 * 60 - 20.5,
    )
    assert sounds.listened_seconds == 700 * 60
    assert sounds.coughs_per_hour == round(sounds.count_sounds("cough") / (700 / 60), 1) > 0
    earlier = [(n.sounds.coughs_per_hour, n.sounds.quiet_seconds) for n in period.earlier_nights]
    assert earlier == [(0.5, 5379.5), (1.0, 5379.5)]
    assert "Sun 10 Jan" in pages.render_timeline(period)


def test_a_period_is_clipped_to_its_end_and_to_the_present(record):
    period = Period(record, EVENING, EVENING + 1500, ZONE, now=MORNING)
    assert ([alert.id for alert in period.alerts], sum(period.totals.values())) == (["a0"], 1500)
    assert Period(record, EVENING, MORNING + DAY, ZONE, now=MORNING).seconds == 12 * 3600


def test_a_night_from_before_bouts_were_logged_has_no_cough_rate(tmp_path):
    record = write_nights(path := tmp_path / "history.sqlite", earlier=1)
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("UPDATE records SET key = 'first1'")  # The key of a migrated record.
        db.execute("UPDATE seconds SET voice_milliseconds = NULL WHERE time < ?", (EVENING,))
    (night,) = Period(record, EVENING, MORNING, ZONE).earlier_nights
    assert (night.monitored_seconds, night.sounds.coughs_per_hour) == (7200, None)


def test_a_weeks_axis_has_dates(record):
    axis = Chart(Period(record, MORNING - 7 * DAY, MORNING, ZONE)).get_axis_labels()
    assert (axis[0], axis[-1]) == ("05 Jan", "12 Jan")


@pytest.mark.parametrize("span", [DAY, 7 * DAY])
@pytest.mark.parametrize("outage", ["pause", "dead", "stop"])
def test_unmonitored_time_is_never_quiet(tmp_path, outage, span):
    monitor = SimulatedMonitor(tmp_path).feed_audio(130)
    if outage == "pause":
        monitor.execute_request("pause", seconds=30)
        monitor.feed_audio(30)
    elif outage == "dead":
        monitor.feed_audio(200, **DEAD)
    else:
        monitor.restart(away=4)
    longest = monitor.feed_audio(125).advance_time(4).get_period(span).night.sounds.quiet_seconds
    assert (120 if span == DAY else 60) <= longest <= 132


@given(st.lists(st.booleans()), st.lists(st.tuples(st.integers(0, 30), st.integers(1, 9))))
def test_the_longest_quiet_equals_a_count_of_each_second(is_quiet, bouts):
    quiet = QuietIntervals()
    for second, second_is_quiet in enumerate(is_quiet):
        quiet.add_interval(second, second + 1, "quiet" if second_is_quiet else "sad")
    common_fields = dict(bed="", offset=0, what="cough", count=1, level_db=0)
    sounds = compute_sound_statistics(
        [Heard(time=time, seconds=s, **common_fields) for time, s in bouts], 0, quiet
    )
    noisy = {second for time, seconds in bouts for second in range(time, time + seconds)}
    seconds = "".join("q" if q and n not in noisy else " " for n, q in enumerate(is_quiet))
    assert sounds.quiet_seconds == max(map(len, seconds.split(" ")))


@pytest.fixture
def cyrillic(tmp_path, monkeypatch):
    """A language that replaces every Latin letter of the catalogue with a Cyrillic one."""
    english = catalogue.load_catalogue()
    (tmp_path / "en.json").write_text(json.dumps(english))
    translated = {
        section: {
            code: re.sub(r"({\w+}|%\w)|[A-Za-z]", lambda m: m[1] or "ж", text)
            for code, text in texts.items()
        }
        for section, texts in english.items()
    }
    translated["accounts"] |= {"calling": "Chamou {count} vezes", "calling_one": "Chamou uma vez"}
    translated["spreadsheet"]["separator"], translated["units"]["decimal"] = ";", ","
    (tmp_path / "zz.json").write_text(json.dumps(translated))
    monkeypatch.setattr(catalogue, "get_bundled_path", lambda name: tmp_path)
    return "zz"


def test_every_word_of_a_report_comes_from_the_catalogue(record, cyrillic):
    page = pages.render_shift_summary(Period(record, EVENING, MORNING, ZONE, cyrillic))
    text = html.unescape(re.sub("<style>.*</style>|<.*?>", " ", page, flags=re.S))
    text += " ".join(re.findall('aria-label="(.*?)"', page))
    untranslated = {"Quarto", "São", "João", "Ana", "Chamou", "vezes"}
    assert set(re.findall("[A-Za-zã]+", text)) == untranslated


def test_a_translation_has_plurals_and_an_old_alert_keeps_its_sentence(cyrillic):
    old = dict(bed="", id="", kind="distress", cause="calling", state="", time=0, since=0)
    sentences = [
        catalogue.explain_alert(
            Alert(**old, reason="", values={"count": n, "seconds": 9}), cyrillic
        )
        for n in (1, 2)
    ]
    assert sentences == ["Chamou uma vez", "Chamou 2 vezes"]
    assert catalogue.explain_alert(Alert(**old, reason="As it was."), "en") == "As it was."
    assert catalogue.explain_alert(Alert(**old, reason=""), cyrillic) == "жжжжжжжж жжжжжж жжж."


def test_a_spreadsheet_has_local_dates_and_escapes_ambiguous_text(record, cyrillic):
    def read_rows(start, end, language="en", delimiter=","):
        data = b"".join(export_spreadsheet([record], start, end, ZONE, language))
        assert data.startswith(codecs.BOM_UTF8)
        return list(csv.reader(io.StringIO(data.decode("utf-8-sig")), delimiter=delimiter))

    alert = next(row for row in read_rows(EVENING, MORNING) if row[3] == "Distress alert")
    assert alert[:2] + alert[-1:] == ["2027-01-11 19:20:00", "Quarto São João", "'1/2"]
    assert alert[4] == "Called out 4 times in 40 s, 25 dB above the room."
    assert any("-31,5" in row for row in read_rows(EVENING, MORNING, cyrillic, ";"))
    assert read_rows(0, 60)[1:] == [["Nothing was recorded in this period."]]


@pytest.mark.parametrize("language", ["en", "pt"])
def test_hours_of_background_sounds_push_no_other_bout_off_the_list(tmp_path, language):
    def render_bout_list(name, **options):
        record = write_nights(tmp_path / name, earlier=0, **options)
        page = pages.render_shift_summary(Period(record, EVENING, MORNING, ZONE, language))
        return re.findall("<li>(.*?)</li>", page.partition('<ul class="bouts">')[2]), page

    expected, _ = render_bout_list("without.sqlite")
    items, page = render_bout_list("with.sqlite", has_background=True)
    assert items[:-3] == expected and len(expected) == pages.MAX_LISTED_BOUTS
    labels = [
        catalogue.load_catalogue(language)["bouts"][what] for what in ("laugh", "snore", "animal")
    ]
    assert [re.match("<b>(.*?)</b>", item)[1] for item in items[-3:]] == labels
    assert "3 h 20 min" in items[-2] and "03:00" in items[-2]
    lanes = page.partition('<ul class="lanes">')[2].partition("</ul>")[0]
    assert all(f"<li>{label} " in lanes for label in labels)


def test_background_sounds_are_in_every_export(tmp_path):
    record = write_nights(tmp_path / "history.sqlite", earlier=0, has_background=True)
    expected = {"snore": 240, "laugh": 2, "animal": 3}
    export_records([record], EVENING, MORNING, "csv", as_csv := io.StringIO())
    export_records([record], EVENING, MORNING, "jsonl", as_jsonl := io.StringIO())
    spreadsheet = b"".join(export_spreadsheet([record], EVENING, MORNING, ZONE)).decode()
    for what, count in expected.items():
        assert as_csv.getvalue().count(f",{what},") == count
        assert as_jsonl.getvalue().count(f'"what": "{what}"') == count
        assert spreadsheet.count(f",{catalogue.load_catalogue()['bouts'][what]},") == count
