"""The language of a text, by Compact Language Detector 2.

Where that has no wheel, py3langid is installed in its place. It is slower, and as often right.
"""

import re
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from typing import Any, NamedTuple

# The detector's time grows with its input, so it reads a small sample first: (slices, length).
_SMALL, _MEDIUM, _LARGE = (2, 70), (5, 70), (10, 100)
_NEARLY_ALL = 90  # Percent of a sample.
# Its scores for a kilobyte. Sentences below the first are hardly ever in a language that it knows.
_WORTH_MORE, _CERTAIN = 300, 700
_LIKELY, _POSSIBLE = 0.5, 0.2  # By py3langid. The second is enough for the declared language.
_PROSE_LINE = 80
_NOT_TEXT = re.compile(r"[^\w\u0300-\u1fff'’.,-]+")  # It refuses controls and non-characters.
_ISO_639_1 = {"iw": "he", "in": "id", "jw": "jv", "nb": "no", "un": "", "xx": ""}
_DIALECTS = {"ary": "ar", "arz": "ar", "hbo": "he", "wuu": "zh", "yue": "zh"}

HAS_CLD2 = find_spec("pycld2") is not None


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
    best = _by_cld2(text, declared, is_prose=is_prose) if HAS_CLD2 else _by_langid(text, declared)
    return best if len(best) == 2 else None


def _by_cld2(text: str, declared: str, *, is_prose: bool) -> str:
    best, share, score = _detected(_sample(text, *_SMALL), may_guess=True)
    is_weak = is_prose and score < _WORTH_MORE
    if best and is_weak and best != declared:
        return ""
    is_declared = best == declared != "" and not is_weak
    if share < _NEARLY_ALL or not (is_declared or (score >= _CERTAIN and not declared)):
        best = _detected(_sample(text, *_LARGE), may_guess=False).code or best * is_declared
    return best


def _by_langid(text: str, declared: str) -> str:
    chances: dict[str, float] = {}
    for code, chance in _identifier().rank(_sample(text, *_MEDIUM))[:5]:
        code = _DIALECTS.get(code) or _ISO_639_1.get(code, code)
        chances[code] = chances.get(code, 0) + chance
    best = max(chances, key=chances.__getitem__)
    if chances[best] >= _LIKELY:
        return best
    return declared if chances.get(declared, 0) >= _POSSIBLE else ""


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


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
