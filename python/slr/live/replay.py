"""Plays a file through the live engine, at its own pace and with no frame dropped."""

import base64
import io
import time
from collections.abc import Generator, Iterator
from pathlib import Path

import numpy as np

from slr import extras
from slr.clip import Clip, Recording
from slr.defaults import BEAM_SIZE
from slr.errors import SlrError
from slr.features.base import LandmarkFeatures
from slr.files.kinds import MEDIA, Kind, kind_of
from slr.live.updates import Update, update_of
from slr.media.frames import Image, open_frames
from slr.media.landmarks import read_recording
from slr.recognizer import Recognizer
from slr.streaming.readers import reader_of

PREVIEW_SIDE = 640
VIEW = np.array([4, 3])  # the shape of the picture in which landmark files are drawn


def replay(recognizer: Recognizer, path: Path) -> Generator[Update]:
    clip, started = Clip(path), time.monotonic()
    try:
        play = _media if kind_of(clip) in MEDIA else _landmarks
        for seconds, update in play(recognizer, clip):
            time.sleep(max(0, started + seconds - time.monotonic()))
            yield update
    except (SlrError, OSError) as error:
        yield {"error": str(error).replace(f"{path}: ", "")}


def _media(recognizer: Recognizer, clip: Clip) -> Iterator[tuple[float, Update]]:
    with open_frames(clip) as (fps, frames):
        if kind_of(clip) is Kind.PHOTO:
            yield 0, {"picture": _preview(next(frames).image)} | update_of([])
            yield 0, update_of(recognizer.recognize(clip.path).segments)
            return
        with recognizer.open_stream(fps=fps) as stream:
            for frame in frames:
                segments = stream.push(frame.image, frame.index / fps)
                size = frame.image.shape[1::-1]
                update = update_of(segments, stream.seen, size, waiting=stream.is_waiting)
                yield frame.index / fps, update | {"picture": _preview(frame.image)}
            yield 0, {"signs": update_of(stream.finish())["signs"]}


def _landmarks(recognizer: Recognizer, clip: Clip) -> Iterator[tuple[float, Update]]:
    if not isinstance(recognizer.features, LandmarkFeatures):
        raise SlrError("holds landmarks, but the model reads photos or video")
    whole = read_recording(clip, recognizer.features.parts)
    recognizer.features.prepare(whole)  # which refuses what the model cannot read
    size, corner = _view_of(whole)
    reader = reader_of(recognizer, whole.fps, 0, BEAM_SIZE)
    for at in range(len(whole.frames)):
        seen = whole[at : at + 1]
        yield at / whole.fps, update_of(reader.push(seen), seen, size, corner)
    yield 0, {"signs": update_of(reader.finish())["signs"]}


def _view_of(recording: Recording) -> tuple[np.ndarray, np.ndarray]:
    if not recording.has_hands:
        return VIEW, 0 * VIEW
    low, high = np.nanquantile(recording.frames.reshape(-1, 2), [0.05, 0.95], axis=0)
    size = VIEW * max(1.5 * ((high - low) / VIEW).max(), 1e-9)
    return size, (low + high - size) / 2


def _preview(image: Image) -> str:
    picture, buffer = extras.load("PIL.Image").fromarray(image), io.BytesIO()
    picture.reduce(-(-max(picture.size) // PREVIEW_SIDE)).save(buffer, "JPEG")
    return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"
