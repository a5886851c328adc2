"""A PDF's text and metadata, by PDFium. It can hang or crash, so only a worker process calls it."""

import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from html import escape
from typing import Any

from distcrawl.web.blocks import names, one_line
from distcrawl.web.dom import parse_html
from distcrawl.web.metadata.author import joined, stated_names
from distcrawl.web.metadata.dates import read_date
from distcrawl.web.metadata.declared import LONGEST_VALUE
from distcrawl.web.metadata.language import detect_language
from distcrawl.web.metadata.reader import Metadata
from distcrawl.web.page import EMPTY_PAGE, Page, PageRefused
from distcrawl.web.text.reader import TextOptions, read_text

PDF = "application/pdf"
MAX_CHARACTERS = 16_000_000

_UNLABELLED = re.compile(
    r"(?:\w+/(?:(?:x-)?(?:octet-?stream|(?:force-)?download|unknown)|x-pdf))?", re.IGNORECASE
).fullmatch
_FILE_NAME = re.compile(r'filename\*?\s*=\s*"?([^";]*)', re.IGNORECASE).search
_EXTENSION = re.compile(r"\.(\d?[a-z][a-z\d]{0,4})$", re.IGNORECASE).search
_MAY_SEND_PDF = names("pdf action ashx asp aspx axd cfm cgi do htm html jsp php pl")
_ENCRYPTED = (4, 5)  # PDFium's errors for a password, and for an unknown scheme.
_FULL_LINE = 0.8  # Of the length of a page's long lines.
_SHORTEST_FULL_LINE = 30  # Bytes.
# Control characters, and PDFium's mark for a hyphen at which it has joined two lines.
_NO_TEXT = re.compile(r"[\x00-\x08\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_LIGATURES = str.maketrans({"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl"})
_UNSPACED = re.compile(r"[\u3001\u3040-\u30ff\u3400-\u9fff\uff0c]").match
# What programs fill in where the writer gave no title.
_NO_TITLE = re.compile(
    r"untitled\b|unspecified$|Microsoft \w+ - "
    r"|.*\.(?:docx?|dvi|indd|odt|pdf|pptx?|qxd|rtf|tex|xlsx?)$",
    re.IGNORECASE,
).match


def is_unlabelled(content_type: str) -> bool:
    return _UNLABELLED(content_type.partition(";")[0].strip()) is not None


def may_name_pdf(url: str, disposition: str) -> bool:
    """By the file's name in Content-Disposition, or else by the URL. A script may send anything."""
    name = found[1] if (found := _FILE_NAME(disposition)) else url.partition("?")[0]
    extension = _EXTENSION(name.strip())
    return extension is None or extension[1].lower() in _MAY_SEND_PDF


def is_pdf(body: bytes) -> bool:
    return body.find(b"%PDF-", 0, 1024) >= 0


def read_pdf(url: str, body: bytes, options: TextOptions) -> Page:
    """Raises PageRefused if it cannot be opened. Its text is empty if it has only pictures."""
    import pypdfium2

    try:
        with closing(pypdfium2.PdfDocument(body)) as document:
            text = "\n".join([one for page in _texts(document) for one in _paragraphs(page)])
            metadata = _metadata(document, text)
    except pypdfium2.PdfiumError as error:
        is_encrypted = error.err_code in _ENCRYPTED
        raise PageRefused(
            "the PDF is encrypted" if is_encrypted else "the PDF is broken or cut short"
        ) from None
    markdown = _markdown(url, text) if options.markdown else None
    return replace(EMPTY_PAGE, text=text, markdown=markdown, metadata=metadata)


def _texts(document: Any) -> Iterator[str]:
    length = 0
    for page in document:
        with closing(page), closing(page.get_textpage()) as characters:
            text = characters.get_text_range()
        if (length := length + len(text)) > MAX_CHARACTERS:
            raise PageRefused(f"the PDF has more than {MAX_CHARACTERS:,} characters")
        yield text


def _paragraphs(page: str) -> list[str]:
    """Lines are joined only where a sentence clearly runs on, so a table's rows stay apart."""
    lines = list(filter(None, map(_clean, page.splitlines())))
    if not lines:
        return []
    lengths = [len(line.encode()) for line in lines]
    full = max(_FULL_LINE * sorted(lengths)[len(lines) * 3 // 4], _SHORTEST_FULL_LINE)
    parts = lines[:1]
    for last, length, line in zip(lines, lengths, lines[1:], strict=False):
        if length >= full and _UNSPACED(last[-1]) and _UNSPACED(line):
            parts.append(line)
        elif length >= full and last[-1] not in ".:;!?" and (line[0].islower() or last[-1] == ","):
            parts += " ", line
        else:
            parts += "\n", line
    return "".join(parts).split("\n")


def _clean(text: str) -> str:
    text = _NO_TEXT.sub("", text)
    return one_line(text if text.isascii() else text.translate(_LIGATURES))


def _metadata(document: Any, text: str) -> Metadata:
    def value(name: str) -> str:
        try:
            return _clean(document.get_metadata_value(name)[:LONGEST_VALUE])
        except UnicodeError:
            return ""

    title, subject = value("Title"), value("Subject")
    return Metadata(
        headline=None if _NO_TITLE(title) else title or None,
        author=joined(stated_names([value("Author")])),
        published=read_date(value("CreationDate")),
        language=detect_language([text]),
        description=None if _NO_TITLE(subject) else subject or None,
    )


def _markdown(url: str, text: str) -> str | None:
    """By way of HTML, so that the PDF's own `*` or `<` is escaped as a page's is."""
    tree = parse_html(("<p>" + escape(text).replace("\n", "<p>")).encode())
    return read_text(tree, TextOptions(markdown=True, content_selector="body"), url).markdown
