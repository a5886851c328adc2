"""The most that is read of a page. Each limit is far above what real pages need."""

MAX_TAGS = 1_000_000
MAX_DEPTH = 10_000
MAX_TAGS_TIMES_DEPTH = 200_000_000  # A million tags may nest 200 deep, but no deeper.
MAX_ATTRIBUTES = 2_000  # Of one element.
MAX_NAMES = 20_000  # Distinct names of elements and attributes.
MAX_REOPENED = 300_000  # Copies that the parser makes of unclosed formatting elements.
MAX_LINKS = 50_000  # Distinct, fragments aside.
MAX_LINK_CHARACTERS = 32_000_000  # Of all resolved links, which repeat the base URL.


class PageRefused(Exception):
    """A page or sitemap is past a stated limit. The message says which."""
