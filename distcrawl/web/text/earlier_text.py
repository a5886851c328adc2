"""Whether a page still has the text that an earlier release of the reader took from it.

This does not repeat that reader's choices. It rests on two facts about it: its text was a series of
whole text nodes in document order, and within the element that it chose it kept all plain markup.
"""

import re
from collections import Counter
from collections.abc import Iterable

from selectolax.lexbor import LexborNode

from distcrawl.web.blocks import HEADINGS, names

_MOST_PATHS = 32
_BETWEEN_NODES = re.compile(r"[\s|\xad\u200b-\u200d\ufeff]+")
_PLAIN = HEADINGS | names(
    "article b blockquote br code dd div dl dt em i li ol p pre section span strong table tbody"
    " td th thead tr u ul"
)
_CONTAINERS = names("article body center div form main section table tbody td tr")

# The text nodes that spell the start of a text, last first.
Path = tuple[int, "Path"] | None


def squeezed(text: str) -> str:
    """Less what a reader adds or drops between text nodes."""
    return _BETWEEN_NODES.sub("", text)


def still_reads_as(body: LexborNode, earlier: str) -> bool:
    """False if some of the text is gone or edited, or if more was put among it."""
    nodes, pieces = [], []
    for node in body.traverse(include_text=True):
        if (text := node.text_content) and (piece := squeezed(text)):
            nodes.append(node)
            pieces.append(piece)
    known: set[str] = set()
    if (taken := _spelling(pieces, squeezed(earlier), known)) is None:
        return False
    # Only a text that the page has once shows where the earlier text lay. A headline may lie apart.
    counts, first_line = Counter(pieces), squeezed(earlier.partition("\n")[0])
    anchors = [
        nodes[index]
        for index in taken
        if counts[pieces[index]] == 1
        and not (pieces[index] in first_line and _is_headline(nodes[index]))
    ]
    return not (anchors and _has_additions(anchors, known))


def _spelling(pieces: list[str], text: str, known: set[str]) -> list[int] | None:
    """The indices of pieces that spell the text, in order. A menu's word may begin it by chance,
    so several of the longest beginnings are followed at once. Each piece that fits any of them
    is added to `known`."""
    paths: dict[int, Path] = {0: None}
    for index, piece in enumerate(pieces):
        for length in [length for length in paths if text.startswith(piece, length)]:
            paths.setdefault(length + len(piece), (index, paths[length]))
            known.add(piece)
        while len(paths) > _MOST_PATHS:
            del paths[min(paths)]
    if len(text) not in paths:
        return None
    indices, path = [], paths[len(text)]
    while path:
        index, path = path
        indices.append(index)
    return indices[::-1]


def _ancestors(node: LexborNode) -> Iterable[LexborNode]:
    while (parent := node.parent) is not None:
        yield (node := parent)


def _is_headline(text: LexborNode) -> bool:
    return any(one.tag in ("h1", "h2") for one, _ in zip(_ancestors(text), range(6), strict=False))


def _has_additions(anchors: list[LexborNode], known: set[str]) -> bool:
    """Whether the container of the anchors has unknown text in markup that is plain, or just like
    that around an anchor."""
    around_last = {one.mem_id for one in _ancestors(anchors[-1])}
    shared = (one for one in _ancestors(anchors[0]) if one.mem_id in around_last)
    container = next(one for one in shared if one.tag in _CONTAINERS)
    holders, kinds = {container.mem_id: container}, set()
    for anchor in anchors:
        for one in _ancestors(anchor):
            if one.mem_id in holders:
                break
            holders[one.mem_id] = one
            kinds.add(_kind(one))
    for holder in holders.values():
        bare = linked = 0
        for child in holder.iter(include_text=True):
            if child.mem_id in holders:
                linked += _link_length(child) if child.tag == "a" else 0
            elif child.is_text_node:
                bare += _unknown_length(child, known, kinds)
            else:
                links = _link_length(child)
                if _unknown_length(child, known, kinds) > links:
                    return True
                linked += links
        if bare > linked and holder.tag != "a":
            return True
    return False


def _kind(element: LexborNode) -> tuple[object, ...]:
    """Of an id, only the letters count, as in post-17."""
    attributes = element.attributes
    name = "".join(filter(str.isalpha, attributes.pop("id", None) or ""))
    return element.tag, name, *attributes.items()


def _link_length(element: LexborNode) -> int:
    return sum(len(link.text()) for link in element.css("a"))


def _unknown_length(root: LexborNode, known: set[str], kinds: set[tuple[object, ...]]) -> int:
    """Outside links, since a line that is mostly links may have been taken for a menu."""
    length, pending = 0, [root]
    while pending:
        node = pending.pop()
        if (text := node.text_content) is not None:
            length += len(piece) if (piece := squeezed(text)) not in known else 0
        elif not node.is_element_node or node.tag == "a":
            continue
        elif (node.tag in _PLAIN and not node.attributes) or _kind(node) in kinds:
            pending.extend(node.iter(include_text=True))
    return length
