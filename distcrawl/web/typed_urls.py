"""A URL as a person types it: perhaps in quotes, perhaps with no scheme."""

import re
from functools import cache

from ada_url import idna

from distcrawl.web.names import names
from distcrawl.web.urls import Normaliser, host_of

_PRIVATE_ENDINGS = names("corp example home internal invalid lan local localhost test")
_WRAPPING = " \t\r\n\xa0\u3000\u200b\ufeff"
_QUOTES = frozenset({'""', "''", "<>", "“”", "‘’"})
_HAS_SCHEME = re.compile(r"https?:/", re.IGNORECASE).match
_BARE = re.compile(r"(?://)?(\[[0-9a-fA-F:.]+\]|[\w.。-]+)(?::(\d+))?(?:[/?#]|$)").match
_ADDRESS = re.compile(r"\[.*|\d+\.\d+\.\d+\.\d+").fullmatch
_UNREADABLE = re.compile(r"[\x00-\x1f\ufffd]").search


def unwrapped(text: str) -> str:
    text = text.strip(_WRAPPING)
    return text[1:-1].strip(_WRAPPING) if text[:1] + text[-1:] in _QUOTES else text


def typed_url(text: str, normaliser: Normaliser) -> str | None:
    """The normalised URL that this stands for. Names, numbers and e-inbox addresses give None."""
    text = unwrapped(text)
    if _UNREADABLE(text):
        return None
    if _HAS_SCHEME(text):
        return normaliser.normalise(text)
    if not (bare := _BARE(text)):
        return None
    name, port = bare[1].lower(), bare[2]
    is_local = name == "localhost" or name.endswith(".localhost") or bool(_ADDRESS(name))
    is_secure = port == "443" if port or is_local else True
    url = normaliser.normalise(("https://" if is_secure else "http://") + text.removeprefix("//"))
    if url is None or is_local:
        return url
    domain, _, ending = host_of(url).removesuffix(".").rpartition(".")
    if port:
        return None if ending.isdigit() else url  # 12:30 is a time.
    return url if domain and (ending in _PRIVATE_ENDINGS or ending in _public_endings()) else None


@cache
def _public_endings() -> frozenset[str]:
    """The top-level domains, from the list that comes with tldextract."""
    from tldextract import TLDExtract  # Slow to import, and most seeds have a scheme.

    suffixes = TLDExtract(suffix_list_urls=(), cache_dir=None).tlds
    endings = {suffix.rpartition(".")[2] for suffix in suffixes}
    return frozenset(idna.encode(ending).decode() for ending in endings)
