"""Detects the face in a clip's frames, with OpenCV's frontal cascade."""

from functools import cache
from pathlib import Path

import cv2
import numpy as np

from streamer.arrays import FloatArray

FACE_SIZE_PIXELS = 168
MIN_DETECTIONS = 3  # The cascade has occasional false positives.


def crop_faces(images: list[FloatArray]) -> list[FloatArray]:
    """Crop the largest face of each image. Without a detection, use the nearest image's box."""
    boxes = {i: box for i, image in enumerate(images) if (box := _detect_largest_face(image))}
    if len(boxes) < MIN_DETECTIONS:
        return []
    faces = []
    for index, image in enumerate(images):
        left, top, width, height = boxes[
            min(boxes, key=lambda detected_index: abs(detected_index - index))
        ]
        face = image[top : top + height, left : left + width]
        faces.append(
            cv2.resize(face, (FACE_SIZE_PIXELS, FACE_SIZE_PIXELS), interpolation=cv2.INTER_AREA)
        )
    return faces


def _detect_largest_face(image: FloatArray) -> list[int]:
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    min_size = max(min(grey.shape) // 10, 24)
    boxes = _load_cascade().detectMultiScale(grey, 1.15, 4, minSize=(min_size, min_size))
    return max(np.reshape(boxes, (-1, 4)).tolist(), key=lambda box: (box[2], box), default=[])


@cache
def _load_cascade() -> cv2.CascadeClassifier:
    from cv2.data import haarcascades

    return cv2.CascadeClassifier(str(Path(haarcascades, "haarcascade_frontalface_alt2.xml")))
