"""Frame rates, gaps, and batches of clips that differ in length."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

FRAME_RATE = 30.0
LONGEST_BRIDGED_GAP = 0.3  # seconds
MAX_LOG_SPEED = 0.4
MAX_LOCAL_LOG_SPEED = 0.5
FRAMES_PER_SPEED_CHANGE = 8
MAX_CROP = 0.18  # of a sign, at each end


def resample(frames: NDArray[np.float64], fps: float) -> NDArray[np.float64]:
    """Interpolate (T, ...) frames to FRAME_RATE, bridging short gaps and keeping long ones NaN."""
    count = max(1, round(len(frames) * FRAME_RATE / fps))
    result = np.full((count, *frames.shape[1:]), np.nan)
    seen = np.flatnonzero(np.isfinite(frames).reshape(len(frames), -1).any(axis=1))
    if len(seen) == 0:
        return result
    at = np.minimum(np.arange(count) * fps / FRAME_RATE, len(frames) - 1)
    before = seen[np.maximum(np.searchsorted(seen, at, side="right") - 1, 0)]
    after = seen[np.minimum(np.searchsorted(seen, at), len(seen) - 1)]
    known = (before <= at) & (at <= after) & (after - before - 1 <= LONGEST_BRIDGED_GAP * fps)
    share = ((at - before) / np.maximum(after - before, 1)).reshape(-1, *[1] * (frames.ndim - 1))
    result[known] = (frames[before] * (1 - share) + frames[after] * share)[known]
    return result


def pad_frames(clips: list[Tensor], step: int, *, warp: bool) -> tuple[Tensor, Tensor]:
    """Take every `step`-th frame of each clip into one NaN-padded batch, with its lengths.

    With `warp`, each clip plays at a random speed that also drifts within the clip.
    """
    sizes = torch.tensor([len(clip) for clip in clips])
    if not warp:
        taken = [clip[::step] for clip in clips]
        return pad_sequence(taken, True, torch.nan), (sizes + step - 1) // step

    slowest = np.exp(-MAX_LOG_SPEED - MAX_LOCAL_LOG_SPEED)
    most = int(sizes.max() / (step * slowest)) + 1
    drift = symmetric_noise(MAX_LOCAL_LOG_SPEED, len(clips), 1, most // FRAMES_PER_SPEED_CHANGE + 2)
    drift = torch.nn.functional.interpolate(drift, most, mode="linear")[:, 0]
    strides = step * (drift + symmetric_noise(MAX_LOG_SPEED, len(clips), 1)).exp()
    frames = (strides.cumsum(dim=1) - strides).long()
    lengths = (frames < sizes[:, None]).sum(dim=1)
    taken = [clip[at[:n]] for clip, at, n in zip(clips, frames, lengths.tolist(), strict=True)]
    return pad_sequence(taken, True, torch.nan), lengths


def seen_span(clip: Tensor) -> tuple[int, int]:
    """The first frame that shows anything, and the one after the last."""
    seen = np.flatnonzero(np.isfinite(clip.numpy().reshape(len(clip), -1)).any(axis=1))
    return (int(seen[0]), int(seen[-1]) + 1) if len(seen) else (0, len(clip))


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
    start, end = torch.tensor([seen_span(clip) for clip in clips]).T[..., None]
    frames = (start + shares * (end - start)).long().clamp(start, end - 1)
    return torch.stack([clip[at] for clip, at in zip(clips, frames, strict=True)])


def symmetric_noise(limit: float, *shape: int) -> Tensor:
    return torch.empty(shape).uniform_(-limit, limit)


def random_spans(rows: int, frames: int, *, share: float, length: int) -> Tensor:
    """A (rows, frames) mask of runs of `length` frames that cover about `share` of it."""
    starts = (torch.rand(rows, 1, frames + length - 1) < share / length).float()
    return torch.nn.functional.max_pool1d(starts, length, stride=1)[:, 0].bool()


def frame_differences(values: Tensor) -> Tensor:
    """The change since the previous frame, for (B, T, ...) values; zero in the first frame."""
    return values.diff(dim=1, prepend=values[:, :1])
