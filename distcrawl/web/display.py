"""A URL as an address bar shows it: readable in any script, with nothing that misleads."""

import re
import unicodedata
from contextlib import suppress

_OUTSIDE_ASCII = re.compile(r"(?:%[89A-Fa-f][0-9A-Fa-f])+")
_AUTHORITY = re.compile(r"(?<=://)[^/?#]*")
_PUNYCODE = re.compile(r"\bxn--([a-z0-9-]{1,59})")
_WRITTEN_TOGETHER = {"LATIN", "CJK", "HIRAGANA", "KATAKANA", "KATAKANA-HIRAGANA", "HANGUL"}


def readable(url: str) -> str:
    url = _AUTHORITY.sub(lambda found: _PUNYCODE.sub(_label, found[0]), url, count=1)
    return _OUTSIDE_ASCII.sub(_characters, url)


def _label(found: re.Match[str]) -> str:
    """One that mixes scripts may pass for another name, so it stays as it is."""
    with suppress(UnicodeError):
        label = found[1].encode().decode("punycode")
        scripts = {unicodedata.name(c, "").partition(" ")[0] for c in label if c.isalpha()}
        if label.isprintable() and (len(scripts) == 1 or scripts <= _WRITTEN_TOGETHER):
            return label
    return found[0]


def _characters(found: re.Match[str]) -> str:
    text = bytes.fromhex(found[0].replace("%", "")).decode(errors="surrogateescape")
    return "".join(
        c if c.isprintable() else "".join(f"%{b:02X}" for b in c.encode(errors="surrogateescape"))
        for c in text
    )
