"""The manual's tables match the stored results."""

import json
import re
from pathlib import Path

import pytest

from training.studies import STUDIES

DOCS = Path(__file__).parents[3] / "docs"


@pytest.mark.parametrize("study", STUDIES)
def test_every_result_appears_in_the_manual(study):
    lines = (DOCS / "studies.md").read_text().splitlines()
    for table in json.loads((DOCS / "studies" / f"{study}.json").read_text())["tables"]:
        for protocol in table["protocols"].values():
            for method, row in protocol["methods"].items():
                method_lines = [
                    line for line in lines if re.search(rf"\| `{re.escape(method)}` \|", line)
                ]
                assert any(str(row["uar"]) in line for line in method_lines), (
                    table["title"],
                    method,
                )
