"""What a page's markup shows of its nature, besides its text.

Only a short page can be a bot check, a shell, a gate or a stub, so only such a page is searched.
"""

import re
from itertools import islice
from typing import TypedDict

from distcrawl.web.blocks import Block, names, one_line
from distcrawl.web.dom import body_of
from distcrawl.web.links import Links
from distcrawl.web.nodes import Attributes, Node, Tree
from distcrawl.web.scripts import LONGEST_SCRIPT, always_reloads, forwards_in

SHORT = 800  # Bytes of text outside links. In bytes, all scripts say about as much.

_MOST_NODES, _MOST_TEXT = 3_000, 3_000
_MOST_SCRIPTS = 50
_SPINNER_NODES, _SPINNER_TEXT = 30, 30
_NOT_SHOWN = names("-comment script style template noscript noframes svg title")
_FRAME = names("nav header footer aside dialog")
_MEDIA = names("img picture video audio canvas embed object iframe")
_PLAIN = names("a div li p span ul")  # The usual ones, which tell nothing but by an id.
_NOT_TYPED = names("hidden submit button image checkbox radio reset")
_SCRIPT_TYPE = re.compile(r"$|module|.*(?:java|ecma)script", re.IGNORECASE).match
_MOUNT = re.compile(
    r"_*(?:(?:app|react|vue|ng|q|spa|page|site)[-_])?(?:root|app|next|nuxt|mount|svelte|gatsby|main)"
).fullmatch
_CHECK = re.compile(
    r"challenge(?!-platform/scripts/)|captcha|turnstile|cf[-_]chl|cf-browser-verif|incapsula"
    r"|datadome|ddos|anubis|awswaf|perimeterx|kpsdk|sucuri_cloudproxy|bot[-_]?(?:check|protect)"
).search  # In lower case, since ignoring case is several times slower.
_SETS_COOKIE = re.compile(r"document\.cookie\s*=[^=]").search
_MISSING = re.compile(r"(?<![a-z0-9])(?:error|page)[-_]?404|not[-_]?found").search


class Signs(TypedDict, total=False):
    """A dict, so that marshal can carry it. What a page lacks is left out."""

    head_links: list[str]  # The next and the previous page, and translations.
    actions: list[str]  # Links that the markup shows to act.
    refresh_delay: float  # Of the meta refresh. One in `noscript` has none.
    # The others are for short pages.
    shown: str  # The start of the text that a browser shows, less menus, header and footer.
    has_frame_text: bool  # A menu, a header or a sidebar.
    has_noscript_text: bool  # The page's text stands in `noscript`, and is no plea for scripts.
    has_media: bool
    has_script: bool
    has_empty_mount: bool  # An element that is named as a script's place, and is nearly empty.
    has_form: bool
    has_password: bool
    has_fields: bool  # Something to type into.
    asks_to_write: bool  # A text area, or an email address.
    links_to_refresh: bool
    has_check: bool  # Markup that is named after a bot check.
    has_check_script: bool  # Also a script or a frame named so, or that alone on an empty page.
    sets_cookie_and_reloads: bool
    is_marked_missing: bool  # As by class="error404".
    forward: str  # Where a script always leads.
    may_forward: list[str]  # Where scripts lead under some condition.


def read_signs(tree: Tree, links: Links, blocks: list[Block]) -> Signs:
    signs = Signs()
    if links.in_head:
        signs["head_links"] = links.in_head
    if links.actions:
        signs["actions"] = links.actions
    if links.refresh_delay is not None:
        signs["refresh_delay"] = links.refresh_delay
    if is_short(blocks) and (body := body_of(tree)) is not None:
        _read_body(body, signs)
        _read_scripts(tree, body, links, signs)
        if _is_from_noscript(tree, blocks):
            signs["has_noscript_text"] = True
        anchors = tree.css("a[href]")[:_MOST_NODES] if links.refresh else ()
        if any(links.resolve(a.attrs.sget("href")) == links.refresh for a in anchors):
            signs["links_to_refresh"] = True
    return signs


def is_short(blocks: list[Block]) -> bool:
    length = 0
    for block in blocks:
        if block.link_length < len(block.text):
            length += len(block.text.encode(errors="replace")) - block.link_length
            if length > SHORT:
                return False
    return True


