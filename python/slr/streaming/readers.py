"""Turn blocks of landmarks, or of cropped pictures, into signs as early as each model allows."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray

from slr.clip import Recording
from slr.decoding import LetterDecoder, Peak, around_peaks
from slr.errors import NoSignerError
from slr.features.base import LandmarkFeatures, Prepared
from slr.features.handshapes import HandshapeFeatures
from slr.features.timing import FRAME_RATE
from slr.features.video import VideoFeatures
from slr.media.crops import HeldVideo
from slr.media.pictures import sample_index
from slr.models.speller import LOOKAHEAD, Speller
from slr.recognition import Segment
from slr.streaming.activity import HandActivity, Part, PictureActivity, Splitter
from slr.windows import Accumulator, SlidingWindow

if TYPE_CHECKING:
    from slr.recognizer import Recognizer

PAUSES = {"letters": 0.6, "words": 0.6, "sentences": 1.0}  # seconds

# Frames of landmarks, or rows of a `Cutting`.
type Block = Recording | NDArray[Any]


class Reader(Protocol):
    def push(self, block: Any) -> list[Segment]: ...

    def finish(self) -> list[Segment]: ...


def reader_of(recognizer: Recognizer, fps: float, origin: float, beam_size: int) -> Reader:
    """For frames at `fps`, of which the first is at `origin` seconds."""
    if isinstance(recognizer.network, Speller):
        return SpellingReader(recognizer, fps, origin, beam_size)
    if recognizer.spells_by_windows:
        return WindowReader(recognizer, origin)
    return PauseReader(recognizer, fps, origin, beam_size)


class PauseReader:
    """Reads each stretch of signing whole, once it has ended."""

    def __init__(self, recognizer: Recognizer, fps: float, origin: float, beam_size: int) -> None:
        self._recognizer, self._fps = recognizer, fps
        self._origin, self._beam_size = origin, beam_size
        level = recognizer.system.level
        self._splitter = Splitter(fps, PAUSES[level])
        self._activity: Any = (
            PictureActivity()
            if isinstance(recognizer.features, VideoFeatures)
            else HandActivity(fps, holds=level == "letters")
        )

    @property
    def is_signing(self) -> bool:
        return self._splitter.is_signing

    def push(self, block: Block) -> list[Segment]:
        return self.read(self.parts(block))

    def finish(self) -> list[Segment]:
        return self.read(self.last_part())

    def parts(self, block: Block) -> list[Part]:
        states = enumerate(self._activity(block).tolist())
        return [part for at, state in states if (part := self._splitter.push((block, at), state))]

    def last_part(self) -> list[Part]:
        return [part] if (part := self._splitter.finish()) else []

    def read(self, parts: Iterable[Part]) -> list[Segment]:
        segments = []
        for part in parts:
            try:
                frames = self._prepared(part)
            except NoSignerError:
                continue
            start = self._origin + part.first / self._fps
            segments += self._recognizer.read(frames, start, self._beam_size).segments
        return segments

    def _prepared(self, part: Part) -> Prepared:
        features = self._recognizer.features
        if isinstance(features, LandmarkFeatures):
            return features.prepare(_gathered(part.frames))
        return HeldVideo(np.stack([block[at] for block, at in part.frames]))


def _gathered(frames: list[tuple[Recording, int]]) -> Recording:
    first = frames[0][0]
    arrays: dict[str, Any] = {
        name: np.stack([getattr(block, name)[at] for block, at in frames])
        for name in ("frames", "depth", "body")
        if getattr(first, name) is not None
    }
    height = next((block.height for block, _ in frames if block.height), None)
    return replace(first, height=height, **arrays)


class SpellingReader:
    """Runs a `Speller` on, with its LSTM's state, LOOKAHEAD frames behind the input."""

    def __init__(self, recognizer: Recognizer, fps: float, origin: float, beam_size: int) -> None:
        assert isinstance(recognizer.features, HandshapeFeatures)
        assert isinstance(recognizer.network, Speller)
        self._features, self._network = recognizer.features, recognizer.network.eval()
        self._labels, self._fps, self._origin = recognizer.labels, fps, origin
        self._decoder = LetterDecoder(len(self._labels) + 1, beam_size)
        self._last_hand: NDArray[np.float64] | None = None
        self._given = self._taken = 0
        self._hands = torch.empty(0, 21, 3)  # the unscored frames, after their context
        self._context = 0
        self._state: Any = None
        self._last_end = origin

    def push(self, block: Recording) -> list[Segment]:
        hand = self._features.followed(block, self._last_hand, moving=True)
        if len(seen := hand[np.isfinite(hand[:, 0, 0])]):
            self._last_hand = seen[-1]
        picked = []
        while (at := sample_index(self._taken, self._fps, FRAME_RATE) - self._given) < len(hand):
            picked.append(at)
            self._taken += 1
        self._given += len(hand)
        self._hands = torch.cat([self._hands, torch.from_numpy(hand[picked]).float()])
        return self._timed(self._score(len(self._hands) - LOOKAHEAD))

    def finish(self) -> list[Segment]:
        return self._timed(self._score(len(self._hands)) + self._decoder.finish())

    @torch.no_grad()
    def _score(self, end: int) -> list[Peak]:
        if end <= self._context:
            return []
        inputs = self._features.describe(self._hands[None]).to(self._network.device)
        logits, self._state = self._network.spell(inputs, slice(self._context, end), self._state)
        self._context = min(end, LOOKAHEAD + 1)  # one more, for a frame's motion
        self._hands = self._hands[end - self._context :]
        return self._decoder.feed(logits[0].log_softmax(dim=-1).cpu())

    def _timed(self, peaks: list[Peak]) -> list[Segment]:
        span = self._last_end, self._origin + self._decoder.frames / FRAME_RATE
        segments = around_peaks(peaks, self._labels, self._origin, 1 / FRAME_RATE, span)
        self._last_end = segments[-1].end if segments else self._last_end
        return segments


class WindowReader:
    """Scores each window of pictures as soon as it is complete."""

    def __init__(self, recognizer: Recognizer, origin: float) -> None:
        assert recognizer.network.windows
        self._recognizer, self._origin = recognizer, origin
        self._window = SlidingWindow[Any](recognizer.network.windows)
        self._sums = Accumulator(recognizer.network.windows)

    def push(self, block: NDArray[Any]) -> list[Segment]:
        return [found for row in block if self._window.push(row) for found in self._read()]

    def finish(self) -> list[Segment]:
        last = self._read() if self._window.has_unread_frames else []
        return last + self._recognizer.spelt(self._sums.finish(), self._origin)

    def _read(self) -> list[Segment]:
        (scores,) = self._recognizer.log_probs([HeldVideo(np.stack(self._window.frames))])
        letters = self._sums.push(self._window.count, scores[0].exp())
        return self._recognizer.spelt(letters, self._origin)
