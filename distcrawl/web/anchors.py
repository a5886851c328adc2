"""What a page's link elements say: their hrefs, texts and relations, and whether they act."""

from itertools import islice

from distcrawl.web.actions import acts_if_nofollow
from distcrawl.web.blocks import names
from distcrawl.web.nodes import Node, Tree

LONGEST_TEXT = 200

_MOST_LONG_TEXT = 4_000_000  # Nested links would each give the whole page's text.
_NODES_FOR_ALT = 8
_LINKING = "a,area,frame,iframe"
# A script sends such a link with another method than GET.
_METHODS = ("data-method", "data-turbo-method")
_WITH_METHOD = "a[data-method],a[data-turbo-method]"
_CHANGING = names("post put patch delete")

Related = tuple[Node, str]  # A link that has a `rel`, with that.


def hrefs_in(tree: Tree, refresh: Node | None, target: str) -> tuple[list[str], list[Node]]:
    """Each link's href, less its fragment, and its element, in document order. The meta element
    `refresh` is a link to `target`."""
    hrefs, elements = [], []
    for element in tree.css(_LINKING if refresh is None else f"{_LINKING},meta"):
        if element.tag != "meta":
            attributes = element.attributes
            href = attributes.get("href" if element.tag in ("a", "area") else "src")
        else:
            href = target if refresh is not None and element.mem_id == refresh.mem_id else None
        if href:
            hrefs.append(href[: href.index("#") + 1] if "#" in href else href)
            elements.append(element)
    return hrefs, elements


def related_in(tree: Tree) -> list[Related]:
    return [(link, link.attrs.sget("rel")) for link in tree.css("[rel]") if link.tag != "link"]


def rels_of(links: list[Node]) -> list[str]:
    return [link.attrs.sget("rel") for link in links]


def texts_of(links: list[Node]) -> list[str]:
    """With their white space as it came, unless they are long. A picture gives its `alt`."""
    texts = []
    room = _MOST_LONG_TEXT
    for link in links:
        text = link.text_lexbor() if room > 0 else ""
        if not text or text.isspace():
            room -= len(text)
            text = _label_in(link)
        elif len(text) > LONGEST_TEXT:
            room -= len(text)
            text = " ".join(text.split(None, LONGEST_TEXT))[:LONGEST_TEXT]
        texts.append(text)
    return texts


def _label_in(link: Node) -> str:
    for node in islice(link.traverse(), _NODES_FOR_ALT):
        attributes = node.attributes
        if label := attributes.get("alt") or attributes.get("aria-label"):
            return label[:LONGEST_TEXT]
    return ""


def acting_hrefs(tree: Tree, links: list[Node], related: list[Related]) -> list[str]:
    acting: dict[str, None] = {}
    marked = set()
    for link, rel in related:
        if "nofollow" in rel.lower() and (href := link.attrs.get("href")):
            marked.add(link.mem_id)
            if acts_if_nofollow(href, link.text_lexbor()):
                acting[href] = None
    for link in tree.css(_WITH_METHOD):
        if (href := link.attrs.get("href")) and _is_not_get(link):
            acting[href] = None
    # One URL may show a page to a plain link, and delete it for another.
    for link in links if acting else []:
        href = link.attrs.sget("href")
        if href in acting and link.mem_id not in marked and not _is_not_get(link):
            del acting[href]
    return list(acting)


def _is_not_get(link: Node) -> bool:
    return any(link.attrs.sget(name).lower() in _CHANGING for name in _METHODS)
