"""Word error rates."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from slr.errors import SlrError
from slr.files.transcripts import Pair, read_pairs

Report = dict[str, Any]
PathLike = str | os.PathLike[str]
EDITS = ("substitutions", "deletions", "insertions")


def score(reference: PathLike, hypothesis: PathLike, *, case_sensitive: bool = False) -> Report:
    """Score one transcript file against another. Like sclite, it ignores case by default."""
    pairs = read_pairs(Path(reference), Path(hypothesis))
    if not any(pair.reference for pair in pairs):
        raise SlrError(f"{reference}: holds no glosses to score against")
    return summarise(pairs, case_sensitive=case_sensitive)


def summarise(pairs: Sequence[Pair], *, case_sensitive: bool = True) -> Report:
    """Total the edits over all sentences, and under "signers" over each signer's."""
    total: Counter[str] = Counter()
    by_signer: dict[str, Counter[str]] = defaultdict(Counter)
    for pair in pairs:
        sides = [
            [gloss if case_sensitive else gloss.casefold() for gloss in side]
            for side in (pair.reference, pair.hypothesis)
        ]
        counts = dict(zip(EDITS, count_edits(*sides), strict=True))
        counts |= {"count": 1, "words": len(pair.reference), "errors": sum(counts.values())}
        total.update(counts)
        if pair.signer is not None:
            by_signer[pair.signer].update(counts)
    signers = {signer: _with_rate(by_signer[signer]) for signer in sorted(by_signer)}
    return _with_rate(total) | {"signers": signers}


def count_edits(reference: Sequence[str], hypothesis: Sequence[str]) -> tuple[int, int, int]:
    """Count substitutions, deletions and insertions.

    Of the alignments with the fewest errors it takes the one with the fewest substitutions,
    which sclite's weights prefer too. An error costs `unit` and a substitution one more, so
    both counts can be read from one weighted distance.
    """
    from rapidfuzz.distance import Levenshtein  # Here, so that `slr --help` is quick.

    unit = len(reference) + 1
    distance = Levenshtein.distance(reference, hypothesis, weights=(unit, unit, unit + 1))
    errors, substitutions = divmod(distance, unit)
    deletions = (errors - substitutions + len(reference) - len(hypothesis)) // 2
    return substitutions, deletions, errors - substitutions - deletions


def _with_rate(counts: Counter[str]) -> Report:
    report: Report = {key: counts[key] for key in ("count", "words", "errors", *EDITS)}
    return report | {"wer": counts["errors"] / counts["words"] if counts["words"] else None}
