"""A tiny run of each audio study, on synthetic voices laid out as CASIA is."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import sync_playwright

from tests.support.servers import get_error_line
from tests.support.sounds import synthesize_speech, write_wav
from training.cli import main
from training.studies import STUDIES

TRAIN_PROGRAM = Path(sys.executable).with_name("tonewatch-train")
PITCH_AND_PACE_BY_LABEL = {"fear": (95, 220), "<img src=x> $a_$": (5, 110)}
TEXTS = ["Is anybody there", "It is nearly morning", "My pillow has fallen", "Open the door"]
UNSEEN_SPEAKERS_PROTOCOL = "unseen speakers"


@pytest.fixture(scope="module")
def casia_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("casia")
    for voice in "m1", "m2", "m3", "m4":
        for label, pitch_and_pace in PITCH_AND_PACE_BY_LABEL.items():
            for number, text in enumerate(TEXTS, 201):
                path = directory / voice / label / f"{number}.wav"
                write_wav(path, synthesize_speech(text, f"en+{voice}", *pitch_and_pace))
                path.with_suffix(".peak").write_bytes(b"\0")
    return directory


@pytest.fixture
def run_study(casia_directory, tmp_path, tmp_path_factory):
    def run(name, *options, data=casia_directory):
        common_options = [
            "--out",
            tmp_path / "run",
            "--cache",
            tmp_path_factory.getbasetemp() / "cache",
        ]
        assert (
            main(list(map(str, ["study", name, "--jobs", 1, data, *common_options, *options]))) == 0
        )
        return json.loads((tmp_path / "run" / "results.json").read_text())

    return run


def get_unseen_speaker_rows(results):
    return results["tables"][0]["protocols"][UNSEEN_SPEAKERS_PROTOCOL]["methods"]


def run_command(*arguments):
    return subprocess.run([TRAIN_PROGRAM, "study", *arguments], capture_output=True, text=True)


def test_the_list_names_every_study():
    assert [line.split()[0] for line in run_command("--list").stdout.splitlines()] == list(STUDIES)


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "methods"),
    [
        ("thesis", ["cnn-stft", "cnn-mel", "cnn-mfcc", "deeper-cnn"]),
        ("alink", ["softmax-flat", "softmax-mean", "softmax-mean-min-max", "conv1d", "conv2d"]),
        ("acrnn", ["acrnn", "acrnn-by-speaker", "neither"]),
    ],
)
def test_each_method_generalizes_to_an_unseen_speaker(run_study, tmp_path, name, methods):
    results = run_study(name, "--folds", 1, "--epochs", 12, "--only", *methods)
    assert list(get_unseen_speaker_rows(results)) == methods
    for method, row in get_unseen_speaker_rows(results).items():
        assert row["uar"] >= 75, method
        assert row["training_seconds"] >= 0
        assert len(row["curves"].get("loss", ())) == (0 if "softmax" in method else 12)
    assert (tmp_path / "run" / "clip.png").exists() == (name == "thesis")


def test_the_report_includes_our_network_and_escapes_labels(run_study, tmp_path):
    rows = get_unseen_speaker_rows(run_study("classic", "--folds", 1, "--epochs", 2))
    assert list(rows) == ["nearest-mean", "svm", "ours"]
    assert rows["svm"]["uar"] >= 75
    first, last = rows["ours"]["curves"]["loss"]
    assert last < first
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto((tmp_path / "run" / "index.html").as_uri())
        for summary in page.locator("summary").all():
            summary.click()
        assert page.get_by_role("rowheader", name="<img src=x>").count() == 6
        assert page.evaluate("[...document.images].map(i => i.naturalWidth > 0)") == [True] * 8
        assert not Axe().run(page).response["violations"]


def test_a_manifest_sets_corpora_sexes_and_folds_and_a_second_run_is_cached(
    run_study, casia_directory, tmp_path, capsys
):
    lines = ["path,speaker,label,corpus,sex,fold"]
    for path in sorted(casia_directory.glob("*/*/*.wav")):
        number = int(path.parts[-3][1])
        corpus, sex = "north" if number < 3 else "south", "fm"[number % 2]
        lines.append(f"{path},{number},{path.parent.name},{corpus},{sex},{number % 2}")
    (manifest := tmp_path / "list.csv").write_text("\n".join(lines))
    results = run_study("classic", "--only", "svm", "--jobs", 2, data=manifest)
    assert set(get_unseen_speaker_rows(results)["svm"]["by_sex"]) == {"men", "women"}
    assert len(get_unseen_speaker_rows(results)["svm"]["fold_uar"]["values"]) == 2
    cross_corpus = results["tables"][1]["protocols"]
    assert {name: protocol["tested"] for name, protocol in cross_corpus.items()} == {
        "trained on north": 16,
        "trained on south": 16,
    }
    assert "fits" in capsys.readouterr().err
    assert run_study("classic", "--only", "svm", data=manifest) == results
    assert "fits" not in capsys.readouterr().err


def test_invalid_arguments_give_a_one_line_error_and_overwrite_nothing(casia_directory, tmp_path):
    shutil.copytree(casia_directory / "m1", tmp_path / "lone" / "m1")
    (existing_results := tmp_path / "results.json").write_text('{"corpora": {}}')
    for arguments, cause in (
        ([], "name a study"),
        (["thesis", tmp_path / "lone"], "at least 2 speakers, and own has 1"),
        (["thesis", casia_directory, "--corpus", "tess"], "no corpus 'tess'"),
        (["thesis", casia_directory, "--out", tmp_path], "results of another run"),
        (["thesis", "--label", "a.mp4"], "for study multimodal"),
        (["multimodal", "--label", "a.mp4", "--out", tmp_path], "run the study first"),
    ):
        assert cause in get_error_line(run_command(*arguments))
    assert existing_results.read_text() == '{"corpora": {}}'


@pytest.mark.parametrize(
    ("corrupt", "cause"),
    [
        (lambda path: path.write_text("notes"), "201.wav: not audio"),
        (lambda path: write_wav(path, synthesize_speech()[:800]), "201.wav: too short"),
        (lambda path: shutil.copy(path.parents[2] / "m2/fear/202.wav", path), "are identical"),
    ],
)
def test_an_invalid_recording_is_named_in_the_error(
    casia_directory, tmp_path, capsys, corrupt, cause
):
    corrupt(shutil.copytree(casia_directory, tmp_path / "data") / "m1" / "fear" / "201.wav")
    options = ["--out", str(tmp_path / "run"), "--only", "svm", "--jobs", "1"]
    assert main(["study", "classic", str(tmp_path / "data"), *options]) == 1
    assert cause in capsys.readouterr().err.splitlines()[-1]
