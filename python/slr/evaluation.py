"""Scores a recognizer on labelled clips, for `slr eval` and for validation in training."""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from torch import Tensor

from slr.clip import Clip
from slr.dataset import Example
from slr.defaults import BEAM_SIZE
from slr.errors import NoSignerError, SlrError
from slr.files.manifest import list_clips
from slr.files.transcripts import Pair
from slr.language import LanguageModel
from slr.models.system import BLANK
from slr.recognizer import Recognizer
from slr.scoring import Report, summarise
from slr_ext import ctc_loss

log = logging.getLogger("slr")

CLIPS_IN_MEMORY = 256


@dataclass(frozen=True)
class Outcome:
    clip: Clip
    glosses: tuple[str, ...]
    true_log_prob: float
    fault: str | None
    """For a wrong sentence: "search", "model" or "no_signer"."""

    @property
    def pair(self) -> Pair:
        return Pair(self.clip.glosses, self.glosses, self.clip.signer)


def evaluate(recognizer: Recognizer, data: Path, beam_size: int) -> Report:
    clips = _respell(_test_clips(data), recognizer.labels)
    outcomes = list(_read_and_judge(recognizer, clips, beam_size))
    faults = [outcome.fault for outcome in outcomes]
    if faults.count("no_signer") == len(clips):
        raise NoSignerError(f"{data}: no signer found in any clip")

    report = summarise([outcome.pair for outcome in outcomes])
    seen = {signer.casefold() for signer in recognizer.signers}
    unless_named = None if recognizer.has_unnamed_signers else False
    for signer, figures in report["signers"].items():
        figures["seen_in_training"] = signer.casefold() in seen or unless_named
    unknown = {gloss for clip in clips for gloss in clip.glosses} - set(recognizer.labels)
    return report | {
        "wrong_sentences": len(clips) - faults.count(None),
        "search_errors": faults.count("search"),
        "model_errors": faults.count("model"),
        "no_signer": faults.count("no_signer"),
        "unknown_glosses": sorted(unknown),
        "clips": [_describe(outcome) for outcome in outcomes],
    }


def judge(
    recognizer: Recognizer, examples: Sequence[Example], beam_size: int = BEAM_SIZE
) -> Iterator[Outcome]:
    """Recognize each example. A wrong one is the search's fault if the truth is likelier."""
    token_of, lm = recognizer.token_of, recognizer.language_model
    all_log_probs = recognizer.log_probs([example.frames for example in examples])
    for example, log_probs in zip(examples, all_log_probs, strict=True):
        found = recognizer.decode(example.clip, example.frames, log_probs, beam_size).glosses
        truth = _log_prob(log_probs, example.clip.glosses, token_of, lm)
        fault = None
        if found != example.clip.glosses:
            # The beam's own score leaves out pruned paths, so both sentences are scored exactly.
            fault = "search" if truth > _log_prob(log_probs, found, token_of, lm) else "model"
        yield Outcome(example.clip, found, truth, fault)


def _log_prob(
    log_probs: Tensor, glosses: Sequence[str], token_of: dict[str, int], lm: LanguageModel | None
) -> float:
    if any(gloss not in token_of for gloss in glosses):
        return -math.inf
    tokens = [token_of[gloss] for gloss in glosses]
    loss = ctc_loss(log_probs[None], [tokens], blank=BLANK, reduction="sum").item()
    return (lm.score(tokens) if lm else 0) - loss


def _test_clips(data: Path) -> list[Clip]:
    clips = [clip for clip in list_clips(data) if clip.split in (None, "test")]
    if not clips:
        raise SlrError(f"{data}: has a split column but no test rows")
    if unlabelled := [clip for clip in clips if not clip.glosses]:
        raise SlrError(f"{data}: {unlabelled[0]} has no label to score against")
    return clips


def _respell(clips: list[Clip], labels: list[str]) -> list[Clip]:
    """Write glosses in the model's letter case, unless it has labels that differ only in that."""
    spelling = {label.casefold(): label for label in labels}
    if len(spelling) < len(labels):
        return clips
    return [
        replace(clip, glosses=tuple(spelling.get(g.casefold(), g) for g in clip.glosses))
        for clip in clips
    ]


def _read_and_judge(recognizer: Recognizer, clips: list[Clip], beam_size: int) -> Iterator[Outcome]:
    for first in range(0, len(clips), CLIPS_IN_MEMORY):
        chunk = clips[first : first + CLIPS_IN_MEMORY]
        examples = []
        for clip in chunk:
            try:
                examples.append(Example(clip, recognizer.prepare(clip)))
            except NoSignerError as error:
                log.warning("%s; its glosses count as deleted", error)
        judged = {outcome.clip: outcome for outcome in judge(recognizer, examples, beam_size)}
        yield from (judged.get(clip, Outcome(clip, (), -math.inf, "no_signer")) for clip in chunk)


def _describe(outcome: Outcome) -> Report:
    return {
        "path": str(outcome.clip.path),
        "start": outcome.clip.start,
        "label": " ".join(outcome.clip.glosses),
        "text": " ".join(outcome.glosses),
        "fault": outcome.fault,
    }
