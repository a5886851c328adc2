"""Answers that come with status 200 as HTML, and are no page. These rules need one answer alone.

A real page that is set aside is lost, so each rule asks for a short page and for several signs.
"""

import re
from collections.abc import Callable
from urllib.parse import unquote, unquote_plus

import orjson

from distcrawl.web.blocks import HEADINGS
from distcrawl.web.page import Page
from distcrawl.web.phrases import BOT_CHECK, FORWARDING, MISSING, WAITING, says
from distcrawl.web.urls import target_of
from distcrawl.web.variants import is_address

# In bytes of text.
_PLACEHOLDER = 60  # "Loading..."
_CAPTION_WORDS = 2  # With more, an image is no spinner.
_NOTICE = 300  # "This page has moved to ..."
_LONGEST_APOLOGY = 5_000  # With its suggestions.
_SHORT_WAIT = 5  # Seconds. Enough to read a notice, and no more.
_LONGEST_WAIT = 15  # Seconds. After more, a page is there to be read.
_MOST_CHECK_LINKS = 3  # A bot check has none of the site's menus.

_MAGIC = {
    rb"(?:\xef\xbb\xbf)?\s{0,20}%PDF-\d": "application/pdf",
    rb"PK\x03\x04": "application/zip",
    rb"\x1f\x8b\x08": "application/gzip",
    rb"\x89PNG\r\n": "image/png",
    rb"\xff\xd8\xff": "image/jpeg",
    rb"GIF8[79]a": "image/gif",
    rb"RIFF....WEBP": "image/webp",
    rb"ID3[\x02-\x04]": "audio/mpeg",
    rb"\0...ftyp": "video/mp4",
    rb"%!PS-": "application/postscript",
    rb"\{\\rtf1": "application/rtf",
    rb"BEGIN:VCALENDAR\r?\n": "text/calendar",
    rb"BEGIN:VCARD\r?\n": "text/vcard",
}
_MAGIC_AT = re.compile(b"|".join(b"(%s)" % magic for magic in _MAGIC), re.DOTALL).match
_NOT_CONTROLS = bytes([9, 10, 12, 13, 27, *range(32, 256)])
_TAG = re.compile(rb"<(?:!doctype|html|head|body|title|meta|div|p|a|h1|br)[\s>]", re.I).search
_LONGEST_JSON = 4 << 20
_COPYRIGHT = re.compile(r"©|\(c\)|copyright", re.IGNORECASE).match
_STAMP = re.compile(r"\b(?=[\w:.-]{6})(?:[a-f-]{0,40}+\d)[\da-fTZ:.-]*+", re.IGNORECASE)


