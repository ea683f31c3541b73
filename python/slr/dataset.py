"""Clips read into memory, and their division into training and validation sets."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import inf
from os.path import realpath

from slr.clip import Clip
from slr.errors import SlrError
from slr.features.base import Prepared

VALIDATION_SHARE = 0.1
MAX_VALIDATION_SHARE = 0.5
MAX_UNLEARNABLE_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class Example:
    clip: Clip
    frames: Prepared


def frames_needed(glosses: Sequence[str]) -> int:
    """CTC needs a frame for each gloss, and a blank between two that are the same."""
    return len(glosses) + sum(a == b for a, b in pairwise(glosses))


def refuse_test_overlap(clips: Iterable[Clip]) -> None:
    """Refuse frames that are listed both for testing and for training or validation."""
    latest_end: dict[tuple[str | bytes, bool], float] = {}
    for clip in sorted(clips, key=lambda clip: clip.start):
        file, is_test = clip.image or realpath(clip.path), clip.split == "test"
        if latest_end.get((file, not is_test), 0) > clip.start:
            raise SlrError(f"{clip}: is in the test split and also in train or val")
        latest_end[file, is_test] = max(latest_end.get((file, is_test), 0), clip.end or inf)


def hold_out(examples: list[Example], seed: int) -> tuple[list[Example], list[Example]]:
    """Split into training and validation: by whole signers if possible, else by clips."""
    by_signer: dict[str | None, list[Example]] = defaultdict(list)
    for example in examples:
        by_signer[example.clip.signer].append(example)
    signers = [group for signer, group in by_signer.items() if signer is not None]
    singles = [[example] for example in examples]
    held = _pick_groups(signers, examples, seed) or _pick_groups(singles, examples, seed)
    return [e for e in examples if e not in held], [e for e in examples if e in held]


def _pick_groups(groups: list[list[Example]], examples: list[Example], seed: int) -> set[Example]:
    """Take groups at random until there are enough, but none whose glosses training needs."""
    remaining = _count_glosses(examples)
    held: set[Example] = set()
    for group in random.Random(seed).sample(groups, len(groups)):
        if len(held) >= VALIDATION_SHARE * len(examples):
            break
        taken = _count_glosses(group)
        lost = sum(count for gloss, count in taken.items() if count == remaining[gloss])
        # In a large vocabulary, every signer has a few rare glosses that nobody else has.
        too_many = len(held) + len(group) > MAX_VALIDATION_SHARE * len(examples)
        if lost <= MAX_UNLEARNABLE_SHARE * taken.total() and not too_many:
            held.update(group)
            remaining.subtract(taken)
    return held


def _count_glosses(examples: list[Example]) -> Counter[str]:
    return Counter(gloss for example in examples for gloss in example.clip.glosses)
