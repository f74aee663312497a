import os
import re
import struct
import subprocess

import av
import numpy as np
import pytest

from streamer.analysis import Analyzer, Summary
from streamer.audio.discovery import find_audio_files
from streamer.audio.files import read_file
from streamer.errors import TonewatchError
from tests.support.servers import parse_json_lines, run_tonewatch
from tests.support.sounds import (
    RATE,
    create_noise,
    encode_audio,
    synthesize_speech,
    to_pcm,
    write_wav,
)


def summarize(model, samples):
    return Summary(Analyzer(model).feed(samples))


@pytest.mark.parametrize(
    ("name", "codec", "rate", "options", "tolerance"),
    [
        ("a.wav", "pcm_s24le", 192_000, {}, 0.04),
        ("a.wav", "pcm_f64le", 22_050, {}, 0.04),
        ("a.wav", "pcm_s16le", 44_100, {"silent_side": True}, 0.04),
        ("Zoë's café: take 1.mp3", "flac", 96_000, {"container": "flac"}, 0.04),
        ("aiff.wav", "pcm_s16be", 24_414, {"container": "aiff"}, 0.04),
        ("a.mp3", "libmp3lame", 44_100, {}, 0.15),
        ("a.m4a", "aac", 48_000, {}, 0.15),
        ("a.ogg", "libopus", 48_000, {}, 0.15),
        ("a.wav", "pcm_s16le", 8_000, {}, 0.3),
    ],
)
def test_the_same_speech_gives_the_same_result(
    model, tmp_path, caplog, name, codec, rate, options, tolerance
):
    samples = read_file(encode_audio(tmp_path / name, synthesize_speech(), codec, rate, **options))
    assert len(samples) == pytest.approx(len(synthesize_speech()), abs=0.1 * RATE)
    assert np.std(samples) == pytest.approx(np.std(synthesize_speech()), rel=0.1)
    expected = summarize(model, synthesize_speech()).probabilities
    assert summarize(model, samples).probabilities == pytest.approx(expected, abs=tolerance)
    assert not caplog.text


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.wav", "pcm_s16le"),
        ("a.flac", "flac"),
        ("a.mp3", "libmp3lame"),
        ("a.ogg", "libopus"),
        ("a.webm", "libopus"),
    ],
)
def test_a_truncated_file_gives_what_it_holds_and_a_warning(tmp_path, caplog, name, codec):
    path = encode_audio(tmp_path / name, synthesize_speech(), codec, RATE)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    assert 0.4 < len(read_file(path)) / len(synthesize_speech()) < 0.7
    assert f"{name}: truncated" in caplog.text


def test_concatenated_files_are_read_completely(tmp_path):
    parts = [
        encode_audio(tmp_path / f"{rate}.aac", synthesize_speech(), "aac", rate, "adts")
        for rate in (16000, 44100)
    ]
    (joined := tmp_path / "joined.aac").write_bytes(b"".join(part.read_bytes() for part in parts))
    assert len(read_file(joined)) == pytest.approx(2 * len(synthesize_speech()), abs=0.5 * RATE)


