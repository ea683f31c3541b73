"""One example of a sign, as it is being recorded."""

import io
from fractions import Fraction

from slr import extras
from slr.errors import SlrError
from slr.files.results import FORMULA_STARTS
from slr.files.text import parse_glosses
from slr.media.frames import Image

RATE = 30
SECONDS = (1, 10)
LONGEST_LABEL = 60


class Take:
    def __init__(self, label: str, seconds: float) -> None:
        self.label = " ".join(parse_glosses(label))
        if not (0 < len(self.label) <= LONGEST_LABEL and self.label.isprintable()):
            raise SlrError(f"give the sign a name of 1 to {LONGEST_LABEL} characters")
        if self.label.startswith(FORMULA_STARTS):
            raise SlrError(f"a spreadsheet would run a name that starts with {self.label[0]}")
        if not SECONDS[0] <= seconds <= SECONDS[1]:
            raise SlrError(f"a recording lasts {SECONDS[0]} to {SECONDS[1]} seconds")
        self._frames, self._last = round(seconds * RATE), -1
        self._start: float | None = None
        self._buffer = io.BytesIO()
        self._container = extras.load("av").open(self._buffer, "w", "mp4")
        self._stream = self._container.add_stream("libx264", RATE, {"preset": "ultrafast"})

    @property
    def is_complete(self) -> bool:
        return self._last >= self._frames - 1

    def add(self, image: Image, seconds: float) -> None:
        if self._start is None:
            self._start = seconds
            codec = self._stream.codec_context
            codec.height, codec.width = (side // 2 * 2 for side in image.shape[:2])
        place = min(round((seconds - self._start) * RATE), self._frames - 1)
        if place > self._last:
            frame = extras.load("av").VideoFrame.from_ndarray(image, "rgb24")
            frame.pts, frame.time_base, self._last = place, Fraction(1, RATE), place
            self._container.mux(self._stream.encode(frame))

    def encoded(self) -> bytes:
        self._container.mux(self._stream.encode())
        self._container.close()
        return self._buffer.getvalue()
