import json

import pytest

from streamer.protocol.codec import DecodeError
from streamer.reports import pages
from streamer.reports.document import JSON, Document
from streamer.reports.period import Period
from streamer.reports.ward import BedSummary
from streamer.station.sanitize import sanitize_document
from tests.support.markup import parse_html
from tests.support.night import EVENING, MORNING, ZONE, write_nights


def sanitize_markup(markup):
    document = Document(JSON, json.dumps({"chart": "", "log": markup}).encode())
    return json.loads(sanitize_document("/timeline", document).body)["log"]


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("<script>alert(1)</script>", ""),
        ("<META http-equiv=refresh>", ""),
        ("<p><iframe/>", "<p></p>"),
        ('<p onclick="alert(1)" style="color: red" class="note">', '<p class="note"></p>'),
        ('<form action="/pair"><input name="link"></form>', ""),
        ('<svg><image href="/x"/><rect x="1"/></svg>', '<svg><rect x="1"></rect></svg>'),
    ],
)
def test_active_markup_is_removed(markup, expected):
    assert sanitize_markup(markup) == expected


def test_no_url_survives():
    assert "/pair" not in sanitize_markup('<a href="/pair">a</a><img src="/pair"><q cite="/pair">')


def test_the_reports_of_a_monitor_lose_nothing(tmp_path):
    period = Period(write_nights(tmp_path / "history.sqlite"), EVENING, MORNING, ZONE)
    for markup in (
        BedSummary.from_period(period).section,
        pages.render_timeline(period),
        pages.render_alert_log(period),
    ):
        assert parse_html(sanitize_markup(markup)) == parse_html(markup)


@pytest.mark.parametrize(
    ("path", "document"),
    [
        ("/export", Document("text/html", b"<script>")),
        ("/timeline", Document(JSON, b'{"chart": ""}')),
        ("/summary", Document(JSON, b'{"section": ""}')),
    ],
)
def test_a_document_of_the_wrong_type_is_rejected(path, document):
    with pytest.raises(DecodeError):
        sanitize_document(path, document)
