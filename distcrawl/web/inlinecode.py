"""Long scripts and style sheets, which are half of a real page's bytes and none of its text.

They are cut out before the page is checked and parsed. What looks like a script may stand in a
comment or an attribute, so each cut leaves a mark, and the tree must show every mark in its place.
"""

from distcrawl.web.nodes import Tree
from distcrawl.web.scanning import tag_starts
from distcrawl.web.scripts import LONGEST_SCRIPT

_MARK = " \t\f\t\f\f\t "
_LEAST_PAGE = 30_000  # Bytes. A smaller one has too little to gain.
_LONGEST_TAG = 1_000
# Whatever can begin or end one, or change where the parser ends it.
_BOUNDS = (b"script", b"style", b"/script", b"/style", b"!--")
_MOST_BOUNDS = 20_000  # The page's limits have not been checked yet. Later code stays.
_CLOSING = {b"<scr": b"</script>", b"<sty": b"</style>"}
_FOREIGN = ("svg", "g", "defs", "symbol", "math")  # In these, a script holds markup.


def without_long_code(html: bytes) -> tuple[bytes, int]:
    """With the number of cuts."""
    if len(html) < _LEAST_PAGE:
        return html, 0
    pieces, view = [], memoryview(html)
    kept_from, tag, closing = 0, 0, b""
    for at in tag_starts(html, _BOUNDS, _MOST_BOUNDS):
        bound = html[at : at + 4].lower()
        if not closing:
            tag, closing = at, _CLOSING.get(bound, b"")
        elif bound == b"<!--":
            tag = len(html)  # It may end at a later tag than the next, so it stays.
        elif bound == closing[:4]:
            is_long = at - tag > LONGEST_SCRIPT and html.startswith(closing, at)
            if is_long and (start := _start_of_code(html, tag, at)):
                pieces.append(view[kept_from:start])
                kept_from = at
            closing = b""
    return (_MARK.encode().join([*pieces, view[kept_from:]]), len(pieces)) if pieces else (html, 0)


def shows_cuts(tree: Tree, cuts: int) -> bool:
    parents = [one.parent for one in tree.css("script,style") if one.text_lexbor() == _MARK]
    return len(parents) == cuts and not any(one and one.tag in _FOREIGN for one in parents)


def _start_of_code(html: bytes, tag: int, end: int) -> int:
    """0 unless the code is long, and is not read."""
    start = html.find(b">", tag, tag + _LONGEST_TAG) + 1
    opening = html[tag:start].lower()
    is_read = b"ld+json" in opening or b"math" in opening
    return start if not is_read and end - start > LONGEST_SCRIPT else 0
