"""`svgg`: a pretrained network with a new head, fine-tuned (Akandeh, 2021, chapter 5)."""

from torch import Tensor, nn

from slr.bounds import Share, Side, Size
from slr.clip import Clip
from slr.descent import Schedule
from slr.features.photos import PhotoFeatures
from slr.models.backbone import Backbone
from slr.models.losses import class_loss
from slr.models.picture_network import PictureNetwork
from slr.models.system import System

SIDE = 128
GRID = 2


class SVgg(PictureNetwork):
    """A timm backbone and two hidden layers. It starts at random: call `load_pretrained`.

    The paper leaves the pictures' side and the dropout open. The backbone's last map is averaged
    to 2×2, so that the head fits any backbone and side.
    """

    def __init__(
        self,
        input_size: int,
        tokens: int,
        *,
        backbone: str = "vgg19.tv_in1k",
        pretrained: bool = True,
        side: Side = SIDE,
        dense_size: Size = 512,
        dropout: Share = 0.2,
    ) -> None:
        super().__init__()
        self.settings = {
            "backbone": backbone,
            "pretrained": pretrained,
            "side": side,
            "dense_size": dense_size,
            "dropout": dropout,
        }
        self.backbone = Backbone(backbone)
        self.dense = nn.Sequential(nn.AdaptiveAvgPool2d(GRID), nn.Flatten())
        for inputs in (self.backbone.size * GRID**2, dense_size):
            self.dense.extend([nn.Linear(inputs, dense_size), nn.ReLU(), nn.Dropout(dropout)])
        self.heads = nn.ModuleList([nn.Linear(dense_size, tokens)])

    def load_pretrained(self) -> None:
        self.backbone.start(self.settings["side"], pretrained=self.settings["pretrained"])

    def encode(self, pictures: Tensor) -> Tensor:
        self.backbone.train(self.training and len(pictures) > 1)  # batch norm needs two
        hidden: Tensor = self.dense(self.backbone(pictures))
        return hidden


def features(
    clips: list[Clip], *, side: Side = SIDE, mirror: bool = True, crop: bool = True
) -> PhotoFeatures:
    return PhotoFeatures(side, mirror, crop)


SYSTEM = System(
    name="svgg",
    level="letters",
    features=features,
    network=SVgg,
    loss=class_loss,
    schedule=Schedule(
        epochs=9, least_steps=400, batch_size=32, learning_rate=2e-4, weight_decay=0.05, refits=True
    ),
)
