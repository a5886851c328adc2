"""Parses a page into the tree that a browser shows, with shadow DOM and streamed parts in place."""

import re
from contextlib import suppress

from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser, LexborNode, SelectolaxError

from distcrawl.web.inlinecode import shows_cuts, without_long_code
from distcrawl.web.limits import check_markup
from distcrawl.web.nodes import Node, Tree, parser_of, tree_of

_SHADOW_ROOT = "template[shadowrootmode],template[shadowroot]"
# React sends a slow part later, hidden, with a call that names it and its placeholder.
_STREAMED = re.compile(rb'\$R([CRS])\("([^"]{1,80})", ?"([^"]{1,80})"')
_MOST_MOVES = 30_000  # Nested parts or slots would move the same nodes again and again.


def parse_html(html: bytes, *, keeps_code: bool = True) -> Tree:
    """Of UTF-8. Without `keeps_code`, long scripts and styles are empty. Raises PageRefused."""
    shorter, cuts = (html, 0) if keeps_code else without_long_code(html)
    tree = _parsed(shorter)
    if cuts and not shows_cuts(tree, cuts):
        tree = _parsed(html)
    templates = [template.attrs for template in tree.tags("template")]
    is_streamed = any(":" in template.sget("id") for template in templates)
    has_shadows = any(name.startswith("shadowroot") for one in templates for name in one)
    if not (is_streamed or has_shadows) or (body := body_of(parser := parser_of(tree))) is None:
        return tree
    if is_streamed:
        _place_streamed_parts(body, html)
    if has_shadows:
        _attach_shadow_roots(body)
    return tree_of(parser)


def _parsed(html: bytes) -> Tree:
    check_markup(html)
    return tree_of(LexborHTMLParser(html, options=LexborDocumentOptions.WO_EVENTS))


def body_of(tree: Tree) -> Node | None:
    """None after a frameset, where the parser's own `body` may be one that it has removed."""
    node = (root := tree.root) and root.first_child
    while node is not None and node.tag != "body":
        node = node.next
    return node


def next_element(node: Node | None) -> Node | None:
    following = node and node.next
    return following.next if following and following.is_empty_text_node else following


def _place_streamed_parts(body: LexborNode, html: bytes) -> None:
    by_id = {node.id: node for node in body.css('[id*=":"]')}
    moves = 0
    for call in _STREAMED.finditer(html):
        ids = call.group(3, 2) if call[1] == b"S" else call.group(2, 3)
        place, part = (by_id.pop(name.decode(errors="replace"), None) for name in ids)
        if place is None or part is None or place.tag != "template":
            continue
        children = list(part.iter(include_text=True))
        if (moves := moves + len(children)) > _MOST_MOVES:
            return
        with suppress(SelectolaxError):  # A part that holds its own place.
            for child in children:
                place.insert_before(child, move=True)
            if call[1] != b"S":
                _remove_fallback(place)


def _remove_fallback(place: LexborNode) -> None:
    """What is shown meanwhile runs from the placeholder to the comment that closes it."""
    depth = 0
    while (node := place.next) is not None:
        comment = node.comment_content or ""
        depth += comment.startswith("$") - (comment == "/$")
        if depth < 0:
            return
        node.decompose(recursive=False)


def _attach_shadow_roots(body: LexborNode) -> None:
    """Give each host its shadow root's content, with the host's own children in their slots."""
    pending = body.css(_SHADOW_ROOT)
    hosts = set()
    moves = 0
    while pending and moves < _MOST_MOVES:
        template = pending.pop()
        host = template.parent
        # In SVG and MathML, an element of this name has children in place of a fragment.
        fragments = [] if template.first_child else template.template_fragments()
        if host is None or host.mem_id in hosts or not fragments:
            continue
        hosts.add(host.mem_id)
        shadow = fragments[0]
        pending += shadow.css(_SHADOW_ROOT)
        slots = {slot.attrs.sget("name"): slot for slot in reversed(shadow.css("slot"))}
        filled = set()
        for child in list(host.iter(include_text=True)):
            moves += 1
            if child.mem_id == template.mem_id or child.is_empty_text_node:
                continue
            name = child.attrs.sget("slot") if child.is_element_node else ""
            if name in slots:
                slots[name].insert_before(child, move=True)
                filled.add(name)
        for name in filled:
            slots[name].decompose(recursive=False)  # Its own content is only a fallback.
        for child in list(shadow.iter(include_text=True)):
            template.insert_before(child, move=True)
