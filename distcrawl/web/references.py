"""Each link that a page holds, with its text and `rel`, for the link graph and for an audit.

They are kept as columns of equal length, which are quick to build and compress well.
"""

import re
from collections.abc import Iterator
from typing import TypedDict

from distcrawl.web.anchors import LONGEST_TEXT, rels_of, texts_of
from distcrawl.web.blocks import names
from distcrawl.web.limits import PageRefused
from distcrawl.web.links import BAD, MAX_LINK_CHARACTERS, MAX_LINKS, OTHER_SCHEME, Links
from distcrawl.web.nodes import Node, Tree

LINK_CHOICES = ANCHORS, ALL_LINKS, NO_LINKS = "anchors", "all", "none"  # Of RECORD_LINKS.

_SOURCES = {  # The attributes that name something, by element.
    **dict.fromkeys(("area", "link"), ("href",)),
    **dict.fromkeys(("a", "image", "use"), ("href", "xlink:href")),  # As in SVG.
    **dict.fromkeys(("frame", "iframe", "script", "audio", "track", "embed", "input"), ("src",)),
    **dict.fromkeys(("img", "source"), ("src", "srcset")),
    "video": ("src", "poster"),
    "object": ("data",),
}
# Other relations name no resource, as `preconnect`, or one that refuses GET, as `pingback`.
_FETCHED = names(
    "stylesheet icon apple-touch-icon apple-touch-icon-precomposed mask-icon manifest preload"
    " modulepreload prefetch canonical alternate amphtml next prev previous first last"
)
# By the HTML standard, a URL runs to white space, so it may hold commas.
_CANDIDATE = re.compile(r"([^\s,]\S*+)(?:(?<=,)|(?:[^,(]|\([^)]*+\)?)*+)", re.ASCII)
_MISTYPED = re.compile(
    r"\s*(?:(?!https?:)h{0,2}t{1,3}p{1,2}s{0,2}://|https?://https?:?//"
    # A browser takes a drive, or a host before its port, for a scheme.
    r"|[a-z]:[\\/]|(?:localhost|[a-z][a-z\d-]*+(?:\.[a-z\d-]++)++):\d++(?:[/?#]|$))",
    re.IGNORECASE,
).match


class References(TypedDict, total=False):
    targets: list[str]  # Normalised. What is no http or https URL has no slash.
    texts: list[str]  # With their white space as it came.
    rels: list[str]  # Left out if no link has any.
    # The others come only with ALL_LINKS.
    hrefs: list[str]  # As the page spells them.
    tags: list[str]
    base: str
    ids: list[str]  # What a fragment may name.
    title: str  # That of the markup, and no stand-in.


def read_references(tree: Tree, links: Links, choice: str, title: str) -> References:
    """Raises PageRefused past a limit."""
    if choice == ALL_LINKS:
        return _read_all(tree, links) | {"title": title}
    if choice == NO_LINKS or not (elements := links.elements):
        return {}
    references = References(targets=links.targets, texts=texts_of(elements))
    if links.related:
        references["rels"] = rels_of(elements)
    return references


def _read_all(tree: Tree, links: Links) -> References:
    found = [each for element in tree.css(",".join(_SOURCES)) for each in _named_by(element)]
    if links.refresh:
        found += [(links.refresh, "", meta) for meta in tree.tags("meta")[:1]]
    if len(found) > MAX_LINKS:
        found = list({each[0]: each for each in found}.values())
    if len(found) > 2 * MAX_LINKS or len(found) * len(links.base) > MAX_LINK_CHARACTERS:
        raise PageRefused("too many links and images to record them all (RECORD_LINKS)")
    targets = links.resolve_all(["".join(href.partition("#")[:2]) for href, _, _ in found])
    rows = [
        (BAD if is_mistyped else target, *each)
        for target, each in zip(targets, found, strict=True)
        if (is_mistyped := _MISTYPED(each[0])) or target != OTHER_SCHEME
    ]
    tags = [row[3].tag or "" for row in rows]
    texts = texts_of([row[3] for row in rows])
    ids = [node.attrs["id"] for node in tree.css("[id]")]
    ids += [anchor.attrs["name"] for anchor in tree.css("a[name]")]
    return References(
        targets=[row[0] for row in rows],
        texts=[
            "" if tag in ("script", "iframe") else text
            for tag, text in zip(tags, texts, strict=True)
        ],
        rels=[row[2] for row in rows],
        hrefs=[row[1] for row in rows],
        tags=tags,
        base=links.base,
        ids=list(dict.fromkeys(filter(None, ids))),
    )


def _named_by(element: Node) -> Iterator[tuple[str, str, Node]]:
    """Each reference, with its `rel` and its element."""
    tag, attributes = element.tag or "", element.attributes
    rel = attributes.get("rel") or ""
    if tag == "link" and _FETCHED.isdisjoint(rel.lower().split()):
        return
    if tag == "input" and (attributes.get("type") or "").lower() != "image":
        return
    for name in _SOURCES[tag]:
        value = attributes.get(name) or ""
        hrefs = (
            [url.rstrip(",") for url in _CANDIDATE.findall(value)] if name == "srcset" else [value]
        )
        if tag == "use" and value.startswith("#"):  # A shape of this page, whatever its base.
            continue
        yield from ((href, rel[:LONGEST_TEXT], element) for href in hrefs if href.strip())
