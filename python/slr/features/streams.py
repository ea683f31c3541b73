"""The streams of features that the HMM system can read, side by side in each frame."""

import logging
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
from slr.features.body import SHOULDERS, body_points, has_body
from slr.features.hands import checked_hands
from slr.features.handshapes import tip_distances
from slr.features.shape_augmentation import size_of
from slr.features.signs import SignFeatures
from slr.features.timing import FRAME_RATE, seen_span
from slr.features.tracking import Array
from slr.features.vectors import VectorFeatures
from slr.files.kinds import MEDIA, kind_of
from slr.files.landmarks import Tracker, fill_cache, read_recording
from slr.media.pictures import Square, read_pictures

log = logging.getLogger("slr")

Stream = Literal["skeletal", "hands", "rgb", "depth", "own"]
DEEP = ("rgb", "depth")
ARM = ("INDEX", "WRIST", "ELBOW")
WIDTHS = {"skeletal": 2 * 2 * len(ARM), "hands": 42 + 55 + 5}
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
            return self._within(seen_span(own), len(own), lambda at: _filled(own)[at])

        checked_hands(recording)
        if "skeletal" in self.streams and not has_body(recording):
            raise NoSignerError("no body found, which the model's skeletal stream needs")
        # Arms are found where hands are not, so hands only have to show if they are read.
        try:
            hands = SignFeatures().prepare(recording)
        except NoSignerError:
            if "hands" in self.streams or not has_body(recording):
                raise
            count = max(1, round(len(recording.frames) * FRAME_RATE / recording.fps))
            hands = torch.full((count, 2, 22, 2), torch.nan)
        arms = _arms(recording, len(hands))
        flip = self.mirror and _leads_on_the_right(hands, arms)
        if flip:
            hands, arms = (points.flip(1) * torch.tensor([-1, 1]) for points in (hands, arms))

        def columns(at: Tensor) -> Tensor:
            parts = {"skeletal": _filled(arms.flatten(1))[at], "hands": _leading_hand(hands)[at]}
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


def _shoulders(recording: Recording) -> tuple[Array, float]:
    """Their centre and width. The hips, and so the paper's torso length, are seldom in view."""
    left, right = np.nanmedian(body_points(recording, *SHOULDERS), axis=0)
    return (left + right) / 2, max(float(np.linalg.norm(left - right)), 1e-9)


def _upper_body(recording: Recording) -> Square:
    (x, y), width = _shoulders(recording)
    return Square(x, y, CROP * width)


def _arms(recording: Recording, count: int) -> Tensor:
    """(count, 2, ARM, 2) at FRAME_RATE, with the arm of the image's left first."""
    if not has_body(recording):
        return torch.full((count, 2, len(ARM), 2), torch.nan)
    centre, width = _shoulders(recording)
    sides = ["LEFT", "RIGHT"]
    x = np.nanmedian(body_points(recording, *SHOULDERS), axis=0)[:, 0]
    names = [f"{sides[side]}_{part}" for side in np.argsort(x) for part in ARM]
    at = np.minimum(np.arange(count) * recording.fps / FRAME_RATE, len(recording.frames) - 1)
    points = (body_points(recording, *names)[at.astype(int)] - centre) / width
    return torch.from_numpy(points.reshape(count, 2, -1, 2)).float()


def _leads_on_the_right(hands: Tensor, arms: Tensor) -> bool:
    """The leading arm is the one held higher. With no arms, it is the hand that shows more."""
    heights = -arms[:, :, 0, 1].nan_to_num(2).mean(dim=0)
    seen = hands[:, :, 0, 0].isfinite().float()
    level = hands[:, :, :21, 1].nanmean(dim=(0, 2)).nan_to_num(0)
    lead = heights if heights[0] != heights[1] else seen.mean(dim=0) - 0.1 * level
    return bool(lead[1] > lead[0])


def _filled(values: Tensor) -> Tensor:
    """Interpolate each column of (T, D) across its gaps. One that is never known is 0."""
    filled, times = np.zeros(values.shape, np.float32), np.arange(len(values))
    for column, given in zip(filled.T, values.numpy().T, strict=True):
        if (known := np.isfinite(given)).any():
            column[:] = np.interp(times, times[known], given[known])
    return torch.from_numpy(filled)


def _leading_hand(tracks: Tensor) -> Tensor:
    """Its shape, its offset from the nose, its movement, and whether the other hand signs."""
    seen = tracks[:, :, 0, 0].isfinite()
    track = tracks[:, int(seen[:, 1].sum() > 2 * seen[:, 0].sum())]
    hand, nose = track[:, :21], track[:, 21]
    centre = hand.mean(dim=1)
    shape = (hand - centre[:, None]) / (size_of(hand) + 0.05)
    place = torch.tanh((centre - nose.nan_to_num(0)) / 4) * 4
    rows = _filled(torch.cat([shape.flatten(1), tip_distances(shape, every=2), place, centre], 1))
    movement = rows[:, -2:].diff(dim=0, prepend=rows[:1, -2:]) * 8
    return torch.cat([rows[:, :-2], movement, seen.all(dim=1, keepdim=True)], dim=1)
