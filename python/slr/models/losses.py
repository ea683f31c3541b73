"""Training losses: for sentences, and for single signs."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from slr.features.base import Features
from slr.models.system import BLANK, Network, Step
from slr_ext import ctc_loss

ENTROPY_WEIGHT = 0.05
LABEL_SMOOTHING = 0.1


def sentence_loss(network: Network, features: Features, step: Step) -> Tensor:
    """Sum each head's CTC loss per gloss, with a small reward for staying uncertain.

    Left alone, CTC learns early to emit the first and last gloss at the clip's edges, far from
    their signs, and never recovers. So the blank is held at one half at the start of training:
    then a gloss gains from every frame that looks like it.
    """
    inputs, lengths = features.batch(step.clips, augment=True)
    heads = network(inputs.to(network.device), lengths)
    targets = step.targets
    total: Tensor = heads[0].new_zeros(())
    for logits, sizes in zip(heads, network.head_lengths(lengths), strict=False):
        scores = _with_even_blank(logits) if step.early else logits
        # Speeding a clip up can leave too few frames for its glosses; it then counts as zero.
        total = total + ctc_loss(scores, targets, sizes, blank=BLANK, zero_infinity=True)
        if not step.early:
            inside = (torch.arange(logits.shape[1]) < sizes[:, None]).to(logits.device)
            log_probs = logits[inside].log_softmax(dim=-1)
            entropy = -(log_probs.exp() * log_probs).sum() / sum(map(len, targets))
            total = total - ENTROPY_WEIGHT * entropy
    return total


def _with_even_blank(logits: Tensor) -> Tensor:
    glosses = logits[..., BLANK + 1 :].log_softmax(dim=-1)
    return functional.pad(glosses, (1, 0)) + math.log(0.5)


def class_loss(network: Network, features: Features, step: Step, mixup: float = 0.0) -> Tensor:
    """Each head's cross-entropy. A share `mixup` of the clips are blended with their neighbours."""
    inputs, lengths = features.batch(step.clips, augment=True)
    labels = torch.tensor([target[0] - 1 for target in step.targets])
    targets = functional.one_hot(labels, len(step.labels)).float()
    if mixup:
        shares = torch.rand(len(inputs), 1) / 2 * (torch.rand(len(inputs), 1) < mixup)
        inputs = inputs.lerp_(inputs.roll(1, dims=0), shares[..., None, None])
        targets = targets.lerp(targets.roll(1, dims=0), shares)
    heads = network(inputs.to(network.device), lengths)
    logits = torch.cat([head[:, 0, BLANK + 1 :] for head in heads])
    targets = targets.to(logits.device).repeat(len(heads), 1)
    return functional.cross_entropy(logits, targets, label_smoothing=LABEL_SMOOTHING)
