"""Long scripts and style sheets, which are half of a real page's bytes and none of its text.

They are cut out before the page is checked and parsed. What looks like a script may stand in a
comment or an attribute, so each cut leaves a mark, and the tree must show every mark in its place.
"""

from stringzilla import find

from distcrawl.web.nodes import Tree
from distcrawl.web.scripts import LONGEST_SCRIPT

_MARK = " \t\f\t\f\f\t "
_LEAST_PAGE = 30_000  # Bytes. A smaller one has too little to gain.
_LONGEST_TAG = 1_000
_MOST_TRIES = 1_000  # For each kind of element.
_KEPT_TYPES = (b"ld+json", b"math")
_FOREIGN = ("svg", "g", "defs", "symbol", "math")  # In these, a script holds markup.


def without_long_code(html: bytes) -> tuple[bytes, int]:
    """With the number of cuts."""
    if len(html) < _LEAST_PAGE:
        return html, 0
    html, scripts = _cut(html, b"<script", b"</script>")
    html, styles = _cut(html, b"<style", b"</style>")
    return html, scripts + styles


def shows_cuts(tree: Tree, cuts: int) -> bool:
    elements = tree.tags("script") + tree.tags("style")
    parents = [element.parent for element in elements if element.text_lexbor() == _MARK]
    return len(parents) == cuts and not any(one and one.tag in _FOREIGN for one in parents)


def _cut(html: bytes, opening: bytes, closing: bytes) -> tuple[bytes, int]:
    pieces, view = [], memoryview(html)
    kept_from = end = 0
    for _ in range(_MOST_TRIES):
        if (tag := find(html, opening, end)) < 0 or (end := find(html, closing, tag)) < 0:
            break
        if end - tag <= LONGEST_SCRIPT:
            continue
        start = html.find(b">", tag, tag + _LONGEST_TAG) + 1
        if start and end - start > LONGEST_SCRIPT and _may_cut(html, tag, start, end):
            pieces.append(view[kept_from:start])
            kept_from = end
    return (_MARK.encode().join([*pieces, view[kept_from:]]), len(pieces)) if pieces else (html, 0)


def _may_cut(html: bytes, tag: int, start: int, end: int) -> bool:
    """Whether it is not read, and the parser would end it at the same place."""
    if any(map(html[tag:start].lower().__contains__, _KEPT_TYPES)):
        return False
    if html.find(b"<", start, end) < 0:
        return True
    ends = (b"<!--", b"</S", b"</sc", b"</sC", b"</sty", b"</stY", b"</sT")
    return all(find(html, other, start, end) < 0 for other in ends)
