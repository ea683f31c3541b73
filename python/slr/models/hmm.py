"""`hmm`: one hidden Markov model for each sign (Tur and Keles, 2021), and their LSTM baseline."""

import logging
from typing import Annotated, Literal

import torch
from annotated_types import MinLen
from torch import Tensor, nn
from torch.nn import functional

from slr.bounds import Count, Positive, Side, Size
from slr.clip import Clip
from slr.descent import Schedule
from slr.errors import SlrError
from slr.features.base import Features
from slr.features.body import any_has_body
from slr.features.streams import DEEP, WIDTHS, Stream, StreamFeatures, signed_frames
from slr.features.vectors import vector_width
from slr.files.kinds import MEDIA, kind_of_file
from slr.models.backbone import Backbone
from slr.models.layers import Packing
from slr.models.losses import class_loss
from slr.models.reducers import GRID, ROWS_AT_ONCE, Cnn, Pca, Reducer
from slr.models.system import BLANK, Network, Step, System
from slr_ext import GaussianHMM, SlimLSTM

log = logging.getLogger("slr")

Streams = Annotated[tuple[Stream, ...], MinLen(1)]
ReducerName = Literal["cnn-dense", "cnn", "gap-pca", "gmp-pca"]

STREAMS: Streams = ("skeletal", "hands")
BACKBONE = "resnet50.a1_in1k"
SIDE = 224
LIMIT = 10.0  # standard deviations
POOLING = {"cnn-dense": "grid", "cnn": "grid", "gap-pca": "mean", "gmp-pca": "max"}


class SignHMM(Network):
    """Reads (B, T, 1, features) from `StreamFeatures`: reduces each stream, then scores each sign.

    With `fusion="concat"` one set of models reads all the streams. With `"max"` each stream has its
    own, and a sign gets the largest of its scores. An HMM's score is its likeliest path's
    log-probability for each frame. `input_size` is the width of the `own` stream.
    """

    def __init__(
        self,
        input_size: int,
        tokens: int,
        *,
        streams: Streams = STREAMS,
        fusion: Literal["concat", "max"] = "concat",
        classifier: Literal["hmm", "lstm"] = "hmm",
        states: Count = 6,
        mixtures: Count = 1,
        topology: Literal["ergodic", "left-to-right"] = "ergodic",
        variance_floor: Positive = 0.2,
        reducer: ReducerName = "cnn-dense",
        cnn_size: Size = 20,
        pca_size: Size = 64,
        backbone: str = BACKBONE,
        pretrained: bool = True,
        side: Side = SIDE,
        cell: str = "lstm",
        hidden_size: Size = 64,
    ) -> None:
        super().__init__()
        self.settings = {
            "streams": list(streams),
            "fusion": fusion,
            "classifier": classifier,
            "states": states,
            "mixtures": mixtures,
            "topology": topology,
            "variance_floor": variance_floor,
            "reducer": reducer,
            "cnn_size": cnn_size,
            "pca_size": pca_size,
            "backbone": backbone,
            "pretrained": pretrained,
            "side": side,
            "cell": cell,
            "hidden_size": hidden_size,
        }
        is_deep = any(name in DEEP for name in streams)
        self.backbone = Backbone(backbone).requires_grad_(False) if is_deep else None
        self.widths, reducers = [], []
        for name in streams:
            deep = self.backbone if name in DEEP else None
            channels = deep.size if deep else WIDTHS.get(name, input_size)
            grid = GRID if deep and POOLING[reducer] == "grid" else 1
            self.widths.append(channels * grid * grid)
            if name in ("skeletal", "own"):
                reducers.append(Reducer(channels))
            elif POOLING[reducer] == "grid":
                reducers.append(Cnn(channels, grid, cnn_size, tokens - 1, dense=reducer != "cnn"))
            else:
                reducers.append(Pca(channels, pca_size))
        self.reducers = nn.ModuleList(reducers)

        sizes = [each.size for each in reducers]
        self.sizes = [sum(sizes)] if fusion == "concat" else sizes
        self.register_buffer("mean", torch.zeros(sum(sizes)))
        self.register_buffer("spread", torch.ones(sum(sizes)))
        self.hmms, self.rnns, self.heads = nn.ModuleList(), nn.ModuleList(), nn.ModuleList()
        for size in self.sizes:
            if classifier == "hmm":
                self.hmms.append(GaussianHMM(size, tokens - 1, states, mixtures, topology))
            else:
                self.rnns.append(SlimLSTM(size, hidden_size, batch_first=True, variant=cell))
                self.heads.append(nn.Linear(hidden_size, tokens))

    def load_pretrained(self) -> None:
        if self.backbone:
            self.backbone.start(self.settings["side"], pretrained=self.settings["pretrained"])

    def read(self, features: Features, clip: Clip) -> Tensor:
        assert isinstance(features, StreamFeatures)
        return features.read(clip, self._encode)

    @torch.no_grad()
    def _encode(self, pictures: Tensor) -> Tensor:
        assert self.backbone
        maps = self.backbone.eval()(pictures.to(self.device))
        pooling = POOLING[self.settings["reducer"]]
        pool = (
            functional.adaptive_max_pool2d if pooling == "max" else functional.adaptive_avg_pool2d
        )
        return pool(maps, GRID if pooling == "grid" else 1).flatten(1).cpu()

    def estimate(self, features: Features, everything: Step, schedule: Schedule) -> float:
        signs = [signed_frames(clip) for clip in everything.clips]
        frames, lengths = torch.cat(signs), torch.tensor(list(map(len, signs)))
        labels = torch.tensor([target[0] - 1 for target in everything.targets])
        for reducer, own in zip(self.reducers, frames.split(self.widths, dim=1), strict=True):
            assert isinstance(reducer, Reducer)
            reducer.fit(own, labels.repeat_interleave(lengths))
        reduced = torch.cat(
            [self._reduce(own.to(self.device)) for own in frames.split(ROWS_AT_ONCE)]
        )
        spread, mean = torch.std_mean(reduced, dim=0, correction=0)
        self.get_buffer("mean").copy_(mean)
        self.get_buffer("spread").copy_(spread.where(spread > 1e-6 * mean.abs(), 1))

        options = {"iterations": schedule.epochs, "variance_floor": self.settings["variance_floor"]}
        loss = 0.0
        for hmm, own in zip(self.hmms, self._standardised(reduced), strict=False):
            assert isinstance(hmm, GaussianHMM)
            loss -= hmm.fit(own, lengths, labels, **options)[-1]
        return loss

    def _reduce(self, frames: Tensor) -> Tensor:
        pairs = zip(self.reducers, frames.split(self.widths, dim=1), strict=True)
        return torch.cat([reducer(own) for reducer, own in pairs], dim=1)

    def _standardised(self, reduced: Tensor) -> tuple[Tensor, ...]:
        """So that no stream wins a fusion by its unit."""
        values = (reduced - self.get_buffer("mean")) / self.get_buffer("spread")
        return tuple(values.clamp(-LIMIT, LIMIT).split(self.sizes, dim=1))

    def forward(self, inputs: Tensor, lengths: Tensor) -> list[Tensor]:
        packing = Packing(lengths, inputs.shape[1], inputs.device)
        parts = self._standardised(self._reduce(packing.pack(inputs[:, :, 0])))
        scores = [
            hmm(own, lengths) / lengths.to(own)[:, None]
            for hmm, own in zip(self.hmms, parts, strict=False)
        ]
        for rnn, head, own in zip(self.rnns, self.heads, parts, strict=False):
            _, (last, _) = rnn(packing.pad(own), lengths=lengths)
            scores.append(head(last[0])[:, BLANK + 1 :].log_softmax(dim=1))
        fused = [torch.stack(scores).amax(dim=0)] if len(scores) > 1 else []
        return [functional.pad(own[:, None], (1, 0), value=-torch.inf) for own in scores + fused]

    def output_lengths(self, lengths: Tensor) -> Tensor:
        return torch.ones_like(lengths)


