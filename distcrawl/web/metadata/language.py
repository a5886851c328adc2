"""The language of a text, by Compact Language Detector 2."""

import re
from collections.abc import Sequence
from typing import NamedTuple

# The detector's time grows with its input, so it reads a small sample first: (slices, length).
_SMALL, _LARGE = (2, 70), (10, 100)
_NEARLY_ALL = 90  # Percent of a sample.
# Its scores for a kilobyte. Sentences below the first are hardly ever in a language that it knows.
_WORTH_MORE, _CERTAIN = 300, 700
_PROSE_LINE = 80
_NOT_TEXT = re.compile(r"[^\w\u0300-\u1fff'’.,-]+")  # It refuses controls and non-characters.
_ISO_639_1 = {"iw": "he", "in": "id", "jw": "jv", "nb": "no", "un": "", "xx": ""}


class _Found(NamedTuple):
    code: str = ""
    share: int = 0
    score: float = 0


def detect_language(lines: Sequence[str], declared: str = "") -> str | None:
    """An ISO 639-1 code. `declared` decides only among languages that the text may well be in."""
    text = " ".join([line for line in lines if len(line) > _PROSE_LINE])
    is_prose = len(text) > sum(map(len, lines)) // 3
    if not is_prose and not (text := " ".join(lines)):
        return None
    declared = _ISO_639_1.get(declared, declared)
    best, share, score = _detected(_sample(text, *_SMALL), may_guess=True)
    is_weak = is_prose and score < _WORTH_MORE
    if best and is_weak and best != declared:
        return None
    is_declared = best == declared != "" and not is_weak
    if share < _NEARLY_ALL or not (is_declared or (score >= _CERTAIN and not declared)):
        best = _detected(_sample(text, *_LARGE), may_guess=False).code or best * is_declared
    return best if len(best) == 2 else None


def _sample(text: str, count: int, length: int) -> str:
    """Words from all over the text, so that one quotation does not decide."""
    if (rest := len(text) - length) > count * length:
        starts = [rest * (2 * n + 1) // (2 * count) for n in range(count)]
        text = " ".join([text[start : start + length] for start in starts])
    return text if text.isprintable() else _NOT_TEXT.sub(" ", text)


def _detected(sample: str, *, may_guess: bool) -> _Found:
    import pycld2

    try:
        is_reliable, _, found = pycld2.detect(sample, isPlainText=True, bestEffort=may_guess)
    except pycld2.error:
        return _Found()
    _, code, share, score = found[0]
    code = code.partition("-")[0]
    return _Found(_ISO_639_1.get(code, code), share, score) if is_reliable else _Found()
