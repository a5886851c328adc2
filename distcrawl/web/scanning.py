"""Loops over every character of a text. Compiled, scanning.pyx takes this module's place."""

import re
from functools import cache
from itertools import islice

import stringzilla

_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")
_ENDS_OF_NAMES = bytes.maketrans(b"\t\n\f\r/=>", b" " * 7)


def collapsed(text: str) -> str:
    """With each run of white space as one space, and none at the ends."""
    return " ".join(text.split())


def alphanumerics(text: str) -> str:
    return _NOT_ALPHANUMERIC.sub("", text)


def count_tags(html: bytes) -> int:
    """It has no more than this."""
    count: int = stringzilla.count(html, b"<")
    return count


def has_more_distinct_words(html: bytes, most: int) -> bool:
    """A word ends where a name in a tag does."""
    return len(set(html.translate(_ENDS_OF_NAMES).split(b" ")) - {b""}) > most


def tag_starts(html: bytes, words: tuple[bytes, ...], most: int) -> list[int]:
    """The place of each < that one of these words follows, in any case, up to `most` of them.

    The words are in lower case. A space in one stands for any white space or a slash.
    """
    return [found.start() for found in islice(_pattern(words).finditer(html), most)]


@cache
def _pattern(words: tuple[bytes, ...]) -> re.Pattern[bytes]:
    choices = b"|".join([re.escape(word).replace(rb"\ ", rb"[\s/]") for word in words])
    return re.compile(rb"<(?=(?i:%b))" % choices)
