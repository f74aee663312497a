from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamer.errors import TonewatchError
from training.data.clips import Clip
from training.data.corpora import find_clips
from training.data.splits import assign_splits, collect_speakers, refuse_shared_audio

CLEAN = "path,speaker,label,split\nZoë/a.wav,Zoë,sad,train\nb.wav,Ben,fearful,dev\n"


def create_files(directory, *names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).touch()


def read_manifest(directory, text):
    create_files(directory, "Zoë/a.wav", "b.wav")
    (directory / "list.csv").write_bytes(text.encode())
    return find_clips([directory / "list.csv"])


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (
            [
                "Actor_12/03-01-06-01-02-01-12.wav",
                "again/Actor_12/03-01-06-01-02-01-12.wav",
                "Actor_12/03-02-06-01-02-01-12.wav",
            ],
            ("ravdess", "12", "fearful"),
        ),
        (
            ["AudioMP3/1001_DFA_DIS_XX.mp3", "AudioWAV/1001_DFA_DIS_XX.wav"],
            ("crema-d", "1001", "disgust"),
        ),
        (["OAF_Pleasant_surprise/OA_bite_ps.wav"], ("tess", "OAF", "surprised")),
        (["wav/03a01Wa.wav", "wav/._03a01Wa.wav"], ("emodb", "03", "angry")),
        (["samples/EB0_happiness_12.wav"], ("nemo", "EB0", "happy")),
        (["Nurse Kim/Fear/take 1.WAV"], ("own", "Nurse Kim", "fearful")),
    ],
)
def test_layouts_that_users_download_or_make(tmp_path, names, expected):
    create_files(tmp_path, *names)
    (clip,) = find_clips([tmp_path])
    assert (clip.corpus, clip.speaker, clip.label, clip.path.suffix.lower()) == (*expected, ".wav")


def test_a_study_of_video_takes_a_corpuss_videos_in_place_of_its_sound(tmp_path):
    videos = ["Video/01-01-06-01-02-01-12.mp4", "VideoFlash/1001_DFA_DIS_XX.flv"]
    sounds = ["Audio/03-01-06-01-02-01-12.wav", "AudioWAV/1001_DFA_DIS_XX.wav"]
    create_files(tmp_path, *videos, *sounds, "Video/02-01-06-01-02-01-12.mp4")
    for names in videos, sounds:
        found = find_clips([tmp_path], videos=names is videos)
        assert {clip.path for clip in found} == {tmp_path / name for name in names}


def test_a_name_that_is_a_date_is_not_taken_for_a_corpuss(tmp_path):
    create_files(tmp_path, "Kim/sad/27-01-03_09.mp4", "Kim/sad/27-01-13_09.mp4")
    assert {(c.speaker, c.label) for c in find_clips([tmp_path])} == {("Kim", "sad")}


@pytest.mark.parametrize("name", ["ravdess", "crema-d", "tess", "emodb", "nemo", "java-sed"])
def test_file_names_agree_with_the_manifest(corpora, name):
    listed = {(c.path, c.speaker, c.label) for c in find_clips([corpora]) if c.corpus == name}
    assert {(c.path, c.speaker, c.label) for c in find_clips([corpora / name])} == listed


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        "Recordings 2027,,,\n\n" + CLEAN.replace("\nb", "\n,,,\n\nb"),
        "File, Speaker, Emotion, Split\nZoë\\a.wav, Zoë, SAD, Train\nb.wav, Ben, Fear, DEV",
    ],
)
def test_a_manifest_as_people_save_it_reads_as_a_clean_one(tmp_path, text):
    assert read_manifest(tmp_path, text) == read_manifest(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("speaker", "who", "no header row"),
        ("sad", "sda", "line 2: label 'sda'"),
        ("b.wav", "c.wav", "line 3: .*c.wav does not exist"),
        ("Ben", "", "line 3: no speaker"),
        ("dev", "holdout", "split 'holdout'"),
    ],
)
def test_a_mistake_in_a_manifest_is_named(tmp_path, old, new, cause):
    with pytest.raises(TonewatchError, match=cause):
        read_manifest(tmp_path, CLEAN.replace(old, new))


KINDS = "path,kind,speaker,label\nb.wav,{},Ben,{}\n"


@pytest.mark.parametrize(
    ("kind", "label", "expected"),
    [
        ("Wordless", "Groan", ("wordless", "moan")),
        ("wordless", "fear", ("wordless", "fear")),
        ("speech", "fear", ("speech", "fearful")),
        ("talk", "", ("talk", "talk")),
        ("cough", "", ("cough", "cough")),
        ("none", "infusion pump", ("none", "infusion pump")),
        ("", "cough", ("cough", "cough")),
        ("", "sad", ("speech", "sad")),
    ],
)
def test_the_kind_column_says_what_a_clip_is(tmp_path, kind, label, expected):
    (clip,) = read_manifest(tmp_path, KINDS.format(kind, label))
    assert (clip.corpus, clip.kind, clip.label) == ("own", *expected)


@pytest.mark.parametrize(
    ("kind", "label", "cause"),
    [
        ("moan", "pain", "line 2: kind 'moan' is not one of"),
        ("wordless", "hmm", "line 2: a wordless label must be one of .*moan"),
        ("wordless", "", "line 2: no label"),
        ("speech", "moan", "line 2: label 'moan'"),
    ],
)
def test_a_mistake_in_a_kind_is_named(tmp_path, kind, label, cause):
    with pytest.raises(TonewatchError, match=cause):
        read_manifest(tmp_path, KINDS.format(kind, label))


def test_without_a_kind_the_corpus_says_it(tmp_path):
    rows = ["emogator,pain", "librispeech,neutral", "esc,baby_cry", "esc,rain", "coughs,cough"]
    clips = read_manifest(
        tmp_path, "corpus,label,path,speaker\n" + "".join(f"{r},b.wav,1\n" for r in rows)
    )
    assert [clip.kind for clip in clips] == ["wordless", "talk", "wordless", "none", "cough"]


def test_a_label_that_only_studies_use_needs_a_speaker_only_there(tmp_path):
    assert len(read_manifest(tmp_path, CLEAN.replace("Ben,fearful", ",bored"))) == 2
    with pytest.raises(TonewatchError, match="line 3: no speaker"):
        find_clips([tmp_path / "list.csv"], any_label=True)


def test_a_split_that_shares_a_speaker_is_refused(tmp_path):
    with pytest.raises(TonewatchError, match="both train and dev"):
        assign_splits(read_manifest(tmp_path, CLEAN.replace("Ben", "ZOË")), {})
    with pytest.raises(TonewatchError, match="both train and dev"):
        assign_splits(read_manifest(tmp_path, CLEAN), {"train": {"own": ["ben"]}})


def test_a_split_that_shares_audio_is_refused(tmp_path):
    with pytest.raises(TonewatchError, match="identical audio"):
        refuse_shared_audio({clip: np.ones(9) for clip in read_manifest(tmp_path, CLEAN)})


@given(st.integers(3, 40), st.integers(0, 99))
def test_drawn_splits_keep_people_apart_and_are_remembered(people, seed):
    clips = [Clip(Path(f"{n}.wav"), "own", str(n % people), "sad") for n in range(3 * people)]
    drawn = assign_splits(clips, {}, seed)
    assert {clip.split for clip in drawn} == {"train", "dev", "test"}
    assert len({(clip.speaker, clip.split) for clip in drawn}) == people
    stranger = replace(clips[0], speaker="new")
    again = assign_splits([*clips, stranger], collect_speakers(drawn, {}), seed + 1, "test")
    assert again == [*drawn, replace(stranger, split="test")]
