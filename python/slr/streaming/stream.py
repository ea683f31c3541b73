"""Reads a camera's frames, one at a time."""

import math
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, Self

import numpy as np

from slr.clip import Parts, Recording
from slr.errors import SlrError
from slr.features.base import LandmarkFeatures
from slr.features.vectors import VectorFeatures
from slr.features.video import VideoFeatures
from slr.media.crops import Cutter
from slr.media.detector import Detector, quietly
from slr.media.extraction import landmarks_of
from slr.media.frames import LONGEST_PAUSE, MAX_PIXELS, Frame, Image
from slr.media.landmarks import as_recording
from slr.media.pictures import sample_index
from slr.recognition import Segment
from slr.streaming.readers import PauseReader, reader_of

if TYPE_CHECKING:
    from slr.recognizer import Recognizer


class Stream:
    """Push frames, then `finish`. Use it in a `with` block, which closes its detector."""

    def __init__(self, recognizer: Recognizer, fps: float, beam_size: int) -> None:
        self.recognizer, features = recognizer, recognizer.features
        self._fps, self._count, self._sampled = fps, 0, 0
        self._time_away = 0.0
        self._resources, self._cutter = ExitStack(), None
        self.seen: Recording | None = None
        """The last frame's landmarks, in its pixels, if the model reads landmarks."""
        if isinstance(features, VideoFeatures):
            self._cutter = self._resources.enter_context(closing(Cutter(features.cutting)))
            self._rate: float = features.rate
        elif isinstance(features, LandmarkFeatures) and not isinstance(features, VectorFeatures):
            self._parts: Parts = features.parts
            self._detector = Detector(self._parts, still=False)
            self._resources.enter_context(closing(self._detector))
            self._rate = fps
        else:
            raise SlrError(f"this {recognizer.system.name} model reads files, and not a stream")
        self._reader = reader_of(recognizer, self._rate, 0, beam_size)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    @property
    def is_waiting(self) -> bool:
        """Whether signing has begun that will be read at the next pause."""
        return isinstance(self._reader, PauseReader) and self._reader.is_signing

    def push(self, image: Image, time: float | None = None) -> list[Segment]:
        """Return the signs that this frame completes.

        Give its `time`, in seconds from the first, if frames may have been dropped.
        """
        frame = self._checked(np.asarray(image))
        index = self._count if time is None else self._index_at(time)
        if index < self._count - 1:  # one frame early is a camera's jitter
            return []
        index = max(index, self._count)
        dropped = index - self._count
        self._count, segments = index + 1, []
        if self._cutter:
            while sample_index(self._sampled, self._fps, self._rate) <= index:
                self._sampled += 1
                segments += self._reader.push(self._cutter(frame)[None])
            return segments
        for _ in range(dropped if self.seen else 0):
            segments += self._reader.push(self.seen)
        with quietly():
            found = self._detector.detect(frame.image, index / self._fps)
        self.seen = as_recording(landmarks_of(found, frame.size, self._fps))
        return segments + self._reader.push(self.seen)

    def finish(self) -> list[Segment]:
        return self._reader.finish()

    def _index_at(self, time: float) -> int:
        """A camera that was away for long is taken to have been away for LONGEST_PAUSE."""
        if not math.isfinite(time):
            raise SlrError(f"frame {self._count} has the time {time}")
        self._time_away = max(self._time_away, time - self._count / self._fps - LONGEST_PAUSE)
        return round((time - self._time_away) * self._fps)

    def _checked(self, image: Image) -> Frame:
        if image.dtype != np.uint8 or image.shape[2:] != (3,) or not image.size:
            raise SlrError(
                f"frame {self._count} is {image.dtype} {image.shape}; "
                "give (height, width, 3) RGB bytes"
            )
        if image.size > 3 * MAX_PIXELS:
            raise SlrError(f"frame {self._count} is over the limit of {MAX_PIXELS:,} pixels")
        return Frame(image, (image.shape[1], image.shape[0]), self._count)
