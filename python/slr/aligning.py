"""Times glosses that are known to be in a clip."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

from slr.alphabet import respelt
from slr.clip import Clip
from slr.dataset import frames_needed
from slr.decoding import Peak
from slr.errors import SlrError
from slr.files.text import parse_glosses
from slr.models.system import BLANK
from slr.recognition import Recognition
from slr_ext import ctc_align

if TYPE_CHECKING:
    from slr.recognizer import Recognizer


def align(recognizer: Recognizer, clip: Clip, text: str) -> Recognition:
    glosses = _known_glosses(recognizer, clip, text)
    frames = recognizer.prepare(clip)
    (log_probs,) = recognizer.log_probs([frames])
    if recognizer.network.windows or log_probs[0, BLANK] == -math.inf:
        raise SlrError("aligning needs a video, and a model of sentences or a speller")
    if len(log_probs) < frames_needed(glosses):
        raise SlrError(f"{clip}: too short for {len(glosses)} glosses")
    token_of = recognizer.token_of
    (spans,) = ctc_align(log_probs[None], [[token_of[gloss] for gloss in glosses]], blank=BLANK)
    peaks = [Peak(span.token, (span.start + span.end - 1) / 2, span.confidence) for span in spans]
    return recognizer.timed(peaks, clip.start, frames, len(log_probs))


def _known_glosses(recognizer: Recognizer, clip: Clip, text: str) -> list[str]:
    names = {label: label for label in recognizer.labels} | recognizer.alphabet

    def as_labels(words: tuple[str, ...]) -> tuple[str, ...]:
        return respelt([replace(clip, glosses=words)], names)[0].glosses

    glosses: list[str] = []
    for word in as_labels(parse_glosses(text)):
        is_spelt = recognizer.system.level == "letters" and word not in names
        glosses += as_labels(tuple(word)) if is_spelt else [word]
    if unknown := [gloss for gloss in glosses if gloss not in recognizer.labels]:
        raise SlrError(f"the model does not know {unknown[0]}")
    if not glosses:
        raise SlrError("give the glosses to align")
    return glosses
