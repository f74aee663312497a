import numpy as np
import pytest
import soxr
from hypothesis import given
from hypothesis import strategies as st

from streamer.analysis import Analyzer
from streamer.audio.files import read_file
from streamer.audio.mixer import Mixer
from tests.support.sounds import RATE, create_noise, synthesize_speech, write_wav


def mix_channels(*channels, rate=RATE, split_indexes=()):
    mixer = Mixer(rate)
    blocks = np.split(np.stack(channels, axis=1), sorted(split_indexes))
    return np.concatenate([*map(mixer, blocks), mixer.flush()])


def make_noise(level, like=None, slope=0, seed=1):
    count = len(synthesize_speech() if like is None else like)
    spectrum = np.fft.rfft(create_noise(count / RATE, seed=seed))
    shaped = np.fft.irfft(spectrum / (np.arange(len(spectrum)) + 100.0) ** slope, count)
    return (shaped * level / shaped.std()).astype(np.float32)


def get_error_db(samples, expected):
    return 10 * np.log10(np.mean((samples - expected) ** 2) / np.mean(expected**2) + 1e-12)


FAULTS = {
    "inverted": lambda: -synthesize_speech(),
    "static": lambda: make_noise(0.1),
    "softer static": lambda: make_noise(0.04),
    "pink static": lambda: make_noise(0.1, slope=0.5),
    "crackle": lambda: np.where(make_noise(1) > 2.8, 0.8, 0).astype(np.float32),
    "unwired": lambda: np.zeros_like(synthesize_speech()),
}


@pytest.mark.parametrize("rate", [8000, 16000, 44100])
@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_channel_leaves_the_voice_as_in_mono(fault, side, rate):
    voice, faulty = (
        soxr.resample(samples, RATE, rate) for samples in (synthesize_speech(), FAULTS[fault]())
    )
    mono = mix_channels(*((faulty, voice) if side else (voice, faulty)), rate=rate)
    assert min(get_error_db(mono, voice), get_error_db(-mono, voice)) < -30


@pytest.mark.parametrize("fault", ["inverted", "static"])
def test_the_estimates_are_those_of_mono_live_and_from_a_file(model, tmp_path, fault):
    stereo = np.stack([synthesize_speech(), FAULTS[fault]()], axis=1)

    def run(samples):
        analyzer = Analyzer(model)
        return analyzer.feed(samples), analyzer.flush()

    assert (
        run(stereo)
        == run(read_file(write_wav(tmp_path / "a.wav", stereo)))
        == run(synthesize_speech())
    )


def test_a_weak_inverted_voice_survives_a_long_silence():
    voice = np.concatenate([np.zeros(10 * RATE, np.float32), synthesize_speech() * 0.05])
    left, right = voice + make_noise(0.001, voice), make_noise(0.001, voice, seed=2) - voice
    assert (
        get_error_db(mix_channels(left, right)[10 * RATE :], (left - right)[10 * RATE :] / 2) < -15
    )


def test_intermittent_static_is_excluded_while_it_lasts():
    voice = np.tile(synthesize_speech(), 4)
    part, other = len(synthesize_speech()), voice * 0.5
    other[part : 3 * part] = make_noise(0.1, voice[: 2 * part])
    mono = mix_channels(voice, other)
    assert get_error_db(mono[2 * part : 3 * part], synthesize_speech()) < -30
    assert get_error_db(mono[-part + RATE :], synthesize_speech()[RATE:] * 0.75) < -30


NORMAL_STEREO = {
    "the same": lambda: (synthesize_speech(), synthesize_speech()),
    "off centre": lambda: (synthesize_speech(), synthesize_speech() * 0.1),
    "spaced": lambda: (
        synthesize_speech() + make_noise(0.002),
        np.roll(synthesize_speech(), 4) + make_noise(0.002, seed=2),
    ),
    "a speaker a side": lambda: (
        np.concatenate([synthesize_speech(), make_noise(0.001)]),
        np.concatenate([make_noise(0.001), synthesize_speech()]),
    ),
    "one microphone": lambda: (
        synthesize_speech() + make_noise(0.001),
        make_noise(0.00003, seed=2),
    ),
    "a puff of breath": lambda: (
        np.concatenate([create_noise(2), create_noise(0.6, 0.1), create_noise(2)]),
        create_noise(4.6, 0.0002, seed=1),
    ),
    "static that comes to both": lambda: [
        np.concatenate([create_noise(1, seed=seed), create_noise(3, 0.1, seed)]) for seed in (1, 2)
    ],
    "a fan and no second microphone": lambda: (
        make_noise(0.02, slope=1),
        make_noise(0.0003, seed=2),
    ),
}


@pytest.mark.parametrize("kind", NORMAL_STEREO)
def test_normal_stereo_is_the_mean(kind):
    left, right = NORMAL_STEREO[kind]()
    assert np.array_equal(mix_channels(left, right), (left + right) / 2)


def test_static_beside_digital_silence_passes_until_a_voice_starts():
    voice = np.concatenate([np.zeros(5 * RATE, np.float32), synthesize_speech()])
    static = make_noise(0.1, voice)
    mono = mix_channels(static, voice)
    assert np.array_equal(mono[: 4 * RATE], static[: 4 * RATE])
    assert get_error_db(mono[5 * RATE + RATE // 4 :], voice[5 * RATE + RATE // 4 :]) < -30


def test_mono_is_not_copied():
    assert Mixer(RATE)(synthesize_speech()) is synthesize_speech()


@given(
    split_indexes=st.lists(st.integers(0, 30_000), max_size=12), fault=st.sampled_from(list(FAULTS))
)
def test_the_mix_does_not_depend_on_the_blocks(split_indexes, fault):
    voice = synthesize_speech()[:30_000]
    other = np.concatenate([voice[:9000], FAULTS[fault]()[9000:30_000]])
    assert np.array_equal(
        mix_channels(voice, other, split_indexes=split_indexes), mix_channels(voice, other)
    )


@given(st.lists(st.tuples(st.integers(0, 4000), st.integers(1, 4)), max_size=6))
def test_no_frame_is_lost_when_the_number_of_channels_changes(shapes):
    mixer, parts = Mixer(RATE), [synthesize_speech()[:frames] for frames, _ in shapes]
    blocks = [np.tile(synthesize_speech()[:frames, None], channels) for frames, channels in shapes]
    mono = np.concatenate([*map(mixer, blocks), mixer.flush()])
    np.testing.assert_allclose(mono, np.concatenate([*parts, []]), atol=1e-6)


def test_a_duplicated_channel_passes_unchanged_until_one_side_fails():
    voice = np.concatenate([np.zeros(5120, np.float32), synthesize_speech()[:51_200]])
    assert np.array_equal(mix_channels(voice, voice, split_indexes=(7, 9000)), voice)
    both = np.concatenate([voice, synthesize_speech()])
    right = np.concatenate([voice, -synthesize_speech()])
    assert get_error_db(mix_channels(both, right)[-2 * RATE :], both[-2 * RATE :]) < -40
