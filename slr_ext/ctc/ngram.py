"""A back-off n-gram language model over a decoder's tokens."""

import math
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from slr_ext.ctc import kneser_ney
from slr_ext.ctc.arpa import END, START, UNKNOWN, Entry, Gram, Grams, read_arpa, write_arpa
from slr_ext.ctc.automaton import Automaton, State

_LN10 = math.log(10)
_MISSING = Entry(-100.0)  # for <unk> or </s> in a file without them; KenLM's value for <unk>
MAX_ORDER = 10


class NgramLM:
    """``vocabulary[i]`` is the word of token ``i``; the blank has an entry too, of any text.

    Words that the model does not know are scored as ``<unk>``.
    """

    def __init__(self, grams: Grams, vocabulary: Sequence[str]) -> None:
        self.vocabulary = tuple(vocabulary)
        self._grams = {(UNKNOWN,): _MISSING, (END,): _MISSING, (START,): _MISSING, **grams}
        self.order = max(map(len, self._grams))
        self.automaton = self._compile()

    @classmethod
    def load(cls, arpa_path: str | os.PathLike[str], vocabulary: Sequence[str]) -> "NgramLM":
        """Reads an ARPA file, plain or ``.gz``, keeping the n-grams of the vocabulary."""
        grams = read_arpa(Path(arpa_path), {*vocabulary, START, END, UNKNOWN})
        if not any((word,) in grams for word in {*vocabulary} - {START, END, UNKNOWN}):
            raise ValueError(
                f"{arpa_path} knows no word of the vocabulary: check their letter case"
            )
        return cls(grams, vocabulary)

    @classmethod
    def estimate(
        cls,
        sentences: Iterable[str | Sequence[str]],
        vocabulary: Sequence[str],
        *,
        order: int = 3,
        blank: int = 0,
    ) -> "NgramLM":
        """A Kneser-Ney model of sentences, each a list of words or one string of them."""
        if not 1 <= order <= MAX_ORDER:
            raise ValueError(f"order must be from 1 to {MAX_ORDER}, not {order}")
        words = [word for token, word in enumerate(vocabulary) if token != blank]
        for word in words:
            if not word or word in (START, END) or any(space in word for space in " \t\r\n"):
                raise ValueError(f"an n-gram model cannot have the word {word!r}: rename it")
        split = (text.split() if isinstance(text, str) else text for text in sentences)
        return cls(kneser_ney.estimate(split, words, order), vocabulary)

    def save(self, arpa_path: str | os.PathLike[str]) -> None:
        """Writes an ARPA file, compressed if its name ends in ``.gz``."""
        write_arpa(Path(arpa_path), self._grams)

    def scores(self, tokens: Sequence[int]) -> list[float]:
        """The natural log-probability of each token of a sentence, then that of its end."""
        return list(self.automaton.native.scores(tokens))

    def _log10(self, gram: Gram) -> float:
        if gram in self._grams:
            return self._grams[gram].probability
        return self._grams.get(gram[:-1], Entry(0)).backoff + self._log10(gram[1:])

    def _compile(self) -> Automaton:
        known = (gram[0] for gram in self._grams if len(gram) == 1)
        symbols = {word: symbol for symbol, word in enumerate(known)}
        usable = [gram for gram in self._grams if all(word in symbols for word in gram)]
        # A pruned file may leave out the start of an n-gram that it keeps.
        grams = {gram[:size] for gram in usable for size in range(1, len(gram) + 1)}
        contexts = {gram[:-1] for gram in grams} | {
            gram for gram in usable if self._grams[gram].backoff
        }
        index = {
            context: at for at, context in enumerate(sorted(contexts, key=lambda c: (len(c), c)))
        }

        def state_after(words: Gram) -> int:
            return next(index[words[cut:]] for cut in range(len(words) + 1) if words[cut:] in index)

        arcs: list[dict[int, tuple[int, float]]] = [{} for _ in index]
        for gram in grams:
            arcs[index[gram[:-1]]][symbols[gram[-1]]] = state_after(gram), self._log10(gram) * _LN10
        states = [
            State(
                arcs[at],
                self._log10((*context, END)) * _LN10,
                state_after(context[1:]) if context else -1,
                self._grams.get(context, Entry(0)).backoff * _LN10,
            )
            for context, at in index.items()
        ]
        symbol_of_token = [symbols.get(word, symbols[UNKNOWN]) for word in self.vocabulary]
        return Automaton(symbol_of_token, states, state_after((START,)))
