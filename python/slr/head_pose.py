"""Estimates where a head is turned, and trains the network that does."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from slr import extras
from slr.clip import Clip
from slr.defaults import DEFAULT_FPS
from slr.descent import Schedule, descend, random_batches
from slr.devices import choose_device
from slr.errors import NoSignerError, SlrError
from slr.files.kinds import MEDIA, kind_of
from slr.files.pointing04 import Portrait
from slr.files.saved_model import write_model
from slr.files.text import blame
from slr.media.crops import HEAD_SIDE
from slr.media.frames import Frame, open_frames
from slr.media.framing import HEAD_MARGIN, find_head
from slr.media.pictures import Square, cut, grey
from slr.models.head_pose import NAME, HeadPoseNet, likeliest, pose_loss
from slr.scoring import PathLike

DETECTOR_SCALE = 1.3  # the side of MediaPipe's face box, over the mean side of Pointing'04's
TRAINING_SIDE = 64  # a head with room around it, to be moved and cut to HEAD_SIDE
HEADS_AT_ONCE = 64
EPOCHS = 60


@dataclass(frozen=True)
class Pose:
    """Seconds from the start, and degrees: positive is up, and toward the image's left."""

    time: float
    pitch: int
    yaw: int


@dataclass(eq=False)
class HeadPose:
    network: HeadPoseNet

    @classmethod
    def load(cls, folder: PathLike | None = None, *, device: str = "auto") -> HeadPose:
        """Open a saved model, or the bundled one."""
        network = HeadPoseNet()
        network.load_saved(None if folder is None else Path(folder))
        return cls(network.to(choose_device(device)).eval())

    def save(self, folder: PathLike, *, overwrite: bool = False) -> None:
        weights = self.network.state_dict()
        write_model(Path(folder), {"system": NAME}, weights, None, overwrite=overwrite)

    def estimate(self, path: PathLike, *, fps: float = DEFAULT_FPS) -> list[Pose]:
        """A pose for the largest face in each frame that shows one, of a photo or a video."""
        clip, poses = Clip(Path(path), fps=fps), list[Pose]()
        with blame(clip):
            if kind_of(clip) not in MEDIA:
                raise SlrError("not a photo, a video or a folder of frames")
            with open_frames(clip) as (rate, frames):
                found = (
                    (round(frame.index / rate, 3), _head(frame, square, HEAD_SIDE))
                    for frame in frames
                    if (square := find_head(frame))
                )
                for some in batched(found, HEADS_AT_ONCE, strict=False):
                    times, heads = zip(*some, strict=True)
                    pitches, yaws = self.angles(torch.stack(heads)).T.tolist()
                    poses += map(Pose, times, pitches, yaws, strict=True)
            if not poses:
                raise NoSignerError("no face found")
        return poses

    @torch.no_grad()
    def angles(self, heads: Tensor) -> Tensor:
        """From (N, 1, 48, 48) grey bytes to (N, 2) pitches and yaws."""
        device = next(self.network.parameters()).device
        parts = heads.split(HEADS_AT_ONCE)
        return torch.cat([likeliest(self.network.posterior(p.to(device) / 255)) for p in parts])

    @classmethod
    def train(
        cls, portraits: Sequence[Portrait], *, epochs: int = EPOCHS, seed: int = 0
    ) -> HeadPose:
        """Each portrait is seen in its own box and, if a face is found, in the detector's."""
        views = [portrait_heads(portrait, TRAINING_SIDE) for portrait in portraits]
        angles = torch.tensor([(portrait.pitch, portrait.yaw) for portrait in portraits])
        v2 = extras.load("torchvision.transforms.v2")
        smooth = v2.InterpolationMode.BILINEAR
        vary = v2.Compose(
            [
                v2.RandomAffine(8, (0.08, 0.08), (0.8, 1.25), interpolation=smooth),
                v2.CenterCrop(HEAD_SIDE),
                v2.ColorJitter(0.4, 0.4),
                v2.RandomErasing(0.4, (0.03, 0.2)),  # a signer's hand often covers part of the face
            ]
        )

        def loss_of(batch: Tensor, done: float) -> Tensor:
            picked = [views[at][torch.randint(len(views[at]), ())] for at in batch]
            heads, wanted = torch.stack([vary(head / 255) for head in picked]), angles[batch]
            turned = torch.rand(len(batch)) < 0.5
            heads[turned] = heads[turned].flip(-1)
            wanted[turned, 1] *= -1
            return pose_loss(network(heads), wanted)

        schedule = Schedule(epochs, batch_size=32, learning_rate=4e-3, weight_decay=0.05)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            network = HeadPoseNet()
            list(descend(network, schedule, lambda: random_batches(len(views), 32), loss_of))
        return cls(network)


def portrait_heads(portrait: Portrait, side: int = HEAD_SIDE) -> Tensor:
    """The head in the database's box, then in the detector's if it finds one."""
    x, y, width, height = portrait.box
    with blame(portrait.path), open_frames(Clip(portrait.path)) as (_, frames):
        frame = next(frames)
    squares = Square(x, y, HEAD_MARGIN * DETECTOR_SCALE * (width + height) / 4), find_head(frame)
    return torch.stack([_head(frame, square, side) for square in squares if square])


def _head(frame: Frame, square: Square, side: int) -> Tensor:
    widened = square._replace(half=square.half * side / HEAD_SIDE)
    return torch.from_numpy(grey(cut(frame.image, frame.size, widened, side))[np.newaxis])
