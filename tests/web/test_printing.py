import io

import pytest
from pypdf import PdfReader

from streamer.reports import pages
from streamer.reports.period import Period
from tests.support.night import EVENING, MORNING, ZONE, write_nights


def print_summary_pages(open_page, output_directory, paper_format, language="en", **night_options):
    record = write_nights(output_directory / "history.sqlite", **night_options)
    summary_path = output_directory / "summary.html"
    period = Period(record, EVENING, MORNING, ZONE, language)
    summary_path.write_text(pages.render_shift_summary(period), "utf-8")
    pdf = open_page(summary_path.as_uri()).pdf(
        format=paper_format, path=output_directory / "summary.pdf"
    )
    return [" ".join(page.extract_text().split()) for page in PdfReader(io.BytesIO(pdf)).pages]


@pytest.mark.parametrize("paper_format", ["A4", "Letter"])
def test_typical_night_prints_on_one_page_with_alerts_first(open_page, tmp_path, paper_format):
    (text,) = print_summary_pages(open_page, tmp_path, paper_format)
    assert text.index("Called out 4 times") < text.index("Distress episodes")


def test_portuguese_summary_fits_one_letter_page(open_page, tmp_path):
    (text,) = print_summary_pages(open_page, tmp_path, "Letter", "pt")
    assert "Chamou 4 vezes" in text


def test_every_page_of_a_long_summary_has_the_bed_name(open_page, tmp_path):
    page_texts = print_summary_pages(open_page, tmp_path, "A4", earlier=0, alerts=100)
    assert len(page_texts) > 2
    assert all("Quarto São João" in text for text in page_texts)
