"""A recognizer as one module of operators that ONNX has, for one clip at a time."""

from copy import deepcopy
from dataclasses import replace

import torch
from torch import Tensor, nn

from slr.clip import BODY_POINTS
from slr.errors import SlrError
from slr.exporting.standard_layers import StandardLSTM, StandardTemporalConv
from slr.features.hands import HandFeatures
from slr.features.handshapes import HandshapeFeatures
from slr.features.normalising import palm_length
from slr.features.signs import SignFeatures
from slr.features.timing import FRAME_RATE, resample
from slr.features.vectors import VectorFeatures
from slr.recognizer import Recognizer
from slr_ext import MultiScaleTemporalConv, SlimLSTM

EXAMPLE_FRAMES = 53


class Graph(nn.Module):
    def __init__(self, recognizer: Recognizer) -> None:
        super().__init__()
        self.network = deepcopy(recognizer.network).cpu().eval()
        for name, layer in list(self.network.named_modules()):
            if isinstance(layer, SlimLSTM):
                self.network.set_submodule(name, StandardLSTM(layer))
            elif isinstance(layer, MultiScaleTemporalConv):
                self.network.set_submodule(name, StandardTemporalConv(layer))
        self._recognizer = replace(recognizer, network=self.network)

    def forward(self, *inputs: Tensor) -> Tensor:
        batch, lengths = self._recognizer.features.batch([self._prepared(*inputs)])
        return self._recognizer.calibrated(self.network(batch, lengths)[-1])[0]

    def _prepared(self, frames: Tensor, *more: Tensor) -> Tensor:
        features = self._recognizer.features
        if isinstance(features, SignFeatures):
            body, height = more
            body = body[:, [point.mediapipe_index for point in BODY_POINTS]]
            return features.placed(frames, palm_length(frames), FRAME_RATE, body, height)
        if isinstance(features, HandFeatures):
            return features.normalised(frames, palm_length(frames), FRAME_RATE)
        return resample(frames, FRAME_RATE) if isinstance(features, VectorFeatures) else frames


def graph_of(recognizer: Recognizer) -> tuple[Graph, dict[str, Tensor]]:
    """With an example of each of its inputs, by name."""

    def example(*shape: int) -> Tensor:
        return torch.ones(EXAMPLE_FRAMES, *shape)

    match recognizer.features:
        case SignFeatures():
            inputs = {"hands": example(2, 21, 2), "body": example(33, 2), "height": torch.ones(())}
        case HandFeatures():
            inputs = {"hands": example(2, 21, 2)}
        case HandshapeFeatures():
            inputs = {"hand": example(21, 3)}
        case VectorFeatures(mean=mean):
            inputs = {"features": example(len(mean))}
        case _:
            name = recognizer.system.name
            raise SlrError(f"only networks that read landmarks export, and this {name} is not one")
    return Graph(recognizer).eval(), inputs
