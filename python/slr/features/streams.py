"""The streams of features that the HMM system can read, side by side in each frame."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice, repeat
from typing import Literal, get_args

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from slr.bounds import MAX_SIDE
from slr.clip import Clip, Parts, Recording
from slr.errors import NoSignerError, SlrError
from slr.features.base import Features
from slr.features.body import has_body
from slr.features.limbs import (
    ARMS_WIDTH,
    HAND_WIDTH,
    filled,
    leading_hand,
    leads_on_the_right,
    limbs_of,
    shoulders_of,
)
from slr.features.timing import FRAME_RATE, seen_span
from slr.features.vectors import VectorFeatures
from slr.files.kinds import MEDIA, kind_of
from slr.media.jobs import Tracker
from slr.media.landmarks import fill_cache, read_recording
from slr.media.pictures import Square, read_pictures

Stream = Literal["skeletal", "hands", "rgb", "depth", "own"]
DEEP = ("rgb", "depth")
WIDTHS = {"skeletal": ARMS_WIDTH, "hands": HAND_WIDTH}
CROP = 1.5  # shoulder widths each way
BODY_REACH = 1000.0  # millimetres
PICTURES_AT_ONCE = 16

# From (N, 3, side, side) pictures to a row of features for each.
Encoder = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class StreamFeatures(Features):
    """Prepared frames are (T, features) at `rate` a second, and NaN outside the sign.

    With `mirror`, a clip is flipped if need be to bring its leading hand to the image's left.
    """

    streams: tuple[Stream, ...]
    mirror: bool = True
    rate: int = 15
    own_width: int = 0
    side: int = 224
    backbone: str = ""
    pretrained: bool = True
    pooling: str = ""
    """These three say which encoder the deep streams have been through."""

    kind = "streams"

    def __post_init__(self) -> None:
        known = self.streams and set(self.streams) <= set(get_args(Stream))
        if not (known and 0 < self.rate <= 100 and 0 < self.side <= MAX_SIDE):
            raise ValueError("the streams, their rate or their side is not possible")

    @property
    def size(self) -> int:
        """The width of the user's own features. The network knows that of the other streams."""
        return self.own_width

    def prefetch(self, clips: list[Clip], track: Tracker | None = None) -> None:
        fill_cache(clips, Parts.BODY, track)

    def read(self, clip: Clip, encode: Encoder | None = None) -> Tensor:
        recording = read_recording(clip, Parts.BODY)
        if self.own_width:
            own = VectorFeatures.unscaled(self.own_width).prepare(recording)
            return self._within(seen_span(own), len(own), lambda at: filled(own)[at])

        if "skeletal" in self.streams and not has_body(recording):
            raise NoSignerError("no body found, which the model's skeletal stream needs")
        hands, arms = limbs_of(recording, needs_hands="hands" in self.streams)
        flip = self.mirror and leads_on_the_right(hands, arms)
        if flip:
            hands, arms = (points.flip(1) * torch.tensor([-1, 1]) for points in (hands, arms))

        def columns(at: Tensor) -> Tensor:
            parts = {"skeletal": filled(arms.flatten(1))[at], "hands": leading_hand(hands)[at]}
            if encode and (deep := [name for name in DEEP if name in self.streams]):
                frames = (at / FRAME_RATE * self.rate).round().long()
                chunks = self._pictures(clip, recording, frames, flip)
                rows = [[encode(_colours(chunk, name)) for name in deep] for chunk in chunks]
                parts |= zip(deep, map(torch.cat, zip(*rows, strict=True)), strict=True)
            return torch.cat([parts[name] for name in self.streams], dim=1)

        return self._within(seen_span(hands), len(hands), columns)

    def _within(
        self, span: tuple[int, int], count: int, columns: Callable[[Tensor], Tensor]
    ) -> Tensor:
        """Sample `columns` of frames at FRAME_RATE within the span, and put NaN before it."""
        times = torch.arange(-(-count * self.rate // int(FRAME_RATE))) * FRAME_RATE / self.rate
        first = min(int((times < span[0]).sum()), len(times) - 1)
        end = max(int((times < span[1]).sum()), first + 1)
        values = columns(times[first:end].long())
        return torch.nn.functional.pad(values, (0, 0, first, 0), value=torch.nan)

    def _pictures(
        self, clip: Clip, recording: Recording, frames: Tensor, flip: bool
    ) -> Iterator[Tensor]:
        if kind_of(clip) not in MEDIA:
            raise SlrError("holds landmarks, but the model's deep streams read video")
        square = _upper_body(recording) if has_body(recording) else None
        reach = BODY_REACH if "depth" in self.streams else None
        pictures = read_pictures(clip, self.rate, self.side, lambda *_: square, reach=reach)
        wanted = islice(_then_the_last(pictures), int(frames[0]), int(frames[0]) + len(frames))
        while chunk := list(islice(wanted, PICTURES_AT_ONCE)):
            batch = torch.from_numpy(np.stack(chunk)).permute(0, 3, 1, 2) / 255
            yield batch.flip(-1) if flip else batch

    def active_seconds(self, frames: Tensor) -> tuple[float, float]:
        return seen_span(frames[:, :1])[0] / self.rate, len(frames) / self.rate

    def batch(self, clips: list[Tensor], *, augment: bool = False) -> tuple[Tensor, Tensor]:
        signs = [signed_frames(clip) for clip in clips]
        return pad_sequence(signs, True)[:, :, None], torch.tensor(list(map(len, signs)))


def signed_frames(clip: Tensor) -> Tensor:
    return clip[int(clip[:, 0].isnan().sum()) :]


def _then_the_last(pictures: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    """Rounding can ask for a frame past the end."""
    for picture in pictures:
        yield picture
    yield from repeat(picture)


def _colours(pictures: Tensor, stream: str) -> Tensor:
    return pictures[:, :3] if stream == "rgb" else pictures[:, 3:].expand(-1, 3, -1, -1)


def _upper_body(recording: Recording) -> Square:
    (x, y), width = shoulders_of(recording)
    return Square(x, y, CROP * width)
