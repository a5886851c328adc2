"""Limits on a page's markup, which keep the HTML parser's work in proportion to the page.

The HTML standard's tree building looks through the open elements at many tags, compares each
attribute with those before it, and reopens unclosed formatting in every later paragraph. Lexbor
can't be interrupted, so that work is estimated from the tags before the page is parsed.
"""

import re
from collections import Counter, defaultdict

import stringzilla

from distcrawl.web.blocks import names
from distcrawl.web.scanning import count_tags, has_more_distinct_words, tag_starts

# Each limit is far above what real pages need.
MAX_TAGS = 1_000_000
MAX_DEPTH = 10_000
MAX_TAGS_TIMES_DEPTH = 200_000_000  # A million tags may nest 200 deep, but no deeper.
MAX_ATTRIBUTES = 2_000  # Of one element.
MAX_NAMES = 20_000  # Distinct names of elements and attributes.
MAX_REOPENED = 300_000  # Copies that the parser makes of unclosed formatting elements.

# At their worst, the attributes of so small a page take well under a second.
_SMALL_PAGE_BYTES = 100_000
_BYTES_PER_COPY = 64
# A page has at most one attribute for each of these bytes. Few can do no more than in a small page.
_IS_SEPARATOR = bytes([code in b" \t\n\f\r/=" for code in range(256)])
_LONGEST_COUNTED = 2_000_000  # Each stretch may search back to the start.
_INDENT = b"\1" * 8
_FEW_IN_PAGE, _FEW_IN_STRETCH = 50_000, 8_000
_STRETCH, _STEP, _MOST_TRIES = 16_000, 1_500, 20

_FORMATTING = names("b big code em font i nobr s small strike strong tt u")
_NEVER_NESTED = names(
    "area base body br col embed frame head hr html img input link meta param source track wbr"
)
_CLOSED_BY_SIBLING = names("a button dd dt li optgroup option rp rt tbody td th tr")
_TABLE_PARTS = names("caption colgroup tbody td tfoot th thead tr")
_CELLS = _TABLE_PARTS | names("applet marquee object table template")
_BLOCKS = names(
    "address article aside blockquote center dd details dialog div dl dt fieldset figure footer"
    " h1 h2 h3 h4 h5 h6 header li main menu nav ol p pre section ul"
)
_CLOSING_ALL_INSIDE = _BLOCKS | _CELLS | names("button math select svg")
# An element is not closed from inside a later one of these.
_SCOPES = {"li": ("table", "ul", "ol"), "dd": ("table", "dl"), "dt": ("table", "dl"), "table": ()}
_SCOPE = ("table", "object")

_ROOTS = names("body html")
_LASTING = tuple([f"{name} ".encode() for name in _FORMATTING | _ROOTS])
_ATTRIBUTES = r"""([^>=]*+(?:=\s*+(?:"[^"]*+"|'[^']*+'|)[^>=]*+){0,4000}+)"""
# A tag's name and attributes. Formatting that closes right after its text is never reopened.
_UNCLOSED_TAG = re.compile(
    rf"""<(\w++)(?!(?: [\w-]++="[^"<]*+")*+>[^<]*+</\1>){_ATTRIBUTES}""".encode()
).match
# Most of a large page's tags are these, well nested up to three deep. They change nothing, and
# are quick to drop.
_INLINE = r'<(span|a|code|em)(?: (?:class|href|id|rel|style|title)="[^"<]*")*>[^<]*+'
_INLINE_LEAF = re.compile(rf"{_INLINE}(?:{_INLINE}(?:{_INLINE}</\3>[^<]*+)*</\2>[^<]*+)*</\1>")
_RAW_NAMES = "iframe|noembed|noframes|script|style|textarea|title|xmp"
_RAW_TEXT = rf"(?i:({_RAW_NAMES}))[\s>/][^<]*+(?:<(?!/(?i:\1))[^<]*+)*+(?:</)?"
_ELEMENT = rf"(/?)([a-zA-Z][^\s/>]*+){_ATTRIBUTES}"
_COMMENT = r"!--(?:-?>|.*?(?:--!?>|\Z))"
_TAG = re.compile(rf"<(?:{_RAW_TEXT}|{_ELEMENT}|{_COMMENT}|[!?/][^>]*+)", re.DOTALL | re.ASCII)
# In SVG and MathML no element holds raw text, not even <style>.
_FOREIGN = names("math svg")
_FOREIGN_START = re.compile(r"<(?i:svg|math)").search
_FOREIGN_TAG = re.compile(
    rf"<(?:(){_ELEMENT}|{_COMMENT}|!\[CDATA\[.*?(?:\]\]>|\Z)|[!?/][^>]*+)", re.DOTALL | re.ASCII
)
# Nearly all tags have few attributes, and one pass that builds nothing skips them. The pattern has
# no groups, which Python 3.11 gets wrong in a possessive repeat.
_SHORT_TAG = (
    r"""[^\s/>]*+(?:\s*+[^\s=>/]++=(?:"[^"]*+"|'[^']*+'|[^\s>"'][^\s>]*+)){0,100}+[\s/]*+>"""
)
_SKIP_ORDINARY = re.compile(
    rf"[^<]*+(?:<(?:/[a-zA-Z]\w*+>"
    rf"|(?:[ac-gj-lo-ru-w]|(?!(?i:svg|math|html|body|{_RAW_NAMES})[\s>/])[a-zA-Z]){_SHORT_TAG}"
    rf"|svg{_SHORT_TAG}[^<]*+(?:<(?!/?svg)/?[a-zA-Z]{_SHORT_TAG}[^<]*+)*+</svg>"
    rf"|{_COMMENT})[^<]*+)*+",
    re.DOTALL | re.ASCII,
).match
_ATTRIBUTE = re.compile(r"""([^\s/=]+)(?:\s*=\s*(?:"[^"]*"|'[^']*'|\S*))?""", re.ASCII)


