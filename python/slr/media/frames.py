"""Decodes photos, videos and folders of frames into upright RGB images, one at a time."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slr import extras
from slr.clip import FPS_RANGE, Clip
from slr.defaults import DEFAULT_FPS
from slr.errors import SlrError
from slr.files.kinds import Kind, frame_files, kind_of
from slr.media.jobs import stamp_of

MAX_PIXELS = 64_000_000
MAX_VIDEO_SECONDS = 4 * 3600
TOO_LONG = f"lasts longer than the limit of {MAX_VIDEO_SECONDS // 3600} hours"
# MediaPipe looks at crops of about 256 pixels, so larger frames only cost time.
WORKING_SIDE = 1280
LONGEST_PAUSE = 10.0  # seconds between frames; a longer one is a broken timestamp
# Only plain containers: FFmpeg also reads playlists, which can name other files and hosts.
CONTAINERS = "mov,matroska,avi,mpeg,mpegts,asf,flv,ogg,gif"
INDEXED_CONTAINERS = ("mov", "matroska")
SEEK_MARGIN = 1.0  # seconds; frames are stored out of order

Image = NDArray[np.uint8]


@dataclass(frozen=True)
class Frame:
    image: Image
    size: tuple[int, int]
    """Width and height before any shrinking."""
    index: int
    """Its place at the constant frame rate. Places that are skipped repeat the frame before."""


@contextmanager
def open_frames(
    clip: Clip, *, depth: bool = False, seek: bool = False
) -> Iterator[tuple[float, Iterator[Frame]]]:
    """Give the frame rate and the frames of the clip's whole file or folder.

    With `depth` the file must be 16-bit grey, and images are (H, W) at their full size. With
    `seek`, frames well before the clip's start may be left out.
    """
    kind, start = kind_of(clip), clip.start if seek else 0
    if kind is Kind.VIDEO:
        with _open_video(clip.path) as (container, stream):
            fps = float(stream.average_rate or stream.guessed_rate or DEFAULT_FPS)
            fps = fps if FPS_RANGE[0] <= fps <= FPS_RANGE[1] else DEFAULT_FPS
            yield fps, _video_frames(container, stream, fps, depth, start)
    elif kind is Kind.FRAMES:
        yield clip.fps, _folder_frames(clip.path, depth, int(start * clip.fps))
    else:
        yield (
            clip.fps,
            iter([_photo(io.BytesIO(clip.image) if clip.image else clip.path, 0, depth)]),
        )


def video_seconds(path: Path) -> float:
    """The length that the file declares, or 0."""
    return _declared_seconds(path.absolute(), stamp_of(path))


@lru_cache(maxsize=1024)  # it is asked several times for each clip
def _declared_seconds(path: Path, stamp: object) -> float:
    with _open_video(path) as (container, stream):
        if stream.duration:
            return float(stream.duration * stream.time_base)
        return float((container.duration or 0) / extras.load("av").time_base)


def _shrunk(width: int, height: int) -> tuple[int, int]:
    if width * height > MAX_PIXELS:
        raise SlrError(f"is {width}x{height}; the limit is {MAX_PIXELS:,} pixels a frame")
    scale = min(1, WORKING_SIDE / max(width, height))
    return max(1, round(width * scale)), max(1, round(height * scale))


def _photo(source: Path | io.BytesIO, index: int, depth: bool) -> Frame:
    pillow, operations = extras.load("PIL.Image"), extras.load("PIL.ImageOps")
    try:
        with pillow.open(source, formats=("JPEG", "PNG", "BMP", "WEBP", "TIFF", "PPM")) as stored:
            _shrunk(*stored.size)
            photo = operations.exif_transpose(stored)
    except FileNotFoundError, PermissionError:
        raise
    except (OSError, ValueError, SyntaxError, pillow.DecompressionBombError) as error:
        cause = "" if isinstance(error, pillow.UnidentifiedImageError) else f" ({error})"
        raise SlrError(f"not a readable image{cause}") from None
    if depth:
        _require_depth(photo.mode.startswith("I"))
        return Frame(np.asarray(photo), photo.size, index)
    if photo.mode.startswith("I;16"):  # converting these would clip them, not scale them
        photo = pillow.fromarray((np.asarray(photo) >> 8).astype(np.uint8))
    return Frame(np.asarray(photo.convert("RGB").resize(_shrunk(*photo.size))), photo.size, index)


def _require_depth(is_deep_grey: bool) -> None:
    if not is_deep_grey:
        raise SlrError("not 16-bit grey; depth must be in millimetres, with 0 for no reading")


def _folder_frames(folder: Path, depth: bool, first: int) -> Iterator[Frame]:
    for index, path in enumerate(frame_files(folder)[first:], first):
        try:
            yield _photo(path, index, depth)
        except SlrError as error:
            raise SlrError(f"{path.name}: {error}") from None


@contextmanager
def _open_video(path: Path) -> Iterator[tuple[Any, Any]]:
    av = extras.load("av")
    options = {"format_whitelist": CONTAINERS, "protocol_whitelist": "file"}
    try:
        # An absolute path, so that a name with a colon is not taken for a URL.
        with av.open(str(path.absolute()), container_options=options) as container:
            if not container.streams.video:
                raise SlrError("holds no video")
            yield container, container.streams.best("video")
    except FileNotFoundError, PermissionError:
        raise
    except av.FFmpegError as error:
        raise SlrError(f"not a readable video ({error.strerror})") from None


def _seek(container: Any, stream: Any, start: float) -> float | None:
    """Go to a key frame before `start`, if that pays, and return the first frame's time."""
    if start < 2 * SEEK_MARGIN or not container.format.name.startswith(INDEXED_CONTAINERS):
        return None
    first = next(container.decode(stream), None)
    if first is None or first.time is None:
        raise SlrError("holds no timed frames")
    container.seek(int((first.time + start - SEEK_MARGIN) / stream.time_base), stream=stream)
    return float(first.time)


def _video_frames(
    container: Any, stream: Any, fps: float, depth: bool, start: float
) -> Iterator[Frame]:
    index, place, previous = -1, -1.0, None
    origin = _seek(container, stream, start)
    for frame in container.decode(stream):
        elapsed = 0 if previous is None or frame.time is None else frame.time - previous
        place += elapsed * fps if 0 < elapsed <= LONGEST_PAUSE else 1
        if origin is not None and index < 0:
            place = (frame.time - origin) * fps
        previous = frame.time
        if round(place) == index:
            continue
        index = round(place)
        if index > MAX_VIDEO_SECONDS * fps:
            raise SlrError(TOO_LONG)
        size = round(frame.width * (stream.sample_aspect_ratio or 1)), frame.height
        width, height = _shrunk(*size)
        turns = round(frame.rotation / 90)
        _require_depth(not depth or frame.format.name.startswith("gray16"))
        layout = {} if depth else {"width": width, "height": height, "format": "rgb24"}
        image = np.rot90(frame.to_ndarray(**layout), turns)
        yield Frame(np.ascontiguousarray(image), (size[1], size[0]) if turns % 2 else size, index)

    if index < 0:
        raise SlrError("holds no frames")
    declared = float((stream.duration or 0) * stream.time_base)
    if (index + 1) / fps < min(0.8 * declared, declared - 0.5):
        raise SlrError(f"is cut short: it ends at {(index + 1) / fps:.1f} s of {declared:.1f} s")
