"""Decodes the audio and evenly spaced frames of a short video."""

from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np

from streamer import SAMPLE_RATE
from streamer.arrays import FloatArray
from streamer.audio.files import open_media, read_blocks
from streamer.errors import TonewatchError
from training.studies.multimodal import STEP_COUNT

MAX_SECONDS = 30  # Whisper's input length.
MAX_SIDE_PIXELS = 640
SILENCE_AMPLITUDE = 1e-4


@dataclass(frozen=True)
class Video:
    images: list[FloatArray]  # STEP_COUNT upright RGB images, or none.
    samples: FloatArray  # Empty where there is no track, or a silent one.
    seconds: float


def read_video(path: Path) -> Video:
    times = read_frame_times(path)
    with open_media(path) as container:
        has_track = bool(container.streams.audio)
    samples = np.concatenate([np.zeros(0, np.float32), *(read_blocks(path) if has_track else ())])
    seconds = max(len(samples) / SAMPLE_RATE, times[-1] - times[0] if times else 0)
    images = _decode_images(path, times[0] + get_step_centers(seconds)) if times else []
    return Video(
        images, samples if np.any(np.abs(samples) > SILENCE_AMPLITUDE) else samples[:0], seconds
    )


def get_step_centers(seconds: float) -> FloatArray:
    """Return the middle of each of a clip's equal steps."""
    return (np.arange(STEP_COUNT) + 0.5) * seconds / STEP_COUNT


def read_frame_times(path: Path) -> list[float]:
    """Return the presentation times without decoding. Reject a clip over `MAX_SECONDS`."""
    times = []
    starts: dict[int, float] = {}
    with open_media(path) as container:
        stream = _find_video_stream(container)
        for packet in container.demux():
            if (timestamp := packet.dts if packet.pts is None else packet.pts) is None:
                continue
            time = float(timestamp * packet.time_base)
            if time - starts.setdefault(packet.stream_index, time) > MAX_SECONDS + 0.1:
                raise TonewatchError(f"{path}: longer than {MAX_SECONDS} s; cut it into clips")
            if stream and packet.stream_index == stream.index:
                times.append(time)
    return sorted(times)


def _find_video_stream(container: av.container.InputContainer) -> av.VideoStream | None:
    cover = av.stream.Disposition.attached_pic
    return next((s for s in container.streams.video if not s.disposition & cover), None)


def _decode_images(path: Path, times: FloatArray) -> list[FloatArray]:
    """Return the frame that is displayed at each of `times`."""
    frames: list[av.VideoFrame] = []
    with open_media(path) as container:
        stream, displayed_frame = _find_video_stream(container), None
        assert stream
        stream.cctx.thread_type = "AUTO"
        for frame in container.decode(stream):
            frames += [displayed_frame or frame] * (
                int(np.searchsorted(times, frame.time or 0)) - len(frames)
            )
            displayed_frame = frame
        if displayed_frame is None:
            return []
        frames += [displayed_frame] * (STEP_COUNT - len(frames))
        return [
            _convert_to_upright_image(frame, float(stream.sample_aspect_ratio or 1))
            for frame in frames
        ]


def _convert_to_upright_image(frame: av.VideoFrame, sample_aspect_ratio: float) -> FloatArray:
    size = np.array([frame.width * sample_aspect_ratio, frame.height])
    width, height = np.ceil(size * min(MAX_SIDE_PIXELS / size.max(), 1)).astype(int).tolist()
    image = frame.to_ndarray(width=width, height=height, format="rgb24")
    # Phones store the orientation as metadata.
    return np.ascontiguousarray(np.rot90(image, round(frame.rotation / 90)))