def features(
    clips: list[Clip],
    *,
    streams: Streams = STREAMS,
    rate: Count = 15,
    mirror: bool = True,
    reducer: ReducerName = "cnn-dense",
    backbone: str = BACKBONE,
    pretrained: bool = True,
    side: Side = SIDE,
) -> StreamFeatures:
    width = vector_width(clips[0])
    kept = []
    for name in dict.fromkeys(("own",) if width and streams == STREAMS else streams):
        if lack := _lack(name, clips, width):
            log.warning("the data has no %s, so the model goes without its %s stream", lack, name)
        else:
            kept.append(name)
    if not kept:
        raise SlrError(f"the data has no {lack}, which the {name} stream needs")
    return StreamFeatures(
        tuple(kept), mirror, rate, width, side, backbone, pretrained, POOLING[reducer]
    )


def _lack(stream: Stream, clips: list[Clip], own_width: int) -> str | None:
    """What the data would need for a stream, if it does not have it."""
    if stream == "own":
        return None if own_width else "(frames, features) arrays"
    if stream == "hands":
        return "hand landmarks" if own_width else None
    if stream == "skeletal":
        return None if any_has_body(clips) else "body points"
    if stream == "depth" and not any(clip.depth for clip in clips):
        return "depth column"
    return None if any(c.path.is_dir() or kind_of_file(c.path) in MEDIA for c in clips) else "video"


SYSTEM = System(
    name="hmm",
    level="words",
    features=features,
    network=SignHMM,
    loss=class_loss,
    schedule=Schedule(epochs=20, batch_size=64, learning_rate=1e-3, weight_decay=0.0, refits=True),
    can_continue=False,
)
