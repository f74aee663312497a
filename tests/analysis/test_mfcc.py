import librosa
import numpy as np

from tests.support.sounds import create_noise, synthesize_speech


def test_mfcc_matches_librosa_frame_by_frame(model):
    mel = librosa.feature.melspectrogram(
        y=synthesize_speech(),
        sr=16000,
        n_fft=512,
        hop_length=320,
        center=False,
        n_mels=64,
        fmin=50,
        fmax=7600,
    )
    decibels = np.stack(
        [librosa.power_to_db(frame, amin=1e-14, top_db=70) for frame in mel.T], axis=1
    )
    ours = model.mfcc.compute_cepstra(model.mfcc.compute_mel_power(synthesize_speech()))
    np.testing.assert_allclose(ours, librosa.feature.mfcc(S=decibels, n_mfcc=64).T, atol=0.01)


def test_a_slam_alters_no_frame_away_from_it(model):
    quiet = synthesize_speech() * 0.01
    slammed = quiet.copy()
    slammed[:1600] += create_noise(0.1, 0.5)
    before, after = (
        model.mfcc.compute_cepstra(model.mfcc.compute_mel_power(s)) for s in (quiet, slammed)
    )
    np.testing.assert_array_equal(before[5:], after[5:])
