"""Synthetic videos for the tests."""

from fractions import Fraction

import av
import cv2
import numpy as np

from tests.support.sounds import RATE


def draw_face(smile=0, shade=190):
    """Return a minimal drawing that the face detector accepts."""
    image = np.full((240, 320, 3), 110, np.uint8)
    cv2.ellipse(image, (160, 120), (58, 78), 0, 0, 360, (shade, shade - 20, shade - 40), -1)
    for x in 135, 185:
        cv2.ellipse(image, (x, 100), (15, 8), 0, 0, 360, (50, 40, 40), -1)
        cv2.line(image, (x - 15, 85), (x + 15, 85), (70, 50, 40), 4)
    cv2.ellipse(image, (160, 136), (11, 4), 0, 0, 360, (100, 70, 60), -1)
    cv2.ellipse(image, (160, 160), (22, 4 + smile), 0, 0, 360, (90, 40, 40), -1)
    return cv2.GaussianBlur(image, (0, 0), 2.5)


def write_video(path, images, samples=None, frame_rate=10, codecs=("libx264", "aac"), rotation=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        video_stream = container.add_stream(codecs[0], rate=frame_rate)
        video_stream.cctx.height, video_stream.cctx.width = images[0].shape[:2]
        if rotation:
            video_stream.set_display_rotation(rotation)
        audio_stream = (
            None if samples is None else container.add_stream(codecs[1], rate=RATE, layout="mono")
        )
        for index, image in enumerate(images):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), format="rgb24")
            frame.pts, frame.time_base = index, Fraction(1, frame_rate)
            container.mux(video_stream.encode(frame))
        container.mux(video_stream.encode(None))
        if audio_stream:
            frame = av.AudioFrame.from_ndarray(samples[None], format="fltp", layout="mono")
            frame.sample_rate, frame.pts = RATE, 0
            container.mux(audio_stream.encode(frame))
            container.mux(audio_stream.encode(None))
    return path


def write_still_video(path, image, samples):
    return write_video(path, [image] * round(len(samples) / RATE * 10), samples)
