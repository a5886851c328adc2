"""Tells a cookie that chooses a version of the pages from one that lets a visitor in."""

import re
from urllib.parse import unquote

from distcrawl.web.urls import target_of

_ADMITS = re.compile(
    r"consent|accept|agree|gdpr|cookie|terms|disclaimer|adult|(?<![a-z])age|over_?\d\d|verif|allow"
    r"|seen|visit|enter|gate|check|test|sess|sid$|(?<![a-z])id$|token|auth|log(?:ged_?)?in|csrf|xsrf"
).search
_CHOOSES = re.compile(
    r"lang|lng|locale|i18n|culture|sprache|idioma|currency|country|region|theme|skin|style|layout"
    r"|view|display|mobile|desktop|sort|order_?by|per_?page|page_?size|units|font|contrast|pref"
).search
_FLAG = re.compile(r"\d+|true|yes|y|ok|on|").fullmatch
_WORD = re.compile(r"[a-z]{1,12}(?:[-_ ][a-z]{1,12})?").fullmatch
_CHOICE = re.compile(r"[2-9]|[1-9][0-9]").fullmatch  # Of a menu. 0 and 1 are flags.
_PIECE = re.compile(r"[^/?&=.;]+")
_LONGEST_CHOICE = 20


def is_preference(name: str, value: str, url: str, *, is_link: bool) -> bool:
    """`url` has set the cookie. What a seed sets, every visitor gets."""
    name, value = name.lower(), unquote(value).strip('"').lower()
    if _CHOOSES(name) and (len(value) <= _LONGEST_CHOICE or not _ADMITS(name)):
        return bool(value)
    if not is_link or _ADMITS(name) or len(value) > _LONGEST_CHOICE:
        return False
    pieces = _PIECE.findall(unquote(target_of(url)).lower())
    if _FLAG(value):
        return name in pieces or bool(_CHOICE(value)) or (value != "1" and value in pieces)
    return value in pieces or bool(_WORD(value))