class PageRefused(Exception):
    """A page or sitemap is past a stated limit. The message says which."""


_Tag = tuple[str, str, str, str]  # The groups of _TAG: raw text element, slash, name, attributes.


def is_wordier_than(most: int, html: bytes) -> bool:
    """Attributes count as words. Scripts and styles have few for their size."""
    return _has_more_than(most, stringzilla.translate(html, _IS_SEPARATOR))


def check_markup(html: bytes) -> None:
    """Raise PageRefused if parsing this would take time or memory out of all proportion."""
    tags = count_tags(html)
    if tags > MAX_TAGS:
        raise PageRefused(f"more than {MAX_TAGS:,} tags")
    # The most is when half of the tags are formatting, and each of the others reopens it all.
    most_reopened = tags * (tags / 4 + len(html) / _BYTES_PER_COPY)
    is_small = len(html) <= _SMALL_PAGE_BYTES
    if is_small and most_reopened <= MAX_REOPENED:
        return
    lasting = _lasting_tags(html)
    opened = tags - stringzilla.count(html, b"</") if tags > MAX_DEPTH else tags
    if opened > MAX_DEPTH or tags > MAX_TAGS_TIMES_DEPTH / MAX_DEPTH or _may_reopen(lasting, tags):
        found = _tags_of(_INLINE_LEAF.sub("", html.decode("latin-1")), skips_ordinary=False)
        _check_names(found)
        if tags * _Nesting().deepest(found) > MAX_TAGS_TIMES_DEPTH:
            raise PageRefused(f"tags times depth of nesting is more than {MAX_TAGS_TIMES_DEPTH:,}")
    elif not is_small and (_has_crowded_roots(lasting) or _may_be_crowded(html)):
        is_ordinary = stringzilla.count(html, b"=") <= MAX_NAMES  # Each such attribute has one.
        _check_names(_tags_of(html.decode("latin-1"), skips_ordinary=is_ordinary))


def _lasting_tags(html: bytes) -> list[tuple[bytes, bytes]]:
    """Formatting and roots, with their attributes."""
    tags, end = [], 0
    for start in tag_starts(html, _LASTING, MAX_TAGS):
        if start >= end and (found := _UNCLOSED_TAG(html, start)):
            tags.append((found[1], found[2]))
            end = found.end()
    return tags


def _may_reopen(lasting: list[tuple[bytes, bytes]], tags: int) -> bool:
    """Whether unclosed formatting with attributes could be reopened too often."""
    # The parser keeps at most three that are identical.
    kept = [text for (_, text), count in Counter(lasting).items() for _ in range(min(count, 3))]
    return tags * _copies(kept) > MAX_REOPENED


def _has_crowded_roots(lasting: list[tuple[bytes, bytes]]) -> bool:
    merged = [text for name, text in lasting if name.lower() in (b"html", b"body")]
    return sum(map(len, merged)) > 2 * MAX_ATTRIBUTES


def _may_be_crowded(html: bytes) -> bool:
    """Counts separators in stretches that no tag can span, and distinct words where the page has
    many separators. Reading the tags takes far longer."""
    if len(html) > _LONGEST_COUNTED:
        return True
    marks = stringzilla.translate(html, _IS_SEPARATOR)
    if _has_more_than(_FEW_IN_PAGE, marks) and has_more_distinct_words(html, MAX_NAMES):
        return True
    start = 0
    while start < len(html):
        end = _next_outside_tags(html, start + _STRETCH)
        if _has_more_than(_FEW_IN_STRETCH, marks[start:end]):
            return True
        start = end
    return False


def _has_more_than(most: int, marks: bytes) -> bool:
    """An indent counts as one separator."""
    if (count := stringzilla.bytesum(marks)) > most:
        count -= (len(_INDENT) - 1) * stringzilla.count(marks, _INDENT)
    return bool(count > most)


def _next_outside_tags(html: bytes, position: int) -> int:
    """A `>` ends any open tag, unless the last quote of either kind may have opened a value."""
    for _ in range(_MOST_TRIES):
        if (end := html.find(b">", position)) < 0:
            break
        double, single = html.rfind(b'"', 0, end), html.rfind(b"'", 0, end)
        if not (_may_open_value(html, double) or _may_open_value(html, single)):
            return end
        position = end + _STEP
    return len(html)


