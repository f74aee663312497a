import numpy as np
import pytest

from streamer.errors import TonewatchError
from tests.support.sounds import synthesize_speech, write_wav
from tests.support.videos import draw_face, write_video
from training.data.corpora import find_clips
from training.studies.multimodal.faces import crop_faces
from training.studies.multimodal.video import read_video

FADE = [np.full((48, 64, 3), 2 * number, np.uint8) for number in range(100)]


@pytest.mark.parametrize(
    ("name", "codecs"),
    [
        ("a.mp4", ("libx264", "aac")),
        ("a.webm", ("libvpx", "libopus")),
        ("a.avi", ("mpeg4", "pcm_s16le")),
    ],
)
def test_twenty_evenly_spaced_frames_are_read_from_any_container(tmp_path, name, codecs):
    path = write_video(
        tmp_path / "ann" / "sad" / name, FADE, synthesize_speech()[:64_000], 25, codecs
    )
    video = read_video(path)
    brightness = [image.mean() for image in video.images]
    np.testing.assert_allclose(brightness, 2 * np.arange(2, 100, 5), atol=5)
    assert video.seconds == pytest.approx(len(video.samples) / 16_000, abs=0.05)
    assert [clip.path for clip in find_clips([tmp_path], videos=True)] == [path]


def test_rotation_metadata_is_applied(tmp_path):
    sideways = [np.rot90(draw_face(), -1)] * 3
    images = read_video(write_video(tmp_path / "a.mp4", sideways, rotation=90)).images
    assert np.abs(images[0].astype(int) - draw_face()).mean() < 5
    assert len(crop_faces(images)) == 20


def test_frames_without_a_detection_use_the_nearest_box():
    occluded = draw_face() // 100 + 180
    faces = crop_faces([draw_face()] * 3 + [occluded] * 17)
    assert len(faces) == 20
    assert np.mean(np.abs(faces[0].astype(int) - 110).max(axis=2) < 3) < 0.4
    assert crop_faces([np.zeros_like(occluded)] * 20) == []


def test_a_missing_or_silent_stream_is_empty(tmp_path):
    assert not len(read_video(write_video(tmp_path / "a.mp4", FADE)).samples)
    assert not len(read_video(write_video(tmp_path / "b.mp4", FADE, np.zeros(9999, "f"))).samples)
    assert not read_video(write_wav(tmp_path / "c.wav", synthesize_speech())).images


def test_a_long_video_is_rejected(tmp_path):
    with pytest.raises(TonewatchError, match="longer than 30 s"):
        read_video(write_video(tmp_path / "a.mp4", FADE, frame_rate=3))