def _is_from_noscript(tree: Tree, blocks: list[Block]) -> bool:
    own = [b.text for b in blocks if not b.link_length and "javascript" not in b.text.lower()]
    if sum(map(len, own)) < SHORT / 5:
        return False
    start = max(own, key=len)[:30]
    return any(start in one_line(node.text()) for node in tree.tags("noscript")[:_MOST_SCRIPTS])


def _read_body(body: Node, signs: Signs) -> None:
    shown: list[str] = []
    labels: set[str | None] = set()
    stack, length = [body], 0
    for _ in range(_MOST_NODES):
        if not stack or length > _MOST_TEXT:
            break
        node = stack.pop()
        if node is not body and (following := node.next) is not None:
            stack.append(following)
        if (text := node.text_content) is not None:
            shown.append(text)
            length += len(text.strip())
        elif (tag := node.tag or "") in _FRAME:
            if tag != "footer" and node.first_child is not None:
                signs["has_frame_text"] = True
        elif tag == "svg" and node.css_first("text") is not None:
            signs["has_media"] = True
        elif tag not in _NOT_SHOWN:
            if attributes := node.attributes:
                for name in ("id", "class", "action"):
                    labels.add(attributes.get(name))
            if tag not in _PLAIN or "id" in attributes:
                _read_element(node, tag, attributes, signs)
            if (child := node.first_child) is not None:
                stack.append(child)
    else:
        return  # So much markup is a page, and no rule applies without `shown`.
    signs["shown"] = one_line(" ".join(shown))[: 2 * SHORT]
    label = " ".join(filter(None, labels)).lower()
    if _CHECK(label):
        signs["has_check"] = True
    if ("404" in label or "found" in label) and _MISSING(label):
        signs["is_marked_missing"] = True


def _read_element(node: Node, tag: str, attributes: Attributes, signs: Signs) -> None:
    if tag == "iframe" and _CHECK((attributes.get("src") or "").lower()):
        signs["has_check"] = signs["has_check_script"] = True
    elif tag in _MEDIA:
        signs["has_media"] = True
    elif tag == "form":
        signs["has_form"] = True
    elif tag in ("input", "textarea"):
        kind = (attributes.get("type") or "").lower()
        if kind == "password":
            signs["has_password"] = True
        if kind not in _NOT_TYPED and not _CHECK((attributes.get("name") or "").lower()):
            signs["has_fields"] = True
            if tag == "textarea" or kind == "email":
                signs["asks_to_write"] = True
    elif _is_mount(tag, attributes.get("id") or "") and _is_nearly_empty(node):
        signs["has_empty_mount"] = True


def _is_mount(tag: str, name: str) -> bool:
    """Not `#fb-root` or `#modal-root`, which ordinary pages have."""
    return tag.endswith(("-root", "-app")) or bool(_MOUNT(tag[:50]) or _MOUNT(name[:50]))


def _is_nearly_empty(element: Node) -> bool:
    """It may hold a spinner, and a word or two."""
    inner = list(islice(element.traverse(include_text=True), _SPINNER_NODES + 1))
    text = "".join([node.text_content or "" for node in inner])
    return len(inner) <= _SPINNER_NODES and len(one_line(text)) <= _SPINNER_TEXT


def _read_scripts(tree: Tree, body: Node, links: Links, signs: Signs) -> None:
    sources = [body.attrs.sget("onload")]
    for script in tree.tags("script")[:_MOST_SCRIPTS]:
        attributes = script.attributes
        if _CHECK((attributes.get("id") or "").lower()) and "src" not in attributes:  # Its puzzle.
            signs["has_check"] = True
        if _SCRIPT_TYPE(attributes.get("type") or ""):
            signs["has_script"] = True
            if len(source := script.text_lexbor()) <= LONGEST_SCRIPT:
                sources.append(source)
            # With `render=`, reCAPTCHA only watches an ordinary page.
            address = attributes.get("src") or ""
            if _CHECK(address.lower()) and "render=" not in address:
                if "has_check" in signs or not signs.get("shown"):
                    signs["has_check_script"] = True
                signs["has_check"] = True
    for source in [source for source in sources if "location" in source]:
        found = forwards_in(source)
        leads_here = any(links.resolve(to) == links.resolve("") for to, always in found if always)
        if _SETS_COOKIE(source) and (leads_here or always_reloads(source)):
            signs["sets_cookie_and_reloads"] = True
        for reference, is_certain in found:
            if target := links.resolve(reference):
                if is_certain:
                    signs["forward"] = target
                else:
                    signs.setdefault("may_forward", []).append(target)
