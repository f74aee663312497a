import csv
import io
import json
import os
import pty
import shutil
import subprocess

import numpy as np
import pytest

from streamer.analysis import Analyzer
from streamer.bundled import get_bundled_path
from streamer.protocol.catalogue import format_duration
from tests.support.calls import synthesize_talk_then_calls
from tests.support.scripted import get_scripted_model
from tests.support.servers import TONEWATCH, get_error_line, parse_json_lines, run_tonewatch
from tests.support.sounds import RATE, create_noise, synthesize_speech, write_wav


def get_summaries(*arguments, **options):
    return parse_json_lines(
        run_tonewatch("analyze", "--summary", "--format", "jsonl", *arguments, **options).stdout
    )


def test_output_formats_agree(speech_file, model):
    lines = parse_json_lines(run_tonewatch("analyze", speech_file, "--format", "jsonl").stdout)
    bouts = [m["what"] for m in lines if m["type"] == "heard"]
    lines = [m for m in lines if m["type"] == "estimate"]
    rows = list(
        csv.DictReader(io.StringIO(run_tonewatch("analyze", speech_file, "--format", "csv").stdout))
    )
    *table, statistics_line = run_tonewatch("analyze", speech_file).stdout.splitlines()[2:]
    assert [line.split()[2] for line in table if " -- " in line] == [f"{what}:" for what in bouts]
    assert statistics_line.startswith(f"Bouts: {bouts[0]} 1")
    table = [line for line in table if " -- " not in line]
    assert (
        [m["sound"] for m in lines]
        == [row["sound"] for row in rows]
        == [line.split()[1] for line in table]
    )
    assert float(rows[8]["sad"]) == lines[8]["probabilities"]["sad"]
    assert list(rows[0])[-2:] == ["scream", "cough"]
    estimates = Analyzer(model).feed(synthesize_speech())
    assert [(float(row["scream"]), float(row["cough"])) for row in rows[: len(estimates)]] == [
        (round(estimate.scream, 4), round(estimate.cough, 4)) for estimate in estimates
    ]
    assert {m["file"] for m in lines} == {str(speech_file)}


def test_summary_without_voice_has_null_scores(tmp_path):
    (summary,) = get_summaries(write_wav(tmp_path / "room.wav", create_noise(2)))
    assert (summary["seconds"], summary["voice_seconds"], summary["alerts"]) == (2, 0, 0)
    assert summary["emotion"] is summary["probabilities"] is summary["distress"] is None


@pytest.mark.parametrize("copies", [1, 20])
def test_bad_files_are_reported_and_the_others_keep_their_order(tmp_path, speech_file, copies):
    valid_files = [shutil.copy(speech_file, tmp_path / f"{number}.wav") for number in range(copies)]
    result = run_tonewatch(
        "analyze", tmp_path / "gone.wav", *valid_files, __file__, "--summary", "--format", "jsonl"
    )
    assert result.returncode == 1
    assert [line.split(": ")[2][:7] for line in result.stderr.splitlines()] == [
        "No such",
        "not aud",
    ]
    (expected,) = get_summaries(speech_file)
    assert parse_json_lines(result.stdout) == [
        expected | {"file": str(path)} for path in valid_files
    ]


def test_directories_and_pipes_are_accepted(tmp_path, speech_file):
    write_wav(tmp_path / "night" / "deep" / "A.WAV", synthesize_speech())
    for file_name in "notes.txt", "._A.wav":
        (tmp_path / "night" / file_name).write_text("not sound")
    with subprocess.Popen(["cat", speech_file], stdout=subprocess.PIPE) as cat:
        piped, from_directory = get_summaries("-", tmp_path / "night", stdin=cat.stdout)
    assert piped == from_directory | {"file": "-"}
    assert piped["seconds"] == pytest.approx(len(synthesize_speech()) / RATE, abs=0.001)


def test_file_names_are_escaped_in_csv_and_the_report(tmp_path):
    name = write_wav(tmp_path / "=1+<b>.wav", synthesize_speech()).name
    result = run_tonewatch(
        "analyze", name, "--format", "csv", "--summary", "--report", "r.html", cwd=tmp_path
    )
    assert result.stdout.splitlines()[1].startswith("'=1+")
    page = (tmp_path / "r.html").read_text()
    assert "=1+&lt;b&gt;.wav" in page
    assert "src=" not in page
    assert "href=" not in page


