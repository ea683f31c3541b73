"""MNM-SLR's head-pose network: a CNN, covariance pooling, and a distribution over poses."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from slr.errors import SlrError
from slr.files.saved_model import BUNDLED, read_model
from slr.models.layers import conv_block
from slr.models.picture_network import channels_last, standardised

NAME = "head-pose"
# Pointing'04's grid, in degrees: positive is up, and toward the image's left.
PITCHES = (-90, -60, -30, -15, 0, 15, 30, 60, 90)
YAWS = tuple(range(-90, 91, 15))
# In steps of the grid. A turn changes a head's look fastest near 45°, so there labels are sharpest.
YAW_WIDTHS = (0.75, 0.7, 0.65, 0.6, 0.7, 0.8, 0.9, 0.8, 0.7, 0.6, 0.65, 0.7, 0.75)
AXIS_RATIO = 0.7  # a label's width in pitch over that in yaw
CHANNELS = 24
ROOT_ITERATIONS = 4


class HeadPoseNet(nn.Module):
    """From (N, 1, 48, 48) grey heads to (N, pitches, yaws) log-probabilities.

    The paper gives no sizes. These keep it far cheaper than the manual stream.
    """

    def __init__(self) -> None:
        super().__init__()
        self.cnn = nn.Sequential(
            conv_block(1, 16, 5, pool=True),
            conv_block(16, 32, pool=True),
            conv_block(32, 48),
            conv_block(48, 64, pool=True),
            conv_block(64, 64),
            nn.Conv2d(64, CHANNELS, 1),
        )
        self.head = nn.Sequential(
            nn.Dropout(0.2), nn.Linear(CHANNELS * (CHANNELS + 1) // 2, len(PITCHES) * len(YAWS))
        )

    def load_saved(self, folder: Path | None = None) -> None:
        """Take the weights of a saved head-pose model, or of the bundled one."""
        try:
            self.load_state_dict(read_model(folder or BUNDLED / NAME).weights)
        except RuntimeError:
            raise SlrError(f"{folder}: not a head-pose model") from None

    def forward(self, heads: Tensor) -> Tensor:
        logits: Tensor = self.head(covariance_pool(self.cnn(channels_last(standardised(heads)))))
        return logits.log_softmax(dim=-1).view(-1, len(PITCHES), len(YAWS))

    def posterior(self, heads: Tensor) -> Tensor:
        """Probabilities, averaged with those of the mirror image."""
        straight, mirrored = self(torch.cat([heads, heads.flip(-1)])).exp().chunk(2)
        mean: Tensor = (straight + mirrored.flip(-1)) / 2
        return mean


def covariance_pool(maps: Tensor) -> Tensor:
    """The upper triangle of the square root of each (N, C, H, W) map's channel covariance.

    The root is by Newton-Schulz iteration: an eigendecomposition's gradient is unstable.
    """
    x = maps.flatten(2)
    x = x - x.mean(dim=2, keepdim=True)
    covariance = x @ x.mT / x.shape[2]
    trace = covariance.diagonal(dim1=1, dim2=2).sum(dim=1)[:, None, None] + 1e-6
    identity = torch.eye(x.shape[1]).to(x)
    root, inverse = covariance / trace, identity
    for _ in range(ROOT_ITERATIONS):
        step = 1.5 * identity - 0.5 * inverse @ root
        root, inverse = root @ step, step @ inverse
    rows, columns = torch.triu_indices(*identity.shape, device=x.device)
    return (root * trace.sqrt())[:, rows, columns]


def label_distributions(angles: Tensor) -> Tensor:
    """For (N, 2) pitches and yaws, anisotropic Gaussians around their nearest poses on the grid."""
    row, column = (
        (angles[:, axis, None] - torch.tensor(grid)).abs().argmin(dim=1)
        for axis, grid in enumerate((PITCHES, YAWS))
    )
    width = torch.tensor(YAW_WIDTHS)[column, None]
    down = (torch.arange(len(PITCHES)) - row[:, None]) / (AXIS_RATIO * width)
    across = (torch.arange(len(YAWS)) - column[:, None]) / width
    return (-(down**2) / 2).softmax(dim=1)[:, :, None] * (-(across**2) / 2).softmax(dim=1)[:, None]


def pose_loss(log_probs: Tensor, angles: Tensor) -> Tensor:
    targets = label_distributions(angles).to(log_probs)
    return functional.kl_div(log_probs, targets, reduction="batchmean")


def likeliest(posterior: Tensor) -> Tensor:
    """The (N, 2) pitch and yaw of the maximum a posteriori."""
    grid = torch.cartesian_prod(torch.tensor(PITCHES), torch.tensor(YAWS))
    return grid[posterior.flatten(1).argmax(dim=1).cpu()]
