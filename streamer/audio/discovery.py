"""Finds the recordings in a directory."""

from pathlib import Path

_AUDIO = "aac ac3 aif aifc aiff amr au caf flac m4a m4b mka mp2 mp3 oga ogg opus w64 wav weba wma"
_VIDEO = "3g2 3gp asf avi flv m2ts m4v mkv mov mp4 mpeg mpg mts ogv ts webm wmv"
MEDIA_SUFFIXES = frozenset(f".{name}" for name in f"{_AUDIO} {_VIDEO}".split())


def find_audio_files(directory: Path) -> list[Path]:
    """Return the recordings under `directory`, sorted, without hidden files such as `._a.wav`."""
    return sorted(
        path
        for path in directory.rglob("*")
        if path.suffix.lower() in MEDIA_SUFFIXES
        and not any(part.startswith(".") for part in path.relative_to(directory).parts)
        and path.is_file()
    )
