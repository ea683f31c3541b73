"""Tells what a clip's path holds, by its suffix or, for a folder, by its files."""

import re
from enum import Enum, auto
from pathlib import Path

from slr.clip import Clip
from slr.errors import SlrError


class Kind(Enum):
    PHOTO = auto()
    VIDEO = auto()
    FRAMES = auto()
    NPY = auto()
    POSE = auto()
    PARQUET = auto()
    OPENPOSE = auto()


MEDIA = (Kind.PHOTO, Kind.VIDEO, Kind.FRAMES)
_SUFFIXES = {
    Kind.PHOTO: "jpg jpeg png bmp webp tif tiff ppm pgm",
    Kind.VIDEO: "mp4 mov m4v 3gp mkv webm avi mpg mpeg mts m2ts ts wmv flv ogv gif",
    Kind.NPY: "npy",
    Kind.POSE: "pose",
    Kind.PARQUET: "parquet",
    Kind.OPENPOSE: "json",
}
KIND_OF_SUFFIX = {f".{name}": kind for kind, names in _SUFFIXES.items() for name in names.split()}


def kind_of_file(path: Path) -> Kind | None:
    """None for hidden files, such as those that macOS leaves in archives, and for other types."""
    return None if path.name.startswith(".") else KIND_OF_SUFFIX.get(path.suffix.lower())


def kind_of(clip: Clip) -> Kind:
    if clip.image:
        return Kind.PHOTO
    if clip.path.is_dir():
        return (
            Kind.FRAMES if kind_of_file(frame_files(clip.path)[0]) is Kind.PHOTO else Kind.OPENPOSE
        )
    if clip.path.suffix.lower() not in KIND_OF_SUFFIX:
        clip.path.stat()
        raise SlrError("not a photo, a video, a folder of frames or a landmark file")
    return KIND_OF_SUFFIX[clip.path.suffix.lower()]


def frame_files(folder: Path) -> list[Path]:
    """A folder's images, or else its OpenPose files, with 2.png before 10.png."""
    paths = sorted(folder.iterdir(), key=lambda path: re.sub(r"\d+", _padded, path.name))
    for kind in (Kind.PHOTO, Kind.OPENPOSE):
        if frames := [path for path in paths if kind_of_file(path) is kind]:
            return frames
    raise SlrError("is a folder with no frames in it")


def _padded(number: re.Match[str]) -> str:
    return number[0].zfill(20)
