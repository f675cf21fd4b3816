"""Finds which of many globs match a text, without trying them all.

Each glob is filed under a short piece of text that any match must contain, so only those filed
under some piece of the text need be tried.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from fnmatch import translate
from typing import NamedTuple

PIECE = 3  # characters

_WILDCARD = re.compile(r"\[!?\]?[^\]]*\]|[*?]")


class _Glob(NamedTuple):
    pattern: str
    match: Callable[[str], object]
    bits: int


class Globs:
    """Each pattern comes with bits, and an answer is the union of the bits of those that match.

    A pattern also matches its own text, so a name such as `[pango] fc` needs no escapes.
    """

    def __init__(self, patterns: Iterable[tuple[str, int]]) -> None:
        self._exact: dict[str, int] = {}
        for pattern, bits in patterns:
            self._exact[pattern] = self._exact.get(pattern, 0) | bits
        pieces = {pattern: _pieces(pattern) for pattern in self._exact if is_glob(pattern)}
        uses = Counter(piece for own in pieces.values() for piece in own)
        self._by_piece: defaultdict[str, list[_Glob]] = defaultdict(list)
        for pattern, own in pieces.items():
            rarest = min(own, key=lambda piece: (uses[piece], -len(piece), piece), default="")
            match = re.compile(translate(pattern)).match
            self._by_piece[rarest].append(_Glob(pattern, match, self._exact[pattern]))
        self._sizes = {len(piece) for piece in self._by_piece}

    def matching(self, text: str) -> int:
        found = self._exact.get(text, 0)
        for _, match, bits in self._candidates(text):
            if match(text):
                found |= bits
        return found

    def covering(self, pattern: str) -> int:
        """Those that are sure to match whatever this pattern does. It may miss some."""
        if not is_glob(pattern):
            return self.matching(pattern)
        found, sketch = self._exact.get(pattern, 0), _WILDCARD.sub("*", pattern)
        for other, match, bits in self._candidates(sketch):
            if set(_WILDCARD.findall(other)) == {"*"} and match(sketch):
                found |= bits
        return found

    def _candidates(self, text: str) -> list[_Glob]:
        pieces = {text[at : at + n] for n in self._sizes for at in range(len(text) + 1 - n)}
        return [glob for piece in self._by_piece.keys() & pieces for glob in self._by_piece[piece]]


def is_glob(pattern: str) -> bool:
    return _WILDCARD.search(pattern) is not None


def _pieces(pattern: str) -> set[str]:
    runs = filter(None, _WILDCARD.split(pattern))
    return {run[at : at + PIECE] for run in runs for at in range(max(1, len(run) + 1 - PIECE))}