def test_summary_and_report_agree_on_voice_duration(tmp_path):
    bursts = np.concatenate(
        [part for _ in range(20) for part in (synthesize_speech()[:20_000], create_noise(2.1))]
    )
    (summary,) = get_summaries(
        write_wav(tmp_path / "a.wav", bursts), "--report", tmp_path / "r.html"
    )
    assert summary["voice_seconds"] > 15
    expected_markup = f"<dt>Voice</dt><dd>{format_duration(summary['voice_seconds'])} ("
    assert expected_markup in (tmp_path / "r.html").read_text()


def test_voice_sample_shifts_scores_and_a_short_one_is_rejected(tmp_path, speech_file, talk_file):
    directory = shutil.copytree(get_bundled_path("models"), tmp_path / "model")
    metadata = json.loads((directory / "model.json").read_text())
    metadata["calibration"]["usual_scores"] = get_scripted_model().calibration.usual_scores
    (directory / "model.json").write_text(json.dumps(metadata))
    options = [speech_file, "--model", directory]
    (plain,), (shifted,) = get_summaries(*options), get_summaries(*options, "--voice", talk_file)
    assert shifted["probabilities"]["calm"] > plain["probabilities"]["calm"]
    assert shifted["voice_seconds"] == plain["voice_seconds"]
    assert "speech.wav: the sample holds under" in get_error_line(
        run_tonewatch("analyze", *options, "--voice", speech_file)
    )


def test_report_never_overwrites_a_recording(speech_file):
    before = speech_file.read_bytes()
    assert "recording" in get_error_line(
        run_tonewatch("analyze", "--report", speech_file, "other.wav")
    )
    assert speech_file.read_bytes() == before


def test_terminal_gets_a_progress_bar(talk_file, tmp_path):
    controller, terminal = pty.openpty()
    command = [*TONEWATCH, "analyze", talk_file, "--report", tmp_path / "r.html"]
    subprocess.run(
        command,
        stderr=terminal,
        env=os.environ | {"TQDM_NCOLS": "80", "TQDM_NROWS": "24"},
        check=True,
    )
    assert b"/120" in os.read(controller, 9999)


def test_closed_pipe_is_not_an_error(talk_file):
    result = subprocess.run(
        ["sh", "-c", '"$@" | head -1', "-", *TONEWATCH, "analyze", *[talk_file] * 3],
        capture_output=True,
        timeout=60,
    )
    assert (len(result.stdout.splitlines()), result.stderr) == (1, b"")


def test_empty_file_has_zero_seconds_and_a_warning(tmp_path):
    file = write_wav(tmp_path / "empty.wav", create_noise(0))
    result = run_tonewatch(
        "analyze", file, "--summary", "--format", "jsonl", "--report", tmp_path / "r.html"
    )
    assert (result.returncode, parse_json_lines(result.stdout)[0]["seconds"]) == (0, 0)
    assert "holds no samples" in result.stderr


def test_summary_separates_technical_from_distress_alerts(tmp_path):
    command = ("analyze", write_wav(tmp_path / "muted.wav", np.zeros(160_000)), "--summary")
    (summary,) = parse_json_lines(run_tonewatch(*command, "--format", "jsonl").stdout)
    assert [summary[key] for key in ("alerts", "distress_alerts", "technical_alerts")] == [1, 0, 1]
    assert run_tonewatch(*command, "--format", "csv").stdout.split()[1].endswith(",0,1,0,,0.0")
    assert run_tonewatch(*command).stdout.splitlines()[1].split()[4:6] == ["0", "1"]


def test_visitors_or_tv_holds_back_calls_that_are_no_louder_than_the_talk(tmp_path):
    file = write_wav(tmp_path / "visit.wav", synthesize_talk_then_calls())
    assert "** distress alert raised" in run_tonewatch("analyze", file).stdout
    table = run_tonewatch("analyze", file, "--visitors").stdout
    assert "** held back" in table
    assert "alert raised" not in table


def test_json_lines_keep_a_file_name_that_is_not_utf8(tmp_path):
    file = write_wav(tmp_path / os.fsdecode(b"caf\xe9.wav"), create_noise(1))
    assert get_summaries(file)[0]["file"] == str(file)
