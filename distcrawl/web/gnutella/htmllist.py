"""The files that a servent's HTML page links to. No standard defines the page. No I/O."""

import re
from urllib.parse import parse_qs, unquote

from selectolax.lexbor import LexborHTMLParser, LexborNode
from w3lib.encoding import html_to_unicode

from distcrawl.web.gnutella import ProtocolError
from distcrawl.web.gnutella.hits import SHA1_URN, File
from distcrawl.web.gnutella.text import file_name
from distcrawl.web.limits import PageRefused
from distcrawl.web.markup_cost import check_markup

_BY_INDEX = re.compile(r"(?:https?://[^/]*)?/?get/\d+/([^?#]+)").match
_BY_URN = re.compile(r"(?:https?://[^/]*)?/?uri-res/N2R\?", re.IGNORECASE).match
_EXACT_SIZE = re.compile(r"\s*[\[(]\s*([0-9]{1,18})\s*bytes?\s*[\])]", re.IGNORECASE).match
_DIGITS = re.compile(r"[0-9]{1,18}").fullmatch


def files_in_html(body: bytes, content_type: str) -> list[File]:
    _, html = html_to_unicode(content_type, body)
    try:
        check_markup(html)
    except PageRefused as refusal:
        raise ProtocolError(str(refusal)) from None
    files: dict[tuple[str, str | None], File] = {}
    room = 2 * len(html)
    for link in LexborHTMLParser(html).tags("a"):
        if (room := room - len(text := link.text())) < 0:  # Each would read all the text again.
            raise ProtocolError("the page has links inside links")
        if file := _file_of(link, text.strip()):
            # A file may have a magnet link too, and two folders may hold the same name.
            key = file["name"], file["sha1"] or link.attributes["href"]
            if key not in files or file["size"] is not None:
                files[key] = file
    return list(files.values())


def _file_of(link: LexborNode, name: str) -> File | None:
    target = (link.attributes.get("href") or "").strip()
    after = link.next
    size = _EXACT_SIZE(after.text_content or "") if after else None
    digits = size[1] if size else ""
    if by_index := _BY_INDEX(target):
        name = name or unquote(by_index[1])
    elif target.startswith("magnet:?"):
        fields = parse_qs(target.partition("?")[2])
        name, digits = fields.get("dn", [name])[0], fields.get("xl", [digits])[0]
    elif not _BY_URN(target):
        return None
    urn = None if by_index else SHA1_URN.search(unquote(target))
    return File(
        name=file_name(name),
        size=int(digits) if _DIGITS(digits) else None,
        sha1=urn[1].upper() if urn else None,
    )