def _may_open_value(html: bytes, quote: int) -> bool:
    return quote > 0 and html[max(quote - 20, 0) : quote].rstrip()[-1:] in b"="


def _tags_of(html: str, *, skips_ordinary: bool) -> list[_Tag]:
    if not skips_ordinary and not _FOREIGN_START(html):
        return _TAG.findall(html)
    tags: list[_Tag] = []
    position = foreign = 0
    while True:
        if skips_ordinary and not foreign and (skipped := _SKIP_ORDINARY(html, position)):
            position = skipped.end()
        if not (found := (_FOREIGN_TAG if foreign else _TAG).search(html, position)):
            return tags
        raw, is_end, name, attributes = found.groups("")
        tags.append((raw, is_end, name, attributes))
        if name.lower() in _FOREIGN and not attributes.endswith("/"):
            foreign = max(foreign + (-1 if is_end else 1), 0)
        position = found.end()


def _copies(attributes: list[str] | list[bytes]) -> int:
    """What it costs to reopen elements with these attributes, which are copied too."""
    return len(attributes) + sum(map(len, attributes)) // _BYTES_PER_COPY


def _check_names(tags: list[_Tag]) -> None:
    seen = {name for _, _, name, _ in tags}
    attributes = [text for _, _, _, text in tags if text]
    # Each further <html> or <body> adds its attributes to the first.
    roots = {name for name in seen if name.lower() in _ROOTS}
    merged = " ".join([text for _, _, name, text in tags if name in roots])
    for text in [merged, *[text for text in attributes if len(text) > 2 * MAX_ATTRIBUTES]]:
        if _ATTRIBUTE.subn("", text, MAX_ATTRIBUTES + 1)[1] > MAX_ATTRIBUTES:
            raise PageRefused(f"an element with more than {MAX_ATTRIBUTES:,} attributes")
    if sum(map(len, attributes)) > 10 * MAX_NAMES:  # Less than this is harmless.
        seen.update(*map(_ATTRIBUTE.findall, set(attributes)))
    if len(seen) > MAX_NAMES:
        raise PageRefused(f"more than {MAX_NAMES:,} different names of elements and attributes")


class _Nesting:
    """The parser's stack of open elements, roughly."""

    def __init__(self) -> None:
        self._open: list[tuple[str, str]] = []  # Name and attributes.
        self._depths: defaultdict[str, list[int]] = defaultdict(list)
        # By name and attributes, as the parser keeps few that are identical: how many tables deep.
        self._unclosed_formatting: dict[tuple[str, str], int] = {}
        self._reopened = 0

    def deepest(self, tags: list[_Tag]) -> int:
        stack, depths = self._open, self._depths
        deepest = 0
        for _, is_end, name, attributes in tags:
            name = name.lower()
            if is_end:
                is_innermost = len(stack) > 1 and stack[-1][0] == name and stack[-2][0]
                if is_innermost and not self._unclosed_formatting:
                    depths[stack.pop()[0]].pop()
                else:
                    self._close(name)
                continue
            if not name or name in _NEVER_NESTED or (name in _TABLE_PARTS and not depths["table"]):
                continue
            if name in _BLOCKS:
                if depths["p"]:
                    self._close("p")
            elif attributes[-1:] == "/" and (depths["svg"] or depths["math"]):
                continue
            if name in _CLOSED_BY_SIBLING and depths[name]:
                self._close(name)
            depths[name].append(len(stack))
            stack.append((name, attributes))
            if len(stack) > deepest and (deepest := len(stack)) > MAX_DEPTH:
                raise PageRefused(f"elements nested more than {MAX_DEPTH:,} deep")
        return deepest

    def _close(self, name: str) -> None:
        stack, depths = self._open, self._depths
        if not depths[name]:
            unclosed = self._unclosed_formatting
            if unclosed and (last := next(reversed(unclosed)))[0] == name:
                del unclosed[last]
            return
        depth = depths[name][-1]
        for scope in _SCOPES.get(name, _SCOPE):
            if depths[scope] and depths[scope][-1] > depth:
                return
        if name in _CLOSING_ALL_INSIDE:
            self._close_from(depth, is_cell=name in _CELLS)
        elif name in _FORMATTING or name in ("a", "form") or depth == len(stack) - 1:
            stack[depths[name].pop()] = ("", "")  # What is inside it stays open.
        while stack and not stack[-1][0]:
            stack.pop()

    def _close_from(self, depth: int, *, is_cell: bool) -> None:
        unclosed = self._unclosed_formatting
        tables = len(self._depths["table"])
        for name, attributes in self._open[depth:]:
            if name:
                self._depths[name].pop()
            if name in _FORMATTING:
                unclosed.setdefault((name, attributes), tables)
        del self._open[depth:]
        if is_cell:  # Formatting ends with its cell.
            while unclosed and next(reversed(unclosed.values())) >= tables:
                unclosed.popitem()
        elif unclosed and next(reversed(unclosed.values())) == tables:
            self._reopened += _copies([attributes for _, attributes in unclosed])
        if self._reopened > MAX_REOPENED:
            raise PageRefused(f"unclosed formatting is reopened more than {MAX_REOPENED:,} times")
