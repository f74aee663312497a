import os
import pty
import re
import subprocess

import numpy as np
import pytest

from tests.support.alarms import synthesize_alarm
from tests.support.calls import synthesize_talk_then_calls
from tests.support.servers import TONEWATCH, get_error_line, parse_json_lines, run_tonewatch
from tests.support.sounds import RATE, create_noise, write_wav


def parse_scores(stdout):
    return {row[0]: row[1:] for line in stdout.splitlines() if (row := re.split("   +", line))}


def test_recall_false_alerts_and_delays_match_the_labels_and_analyze(tmp_path):
    samples = create_noise(200)
    for start, seconds in (10, 50), (170, 12):
        samples[start * RATE :][: seconds * RATE] += 0.05 * synthesize_alarm(seconds)
    file = write_wav(tmp_path / "<b>.wav", samples)
    labels = "10,0\t20,0\tAlarm\n\n45\t45\talarm\n100\t101\t<i>fall\n"
    file.with_suffix(".txt").write_text(labels, "utf-8-sig")
    result = run_tonewatch("evaluate", tmp_path, "--report", tmp_path / "r.html")
    messages = parse_json_lines(run_tonewatch("analyze", file, "--format", "jsonl").stdout)
    alerts = {m["id"]: m["offset"] for m in reversed(messages) if m.get("kind") == "distress"}
    assert (result.returncode, result.stderr, len(alerts)) == (0, "", 2)
    assert [line.split() for line in result.stdout.splitlines()[1:3]] == [
        ["100.00", "s", "0:01:40", "miss", "<i>fall", "(low,", "normal,", "high)"],
        f"{alerts['file-2']:.2f} s 0:02:57 false alert smoke_alarm (low, normal, high)".split(),
    ]
    scores = parse_scores(result.stdout)
    assert scores["Labels that alerted"] == ["2/3 = 67% (21-94)"] * 3
    assert scores["  alarm"][1].startswith("2/2")  # The second is within the first's episode.
    assert scores["False alerts an hour"][1].startswith(f"{3600 / (200 - 3 * 32):.2f} (")
    assert 4 < float(scores["Median seconds to alert"][1]) < 7
    page = (tmp_path / "r.html").read_text()
    assert [page.count(mark) for mark in ('<g class="missed"', '<text class="false-alert"')] == [
        3,
        3,
    ]
    assert "&lt;i&gt;fall" in page
    assert "<i>" not in page
    assert "<b>.wav" not in page


def test_an_empty_label_file_gives_false_alerts_and_visitors_or_tv_applies(tmp_path):
    file = write_wav(tmp_path / "visit.wav", synthesize_talk_then_calls())
    (labels := tmp_path / "none.txt").touch()
    plain, with_visitors = (
        parse_scores(run_tonewatch("evaluate", file, "--labels", labels, *flags).stdout)
        for flags in ([], ["--visitors"])
    )
    assert plain["Labels that alerted"] == ["-"] * 3
    assert (plain["False alerts"][1], with_visitors["False alerts"][1]) == ("1", "0")


@pytest.mark.parametrize(
    ("labels", "arguments", "expected"),
    [
        (None, [], "speech.txt is missing"),
        ("\n900\t901\tcry", [], "line 2: the label starts at 900 s, but the recording ends"),
        ("", ["--report", "speech.txt"], "--report takes"),
        ("", ["speech.wav", "--labels", "speech.txt"], "--labels is for one recording"),
        ("", ["gone.wav"], "gone.wav: No such file"),
    ],
)
def test_bad_input_is_one_line_that_names_the_cause(speech_file, labels, arguments, expected):
    if labels is not None:
        speech_file.with_suffix(".txt").write_text(labels)
    result = run_tonewatch("evaluate", "speech.wav", *arguments, cwd=speech_file.parent)
    assert expected in get_error_line(result)


def test_a_damaged_recording_leaves_the_others_scored_and_a_terminal_gets_progress(tmp_path):
    write_wav(tmp_path / "b.wav", np.tile(create_noise(1), 7))
    (tmp_path / "a.wav").write_text("not sound")
    for name in "a.txt", "b.txt":
        (tmp_path / name).touch()
    controller, terminal = pty.openpty()
    environment = os.environ | {"TQDM_NCOLS": "80", "TQDM_NROWS": "24"}
    command = [*TONEWATCH, "evaluate", tmp_path]
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=terminal, env=environment)
    assert (result.returncode, b"7 s of audio" in result.stdout) == (1, True)
    assert re.search(rb"(?s)a\.wav: not audio.*b\.wav.*0/7", os.read(controller, 9999))
