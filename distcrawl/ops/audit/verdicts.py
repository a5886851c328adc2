"""What a failure or a fragment means to a visitor.

A link is broken only if a visitor would find it so. What may be meant only for crawlers, or may be
this PC's own trouble, is left unchecked.
"""

import re
from collections.abc import Callable
from urllib.parse import unquote, urljoin

from ada_url import join_url

from distcrawl.core.reasons import Code, Reason
from distcrawl.web.urls import target_of

_NOT_ABOUT_THE_LINK = (401, 407, 408, 425, 429, 451, 503, 511)
_GONE = (404, 410)
_NO_SERVER = (Code.DNS, Code.CONNECT, Code.TLS)
_NO_ANSWER = (Code.TIMEOUT, Code.DROPPED, Code.INCOMPLETE)
# A browser hands a redirect to another scheme, such as mailto:, to some program.
_BAD_REDIRECT = re.compile(
    r"redirects to (?!.(?!https?:)[a-z][a-z\d+.-]*:)|more than \d+ redirects ", re.IGNORECASE
).match
_FOR_A_SCRIPT = re.compile(r"[!/?]|.*=|[0_.]$").match  # A route, a widget's state, or a dummy.
_CONTROLS = "".join(map(chr, range(0x21)))


def is_broken(reason: Reason, *, is_inside: bool) -> bool:
    """For the reason of a failure. Other people's sites turn crawlers away in many ways."""
    if reason.code is Code.HTTP:
        status = int(reason.detail[:3])
        if status in _NOT_ABOUT_THE_LINK or not 300 < status < 600:
            return False
        return is_inside or status in _GONE or status >= 500
    if reason.root in _NO_SERVER:
        return is_inside or reason.root is not Code.CONNECT or "refused" in reason.detail
    if reason.code in _NO_ANSWER:
        return is_inside
    return reason.code is Code.LOOP or bool(_BAD_REDIRECT(str(reason)))


def fragment_of(href: str) -> str:
    """What the page must have an id for. Empty if a browser needs none."""
    fragment = re.sub(r"[\t\n\r]", "", href.strip(_CONTROLS)).partition("#")[2]
    fragment = fragment.partition(":~:")[0]  # Text to highlight follows.
    return "" if unquote(fragment).lower() == "top" else fragment


def has_anchor(fragment: str, has_id: Callable[[str], bool]) -> bool:
    """As the HTML standard finds it; and as GitHub's Markdown does, by a script."""
    decoded = unquote(fragment)
    return (
        has_id(decoded)
        or has_id(join_url("http://a/", f"#{fragment}").partition("#")[2])
        or has_id(f"user-content-{decoded}")
    )


def is_for_a_script(fragment: str) -> bool:
    return bool(_FOR_A_SCRIPT(fragment))


def as_held(href: str, base: str, target: str) -> str:
    """The link made absolute, and otherwise spelt as the page spells it, for the owner to find."""
    if href in (target, target_of(target)):
        return target
    href = href.strip(_CONTROLS)
    try:
        resolved = join_url(base, href)
    except ValueError:
        return href
    try:
        spelt = href if "://" in href[:8] else urljoin(base, href)
        return spelt if join_url("about:blank", spelt) == resolved else resolved
    except ValueError:
        return resolved
