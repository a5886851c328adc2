"""What a user chooses about a page's text."""

from typing import NamedTuple

from selectolax.lexbor import LexborHTMLParser, SelectolaxError

TEXT_FORMATS = ("plain", "markdown")


class TextOptions(NamedTuple):
    text_format: str = "plain"
    content_selector: str | None = None  # CSS: where the main text is.
    exclude_selector: str | None = None  # CSS: what to leave out of it.


DEFAULT_OPTIONS = TextOptions()


def is_selector(text: str) -> bool:
    """Whether the parser that will apply it takes it for CSS."""
    try:
        LexborHTMLParser("<p>").css(text)
    except (SelectolaxError, UnicodeError):
        return False
    return True
