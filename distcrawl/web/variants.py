"""Parts of a URL that may not choose the page: session tokens, and addresses to return to.

A token looks like a document's id. So these are only guesses, which a probe must confirm.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from urllib.parse import unquote

from distcrawl.web.urls import origin_of, target_of

_PARAMETER = re.compile(r"(?<=[?&;])([^?&;=/]{1,40})=([^&;]*)")
_IN_PATH = re.compile(r";([^?&;=/]{1,40})=([^;/]*)|/(\([A-Z]\(\w+\).*?\)|[\w-]{16,})(?=/)")
_RUN = re.compile(r"[a-zA-Z\d]{12,}")
_UUID = re.compile(r"[\da-f]{4}(?:-[\da-f]{4}){3}", re.IGNORECASE).search
_SESSION = re.compile(
    r"s|(?:\w*[-_])?sid|(?:.*[-_.]|j|php|asp)?(?:sess(?:ion)?|sitzung|sesion)[-_]?(?:id|key|token)?",
    re.IGNORECASE,
).fullmatch
_RETURN = re.compile(
    r"(?:return|redir|back|next|continue|dest|goto|came_?from|callback|weiter|retour)", re.I
).match
_LONG_FOLDER = re.compile(r"/[\w-]{16,}+(?=/)")
_SHORTEST_NAMED = 8
_LONGEST_WORD = 20
_LONGEST_URL = 2_000
_MOST_TOKENS = 4
_INDEX = re.compile(r"(?:/(?:index|default)(?:\.\w+)?|/|\.html?|\.php)$")


class Token(NamedTuple):
    name: str  # Of its parameter. For a segment of the path, that which comes before it.
    value: str
    bare: str  # The URL without it.

    @property
    def is_named_session(self) -> bool:
        return bool(_SESSION(self.name)) or self.value.startswith("(")


def is_address(value: str) -> bool:
    return value.startswith(("/", "http://", "https://"))


def tokens_in(url: str) -> list[Token]:
    if len(url) > _LONGEST_URL or not _may_have_token(url):
        return []
    found = [token for token in _parts(url) if _is_token(token)]
    return sorted(found, key=lambda token: not token.is_named_session)[:_MOST_TOKENS]


def _may_have_token(url: str) -> bool:
    """A quick test, since it is made of every page. Most long folders are a title's words."""
    if "=" in url or "(" in url:
        return True
    folders = "".join(_LONG_FOLDER.findall(url))
    return bool(folders and (_RUN.search(folders) or _UUID(folders)))


def ends_in_token(url: str) -> bool:
    """As a document's URL may, so the token cannot be left out to test it."""
    last = target_of(url).partition("?")[0].rstrip("/").rpartition("/")[2]
    return _is_token(Token("/", last[:_LONGEST_URL], url))


def _is_token(token: Token) -> bool:
    value = token.value
    if len(value) < _SHORTEST_NAMED or "%2F" in value or "/" in value or "+" in value:
        return False
    if _UUID(value) or any(map(_is_random, _RUN.findall(value))):
        return True
    return token.is_named_session and (
        len(value) >= _LONGEST_WORD
        or (value.isalnum() and not (value.isalpha() or value.isdigit()))
    )


def _is_random(run: str) -> bool:
    """Neither a number nor a word."""
    if run.isalpha():
        return len(run) >= _LONGEST_WORD and not run[1:].islower()
    return not run.isdigit()


def _parts(url: str) -> Iterator[Token]:
    start = len(origin_of(url))
    end = url.index("?") if "?" in url else len(url)
    for part in _IN_PATH.finditer(url, start, end):
        name = part[1] or url[start : part.start() + 1]
        yield Token(name, part[2] or part[3] or "", url[: part.start()] + url[part.end() :])
    for part in _PARAMETER.finditer(url, end):
        if len(part[2]) >= _SHORTEST_NAMED:
            yield Token(part[1], part[2], _without(url, part))


def _without(url: str, parameter: re.Match[str]) -> str:
    before, after = url[: parameter.start()], url[parameter.end() :]
    return before + after[1:] if after else before[:-1]


def bare_url_in(chain: Sequence[str], url: str) -> str | None:
    """The last URL of a chain of redirects, if `url` only adds a session's token to it."""
    for token in tokens_in(url) if chain else ():
        if token.bare == chain[-1]:
            earlier = (each for source in chain for each in tokens_in(source))
            is_renewed = any(t.bare == token.bare and t.value != token.value for t in earlier)
            return token.bare if token.is_named_session or is_renewed else None
    return None


def return_address(url: str) -> tuple[str, bool] | None:
    """The URL less a parameter that holds an address, and whether its name says to return there."""
    if "?" in url and len(url) <= _LONGEST_URL:
        for part in _PARAMETER.finditer(url, url.index("?")):
            if is_address(unquote(part[2])):
                return _without(url, part), bool(_RETURN(part[1]))
    return None


def stem_of(url: str) -> str:
    """What the usual spellings of one path have in common."""
    return _INDEX.sub("", target_of(url).partition("?")[0].lower())
