"""Frame rates, gaps, and batches of clips that differ in length."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

FRAME_RATE = 30.0
LONGEST_BRIDGED_GAP = 0.3  # seconds
MAX_LOG_SPEED = 0.4
MAX_LOCAL_LOG_SPEED = 0.5
FRAMES_PER_SPEED_CHANGE = 8
MAX_CROP = 0.18  # of a sign, at each end


def resample(frames: Tensor, fps: float) -> Tensor:
    """Interpolate (T, ...) frames to FRAME_RATE, bridging short gaps and keeping long ones NaN."""
    given = frames.shape[0]
    count = given if fps == FRAME_RATE else max(1, round(given * FRAME_RATE / fps))
    at = (torch.arange(count).to(frames) * fps / FRAME_RATE).clamp(max=given - 1)
    seen = frames.isfinite().flatten(1).any(dim=1).long()
    places, so_far = torch.arange(given).where(seen > 0, given - 1).sort().values, seen.cumsum(0)
    before = places[(so_far[at.floor().long()] - 1).clamp(min=0)]
    after = places[(so_far - seen)[at.ceil().long()]]
    known = (before <= at) & (after - before - 1 <= LONGEST_BRIDGED_GAP * fps)
    shape = -1, *[1] * (frames.dim() - 1)
    share = ((at - before) / (after - before).clamp(min=1)).view(shape)
    between = frames[before] * (1 - share) + frames[after] * share
    return between.where(known.view(shape), torch.nan)


def padded(clips: Sequence[Tensor], value: float = 0) -> Tensor:
    return clips[0][None] if len(clips) == 1 else pad_sequence(list(clips), True, value)


def pad_frames(clips: list[Tensor], step: int, *, warp: bool) -> tuple[Tensor, Tensor]:
    """Take every `step`-th frame of each clip into one NaN-padded batch, with its lengths.

    With `warp`, each clip plays at a random speed that also drifts within the clip.
    """
    sizes = torch.tensor([clip.shape[0] for clip in clips])
    if not warp:
        taken = [clip[::step] for clip in clips]
        return padded(taken, torch.nan), (sizes + step - 1) // step

    slowest = np.exp(-MAX_LOG_SPEED - MAX_LOCAL_LOG_SPEED)
    most = int(sizes.max() / (step * slowest)) + 1
    drift = symmetric_noise(MAX_LOCAL_LOG_SPEED, len(clips), 1, most // FRAMES_PER_SPEED_CHANGE + 2)
    drift = torch.nn.functional.interpolate(drift, most, mode="linear")[:, 0]
    strides = step * (drift + symmetric_noise(MAX_LOG_SPEED, len(clips), 1)).exp()
    frames = (strides.cumsum(dim=1) - strides).long()
    lengths = (frames < sizes[:, None]).sum(dim=1)
    taken = [clip[at[:n]] for clip, at, n in zip(clips, frames, lengths.tolist(), strict=True)]
    return padded(taken, torch.nan), lengths


def seen_span(clip: Tensor) -> tuple[int, int]:
    """The first frame that shows anything, and the one after the last."""
    first, end = _seen_spans(clip[None])
    return int(first), int(end)


def _seen_spans(clips: Tensor) -> tuple[Tensor, Tensor]:
    if clips.dim() > 3:  # a hand is whole or missing, so one coordinate tells
        clips = clips[..., 0, 0]
    seen = clips.reshape(*clips.shape[:2], -1).isfinite().any(dim=2).float()
    return seen.argmax(dim=1, keepdim=True), seen.shape[1] - seen.flip(1).argmax(1, keepdim=True)


def sample_frames(clips: list[Tensor], count: int, *, warp: bool) -> Tensor:
    """Take `count` frames across what each clip shows. With `warp`, cropped and unevenly spaced."""
    shares = ((torch.arange(count) + 0.5) / count).expand(len(clips), -1)
    if warp:
        drift = symmetric_noise(MAX_LOCAL_LOG_SPEED * 1.5, len(clips), 1, 5)
        strides = torch.nn.functional.interpolate(drift, count, mode="linear")[:, 0].exp()
        first, cut = torch.empty(2, len(clips), 1).uniform_(-0.05, MAX_CROP)
        shares = first + (1 - cut - first) * (strides.cumsum(1) - strides / 2) / strides.sum(
            1, True
        )
    batch = padded(clips, torch.nan)
    start, end = _seen_spans(batch)
    frames = (start + shares * (end - start)).long().clamp(start, end - 1)
    return batch[torch.arange(len(clips))[:, None], frames]


def symmetric_noise(limit: float, *shape: int) -> Tensor:
    return torch.empty(shape).uniform_(-limit, limit)


def random_spans(rows: int, frames: int, *, share: float, length: int) -> Tensor:
    """A (rows, frames) mask of runs of `length` frames that cover about `share` of it."""
    starts = (torch.rand(rows, 1, frames + length - 1) < share / length).float()
    return torch.nn.functional.max_pool1d(starts, length, stride=1)[:, 0].bool()


def frame_differences(values: Tensor, dim: int = 1) -> Tensor:
    """The change since the previous frame, which is zero in the first."""
    earlier = torch.cat([values.narrow(dim, 0, 1), values], dim).narrow(dim, 0, values.shape[dim])
    return values - earlier
