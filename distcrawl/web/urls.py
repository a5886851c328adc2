"""URLs as a browser reads them, with one spelling for each.

Invariant: a normalised URL is ASCII, http or https, has a path and no fragment, and normalises
to itself. Nothing is changed that a server may tell apart: not the order or the escapes of a
query, not a doubled slash, not the case of a path.
"""

import codecs
import re
import string
from collections.abc import Iterable
from urllib.parse import quote

from ada_url import join_url

# Names that sites also use for content, such as `ref`, `sid` and `source`, are left out.
TRACKING_PARAMETERS: tuple[str, ...] = (
    *("utm_*", "mtm_*", "pk_campaign", "pk_kwd", "_ga", "_gl", "gad_source", "srsltid"),
    *("gclid", "gclsrc", "dclid", "gbraid", "wbraid", "fbclid", "msclkid", "yclid", "twclid"),
    *("ttclid", "igshid", "mc_cid", "mc_eid", "mkt_tok", "_hsenc", "_hsmi", "__hstc", "__hssc"),
    *("__hsfp", "jsessionid", "phpsessid", "aspsessionid*", "cfid", "cftoken", "oscsid", "zenid"),
)

_FETCHABLE = re.compile(
    r"https?://(?:[^/@]*@)?"
    r"(?:(?=[^:/]{1,254}[:/])[\w-]{1,63}(?:\.[\w-]{1,63})*\.?|\[[0-9a-f:]+\])(?::\d+)?/",
    re.ASCII,
).match
_ESCAPE = re.compile(r"%[0-9A-Fa-f]{2}")
_STRAY_PERCENT = re.compile(r"%(?![0-9A-Fa-f]{2})")
_UNRESERVED = frozenset(string.ascii_letters + string.digits + "-._~")
_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")
_PLAIN_IN_QUERY = "!$%&()*+,/:;=?@[\\]^`{|}"
# Pages in these encodings write their queries in UTF-8.
_UTF8_QUERIES = frozenset({"utf-8", "utf-16-le", "utf-16-be", "replacement", "x-user-defined"})


class Normaliser:
    """Resolves URLs and strips the named parameters, in any case; `*` stands for any text."""

    def __init__(self, strip_parameters: Iterable[str] = TRACKING_PARAMETERS) -> None:
        globs = [re.escape(name).replace(r"\*", "[^=&;/]*") for name in strip_parameters if name]
        names = "|".join(globs) or "(?!)"
        self._query_parameter = re.compile(rf"&(?:{names})(?:=[^&]*|(?=&|$))", re.IGNORECASE)
        self._path_parameter = re.compile(rf";(?:{names})=[^;/]*", re.IGNORECASE)

    def normalise(self, url: str, base: str | None = None, encoding: str = "utf-8") -> str | None:
        """The URL to fetch, or None if there is none. `encoding` is that of the linking page."""
        try:
            if not url.isascii() and encoding not in _UTF8_QUERIES:
                url = _encode_query(url, encoding)
            # Against a base of another scheme, only an absolute URL gives http or https.
            url = join_url(base or "about:blank", url).partition("#")[0]
        except (ValueError, LookupError):
            return None
        if not (origin := _FETCHABLE(url)):
            return None
        if "?" not in url and "%" not in url and ";" not in url:
            return url
        path, mark, query = url[origin.end() :].partition("?")
        return self._clean_path(origin[0], path) + self._clean_query(mark, query)

    def _clean_path(self, origin: str, path: str) -> str:
        if ";" in path:
            path = self._path_parameter.sub("", path)
        # Beside a stray percent sign, decoding could spell a new escape: %%34%31.
        if "%" in path and not _STRAY_PERCENT.search(path):
            path = _ESCAPE.sub(_standard_escape, path)
        if ";" in path:  # Decoding may have spelt a parameter's name.
            path = self._path_parameter.sub("", path)
        return join_url(origin, origin + path)  # Stripping may have exposed a `..` segment.

    def _clean_query(self, mark: str, query: str) -> str:
        kept, stripped = self._query_parameter.subn("", "&" + query)
        if not stripped:
            return mark + query
        return "?" + kept[1:] if kept[1:] else ""


EXACT = Normaliser(strip_parameters=())  # For a URL that must keep its whole query.


def host_of(url: str) -> str:
    """The host of a normalised URL: no port, userinfo or final dot, and IPv6 without brackets."""
    host = url.split("/", 3)[2]
    if "@" in host:
        host = host.partition("@")[2]
    return host[1 : host.index("]")] if host[0] == "[" else host.partition(":")[0].rstrip(".")


def origin_of(url: str) -> str:
    """`scheme://host[:port]` of a normalised URL."""
    origin = url[: url.index("/", url.index(":") + 3)]
    if "@" in origin:
        return origin[: origin.index("/") + 2] + origin.partition("@")[2]
    return origin


def target_of(url: str) -> str:
    """The path and query of a normalised URL."""
    return url[url.index("/", url.index(":") + 3) :]


def _standard_escape(escape: re.Match[str]) -> str:
    """RFC 3986, 6.2.2: unreserved characters are plain, and hex digits are capitals."""
    character = chr(int(escape[0][1:], 16))
    return character if character in _UNRESERVED else escape[0].upper()


def _encode_query(url: str, encoding: str) -> str:
    def escape(text: re.Match[str]) -> str:
        return quote(text[0], _PLAIN_IN_QUERY, encoding, "distcrawl-query")

    start, mark, query = url.partition("?")
    return start + mark + _NOT_ASCII.sub(escape, query)


def _escaped_reference(error: UnicodeError) -> tuple[str, int]:
    """What the page's encoding cannot spell is sent as an escaped `&#N;`."""
    assert isinstance(error, UnicodeEncodeError)
    missing = error.object[error.start : error.end]
    return "".join(f"%26%23{ord(character)}%3B" for character in missing), error.end


codecs.register_error("distcrawl-query", _escaped_reference)
