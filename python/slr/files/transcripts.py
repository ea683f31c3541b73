"""Reads reference and hypothesis transcripts, and pairs their sentences."""

import io
import math
import re
from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from slr.errors import SlrError
from slr.files.text import MAX_GLOSSES, blame, parse_glosses, parse_number, read_text

Glosses = tuple[str, ...]
IGNORED = "ignore_time_segment_in_scoring"


@dataclass(frozen=True)
class Pair:
    reference: Glosses
    hypothesis: Glosses
    signer: str | None = None


@dataclass(frozen=True)
class _Span:
    start: float
    end: float
    glosses: Glosses
    signer: str | None = None


Recordings = dict[str, list[_Span]]


def read_pairs(reference: Path, hypothesis: Path) -> list[Pair]:
    timed = [path.suffix.lower() in (".stm", ".ctm") for path in (reference, hypothesis)]
    if all(timed):
        return _pair_by_time(reference, hypothesis)
    if any(timed):
        raise SlrError(
            f"cannot pair {reference} with {hypothesis}: plain lines name no recordings; "
            "give two plain files, or two .stm or .ctm files"
        )
    return _pair_by_line(reference, hypothesis)


def _read_lines(path: Path) -> list[str]:
    with blame(path):
        text = read_text(path)
        if not text.strip():
            raise SlrError("holds no glosses")
    return [line.strip() for line in io.StringIO(text, newline=None)]


def _read_plain(path: Path) -> list[Glosses]:
    lines = _read_lines(path)
    with blame(path):
        return [parse_glosses(line) for line in lines]


def _pair_by_line(reference: Path, hypothesis: Path) -> list[Pair]:
    wanted, got = _read_plain(reference), _read_plain(hypothesis)
    shared = min(len(wanted), len(got))
    if any(wanted[shared:]) or any(got[shared:]):
        raise SlrError(
            f"{reference} has {len(wanted)} lines but {hypothesis} has {len(got)}; "
            "each sentence needs one line in both"
        )
    return [Pair(*sides) for sides in zip(wanted, got, strict=False) if any(sides)]


def _pair_by_time(reference: Path, hypothesis: Path) -> list[Pair]:
    wanted, got = _read_timed(reference), _read_timed(hypothesis)
    if unknown := [name for name in got if name not in wanted]:
        raise SlrError(f"{hypothesis}: recording and channel {unknown[0]!r} are not in {reference}")
    pairs = []
    for name, sentences in wanted.items():
        if reference.suffix.lower() == ".ctm":
            sentences = [_Span(0, math.inf, tuple(word.glosses[0] for word in sentences))]
        # As in sclite, a word belongs to the first sentence that ends after the word's middle.
        ends = [sentence.end for sentence in sentences[:-1]]
        heard: list[list[str]] = [[] for _ in sentences]
        for span in got.get(name, []):
            heard[bisect_right(ends, span.start / 2 + span.end / 2)] += span.glosses
        for sentence, glosses in zip(sentences, heard, strict=True):
            if max(len(sentence.glosses), len(glosses)) > MAX_GLOSSES:
                raise SlrError(f"{name}: more than the limit of {MAX_GLOSSES} glosses a sentence")
            if " ".join(sentence.glosses).lower() != IGNORED:
                pairs.append(Pair(sentence.glosses, tuple(glosses), sentence.signer))
    return pairs


def _read_timed(path: Path) -> Recordings:
    lines = _read_lines(path)
    labels = {found[1] for line in lines if (found := re.match(r';;\s*LABEL\s+"(.*?)"', line))}
    is_stm = path.suffix.lower() == ".stm"
    recordings: Recordings = defaultdict(list)
    for number, line in enumerate(lines, 1):
        if line and not line.startswith(";;"):
            with blame(f"{path}: line {number}"):
                fields = parse_glosses(line)
                span = _stm_span(fields, labels) if is_stm else _ctm_span(fields)
                if not span.start <= span.end:
                    raise SlrError("ends before it starts")
            recordings[" ".join(fields[:2]).casefold()].append(span)
    if not recordings:
        raise SlrError(f"{path}: holds only comments")
    return {name: sorted(spans, key=lambda s: s.start) for name, spans in recordings.items()}


def _stm_span(fields: Glosses, labels: set[str]) -> _Span:
    if len(fields) < 5:
        raise SlrError("expected: recording channel signer start end glosses...")
    glosses = fields[5:]
    # The optional <o,f0,male> field looks like a gloss such as <b>, so it must be a list of
    # labels or one that the file declares.
    tag = re.fullmatch("<(.*)>", glosses[0]) if glosses else None
    if tag and ("," in tag[1] or tag[1] in labels or not tag[1]):
        glosses = glosses[1:]
    start, end = parse_number("start", fields[3]), parse_number("end", fields[4])
    return _Span(start, end, glosses, fields[2])


def _ctm_span(fields: Glosses) -> _Span:
    if len(fields) not in (5, 6):
        raise SlrError("expected: recording channel start duration gloss [confidence]")
    if len(fields) == 6 and fields[5] not in ("NA", "<NA>"):
        parse_number("confidence", fields[5])
    start = parse_number("start", fields[2])
    return _Span(start, start + parse_number("duration", fields[3]), fields[4:5])
