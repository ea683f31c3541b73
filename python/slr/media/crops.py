"""Decodes a clip once into square pictures, which stay on disk until they are needed."""

import hashlib
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from os.path import realpath
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from slr.clip import Clip
from slr.errors import NoSignerError, SlrError
from slr.files.kinds import MEDIA, Kind, frame_files, kind_of
from slr.files.landmarks import check_video_duration
from slr.media import detector
from slr.media.frames import Frame
from slr.media.framing import Crop, Steady, find_head, framer_of, is_scene
from slr.media.jobs import Job, cache_folder, is_photo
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

    def rows(self, frames: Iterable[Frame], *, still: bool = False) -> Iterator[NDArray[np.void]]:
        head_in = Steady(find_head, self.rate, slack=0.2)
        with framer_of(self.crop, self.rate, still=still) as square_in:
            for frame in frames:
                row = np.zeros((), self.row)
                whole = self.crop == "none" or not is_scene(frame)
                square = None if whole else square_in(frame)
                if (whole or square) and np.ptp(frame.image[::4, ::4], axis=(0, 1)).any():
                    row["picture"] = cut(frame.image, frame.size, square, self.side)
                    if self.heads and (head := head_in(frame)):
                        row["head"] = grey(cut(frame.image, frame.size, head, HEAD_SIDE))
                yield row

    def job(self, clip: Clip) -> Job:
        """Keyed by each file's place, size and times: hashing a corpus would read it all."""
        if (kind := kind_of(clip)) not in MEDIA:
            raise SlrError("holds landmarks, but the model reads photos or video")
        files = frame_files(clip.path) if kind is Kind.FRAMES else [clip.path]
        stamps = [(s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in map(Path.stat, files)]
        source = realpath(clip.path), stamps, clip.image, clip.start, clip.end, clip.fps
        key = hashlib.sha256(repr((VERSION, detector.VERSION, self, source)).encode()).hexdigest()
        return Job(clip, self._encoded, cache_folder("frames") / key)

    def open(self, clip: Clip) -> StoredVideo:
        """From the cache, or else through a file that is gone once the result is."""
        job = self.job(clip)
        if job.destination.exists():
            return StoredVideo(job.destination, self.row)
        file = tempfile.TemporaryFile(dir=job.destination.parent)  # noqa: SIM115
        video = StoredVideo(file, self.row)
        weakref.finalize(video, file.close)
        file.writelines(self._encoded(clip))
        return video

    def _encoded(self, clip: Clip) -> Iterator[bytes]:
        if kind_of(clip) is Kind.VIDEO:
            check_video_duration(clip)
        frames = (frame for _, frame in sampled_frames(clip, self.rate, seek=True))
        seen = False
        for row in self.rows(frames, still=is_photo(clip)):
            seen = seen or bool(row["picture"].any())
            yield row.tobytes()
        if not seen:
            raise NoSignerError("no signer found")


class StoredVideo:
    """A file of rows. It holds no pixels and, for a cached clip, no open file."""

    def __init__(self, file: Path | IO[bytes], row: np.dtype[np.void]) -> None:
        self._file, self._row = file, row

    def __len__(self) -> int:
        size = self._file.stat().st_size if isinstance(self._file, Path) else self._file.seek(0, 2)
        return size // self._row.itemsize

    def mapped(self) -> NDArray[Any]:
        """Only the rows that are used are read, and they are let go with the array."""
        return np.memmap(self._file, self._row, "r", shape=len(self))
