"""Tiny runs of the real commands, on synthetic voices whose "emotion" is their pitch and pace."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from streamer.analysis import Analyzer, Model
from streamer.bundled import get_bundled_path
from tests.support.servers import get_error_line, wait_until
from tests.support.sounds import synthesize_long_speech, synthesize_speech, write_wav
from training.augment.synthetic_noises import make_knocks
from training.augment.synthetic_voices import make_singing
from training.cli import main
from training.data.clips import Clip
from training.fitting.network import load_network
from training.fitting.recipe import Recipe
from training.fitting.teacher import encode_clips
from training.run import Run
from training.simulation.scene import analyze_samples

TRAIN = Path(sys.executable).with_name("tonewatch-train")
STYLES = {"sad": (5, 110), "happy": (95, 210)}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    directory = tmp_path_factory.mktemp("site")
    for voice in "m1", "m2", "m3", "m4", "m7":
        for label, style in STYLES.items():
            for number, text in enumerate(
                ["Is anybody there now", "It is nearly morning", "My pillow has fallen down"]
            ):
                write_wav(
                    directory / voice / label / f"{number}.wav",
                    synthesize_speech(text, f"en+{voice}", *style),
                )
    return directory


def run_training(*arguments):
    assert main(list(map(str, arguments))) == 0


def test_fit_quantize_evaluate_and_serve(site, tmp_path, serve):
    run_training("fit", site, "--out", run := tmp_path / "tiny", "--epochs", 14, "--takes", 3)
    run_training("quantize", run)
    run_training("evaluate", run)
    scores = json.loads((run / "test" / "results.json").read_text())["corpora"]["own"]
    assert scores["uar"] > 80
    assert set(scores["classes"]["sad"]) == {"precision", "recall", "f1"}
    assert {path.name for path in (run / "test").glob("*.png")} == {
        "confusion-own.png",
        "curves.png",
    }
    talk = write_wav(
        tmp_path / "talk.wav",
        np.tile(synthesize_speech("It is nearly morning", "en+m1", *STYLES["happy"]), 9),
    )
    client = serve("--model", run, "--input", talk).connect_client()
    assert client.wait_for("hello")["model"] == "tiny"
    client.wait_for("estimate", emotion="happy")


def test_a_killed_fit_resumes_to_the_same_weights(site, tmp_path):
    whole, resumed = tmp_path / "whole", tmp_path / "resumed"
    options = ["fit", site, "--epochs", "2", "--takes", "2", "--cache", tmp_path / "cache", "--out"]
    subprocess.run([TRAIN, *options, whole], check=True, capture_output=True)
    with subprocess.Popen([TRAIN, *options, resumed], stderr=subprocess.DEVNULL) as process:
        wait_until((resumed / "checkpoint.joblib").exists, 200)
        process.kill()
    progress = subprocess.run(
        [TRAIN, *options, resumed], check=True, capture_output=True, text=True
    ).stderr
    assert "epoch 2/2" in progress
    assert "epoch 1/2" not in progress
    for first, second in zip(
        *(load_network(run / "model.keras").get_weights() for run in (whole, resumed)), strict=True
    ):
        np.testing.assert_allclose(first, second, atol=1e-5)
    assert main([*map(str, options), str(whole), "--seed", "1"]) == 1


def test_fine_tuning_with_a_teacher_learns_the_site_and_keeps_the_gate(site, tmp_path, model):
    run_training(
        "fit",
        site,
        "--out",
        run := tmp_path / "tuned",
        "--fine-tune",
        "--takes",
        2,
        "--teacher",
        "openai/whisper-tiny",
    )
    run_training("quantize", run)
    tuned = Model.load(run / "model.tflite")
    first, *_, last = json.loads((run / "training.json").read_text())["curves"][-10:]
    # It cannot reach zero: the emotions that the site lacks are not trained against.
    assert last["dev emotion loss"] < first["dev emotion loss"] - 0.2
    assert last["own dev UAR"] > 80
    assert tuned.calibration.min_wordless == model.calibration.min_wordless
    inputs = [
        np.random.default_rng(0).normal(0, 0.3, shape) for shape in ((1, 217, 65), (1, 25, 8))
    ]
    before, after = (
        load_network(directory / "model.keras")(inputs)[2]
        for directory in (get_bundled_path("models"), run)
    )
    np.testing.assert_array_equal(after, before)
    assert Analyzer(tuned).feed(synthesize_long_speech(3))[-1].sound == "speech"


def test_a_site_teaches_its_own_moans_and_coughs_and_keeps_the_rest(tmp_path, model):
    rng, rows = np.random.default_rng(0), ["path,kind,speaker,label"]
    moans, coughs = ([0.05 * make(rng) for _ in range(24)] for make in (make_singing, make_knocks))
    for kind, label, sounds in ("wordless", "moan", moans), ("cough", "", coughs):
        for number, sound in enumerate(sounds[:16]):
            name = write_wav(tmp_path / f"{kind}{number}.wav", np.pad(sound, 1600)).name
            rows.append(f"{name},{kind},Ann,{label}")
    (manifest := tmp_path / "site.csv").write_text("\n".join(rows))
    run_training("fit", manifest, "--out", run := tmp_path / "tuned", "--fine-tune", "--takes", 4)
    run_training("quantize", run)
    tuned = Model.load(run)

    def compute_score(model, sounds, field):
        return np.mean(
            [max(getattr(e, field) for e in analyze_samples(model, s)) for s in sounds[16:]]
        )

    assert compute_score(tuned, moans, "voice") > compute_score(model, moans, "voice")
    assert compute_score(tuned, coughs, "cough") > compute_score(model, coughs, "cough")
    assert tuned.calibration == model.calibration
    # Without speech, the outputs for speech must stay as they are.
    inputs = [rng.normal(0, 0.3, shape) for shape in ((1, 217, 65), (1, 25, 8))]
    before, after = (
        load_network(directory / "model.keras")(inputs)
        for directory in (get_bundled_path("models"), run)
    )
    np.testing.assert_array_equal(after[0], before[0])
    np.testing.assert_array_equal(after[1], before[1])


def test_fine_tuning_refuses_what_it_cannot_learn_from(site, tmp_path, release):
    for voice in "m1", "m2":
        write_wav(
            tmp_path / "calm" / voice / "talk" / "1.wav", synthesize_speech(voice=f"en+{voice}")
        )
    for data, start, cause in (
        (tmp_path / "calm", get_bundled_path("models"), "two emotions or more"),
        (site, release.options["cwd"] / "models", "format 1, which still runs"),
    ):
        command = [TRAIN, "fit", data, "--fine-tune", start, "--out", tmp_path / "run"]
        assert cause in get_error_line(subprocess.run(command, capture_output=True, text=True))


def test_the_teacher_does_not_depend_on_the_other_clips_of_a_batch(site, tmp_path):
    clips = [Clip(path, "own", "", "sad") for path in sorted(site.glob("m1/*/*.wav"))]
    audio = {
        clip: np.roll(synthesize_speech()[:32_000], 999 * number)
        for number, clip in enumerate(clips)
    }
    together, (alone,) = (
        [steps for _, steps in encode_clips("openai/whisper-tiny", some, audio, tmp_path)]
        for some in (clips, clips[:1])
    )
    np.testing.assert_allclose(alone, together[0], atol=0.02, rtol=0.01)
    assert np.abs(alone - together[3]).max() > 0.1


def test_mining_lists_the_harmless_clips_that_mislead_the_monitor(tmp_path):
    shutil.copytree(get_bundled_path("models"), run := tmp_path / "run")
    rng, rows = np.random.default_rng(0), ["path,kind,speaker,label,split"]
    for name, samples in (
        ("word", synthesize_speech("Help me please")),
        ("knock", 0.05 * make_knocks(rng)),
    ):
        write_wav(tmp_path / f"{name}.wav", samples)
        rows.append(f"{name}.wav,none,,door,train")
    (manifest := tmp_path / "site.csv").write_text("\n".join(rows))
    run_training("mine", run, "--data", manifest, "--cache", tmp_path / "cache")
    assert Recipe(hard_negatives=Run(run).hard_negatives).read_hard_negatives() == {
        "own//door/word"
    }


def test_missing_data_gets_one_line(tmp_path):
    for arguments, cause in (
        (["fit", tmp_path], "no labelled recordings"),
        (["quantize", tmp_path], "no finished fit"),
    ):
        assert cause in get_error_line(
            subprocess.run([TRAIN, *arguments], capture_output=True, text=True)
        )
