"""A list of the words that a letter model may spell."""

import math
from collections.abc import Iterable, Sequence

from slr_ext.ctc.automaton import Automaton, State


class WordList:
    """Lets a hypothesis be empty, one of ``words`` or, with a separator, a series of them.

    Args:
        words: strings spelled a character to a token, or lists of vocabulary entries.
        vocabulary: the text of each token, the blank included.
        separator: the vocabulary entry that parts words, if the model has one.
    """

    def __init__(
        self,
        words: Iterable[str | Sequence[str]],
        vocabulary: Sequence[str],
        *,
        separator: str | None = None,
    ) -> None:
        if isinstance(words, str):
            raise ValueError("words must be a list of words, not one string")
        symbols = {letter: token for token, letter in enumerate(vocabulary)}
        if separator is not None and separator not in symbols:
            raise ValueError(f"the separator {separator!r} is not in the vocabulary")
        arcs: list[dict[int, tuple[int, float]]] = [{}]
        complete = {0}
        for word in words:
            state = 0
            for letter in word:
                if letter not in symbols or letter == separator:
                    raise ValueError(f"{word!r} holds {letter!r}, which is not one of the letters")
                state, _ = arcs[state].setdefault(symbols[letter], (len(arcs), 0.0))
                if state == len(arcs):
                    arcs.append({})
            complete.add(state)
        if len(arcs) == 1:
            raise ValueError("the word list is empty")
        if separator is not None:
            for state in complete:
                arcs[state][symbols[separator]] = (0, 0.0)
        states = [State(own, 0.0 if at in complete else -math.inf) for at, own in enumerate(arcs)]
        self.automaton = Automaton([symbols[letter] for letter in vocabulary], states, 0)
