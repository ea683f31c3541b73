"""Pictures of the hand that spells: grey, colour, or colour and depth."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from slr.bounds import MAX_SIDE
from slr.clip import Clip, Parts
from slr.errors import NoSignerError, SlrError
from slr.features.base import Features
from slr.features.handshapes import spelling_hand
from slr.features.timing import symmetric_noise
from slr.features.tracking import Array, require_signer, whole_hands
from slr.files.kinds import MEDIA, kind_of
from slr.media.frames import Frame, open_frames
from slr.media.framing import around_hand, is_scene
from slr.media.jobs import Tracker
from slr.media.landmarks import fill_cache, read_recording
from slr.media.pictures import Square, grey, read_pictures

RATE = 5.0  # pictures a second of video
MOST_PICTURES = 8  # that are scored for a clip
HAND_REACH = 200.0  # millimetres


@dataclass(frozen=True)
class PhotoFeatures(Features):
    """Prepared frames are (T, channels, side, side) bytes, all 0 where no hand shows.

    With `mirror`, a second stream shows the mirror image, and training sees one or the other.
    """

    side: int
    mirror: bool = True
    crop: bool = True
    colour: bool = True
    depth: bool = False
    """A fourth channel, after RGB."""

    kind = "photos"

    def __post_init__(self) -> None:
        if not 0 < self.side <= MAX_SIDE or (self.depth and not self.colour):
            raise ValueError("pictures cannot have that side, or depth without colour")

    @property
    def size(self) -> int:
        return 3 + self.depth if self.colour else 1

    def prefetch(self, clips: list[Clip], track: Tracker | None = None) -> None:
        fill_cache(filter(self._is_scene, clips), Parts.HANDS, track)

    def _is_scene(self, clip: Clip) -> bool:
        if self.crop:
            with suppress(SlrError, OSError), open_frames(clip) as (_, frames):
                return is_scene(next(frames))
        return False

    def read(self, clip: Clip) -> Tensor:
        if kind_of(clip) not in MEDIA:
            raise SlrError("holds landmarks, but the model reads photos or video")
        hand = _hand_in(clip) if self._is_scene(clip) else None
        shown = []

        def square_at(index: int, frame: Frame) -> Square | None:
            square = None if hand is None else _square_around(hand, index)
            shown.append(hand is None or square is not None)
            return square

        reach = HAND_REACH if self.depth else None
        pictures = np.stack(list(read_pictures(clip, RATE, self.side, square_at, reach=reach)))
        if not self.colour:
            pictures = grey(pictures)[..., None]
        pictures[~np.array(shown) | (np.ptp(pictures, axis=(1, 2)) == 0).all(axis=-1)] = 0
        if not pictures.any():
            raise NoSignerError("no signer found")
        return torch.from_numpy(pictures).permute(0, 3, 1, 2)

    def active_seconds(self, frames: Tensor) -> tuple[float, float]:
        shown = _shown(frames)
        return int(shown[0]) / RATE, int(shown[-1] + 1) / RATE

    def batch(self, clips: list[Tensor], *, augment: bool = False) -> tuple[Tensor, Tensor]:
        """With `augment`, each clip gives one of its pictures."""
        taken = [clip if len(clip) == 1 else _choose(clip, augment) for clip in clips]
        pictures, lengths = pad_sequence(taken, True) / 255, torch.tensor(list(map(len, taken)))
        if augment:
            return _augmented(pictures[:, 0], self.mirror)[:, None, None], lengths
        return torch.stack([pictures, pictures.flip(-1)][: 1 + self.mirror], dim=2), lengths


def _hand_in(clip: Clip) -> Array:
    """The spelling hand's (T, 21, 2) points."""
    recording = read_recording(clip)
    hand = spelling_hand(whole_hands(recording.frames))
    require_signer(np.isfinite(hand[:, 0, 0]), recording.fps)
    return hand


def _square_around(hand: Array, index: int) -> Square | None:
    points = hand[min(index, len(hand) - 1)]
    return None if np.isnan(points).any() else around_hand(points)


def _shown(clip: Tensor) -> Tensor:
    return clip.flatten(1).any(dim=1).nonzero()[:, 0]


def _choose(clip: Tensor, at_random: bool) -> Tensor:
    shown = _shown(clip)
    count = min(len(shown), MOST_PICTURES)
    shares = torch.rand(1) if at_random else (torch.arange(count) + 0.5) / count
    return clip[shown[(shares * len(shown)).long()]]


def _augmented(pictures: Tensor, mirror: bool) -> Tensor:
    """Each of (N, C, H, W) pictures gets its own turn, zoom, shift and lighting."""
    count = len(pictures)
    turn = torch.polar(symmetric_noise(0.12, count).exp(), symmetric_noise(0.2, count))
    linear = torch.view_as_real(torch.stack([turn, turn * 1j], dim=1))
    linear = linear * symmetric_noise(0.08, count, 1, 2).exp()
    if mirror:
        linear[torch.rand(count) < 0.5, :, 0] *= -1
    maps = torch.cat([linear, symmetric_noise(0.15, count, 2, 1)], dim=2)
    grid = functional.affine_grid(maps, list(pictures.shape), align_corners=False)
    moved = functional.grid_sample(pictures, grid, padding_mode="border", align_corners=False)
    light = moved[:, :3]
    light.mul_(symmetric_noise(0.25, count, 1, 1, 1).exp()).add_(
        symmetric_noise(0.1, count, 1, 1, 1)
    )
    return moved
