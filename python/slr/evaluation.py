"""Scores a recognizer on labelled clips, for `slr eval` and for validation in training."""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from torch import Tensor

from slr.alphabet import respelt
from slr.classification import Answer, summarise_answers
from slr.clip import Clip
from slr.dataset import Example
from slr.decoding import is_one_sign
from slr.defaults import BEAM_SIZE
from slr.errors import NoSignerError, SlrError
from slr.files.manifest import list_clips
from slr.files.transcripts import Pair
from slr.language import LanguageModel
from slr.media.jobs import Tracker
from slr.models.system import BLANK
from slr.scoring import Report, summarise
from slr_ext import ctc_loss

if TYPE_CHECKING:
    from slr.recognizer import Recognizer

log = logging.getLogger("slr")

CLIPS_IN_MEMORY = 256


@dataclass(frozen=True)
class Outcome:
    clip: Clip
    glosses: tuple[str, ...] = ()
    true_log_prob: float = -math.inf
    fault: str | None = "no_signer"
    """For a wrong answer: "search", "model" or "no_signer"."""
    confidence: float = 0.0
    runners_up: tuple[str, ...] = ()
    unknown: tuple[str, ...] = ()
    """The clip's glosses that the model has no label for."""
    signer_seen: bool | None = None

    @property
    def pair(self) -> Pair:
        return Pair(self.clip.glosses, self.glosses, self.clip.signer)


def evaluate(recognizer: Recognizer, data: Path, beam_size: int, track: Tracker | None) -> Report:
    level = recognizer.system.level
    clips = [clip for clip in list_clips(data, level) if clip.split in (None, "test")]
    if not clips:
        raise SlrError(f"{data}: has a split column but no test rows")
    if unlabelled := [clip for clip in clips if not clip.glosses]:
        raise SlrError(f"{data}: {unlabelled[0]} has no label to score against")
    recognizer.features.prefetch(clips, track)
    outcomes = judge_clips(recognizer, clips, beam_size)
    if all(outcome.fault == "no_signer" for outcome in outcomes):
        raise NoSignerError(f"{data}: no signer found in any clip")
    return report_on(outcomes, level)


def report_on(outcomes: Sequence[Outcome], level: str) -> Report:
    """Accuracy for single letters and words; error rates for sentences and spelled words."""
    faults = [outcome.fault for outcome in outcomes]
    if level != "sentences" and all(len(outcome.clip.glosses) == 1 for outcome in outcomes):
        report = summarise_answers([_answer(outcome) for outcome in outcomes])
    else:
        report = summarise([outcome.pair for outcome in outcomes]) | {
            "wrong_sentences": len(faults) - faults.count(None),
            "search_errors": faults.count("search"),
            "model_errors": faults.count("model"),
        }
    for outcome in outcomes:
        if figures := report["signers"].get(outcome.clip.signer):
            figures["seen_in_training"] = figures.get("seen_in_training") or outcome.signer_seen
    return report | {
        "no_signer": faults.count("no_signer"),
        "unknown_glosses": sorted({gloss for outcome in outcomes for gloss in outcome.unknown}),
        "clips": [_describe(outcome) for outcome in outcomes],
    }


def judge_clips(recognizer: Recognizer, clips: list[Clip], beam_size: int) -> list[Outcome]:
    clips = _respell(respelt(clips, recognizer.alphabet), recognizer.labels)
    outcomes = []
    for first in range(0, len(clips), CLIPS_IN_MEMORY):
        chunk = clips[first : first + CLIPS_IN_MEMORY]
        examples = []
        for clip in chunk:
            try:
                examples.append(Example(clip, recognizer.prepare(clip)))
            except NoSignerError as error:
                log.warning("%s; it counts as wrong", error)
        judged = {outcome.clip: outcome for outcome in judge(recognizer, examples, beam_size)}
        outcomes += [judged.get(clip, Outcome(clip)) for clip in chunk]

    seen, labels = {signer.casefold() for signer in recognizer.signers}, set(recognizer.labels)
    unless_named = None if recognizer.has_unnamed_signers else False
    return [
        replace(
            outcome,
            unknown=tuple(set(outcome.clip.glosses) - labels),
            signer_seen=(outcome.clip.signer or "").casefold() in seen or unless_named,
        )
        for outcome in outcomes
    ]


def judge(
    recognizer: Recognizer, examples: Sequence[Example], beam_size: int = BEAM_SIZE
) -> Iterator[Outcome]:
    """Recognize each example. A wrong one is the search's fault if the truth is likelier."""
    token_of, lm = recognizer.token_of, recognizer.language_model
    all_log_probs = recognizer.log_probs([example.frames for example in examples])
    for example, log_probs in zip(examples, all_log_probs, strict=True):
        found = recognizer.decode(example.clip.start, example.frames, log_probs, beam_size)
        truth = _log_prob(log_probs, example.clip.glosses, token_of, lm)
        fault = None
        if found.glosses != example.clip.glosses:
            # The beam's own score leaves out pruned paths, so both sentences are scored exactly.
            likelier = truth > _log_prob(log_probs, found.glosses, token_of, lm)
            fault = "search" if likelier and not recognizer.network.windows else "model"
        confidence = math.prod(segment.confidence for segment in found.segments)
        others = tuple(label for label, _ in found.alternatives)
        yield Outcome(example.clip, found.glosses, truth, fault, confidence, others)


def _log_prob(
    log_probs: Tensor, glosses: Sequence[str], token_of: dict[str, int], lm: LanguageModel | None
) -> float:
    if any(gloss not in token_of for gloss in glosses):
        return -math.inf
    tokens = [token_of[gloss] for gloss in glosses]
    if is_one_sign(log_probs):
        return log_probs[0, tokens[0]].item() if len(tokens) == 1 else -math.inf
    loss = ctc_loss(log_probs[None], [tokens], blank=BLANK, reduction="sum").item()
    return (lm.score(tokens) if lm else 0) - loss


def _respell(clips: list[Clip], labels: list[str]) -> list[Clip]:
    """Write glosses in the model's letter case, unless it has labels that differ only in that."""
    spelling = {label.casefold(): label for label in labels}
    if len(spelling) < len(labels):
        return clips
    return [
        replace(clip, glosses=tuple(spelling.get(g.casefold(), g) for g in clip.glosses))
        for clip in clips
    ]


def _answer(outcome: Outcome) -> Answer:
    ranked = (" ".join(outcome.glosses), *outcome.runners_up) if outcome.glosses else ()
    confidence = outcome.confidence if ranked else 0
    return Answer(outcome.clip.glosses[0], ranked, confidence, outcome.clip.signer)


def _describe(outcome: Outcome) -> Report:
    return {
        "path": str(outcome.clip.path),
        "start": outcome.clip.start,
        "label": " ".join(outcome.clip.glosses),
        "text": " ".join(outcome.glosses),
        "fault": outcome.fault,
    }
