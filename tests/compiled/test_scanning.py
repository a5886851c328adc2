"""scanning.pyx gives what scanning.py gives."""

import runpy
import sys

from hypothesis import given, settings
from hypothesis import strategies as st

from distcrawl.web import scanning
from distcrawl.web.compiled import FOLDER

plain = runpy.run_path(str(FOLDER / "scanning.py"))
WORDS = (b"b ", b"big ", b"script", b"/style", b"!--")
PIECES = [b"<", b"<b", b"<B", b"ig", b" ", b"/", b"\v", b"<ScRiPt", b"</style", b"<!--", b"\xff"]


@settings(max_examples=1000, derandomize=True, deadline=None)
@given(st.text(" \t\n\x1c\x85\xa0\u3000\0aZ9_-é茶😀", max_size=12))
def test_texts(text):
    assert scanning.collapsed(text) == plain["collapsed"](text)
    assert scanning.alphanumerics(text) == plain["alphanumerics"](text)


def test_every_character():
    text = "".join(map(chr, range(sys.maxunicode + 1)))
    assert scanning.collapsed(text) == plain["collapsed"](text)
    assert scanning.alphanumerics(text) == plain["alphanumerics"](text)


@settings(max_examples=1000, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*PIECES, b"=", b">", b"<" * 130]), max_size=12).map(b"".join))
def test_markup(html):
    for most in (0, 1, 2, 3, 100):
        assert scanning.tag_starts(html, WORDS, most) == plain["tag_starts"](html, WORDS, most)
        expected = plain["has_more_distinct_words"](html, most)
        assert scanning.has_more_distinct_words(html, most) == expected
    assert scanning.count_tags(html) == html.count(b"<")