def true_type(body: bytes) -> str | None:
    """The media type of a body that is labelled as HTML, if it is no HTML."""
    if body.startswith((b"<", b"\xff\xfe", b"\xfe\xff")):
        return None
    if magic := _MAGIC_AT(body):
        return list(_MAGIC.values())[(magic.lastindex or 1) - 1]
    start = body[:1024]
    if start.lstrip()[:1] in (b"{", b"[") and len(body) <= _LONGEST_JSON:
        try:
            orjson.loads(body)
        except ValueError:
            return None
        return "application/json"
    # UTF-16 has many controls, and so may what a server's error puts before a page.
    is_binary = len(start.translate(None, _NOT_CONTROLS)) > max(len(start) // 32, 3)
    if is_binary and not _TAG(body[:8192].replace(b"\0", b"")):
        return "application/octet-stream"
    return None


def is_bot_check(page: Page, status: int, header: Callable[[str], str]) -> bool:
    """`header` gives a response header's value, in lower case."""
    signs = page.signs
    if "shown" not in signs:
        return False
    if "challenge" in header("cf-mitigated") or header("x-amzn-waf-action"):
        return True
    is_bare = len(page.links) <= _MOST_CHECK_LINKS
    has_check = signs.get("has_check", False)
    reloads = signs.get("sets_cookie_and_reloads", False)
    if not (is_bare or has_check) or signs.get("has_password"):
        return False
    is_active = "has_script" in signs or "has_form" in signs or "refresh_delay" in signs
    if not (is_active or has_check):
        return False
    is_worded = says(BOT_CHECK, f"{page.title} {signs['shown']}")
    if signs.get("has_fields"):  # A contact form has a captcha too.
        return is_bare and has_check and is_worded and not signs.get("asks_to_write")
    is_brief = is_bare and _size(signs["shown"]) <= _NOTICE
    strong = has_check + is_worded + reloads
    if strong + is_bare + (status != 200) > 2:
        return True
    waits = is_worded and "refresh_delay" in signs
    # With no text, its only link is its frame.
    is_dead_end = len(page.links) <= (not page.text) and "has_media" not in signs
    is_stage = is_dead_end and (is_worded or "has_check_script" in signs)
    return is_brief and (reloads or waits or is_stage)


def is_shell(page: Page) -> bool:
    """Whether the page shows nothing until its scripts have run."""
    signs = page.signs
    if "shown" not in signs or "has_script" not in signs or "has_fields" in signs:
        return False
    if "has_noscript_text" in signs:
        return False
    shown, has_mount = signs["shown"], "has_empty_mount" in signs
    if not has_mount and ("has_media" in signs or "has_frame_text" in signs):
        return False
    if not shown:
        return "has_media" not in signs
    if any(block.tag in HEADINGS and block.text in shown for block in page.blocks):
        return False
    if _size(shown) <= _PLACEHOLDER and says(WAITING, shown):
        return "has_media" not in signs or shown.count(" ") < _CAPTION_WORDS
    if has_mount and _size(shown) <= _PLACEHOLDER and _COPYRIGHT(shown):
        return "has_media" not in signs
    return has_mount and _size(shown) <= _NOTICE and "javascript" in shown.lower()


def forward_of(url: str, page: Page, header_delay: float | None) -> str | None:
    """Where the page leads, if that is all that it does. The delay is a Refresh header's."""
    signs = page.signs
    if "shown" not in signs or min(_size(signs["shown"]), _size(page.text)) > _NOTICE:
        return None
    target = signs.get("forward")
    delay = signs.get("refresh_delay") if header_delay is None else header_delay
    if not target and delay is not None and delay <= _LONGEST_WAIT:
        shown = signs["shown"]
        # A slide of a slide show also goes on by itself, and links to the next.
        is_notice = says(FORWARDING, f"{page.title} {shown}") or (
            "has_media" not in signs
            and (not shown or delay <= _SHORT_WAIT or "links_to_refresh" in signs)
        )
        target = page.refresh if delay <= 1 or is_notice else None
    return None if target == url else target


def script_links(page: Page) -> list[str]:
    """Where its scripts lead. A target under a condition counts if the page is a mere notice."""
    signs = page.signs
    links = [signs["forward"]] if "forward" in signs else []
    if "may_forward" in signs and _size(shown := signs.get("shown", "")) <= _NOTICE:
        is_notice = not shown or says(FORWARDING, shown) or says(WAITING, shown)
        links += signs["may_forward"] * is_notice
    return links


def says_missing(page: Page) -> bool:
    """Only a reason to ask the site."""
    if len(page.text) <= _LONGEST_APOLOGY and says(MISSING, heading_of(page)):
        return True
    signs = page.signs
    return "shown" in signs and ("is_marked_missing" in signs or says(MISSING, page.text[:_NOTICE]))


def heading_of(page: Page) -> str:
    first = page.blocks[0].text[:_NOTICE] if page.blocks and page.blocks[0].tag in HEADINGS else ""
    return f"{page.title[:_NOTICE]}\n{first}"


def without_echo(text: str, url: str) -> str:
    """The text less what changes with the request: its own URL, and addresses in its query."""
    target = target_of(url)
    path, _, query = target.partition("?")
    values = [unquote_plus(each.partition("=")[2]) for each in query.split("&")[:20]]
    echoes = [url, target, path, *filter(is_address, values)]
    for echo in sorted({*echoes, *map(unquote, echoes)} - {"/"}, key=len, reverse=True):
        text = text.replace(echo, "")
    return text


def without_stamps(text: str) -> str:
    """The text less times and request ids."""
    return _STAMP.sub("", text)


def _size(text: str) -> int:
    return len(text.encode(errors="replace"))
