"""`mobilenet3d`: MobileNetV2 with 3D convolutions, over overlapping windows of frames.

Kondratiuk et al., Three-Dimensional Convolutions and Temporal Data for Sign Language Recognition.
"""

from dataclasses import replace
from functools import partial
from typing import Annotated

import torch
from annotated_types import Interval
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from slr.bounds import Count, Rate, Share, Side, Size
from slr.clip import Clip
from slr.descent import Schedule
from slr.features.video import WindowFeatures
from slr.media.framing import Crop
from slr.models.backbone import Backbone
from slr.models.losses import class_loss
from slr.models.system import BLANK, System
from slr.models.video_network import Pictures, VideoNetwork, pictures_at_once
from slr.windows import Windows
from slr_ext import depthwise_conv3d

SIDE = 112
LETTER_WINDOW, WORD_WINDOW = 5, 16

Overlap = Annotated[float, Interval(ge=0.1, le=0.5)]


class _Depthwise(nn.Module):
    """Stands in for a 2D depthwise convolution, in a batch made of whole windows of frames."""

    def __init__(self, flat: nn.Conv2d, window: int) -> None:
        super().__init__()
        self.window, self.stride = window, flat.stride[0]
        now = flat.weight.detach()[:, :, None]
        self.weight = nn.Parameter(functional.pad(now, (0, 0, 0, 0, 1, 1)))

    def forward(self, maps: Tensor) -> Tensor:
        video = maps.unflatten(0, (-1, self.window)).transpose(1, 2)
        return depthwise_conv3d(video, self.weight, self.stride).transpose(1, 2).flatten(0, 1)


class _Backbone3d(Backbone):
    """A 2D network whose depthwise convolutions gain a tap on either side in time, at first 0."""

    def __init__(self, name: str, window: int) -> None:
        self.window = window
        super().__init__(name)

    def create(self, **options: object) -> nn.Module:
        body: nn.Module = super().create(act_layer="silu", **options)
        form = ((3, 3), (1, 1), (1, 1), None)
        flat = {
            name: conv
            for name, conv in body.named_modules()
            if type(conv) is nn.Conv2d
            and 1 < conv.groups == conv.in_channels == conv.out_channels
            and (conv.kernel_size, conv.padding, conv.dilation, conv.bias) == form
        }
        if not flat:
            raise TypeError("it has no 3×3 depthwise convolutions; give a MobileNet")
        for name, conv in flat.items():
            body.set_submodule(name, _Depthwise(conv, self.window))
        for layer in body.modules():
            if isinstance(layer, nn.SiLU):
                layer.inplace = False  # or training copies its input
        return body


class MobileNet3d(VideoNetwork):
    """Scores each window. One in which most frames are black has no letter.

    The backbone is timm's, with swish. Its last stage is trimmed: the wide projection, to
    `dense_size`, comes after the pooling. The paper's table of sizes is not in its text.
    """

    windows: Windows

    def __init__(
        self,
        input_size: int,
        tokens: int,
        *,
        backbone: str = "mobilenetv2_100.ra_in1k",
        pretrained: bool = True,
        side: Side = SIDE,
        window: Count = LETTER_WINDOW,
        overlap: Overlap = 0.4,
        recent: Count = 2,
        threshold: Share = 0.5,
        dense_size: Size = 1280,
        dropout: Share = 0.2,
        centre: bool = False,
        mirror: bool = True,
    ) -> None:
        super().__init__()
        self.settings = {
            "backbone": backbone,
            "pretrained": pretrained,
            "side": side,
            "window": window,
            "overlap": overlap,
            "recent": recent,
            "threshold": threshold,
            "dense_size": dense_size,
            "dropout": dropout,
            "centre": centre,
            "mirror": mirror,
        }
        self.windows = Windows(window, max(1, round(window * (1 - overlap))), recent, threshold)
        self.backbone = _Backbone3d(backbone, window)
        self.dense = nn.Sequential(
            nn.Linear(self.backbone.size, dense_size), nn.SiLU(), nn.Dropout(dropout)
        )
        self.heads = nn.ModuleList([nn.Linear(dense_size, tokens)])

    def load_pretrained(self) -> None:
        side, pretrained = self.settings["side"], self.settings["pretrained"]
        self.backbone.start(side, pretrained=pretrained, count=self.windows.size)

    def score(self, inputs: Tensor, lengths: Tensor, flip: bool) -> list[Tensor]:
        frames = inputs.movedim(2, -1).flatten(0, 1)
        starts = range(0, len(frames), inputs.shape[1])
        own = [self.windows.frames(n) + at for at, n in zip(starts, lengths.tolist(), strict=True)]
        places = torch.cat(own).to(inputs.device)
        at_once = max(1, pictures_at_once(inputs) // self.windows.size)
        parts = [places] if self.training else places.split(at_once)
        rows = torch.cat([self._encode(frames[part].movedim(-1, 2), flip) for part in parts])
        logits = self.heads[0](self.dense(rows))[:, BLANK + 1 :]
        shown = (frames.amax(dim=(1, 2, 3)) > 0)[places].float().mean(dim=1)
        counts = list(map(len, own))
        logits = functional.pad(logits, (1, 0), value=-torch.inf)
        clips = map(self.join, logits.split(counts), shown.split(counts), strict=True)
        return [pad_sequence(list(clips), True)]

    def _encode(self, windows: Tensor, flip: bool) -> Tensor:
        count, size = windows.shape[:2]
        lengths = torch.full((count,), size)
        pictures = Pictures(windows, lengths, flip=flip, centre=self.settings["centre"])
        maps: Tensor = self.backbone(pictures[torch.arange(count * size, device=windows.device)])
        return maps.view(count, size, *maps.shape[1:]).mean(dim=(1, 3, 4))

    def join(self, logits: Tensor, shown: Tensor) -> Tensor:
        """A clip's output, from its windows' and the share of each in which the signer shows."""
        nothing = torch.full_like(logits, -torch.inf)
        nothing[:, BLANK] = 0
        return logits if self.training else logits.where(shown[:, None] > 0.5, nothing)

    def output_lengths(self, lengths: Tensor) -> Tensor:
        return self.windows.count(lengths)


class MobileNet3dWords(MobileNet3d):
    """Averages the probabilities of a clip's windows."""

    def join(self, logits: Tensor, shown: Tensor) -> Tensor:
        weighted = logits[:, BLANK + 1 :].log_softmax(dim=-1) + (shown[:, None] + 1e-3).log()
        return functional.pad(weighted.logsumexp(dim=0, keepdim=True), (1, 0), value=-torch.inf)

    def output_lengths(self, lengths: Tensor) -> Tensor:
        return torch.ones_like(lengths)


def features(
    trim: bool,
    clips: list[Clip],
    *,
    side: Side = SIDE,
    rate: Rate = 15,
    window: Count = LETTER_WINDOW,
    crop: Crop = "hand",
    mirror: bool = True,
) -> WindowFeatures:
    return WindowFeatures(side, rate, crop, mirror, "mobilenet3d", window=window, trim=trim)


LETTERS = System(
    name="mobilenet3d",
    level="letters",
    features=partial(features, False),
    network=MobileNet3d,
    loss=class_loss,
    schedule=Schedule(
        epochs=18, least_steps=900, batch_size=8, learning_rate=1e-3, weight_decay=0.05, refits=True
    ),
    starts_from=("mobilenet3d",),
)
WORDS = replace(
    LETTERS,
    level="words",
    features=partial(features, True, window=WORD_WINDOW, crop="signer"),
    network=partial(MobileNet3dWords, window=WORD_WINDOW, centre=True),
)
