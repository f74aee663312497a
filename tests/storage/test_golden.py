"""`golden/` has a history that commit 4c1e6c1 wrote, and the exports that it made of it."""

import csv
import os
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.servers import TONEWATCH

GOLDEN_DIRECTORY = Path(__file__).with_name("golden")


def export_golden_history(directory, export_format):
    with closing(sqlite3.connect(directory / "history.sqlite")) as connection:
        connection.executescript((GOLDEN_DIRECTORY / "history.sql").read_text())
    command = [*TONEWATCH, "export", "--data-dir", directory, "--format", export_format]
    return subprocess.check_output(command, env=os.environ | {"TZ": "XYZ3"})


@pytest.mark.parametrize("export_format", ["csv", "jsonl"])
def test_an_export_equals_that_of_the_release_byte_for_byte(tmp_path, export_format):
    expected = (GOLDEN_DIRECTORY / f"export.{export_format}").read_bytes()
    assert export_golden_history(tmp_path, export_format) == expected


def test_the_spreadsheet_differs_from_the_release_only_in_how_minutes_are_split(tmp_path):
    def parse_spreadsheet(content):
        rows = list(csv.reader(content.decode().splitlines()))
        total_seconds = sum(float(row[5]) for row in rows if row[3] == "Minute")
        return [row for row in rows if row[3] != "Minute"], round(total_seconds)

    expected = parse_spreadsheet((GOLDEN_DIRECTORY / "spreadsheet.csv").read_bytes())
    assert parse_spreadsheet(export_golden_history(tmp_path, "spreadsheet")) == expected
