"""The study with real pretrained models, on synthetic videos where the words carry the label."""

import json

import numpy as np
import pytest

from tests.support.sounds import create_noise, synthesize_speech
from tests.support.videos import draw_face, write_still_video, write_video
from training.cli import main
from training.studies.design import Examples, FitTask
from training.studies.multimodal.embedding import VideoEmbedding
from training.studies.multimodal.network import make_learner

WORDS = {
    "cheerful": ["What a wonderful happy day", "I feel happy and wonderful"],
    "anxious": ["I am afraid of the pain", "The pain makes me afraid"],
}
# The first test waits for the downloads and the study.
pytestmark = [pytest.mark.long, pytest.mark.timeout(800)]
METHODS = ["face", "words", "face+voice", "voice+words", "face+voice+words"]


def run_study(*arguments):
    return main(["study", "multimodal", *map(str, arguments)])


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory):
    """An actor looks and sounds the same whatever the label."""
    data, run_directory = tmp_path_factory.mktemp("videos"), tmp_path_factory.mktemp("run")
    for actor_index, voice in enumerate(["en-us", "en-gb", "en-us+m3"]):
        for label, texts in WORDS.items():
            for index, text in enumerate(texts):
                path = data / f"actor {actor_index}" / label / f"{index}.mp4"
                write_still_video(
                    path, draw_face(actor_index), synthesize_speech(text, voice, pace=140)
                )
    assert (
        run_study(data, "--out", run_directory, "--folds", 1, "--jobs", 1, "--only", *METHODS) == 0
    )
    return run_directory


def test_the_text_modality_is_learned_from_video(run_directory):
    results = json.loads((run_directory / "results.json").read_text())
    rows = results["tables"][0]["protocols"]["unseen speakers"]["methods"]
    assert (rows["words"]["uar"], rows["words"]["macro_precision"]) == (100, 100)
    assert "face 0, voice 0, words 0" in results["remarks"][-1]
    assert (run_directory / "attention.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(("informative", "accuracy_range"), [(True, (90, 100)), (False, (50, 50))])
def test_new_sentences_are_labelled_only_where_words_carry_the_label(
    tmp_path, informative, accuracy_range
):
    # Imported here: script/test collects this file, and does not install PyTorch.
    from training.studies.multimodal.encoders import embed_text

    def make_examples(templates):
        pairs = [("happy", "afraid"), ("glad", "scared"), ("delighted", "frightened")]
        texts = [
            template.format(pair[n * informative])
            for template in templates
            for pair in pairs
            for n in (0, 1)
        ]
        labels = np.arange(len(texts)) % 2
        return Examples(
            [VideoEmbedding({"words": embed_text(t)}, t, 3) for t in texts], labels, labels
        )

    train = make_examples(
        ["I am so {}", "She was {} all night", "{} is how I feel", "We are {} now"]
    )
    test = make_examples(["My brother seems {} today", "It makes me very {}"])
    fitted = make_learner(["words"], True).fit(
        FitTask(train, train, 2, 0, 60, tmp_path / "checkpoint")
    )
    assert (
        accuracy_range[0]
        <= 100 * np.mean(fitted.predict(test.features) == test.labels)
        <= accuracy_range[1]
    )


def test_a_new_video_is_classified_from_its_available_modalities(run_directory, tmp_path, capsys):
    face, samples = draw_face(), synthesize_speech("I am afraid of the pain", "en-us", pace=130)
    clips = {
        write_still_video(tmp_path / "whole.mp4", face, samples): [],
        write_still_video(tmp_path / "dark.mp4", face * 0, samples): ["face"],
        write_still_video(tmp_path / "wordless.mp4", face, create_noise(2, 0.05)): ["words"],
        write_video(tmp_path / "mute.mp4", [face] * 20): ["voice", "words"],
    }
    empty = write_video(tmp_path / "empty.mp4", [face * 0] * 20)
    assert run_study("--out", run_directory, "--label", empty, *clips) == 1
    output = capsys.readouterr()
    assert "empty.mp4: no face and no sound" in output.err
    records = [json.loads(line) for line in output.out.splitlines()]
    assert [record["missing"] for record in records] == list(clips.values())
    for record in records:
        assert sorted(record["used"] + record["missing"]) == ["face", "voice", "words"]
        assert sum(record["probabilities"].values()) == pytest.approx(1, abs=0.01)
    assert "afraid" in records[0]["transcript"]
    assert [record["emotion"] for record in records[:2]] == ["anxious"] * 2
