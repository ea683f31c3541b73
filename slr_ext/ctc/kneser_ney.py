"""Estimates an n-gram model by interpolated Kneser-Ney smoothing, with one discount per order."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from slr_ext.ctc.arpa import END, START, UNKNOWN, Entry, Gram, Grams

_NEVER = -99.0  # ARPA's probability for the sentence start


def _counts(sentences: Iterable[Sequence[str]], order: int) -> Counter[Gram]:
    """Plain counts at the top order and at sentence starts; elsewhere, distinct words before."""
    counts: Counter[Gram] = Counter()
    for sentence in sentences:
        words = (START, *sentence, END)
        counts.update(words[max(0, end - order) : end] for end in range(2, len(words) + 1))
    for size in range(order, 1, -1):
        counts.update([gram[1:] for gram in counts if len(gram) == size])
    return counts


def _discount(counts: Collection[int]) -> float:
    """Ney's estimate, or a half where the data is too repetitive to give one."""
    frequencies = Counter(counts)
    once, twice = frequencies[1], frequencies[2]
    return once / (once + 2 * twice) if once and twice else 0.5


def estimate(sentences: Iterable[Sequence[str]], words: Collection[str], order: int) -> Grams:
    """Every one of ``words``, seen or not, gets some probability in every context."""
    counts = _counts(sentences, order)
    if not counts:
        raise ValueError("a language model needs at least one sentence")
    unigrams = {(word,): 0 for word in (*words, END, UNKNOWN)}
    if strangers := sorted({gram[-1] for gram in counts if gram[-1:] not in unigrams}):
        raise ValueError(
            f"the sentences hold words outside the vocabulary, such as {strangers[0]!r}"
        )

    probabilities: dict[Gram, float] = {(): 1 / len(unigrams)}
    reserves: dict[Gram, float] = {}  # the share that a context leaves to the order below
    for size in range(1, order + 1):
        level = {gram: count for gram, count in counts.items() if len(gram) == size}
        discount = _discount(level.values())
        totals: Counter[Gram] = Counter()
        for gram, count in level.items():
            totals[gram[:-1]] += count
        for context, followers in Counter(gram[:-1] for gram in level).items():
            reserves[context] = discount * followers / totals[context]
        for gram, count in (unigrams | level if size == 1 else level).items():
            own = max(count - discount, 0) / totals[gram[:-1]]
            probabilities[gram] = own + reserves[gram[:-1]] * probabilities[gram[1:]]

    logs = {gram: math.log10(value) for gram, value in probabilities.items() if gram}
    logs[(START,)] = _NEVER
    return {gram: Entry(value, math.log10(reserves.get(gram, 1))) for gram, value in logs.items()}
