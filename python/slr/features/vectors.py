"""Features that the user computed: one vector for each frame."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from slr.clip import Clip, Recording
from slr.errors import NoSignerError, SlrError
from slr.features.base import LandmarkFeatures
from slr.features.timing import frame_differences, pad_frames, random_spans, resample
from slr.files.kinds import Kind, kind_of
from slr.files.text import blame
from slr.media.landmarks import read_recording

# In standard deviations.
NOISE = 0.1
FEATURE_LIMIT = 10.0


@dataclass(frozen=True)
class VectorFeatures(LandmarkFeatures):
    """One stream: each feature, standardised over the training set, and its change."""

    mean: list[float]
    deviation: list[float]

    kind = "vectors"

    def __post_init__(self) -> None:
        if len(self.mean) != len(self.deviation) or min(self.deviation) <= 0:
            raise ValueError("each feature needs a mean and a positive deviation")

    @classmethod
    def unscaled(cls, width: int) -> VectorFeatures:
        return cls([0.0] * width, [1.0] * width)

    @property
    def size(self) -> int:
        return 2 * len(self.mean)

    def prepare(self, recording: Recording) -> Tensor:
        if recording.frames.shape[1:] != (len(self.mean),):
            raise SlrError(
                f"holds {recording.description}, "
                f"but the model reads {len(self.mean)} features a frame"
            )
        if np.isnan(recording.frames).all():
            raise NoSignerError("no signer found")
        return resample(torch.from_numpy(recording.frames), recording.fps).float()

    def fitted(self, clips: list[Tensor]) -> VectorFeatures:
        count = torch.stack([clip.isfinite().sum(0) for clip in clips]).sum(0).clamp(min=1)
        mean = torch.stack([clip.double().nansum(0) for clip in clips]).sum(0) / count
        squares = torch.stack([(clip - mean).square().nansum(0) for clip in clips]).sum(0)
        deviation = (squares / count).sqrt().float()
        constant = deviation <= 1e-6 * mean.abs()
        return replace(self, mean=mean.tolist(), deviation=deviation.where(~constant, 1).tolist())

    def batch(self, clips: list[Tensor], *, augment: bool = False) -> tuple[Tensor, Tensor]:
        values, lengths = pad_frames(clips, self.step, warp=augment)
        values = (values - torch.tensor(self.mean)) / torch.tensor(self.deviation)
        changes = frame_differences(values)
        if augment:
            values = values + NOISE * torch.randn_like(values)
        inputs = torch.cat([values, changes], dim=-1)
        if augment:
            inputs[random_spans(len(clips), inputs.shape[1], share=0.1, length=2)] = 0
        return inputs.nan_to_num_(0).clamp_(-FEATURE_LIMIT, FEATURE_LIMIT)[:, :, None], lengths


def vector_width(clip: Clip) -> int:
    """How many of the user's own features each frame has: 0 for hands and for media."""
    with blame(clip):
        if kind_of(clip) is not Kind.NPY:
            return 0
        recording = read_recording(clip)
    return 0 if recording.has_hands else int(recording.frames.shape[1])
