"""Fingerspelling, learnt from still letters: it reads a photo, or a word in a video."""

from dataclasses import replace
from typing import Annotated, Any

import torch
from annotated_types import Ge
from torch import Tensor, nn
from torch.nn import functional

from slr.bounds import Share, Size
from slr.clip import Clip
from slr.features.base import Features
from slr.features.handshapes import HandshapeFeatures, random_frames
from slr.features.shape_augmentation import vary_shapes
from slr.features.spelling import right_handed, spell
from slr.models.handshape import SCHEDULE, Handshape
from slr.models.losses import class_loss
from slr.models.system import BLANK, Network, Step, System, pooled
from slr_ext import SlimLSTM, ctc_loss

LOOKAHEAD = 4
LETTERS_SPELT = 64  # of each batch
DOUBLED_SHARE = 0.1
# A photo of J or Z shows some moment of a stroke. This share start from another letter's shape.
STARTS = {"J": ("I", 1.0), "Z": ("D", 0.5)}
# And few of those photos are learnt, so that a still hand is read as a still letter.
STROKE_PHOTO_SHARE = 0.15


class Speller(Handshape):
    """Adds a convolution and a forward LSTM that say when a shape is a letter, and which.

    A frame's scores depend on at most LOOKAHEAD later frames. A clip of one frame is a photo, and
    gets its shape's scores alone.
    """

    def __init__(
        self,
        input_size: int,
        tokens: int,
        *,
        cell: str = "lstm",
        channels: Size = 192,
        hidden_size: Annotated[Size, Ge(2)] = 96,
        dropout: Share = 0.1,
    ) -> None:
        super().__init__(input_size, tokens, channels=channels, dropout=dropout)
        self.settings |= {"cell": cell, "hidden_size": hidden_size}
        self.narrow = nn.Linear(channels, hidden_size // 2)
        self.window = nn.Conv1d(hidden_size // 2, hidden_size, 2 * LOOKAHEAD + 1, padding=LOOKAHEAD)
        self.rnn = SlimLSTM(hidden_size, hidden_size, batch_first=True, variant=cell)
        self.heads.append(nn.Linear(2 * hidden_size, tokens))

    def forward(self, inputs: Tensor, lengths: Tensor) -> list[Tensor]:
        shapes, seen = self.encode(inputs), inputs[:, :, 0, -1]
        scores = self.heads[0](self.dropout(shapes))
        photos = pooled(scores[:, :1], seen[:, :1])
        if inputs.shape[1] == 1:
            return [photos]
        nearby = self._nearby(shapes, seen)
        logits = self._timed(scores, nearby, self.rnn(nearby, lengths=lengths)[0])
        return [photos.where((lengths == 1).to(photos.device)[:, None, None], logits)]

    def spell(self, inputs: Tensor, new: slice, state: Any) -> tuple[Tensor, Any]:
        """Logits of a stream's `new` frames, and the state for the next. Others are context."""
        shapes = self.encode(inputs)
        nearby = self._nearby(shapes, inputs[:, :, 0, -1])[:, new]
        context, state = self.rnn(nearby, state)
        return self._timed(self.heads[0](shapes[:, new]), nearby, context), state

    def _nearby(self, shapes: Tensor, seen: Tensor) -> Tensor:
        return functional.relu(self.window((self.narrow(shapes) * seen[..., None]).mT)).mT

    def _timed(self, scores: Tensor, nearby: Tensor, context: Tensor) -> Tensor:
        # A letter is read only while its shape shows, which keeps it timed and tied to the photos.
        letters = functional.pad(scores[..., BLANK + 1 :].log_softmax(dim=-1), (1, 0))
        timing: Tensor = self.heads[1](self.dropout(torch.cat([nearby, context], dim=-1)))
        return letters + timing

    def output_lengths(self, lengths: Tensor) -> Tensor:
        return lengths


def synthetic_words(
    clips: list[Tensor], letters: list[str]
) -> tuple[Tensor, Tensor, list[list[str]]]:
    """Spell the clips' letters, in their order, as words. Returns hands, lengths and the words."""
    length = min(len(clips), int(torch.randint(2, 8, ())))
    sources = list(range(len(clips) // length * length))
    for at, chance in enumerate(torch.rand(len(sources)).tolist()):
        if at % length and chance < DOUBLED_SHARE:
            sources[at] = sources[at - 1]
    words = [
        [letters[at] for at in sources[first : first + length]]
        for first in range(0, len(sources), length)
    ]
    for stroke, (still, share) in STARTS.items():
        starts = [at for at, letter in enumerate(letters) if letter.upper() == still]
        if starts and torch.rand(()) < share:
            sources = [
                starts[at % len(starts)] if letters[at].upper() == stroke else at for at in sources
            ]
    shapes = right_handed(vary_shapes(random_frames(clips)))[sources]
    return *spell(shapes.unflatten(0, (-1, length)), words), words


def spelling_loss(network: Network, features: Features, step: Step) -> Tensor:
    assert isinstance(features, HandshapeFeatures)
    letters = [step.labels[target[0] - 1] for target in step.targets]
    hands, lengths, words = synthetic_words(step.clips[:LETTERS_SPELT], letters[:LETTERS_SPELT])
    targets = [[step.labels.index(letter) + 1 for letter in word] for word in words]
    logits = network(features.describe(hands).to(network.device), lengths)[-1]
    spelt = ctc_loss(logits, targets, lengths, blank=BLANK, zero_infinity=True)
    chances = torch.rand(len(letters)).tolist()
    kept = [
        at
        for at, c in enumerate(letters)
        if not at or c.upper() not in STARTS or chances[at] < STROKE_PHOTO_SHARE
    ]
    photos = replace(
        step, clips=[step.clips[at] for at in kept], targets=[step.targets[at] for at in kept]
    )
    return class_loss(network, features, photos, mixup=0.5) + 0.5 * spelt


def spelling_features(
    clips: list[Clip], *, mirror: bool = True, depth: bool = False
) -> HandshapeFeatures:
    return HandshapeFeatures(mirror, depth, skips_rest=True)


SYSTEM = System(
    name="speller",
    level="letters",
    features=spelling_features,
    network=Speller,
    loss=spelling_loss,
    schedule=replace(SCHEDULE, steps_per_label=110),
)
