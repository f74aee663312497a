"""Opens the spreadsheet export in LibreOffice, and checks each cell's type and value.

It needs Debian's libreoffice-calc-nogui.
"""

import subprocess
import tempfile
from pathlib import Path
from xml.etree import ElementTree

from streamer.storage.spreadsheet import export_spreadsheet
from tests.support.night import EVENING, MORNING, ZONE, write_nights

OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
# Comma-separated and quoted, with date and number detection on, and no encoding given.
IMPORT_FILTER = "CSV:44,34,,1,,1033,false,true"
NOTES = ("=1+1", "007", "1/2", "May 4", "TRUE", "-5", 'Água, "já"')


def read_cells(file):
    """Return the type and value of each non-empty cell, row by row."""
    profile = f"-env:UserInstallation={file.with_name('profile').as_uri()}"
    command = ["soffice", profile, f"--infilter={IMPORT_FILTER}", "--convert-to", "fods", file.name]
    subprocess.run(command, cwd=file.parent, check=True, capture_output=True)
    return [
        [
            (kind, cell.get(f"{OFFICE}date-value") or "".join(cell.itertext()).strip())
            for cell in row
            if (kind := cell.get(f"{OFFICE}value-type"))
        ]
        for row in ElementTree.parse(file.with_suffix(".fods")).iter(f"{TABLE}table-row")
    ]


def main():
    with tempfile.TemporaryDirectory() as name:
        file = Path(name, "night.csv")
        records = [
            write_nights(Path(name, f"{number}.sqlite"), earlier=0, alerts=1, note=note)
            for number, note in enumerate(NOTES)
        ]
        file.write_bytes(b"".join(export_spreadsheet(records, EVENING, MORNING, ZONE)))
        header, *rows = filter(None, read_cells(file))
    alerts = [row for row in rows if ("string", "Distress alert") in row]
    assert header[0] == ("string", "Time")
    assert {(row[0][0], row[1]) for row in rows} == {("date", ("string", "Quarto São João"))}
    assert {row[0][1] for row in alerts} == {"2027-01-11T19:20:00"}
    assert [(row[-1][0], row[-1][1].lstrip("'")) for row in alerts] == [
        ("string", n) for n in NOTES
    ]
    print(f"{len(rows)} rows: every time is a date, and accents and notes are intact")


if __name__ == "__main__":
    main()
