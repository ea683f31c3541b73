"""Figures for clips that each have one label, and the calibration of their confidences."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import torch
from torch import Tensor

from slr import extras
from slr.scoring import Report

LISTED_CONFUSIONS = 10
CONFIDENCE_BINS = 10
TEMPERATURES = torch.logspace(-1, 2, 121)


class Answer(NamedTuple):
    truth: str
    ranked: Sequence[str]
    """The likeliest labels first; empty if no signer was found."""
    confidence: float
    signer: str | None

    @property
    def label(self) -> str:
        return self.ranked[0] if self.ranked else ""


def summarise_answers(answers: Sequence[Answer]) -> Report:
    truths, found = [a.truth for a in answers], [a.label for a in answers]
    precision, recall, f1, _ = extras.load("sklearn.metrics").precision_recall_fscore_support(
        truths, found, labels=sorted(set(truths)), average="macro", zero_division=0
    )
    by_signer = defaultdict(list)
    for answer in answers:
        by_signer[answer.signer].append(answer)
    return _accuracy(answers) | {
        "precision": float(precision),
        "recall": float(recall),
        "f1": float(f1),
        "calibration_error": _calibration_error(answers),
        "signers": {name: _accuracy(by_signer[name]) for name in sorted(filter(None, by_signer))},
        **_confusions(Counter((a.truth, a.label) for a in answers if a.label not in ("", a.truth))),
    }


def _accuracy(answers: Sequence[Answer]) -> Report:
    return {
        "count": len(answers),
        "accuracy": fmean(a.label == a.truth for a in answers),
        "top5": fmean(a.truth in a.ranked[:5] for a in answers),
    }


def _calibration_error(answers: Sequence[Answer]) -> float:
    """The gap between confidence and accuracy, averaged over bins of confidence."""
    gaps: dict[int, float] = defaultdict(float)
    for a in answers:
        gaps[min(int(a.confidence * CONFIDENCE_BINS), CONFIDENCE_BINS - 1)] += a.confidence - (
            a.label == a.truth
        )
    return sum(map(abs, gaps.values())) / len(answers)


def _confusions(counts: Counter[tuple[str, str]]) -> Report:
    """A confusion is mutual if its rarer way occurs at least a third as often as the other."""
    mutual: list[Report] = []
    one_way: list[Report] = []
    for (truth, label), count in sorted(counts.items()):
        back = counts[label, truth]
        if count > 3 * back:
            one_way.append({"label": truth, "read_as": label, "count": count})
        elif truth < label and back <= 3 * count:
            mutual.append({"labels": [truth, label], "count": count + back})
    return {
        name: sorted(found, key=lambda entry: entry["count"], reverse=True)[:LISTED_CONFUSIONS]
        for name, found in (("mutual_confusions", mutual), ("one_way_confusions", one_way))
    }


def fit_temperature(log_probs: Tensor, truths: Tensor) -> float:
    """The divisor of (N, labels) scores that makes their confidences match their accuracy.

    The targets leave room for one error more than was seen, as Platt's do. Otherwise a validation
    set with no errors would make every answer certain.
    """
    confidences = torch.stack([(log_probs / t).softmax(dim=-1).amax(dim=-1) for t in TEMPERATURES])
    right = (log_probs.argmax(dim=-1) == truths) * (1 - 1 / (len(truths) + 2))
    losses = torch.nn.functional.binary_cross_entropy(
        confidences, right.expand_as(confidences), reduction="none"
    )
    return float(TEMPERATURES[losses.mean(dim=1).argmin()])
