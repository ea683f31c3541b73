"""A manual alphabet in any script: its letters, and the names that data gives them."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from slr.clip import Clip
from slr.errors import SlrError
from slr.files.text import blame, parse_glosses, read_text
from slr.files.yaml_text import load_yaml

log = logging.getLogger("slr")

# From each name, a letter's own among them, to the letter.
Alphabet = dict[str, str]


def read_alphabet(path: Path) -> Alphabet:
    with blame(path):
        letters = load_yaml(read_text(path))
        if isinstance(letters, dict):
            letters = {name.casefold(): value for name, value in letters.items()}.get("letters")
        if not letters or isinstance(letters, str):
            raise SlrError("needs a list of letters, as `letters: [A, B, C]`")
        alphabet: Alphabet = {}
        for letter, name in _pairs(letters):
            letter, name = _word(letter), _word(name)
            if alphabet.setdefault(name, letter) != letter:
                raise SlrError(f"{name} names both {alphabet[name]} and {letter}")
    return alphabet


def _pairs(letters: Any) -> Iterator[tuple[Any, Any]]:
    for entry in letters if isinstance(letters, list) else [letters]:
        for letter, names in entry.items() if isinstance(entry, dict) else [(entry, "")]:
            others = names if isinstance(names, list) else [names] if names else []
            yield from ((letter, name) for name in (letter, *others))


def _word(value: Any) -> str:
    if not isinstance(value, str):
        raise SlrError("each entry must be a letter, `letter: name` or `letter: [name, name]`")
    if len(words := parse_glosses(value)) != 1:
        raise SlrError(f"{value[:40]!r} is not one letter or name; put commas between them")
    return words[0]


def _folded(name: str) -> str:
    return name.casefold().replace("\N{COMBINING DOT ABOVE}", "")  # so Turkish i could be I or İ


def respelt(clips: list[Clip], alphabet: Alphabet) -> list[Clip]:
    """Replace names by their letters. Case counts only where it tells two letters apart."""
    matches = defaultdict[str, set[str]](set)
    for name, letter in alphabet.items():
        matches[_folded(name)].add(letter)
    plain = {name: letters.pop() for name, letters in matches.items() if len(letters) == 1}

    def letter_of(name: str) -> str:
        return alphabet.get(name) or plain.get(_folded(name), name)

    return [replace(clip, glosses=tuple(map(letter_of, clip.glosses))) for clip in clips]


def in_alphabet(clips: list[Clip], alphabet: Alphabet) -> list[Clip]:
    """Respell training clips, and refuse any label that is not a letter."""
    clips, letters = respelt(clips, alphabet), dict.fromkeys(alphabet.values())
    for clip in clips:
        if strangers := [gloss for gloss in clip.glosses if gloss not in letters]:
            raise SlrError(f"{clip}: {strangers[0]} is not in the alphabet")
    shown = {gloss for clip in clips for gloss in clip.glosses}
    if missing := [letter for letter in letters if letter not in shown]:
        log.warning("no clips show %s, so the model will not read them", " ".join(missing))
    return clips
