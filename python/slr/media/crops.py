"""Decodes a clip once into square pictures, which stay on disk until they are needed."""

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from os.path import realpath
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slr.clip import Clip
from slr.errors import NoSignerError, SlrError
from slr.files.kinds import MEDIA, Kind, frame_files, kind_of
from slr.files.text import blame
from slr.media import detector
from slr.media.frames import Frame
from slr.media.framing import Crop, Steady, find_head, framer_of, is_scene
from slr.media.jobs import Job, cache_folder, is_photo, stamp_of
from slr.media.landmarks import check_video_duration
from slr.media.pictures import cut, grey, sampled_frames

# Changes whenever the same frames could give other pictures, which retires cached ones.
VERSION = 1
HEAD_SIDE = 48


@dataclass(frozen=True)
class Cutting:
    """How frames become rows: a "picture", black while nobody shows, and a grey "head" if asked."""

    side: int
    rate: int
    crop: Crop
    heads: bool

    @property
    def row(self) -> np.dtype[np.void]:
        head = (HEAD_SIDE * self.heads,) * 2
        return np.dtype(
            [("picture", np.uint8, (self.side, self.side, 3)), ("head", np.uint8, head)]
        )

    def rows(self, clip: Clip, *, any_length: bool = False) -> Iterator[NDArray[np.void]]:
        if _require_media(clip) is Kind.VIDEO and not any_length:
            check_video_duration(clip)
        seen = False
        with closing(Cutter(self, still=is_photo(clip))) as cutter:
            for _, frame in sampled_frames(clip, self.rate, seek=True, any_length=any_length):
                yield (row := cutter(frame))
                seen = seen or bool(row["picture"].any())
        if not seen:
            raise NoSignerError("no signer found")

    def job(self, clip: Clip) -> Job:
        """Keyed by each file's place, size and times: hashing a corpus would read it all."""
        files = frame_files(clip.path) if _require_media(clip) is Kind.FRAMES else [clip.path]
        stamps = list(map(stamp_of, files))
        source = realpath(clip.path), stamps, clip.image, clip.start, clip.end, clip.fps
        key = hashlib.sha256(repr((VERSION, detector.VERSION, self, source)).encode()).hexdigest()
        return Job(clip, self._encoded, cache_folder("frames") / key)

    def open(self, clip: Clip) -> Video:
        """From the cache, or else into memory."""
        stored = self.job(clip).destination
        if stored.exists():
            return StoredVideo(stored, self.row)
        return HeldVideo(np.fromiter(self.rows(clip), self.row))

    def _encoded(self, clip: Clip) -> Iterator[bytes]:
        return (row.tobytes() for row in self.rows(clip))


def _require_media(clip: Clip) -> Kind:
    if (kind := kind_of(clip)) not in MEDIA:
        raise SlrError("holds landmarks, but the model reads photos or video")
    return kind


class Cutter:
    """Makes a row of each frame in turn."""

    def __init__(self, cutting: Cutting, *, still: bool = False) -> None:
        self._cutting, self._resources = cutting, ExitStack()
        framer = framer_of(cutting.crop, cutting.rate, still=still)
        self._square_in = self._resources.enter_context(framer)
        self._head_in = Steady(find_head, cutting.rate, slack=0.2)

    def close(self) -> None:
        self._resources.close()

    def __call__(self, frame: Frame) -> NDArray[np.void]:
        row = np.zeros((), self._cutting.row)
        whole = self._cutting.crop == "none" or not is_scene(frame)
        square = None if whole else self._square_in(frame)
        if (whole or square) and np.ptp(frame.image[::4, ::4], axis=(0, 1)).any():
            row["picture"] = cut(frame.image, frame.size, square, self._cutting.side)
            if self._cutting.heads and (head := self._head_in(frame)):
                row["head"] = grey(cut(frame.image, frame.size, head, HEAD_SIDE))
        return row


@dataclass(frozen=True)
class StoredVideo:
    """A file of rows. It holds neither pixels nor an open file."""

    path: Path
    row: np.dtype[np.void]

    def __len__(self) -> int:
        with blame(self.path):
            return self.path.stat().st_size // self.row.itemsize

    @property
    def rows(self) -> NDArray[Any]:
        """Only those that are used are read, and they are let go with the array."""
        with blame(self.path):
            return np.memmap(self.path, self.row, "r")


@dataclass(frozen=True)
class HeldVideo:
    rows: NDArray[Any]

    def __len__(self) -> int:
        return len(self.rows)


type Video = StoredVideo | HeldVideo
