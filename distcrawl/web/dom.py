"""Parses a page into the tree that a browser shows, declarative shadow DOM included."""

from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser, LexborNode

from distcrawl.web.limits import check_markup

_SHADOW_ROOT = "template[shadowrootmode],template[shadowroot]"


def parse_html(html: str) -> LexborHTMLParser:
    """Raises PageRefused past a limit."""
    check_markup(html)
    tree = LexborHTMLParser(html, options=LexborDocumentOptions.WO_EVENTS)
    if tree.body is not None and tree.tags("template"):
        _attach_shadow_roots(tree.body)
    return tree


def _attach_shadow_roots(body: LexborNode) -> None:
    """Give each host its shadow root's content, with the host's own children in their slots."""
    pending = body.css(_SHADOW_ROOT)
    hosts = set()
    while pending:
        template = pending.pop()
        host = template.parent
        if host is None or host.mem_id in hosts:
            continue
        hosts.add(host.mem_id)
        shadow = template.template_fragments()[0]
        pending += shadow.css(_SHADOW_ROOT)
        slots = {slot.attrs.sget("name"): slot for slot in reversed(shadow.css("slot"))}
        filled = set()
        for child in list(host.iter(include_text=True)):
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