def test_a_playlist_cannot_open_other_files(tmp_path, speech_file, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (path := tmp_path / "list.wav").write_text(f"ffconcat version 1.0\nfile {speech_file.name}\n")
    with pytest.raises(TonewatchError, match="not audio"):
        read_file(path)


def test_an_empty_file_raises_an_error(tmp_path):
    with pytest.raises(TonewatchError, match="holds no samples"):
        read_file(write_wav(tmp_path / "empty.wav", np.zeros(0)))


def write_tracks(path, tracks, default=0, **options):
    with av.open(str(path), "w", options=options) as file:
        streams = [file.add_stream("libopus", rate=RATE, layout="mono") for _ in tracks]
        for index, stream in enumerate(streams):
            stream.disposition = int(index == default)
        for stream, samples in zip(streams, tracks, strict=True):
            frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
            frame.sample_rate, frame.pts = RATE, 0
            file.mux(stream.encode(frame) + stream.encode(None))
    return path


@pytest.mark.parametrize(
    ("name", "options"), [("a.ogg", {}), ("a.webm", {}), ("a.webm", {"live": "1"})]
)
def test_truncation_at_any_offset_is_detected_and_a_complete_file_has_no_warning(
    tmp_path, caplog, name, options
):
    path = write_tracks(tmp_path / name, [synthesize_speech()], **options)
    complete = path.read_bytes()
    read_file(path)
    assert not caplog.text
    sizes = [
        *np.random.default_rng(0).integers(len(complete) // 2, len(complete), 4),
        len(complete) - 1,
    ]
    for size in sizes + [complete.rfind(b"OggS")] * (name == "a.ogg"):
        caplog.clear()
        path.write_bytes(complete[:size])
        read_file(path)
        assert "truncated" in caplog.text, size


@pytest.mark.parametrize("default", [0, 1])
def test_the_default_track_is_read_even_if_another_is_longer(tmp_path, caplog, default):
    tracks = [create_noise(8)]
    tracks.insert(default, synthesize_speech())
    samples = read_file(write_tracks(tmp_path / "a.mkv", tracks, default))
    assert len(samples) == pytest.approx(len(synthesize_speech()), abs=0.1 * RATE)
    assert np.std(samples) == pytest.approx(np.std(synthesize_speech()), rel=0.1)
    assert not caplog.text


@pytest.mark.parametrize("declared", [0, 2, 2 * RATE, 2**31 - 1, 2**32 - 1])
@pytest.mark.parametrize("make_samples", [synthesize_speech, lambda: np.zeros(3 * RATE)])
def test_a_wav_with_an_unfinished_header_is_read_completely(tmp_path, declared, make_samples):
    data = bytearray((path := write_wav(tmp_path / "a.wav", make_samples())).read_bytes())
    struct.pack_into("<I", data, 4, min(declared + 36, 2**32 - 1))
    struct.pack_into("<I", data, 40, declared)
    path.write_bytes(data)
    assert np.array_equal(to_pcm(read_file(path)), to_pcm(make_samples()))
    os.mkfifo(pipe := tmp_path / "pipe")
    with subprocess.Popen(["cp", path, pipe]):
        assert np.array_equal(to_pcm(read_file(pipe)), to_pcm(make_samples()))


@pytest.mark.parametrize("tail", [b"JUNK\x00\x10\0\0" + b"x" * 4096, b"TAG" + b"\xe9" * 125])
def test_trailing_chunks_and_tags_of_a_wav_are_not_decoded_as_audio(speech_file, tail):
    speech_file.write_bytes(speech_file.read_bytes() + tail)
    assert np.array_equal(read_file(speech_file), synthesize_speech())


def test_a_title_that_is_not_utf_8_is_ignored(tmp_path):
    path = write_tracks(tmp_path / "a.webm", [synthesize_speech()])
    complete, tagged = read_file(path), path.read_bytes()
    assert b"Lavf" in tagged
    path.write_bytes(tagged.replace(b"Lavf", b"caf\xe9"))
    assert np.array_equal(read_file(path), complete)


def test_a_directory_search_includes_videos_and_audiobooks(tmp_path):
    suffixes = ["AVI", "flv", "m4b", "m4v", "mka", "mpg", "ts", "wmv"]
    for suffix in [*suffixes, "txt", "jpg"]:
        (tmp_path / f"a.{suffix}").touch()
    assert [path.suffix[1:] for path in find_audio_files(tmp_path)] == suffixes


@pytest.fixture
def formats_directory(corpora):
    if not (formats_directory := corpora.parent / "formats").is_dir():
        pytest.skip("no formats directory beside the corpora")
    return formats_directory


def test_unusual_files_give_their_duration_and_one_alert(formats_directory):
    result = run_tonewatch("analyze", formats_directory / "awkward", "--format", "jsonl")
    (warning,) = result.stderr.splitlines()
    assert "cut-short.ogg: truncated" in warning
    for path in (formats_directory / "awkward").iterdir():
        messages = [m for m in parse_json_lines(result.stdout) if m["file"] == str(path)]
        seconds = max(m["offset"] for m in messages)
        assert seconds == pytest.approx(7 if path.stem == "cut-short" else 14, abs=0.1), path
        alerts = [m["kind"] for m in messages if m.get("state") == "raised"]
        assert alerts == ["distress"], path


def test_sample_files_have_their_listed_durations(formats_directory, caplog):
    rows = re.findall(
        r"^\| (\S+\.\w+).* \| (\d+\.\d+) \|$", (formats_directory / "README.md").read_text(), re.M
    )
    assert len(rows) > 10
    for name, seconds in rows:
        assert len(read_file(formats_directory / name)) / RATE == pytest.approx(
            float(seconds), abs=0.1
        ), name
    assert not caplog.text
