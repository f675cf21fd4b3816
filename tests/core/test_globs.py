from fnmatch import fnmatchcase

from hypothesis import given, settings
from hypothesis import strategies as st

from hmpd.core.globs import Globs

parts = st.sampled_from(["a", "b", "ab", "abab", "*", "*", "?", "[ab]", "[!a]", "[", "]", "!"])
patterns = st.lists(st.lists(parts, min_size=1, max_size=4).map("".join), max_size=8)
texts = st.lists(st.text("ab[]!", max_size=6) | st.text("ab", max_size=6), max_size=10)


def indexed(patterns):
    return Globs((pattern, 1 << n) for n, pattern in enumerate(patterns))


@settings(max_examples=200)
@given(patterns, texts)
def test_it_agrees_with_trying_every_pattern(patterns, texts):
    globs = indexed(patterns)
    for text in texts:
        tried = sum(1 << n for n, p in enumerate(patterns) if p == text or fnmatchcase(text, p))
        assert globs.matching(text) == tried


@given(patterns, texts)
def test_a_covering_pattern_matches_all_that_the_covered_one_does(patterns, texts):
    globs = indexed(patterns)
    for pattern in patterns:
        for text in (text for text in texts if fnmatchcase(text, pattern)):
            assert not globs.covering(pattern) & ~globs.matching(text)
