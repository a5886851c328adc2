"""Text as clauses and terms, in UTF-8, with case, width and punctuation normalised."""

import re
import string
import unicodedata
from collections.abc import Iterable

SHORTEST_CLAUSE = 15  # In bytes: three English words or five Chinese characters.

_NEXT_TEXT = "\x00"  # The HTML parser lets none through.
_STOPS = b",.;:!?|()"
_STOPS_TO_LINES = bytes.maketrans(_STOPS, b"\n" * len(_STOPS))
_MARKS = bytes(set(string.punctuation.encode()) - set(_STOPS)) + b"\t\r"
_WIDE_STOPS = "，。、；：！？（）।،؛؟"
_WIDE_MARKS = re.compile(r"[^\x00-\x7f\w]+")
_IDEOGRAPHS = "\u3040-\u9fff"  # With kana. These scripts put no spaces between words.
_TERM = re.compile(rf"(?=([{_IDEOGRAPHS}]{{1,2}}))|([^\s{_IDEOGRAPHS}]+)")


def split_clauses(texts: Iterable[str], shortest: int = SHORTEST_CLAUSE) -> list[list[bytes]]:
    """Each text's clauses."""
    joined = _NEXT_TEXT.join([text if text.isascii() else _normalise(text) for text in texts])
    lines = joined.encode().lower().translate(_STOPS_TO_LINES, _MARKS)
    return [
        [clause for clause in map(bytes.strip, text.split(b"\n")) if len(clause) >= shortest]
        for text in lines.split(_NEXT_TEXT.encode())
    ]


def normalise_texts(texts: Iterable[str]) -> list[bytes]:
    """Each text whole, in the form that clauses have. Those with no words are left out."""
    return [b" ".join(b" ".join(text).split()) for text in split_clauses(texts, 1) if text]


def terms(clause: bytes) -> list[bytes]:
    """Words, or overlapping pairs of characters where the script has no spaces."""
    if clause.isascii():
        return clause.split()
    return [(pair or word).encode() for pair, word in _TERM.findall(clause.decode())]


def _normalise(text: str) -> str:
    for stop in _WIDE_STOPS:  # First, since NFKC is quick on text that it leaves as it is.
        text = text.replace(stop, ",")
    return _WIDE_MARKS.sub("", unicodedata.normalize("NFKC", text)).lower()
