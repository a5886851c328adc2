"""A page's main text, as plain text, as Markdown and as blocks.

It is looked for in the element that the page calls main, then in the body, then in what scripts
would reveal. A page that shows any text has some.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from ada_url import join_url
from selectolax.lexbor import LexborHTMLParser, SelectolaxError

from distcrawl.web.blocks import Block
from distcrawl.web.dom import body_of
from distcrawl.web.fields import Fields
from distcrawl.web.genre import Genre
from distcrawl.web.nodes import Node, Tree, select
from distcrawl.web.text.content import main_content
from distcrawl.web.text.markdown import Resolver, markdown_of
from distcrawl.web.text.outline import Outline, prose_lengths
from distcrawl.web.text.roles import HIDDEN, flags_of
from distcrawl.web.text.walk import View, Walk

_MAIN = "main,[role=main]"
_CONCEALED = "noscript,[hidden],[style*=none],[class~=hidden i],[class~=hide i],[class~=d-none i]"
_LITTLE_PROSE = 200  # Bytes.
_MUCH_PROSE = 400
_PLACEHOLDER = re.compile(r"javascript|\bloading\b|please wait", re.IGNORECASE).search
_LINK_SCHEMES = ("http:", "https:", "ftp:", "mailto:", "tel:")
_MOST_URL_CHARACTERS = 16_000_000  # A short href can make a long URL. Later links are text.


@dataclass(frozen=True, slots=True)
class TextOptions:
    """TEXT_FORMAT, CONTENT_SELECTOR and EXCLUDE_SELECTOR. An empty selector is none."""

    markdown: bool = False
    content_selector: str = ""
    exclude_selector: str = ""
    fields: Fields = ()  # FIELDS. They go wherever these options go.
    links: str = "none"  # RECORD_LINKS. So does it.


class Text(NamedTuple):
    plain: str  # The blocks, one to a line.
    markdown: str | None  # Only where the options ask for it.
    blocks: list[Block]  # The main content.
    all_blocks: list[Block]  # Those that it was chosen from.


class _Reading(NamedTuple):
    walk: Walk
    chosen: list[int]  # Indices of its blocks.
    blocks: list[Block]

    @property
    def prose(self) -> int:
        """Its length, less that of requests to wait or to turn scripts on."""
        return sum(prose_lengths([block for block in self.blocks if not _is_placeholder(block)]))

    @property
    def headlines(self) -> int:
        return sum([block.tag == "h1" for block in self.blocks])


def is_selector(selector: str) -> bool:
    """Whether this is a CSS selector, or a list of them, that can choose elements."""
    try:
        LexborHTMLParser("").css_first(selector)
    except (SelectolaxError, UnicodeError):
        return False
    return True


def read_text(
    tree: Tree,
    options: TextOptions,
    url: str,
    *,
    title: str = "",
    genre: Genre = Genre.UNKNOWN,
) -> Text:
    """The main text of the page at `url`. The tree is left as it is."""
    if (body := body_of(tree)) is None:
        return Text("", "" if options.markdown else None, [], [])
    walk, chosen, blocks = _Reader(tree, body, options, title, genre).read()
    markdown = None
    if options.markdown:
        sources = map(walk.sources.__getitem__, chosen)
        markdown = markdown_of(zip(blocks, sources, strict=True), _resolver(tree, url))
    return Text("\n".join([block[1] for block in blocks]), markdown, blocks, walk.blocks)


class _Reader:
    """Walks a page once, and again with more in view only if that gave little."""

    def __init__(
        self,
        tree: Tree,
        body: Node,
        options: TextOptions,
        title: str,
        genre: Genre,
    ) -> None:
        self._tree, self._body, self._options = tree, body, options
        self._title, self._genre = title, genre
        self._excluded: set[int] = set()
        if options.exclude_selector:
            outermost = _outermost(select(tree, options.exclude_selector))
            self._excluded = {inner.mem_id for node in outermost for inner in node.traverse()}

    def read(self) -> _Reading:
        body, selector = self._body, self._options.content_selector
        if selector and (matches := select(self._tree, selector)):
            return _whole(self._walk(_outermost(matches), View.SHOWN))
        main = _main_of(body, self._excluded)
        view = View.POSTS if self._genre is Genre.DISCUSSION else View.CONTENT
        reading = self._content(main or body, view)
        if _has_much_prose(reading.blocks):
            return reading
        if reading.walk.has_skipped:
            reading = self._content(main or body, View.SHOWN)
        if main and not (reading.headlines and reading.prose):
            whole = self._content(body, view)
            if whole.prose > max(2 * reading.prose, _LITTLE_PROSE) or not reading.chosen:
                reading = whole
        if reading.prose < _LITTLE_PROSE and body.css_first(_CONCEALED):
            revealed = self._content(body, View.REVEALED)
            if _replaces(revealed, reading):
                return revealed
        if not reading.chosen:
            reading = _whole(self._walk([body], View.SHOWN))
        return reading if reading.chosen else _whole(self._walk([body], View.CONTROLS))

    def _walk(self, roots: list[Node], view: View) -> Walk:
        walk = Walk(view, self._excluded, markdown=self._options.markdown)
        for root in roots:
            if root.mem_id not in self._excluded:
                walk.read(root)
        return walk

    def _content(self, root: Node, view: View) -> _Reading:
        walk = self._walk([root], view)
        if not walk.regions:
            return _whole(walk)
        chosen = main_content(
            Outline(walk.blocks, walk.regions[0], self._title),
            self._genre,
            is_main=root is not self._body,
        )
        return _Reading(walk, chosen, list(map(walk.blocks.__getitem__, chosen)))


def _whole(walk: Walk) -> _Reading:
    return _Reading(walk, list(range(len(walk.blocks))), walk.blocks)


def _has_much_prose(blocks: list[Block]) -> bool:
    length = 0
    for _, text, linked in blocks:
        if len(text) - linked >= _LITTLE_PROSE / 4 and (length := length + len(text)) > _MUCH_PROSE:
            return True
    return False


def _is_placeholder(block: Block) -> bool:
    return len(block.text) < _MUCH_PROSE and _PLACEHOLDER(block.text) is not None


def _replaces(revealed: _Reading, shown: _Reading) -> bool:
    """Whether what is hidden is the page's content, which a script would show."""
    if revealed.prose <= max(2 * shown.prose, _LITTLE_PROSE / 2):
        return False
    if revealed.headlines > shown.headlines or any(map(_is_placeholder, shown.blocks)):
        return True
    return not any(block.text.endswith((".", "!", "。")) for block in shown.blocks)


def _main_of(body: Node, excluded: set[int]) -> Node | None:
    def is_shown(node: Node) -> bool:
        is_hidden = flags_of("main", node.attributes) & HIDDEN
        return not is_hidden and node.mem_id not in excluded

    main = body.css_first(_MAIN)
    return main if main is None or is_shown(main) else next(filter(is_shown, body.css(_MAIN)), None)


def _outermost(nodes: Iterable[Node]) -> list[Node]:
    """Of nodes in document order, those that are inside no other."""
    seen: set[int] = set()
    found = []
    for node in nodes:
        if node.mem_id not in seen:
            found.append(node)
            seen.update([inner.mem_id for inner in node.traverse()])
    return found


def _resolver(tree: Tree, url: str) -> Resolver:
    element = tree.css_first("base[href]")
    base = (element and _link_to(url, element.attrs.sget("href"))) or url
    room = _MOST_URL_CHARACTERS

    def resolve(href: str) -> str | None:
        nonlocal room
        room -= len(base) + len(href)
        return _link_to(base, href) if room > 0 else None

    return resolve


def _link_to(base: str, href: str) -> str | None:
    try:
        url: str = join_url(base, href.strip())
    except ValueError:
        return None
    return url if url.startswith(_LINK_SCHEMES) else None
