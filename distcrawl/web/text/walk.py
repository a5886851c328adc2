"""One walk of a page's tree, which splits the text that a reader sees into blocks and regions.

This runs for every node of every page, so the usual cases come first and make few calls. What is
clearly boilerplate is not entered at all.
"""

from collections.abc import Collection
from enum import IntEnum

from distcrawl.web.blocks import HEADINGS, Block, Region, make, names, one_line
from distcrawl.web.nodes import Attributes, Node
from distcrawl.web.text.formulas import follows_formula, formula_of
from distcrawl.web.text.kinds import (
    ALL_KINDS,
    BLOCK_TAG,
    CONTAINERS,
    INLINE_TAG,
    KINDS,
    MARKED_KINDS,
    PREFORMATTED,
    SPECIAL,
    STRUCTURE,
    UNSEEN,
)
from distcrawl.web.text.linenumbers import is_gutter, numbers_lines
from distcrawl.web.text.markdown import Container, Mark, Source, classes_around, container_of
from distcrawl.web.text.panels import Panels
from distcrawl.web.text.roles import (
    BLOCK,
    BOILERPLATE,
    BY_TAG,
    COMMENTS,
    CONTROLS,
    DETAIL,
    FORMULA,
    FRAME,
    GUTTER,
    HEADER,
    HIDDEN,
    LOWERED,
    MENU,
    NOTICE,
    OBSCURED,
    OPENER,
    PANEL,
    PICTURE,
    RAISED,
    ROLES,
    ROW,
    SPACED,
    TABLE_TAGS,
    TABULAR,
    WIDGET,
    flags_of,
    number_in,
)
from distcrawl.web.text.tables import Cell, Row, is_data, join_rows, label_in
from distcrawl.web.text.writer import BlockWriter

_DEEPEST = 150  # Past this the walk does not recurse, and keeps only text and line breaks.
_DEEPEST_SKIPPED = 40  # Each try searches all that is inside, so tries must not nest without end.

_MARKS = {
    **dict.fromkeys(names("code kbd samp tt"), Mark("code")),
    **dict.fromkeys(names("b strong"), Mark("strong")),
    **dict.fromkeys(names("em i"), Mark("em")),
    **dict.fromkeys(names("del s strike"), Mark("del")),
}
_ITEMS = names("a label time")
_LEAVES = HEADINGS | names("dd dt li p pre")
_CODE = names("code kbd samp tt")
_LABELS = HEADINGS | names("dt summary th")
_TABS = _LABELS | {"li"}
_NO_TEXT = BOILERPLATE | FRAME | WIDGET | MENU | HEADER | COMMENTS
_UNUSUAL_BLOCK = HIDDEN | OBSCURED | OPENER | TABULAR | GUTTER | _NO_TEXT
_UNUSUAL_INLINE = (_UNUSUAL_BLOCK ^ MENU) | BLOCK | ROW | SPACED | RAISED | LOWERED | DETAIL
_PERMALINK_MARKS = names("¶ # § 🔗 \uf0c1")  # The last is an icon font's chain.


class View(IntEnum):
    """How much a walk reads. Each takes in more than the one before."""

    CONTENT = 0  # It does not enter what is clearly boilerplate.
    POSTS = 1  # Comments too.
    SHOWN = 2
    REVEALED = 3  # Hidden blocks and noscript too.
    CONTROLS = 4  # For a page with no other text: what is shown, noscript, and controls.


class Walk(BlockWriter):
    """Reads elements into `blocks`, and into the `regions` that span them."""

    def __init__(self, view: View, excluded: Collection[int], *, markdown: bool) -> None:
        """`excluded` has the `mem_id`s of elements."""
        BlockWriter.__init__(self, markdown=markdown)
        self.regions: list[Region] = []
        self.has_skipped = False  # Whether View.SHOWN would give more.
        self._view = view
        self._excluded = excluded
        self._kinds = ALL_KINDS if view is View.CONTROLS else MARKED_KINDS if markdown else KINDS
        self._skipped = {View.CONTENT: _NO_TEXT, View.POSTS: _NO_TEXT ^ COMMENTS}.get(view, 0)
        self._holds = 0  # The flags CONTROLS and PICTURE, for the element being read.
        self._rows: list[Row] | None = None
        self._panels = Panels()

    def read(self, root: Node) -> None:
        """Read an element as a block, whatever its attributes say."""
        tag = root.tag or ""
        if tag != "noscript" and self._kinds.get(tag) == STRUCTURE:
            self._unusual_block(root, tag, root.attributes, 0, 0)
        else:
            self._block(root, tag, "", 0, 0)

    def _children(self, node: Node | None, depth: int, are_apart: bool = False) -> None:
        """Read a node and the siblings after it."""
        if depth > _DEEPEST:
            self._flatten(node)
            return
        parts, kinds, excluded, panels = self._parts, self._kinds, self._excluded, self._panels
        adjoining: str | None = None  # The classes of an inline element just before this node.
        while node is not None:
            if (text := node.text_content) is not None:
                if parts or not text.isspace() or self._in_pre:
                    parts.append(text)
                    if self._in_link:
                        self._linked += len(one_line(text))
                adjoining = None
                node = node.next
                continue
            tag = node.tag or ""
            kind = kinds.get(tag, INLINE_TAG)
            if kind == UNSEEN or (excluded and node.mem_id in excluded):
                pass
            elif kind == SPECIAL:
                self._special_inline(node, tag, depth)
            elif (child := node.first_child) is not None or kind == STRUCTURE or self._rows:
                classes, flags = "", 0
                if attributes := node.attributes:
                    classes = attributes.get("class") or ""
                    flags = flags_of(tag, attributes)
                elif tag in BY_TAG:
                    flags = BY_TAG[tag]
                if kind == INLINE_TAG and not flags & TABULAR:
                    start = len(parts)
                    if flags & _UNUSUAL_INLINE:
                        self._unusual_inline(node, tag, attributes, flags, depth)
                    elif tag == "span":
                        self._children(child, depth + 1)
                    else:
                        self._inline(child, tag, attributes, 0, depth)
                    if are_apart or (
                        adjoining is not None
                        and (adjoining or classes or tag in _ITEMS or "-" in tag)
                    ):
                        self._set_apart(start, tag, are_apart=are_apart)
                    adjoining = classes
                elif (
                    kind == STRUCTURE
                    or flags & _UNUSUAL_BLOCK
                    or self._in_pre
                    or (panels and (attributes.get("id") in panels or node.mem_id in panels))
                ):
                    self._unusual_block(node, tag, attributes, flags, depth)
                else:
                    self._block(node, tag, classes, flags, depth, child)
            elif parts and kind == BLOCK_TAG and not self._in_pre:
                self._end_block()
            node = node.next

    def _block(
        self,
        node: Node,
        tag: str,
        classes: str,
        flags: int,
        depth: int,
        child: Node | None = None,
    ) -> None:
        """`child` is the node's first, where the caller has it at hand."""
        if self._parts:
            self._end_block()
        if child is None and (child := node.first_child) is None:
            return
        blocks, siblings, outer_tag = self.blocks, self.regions, self._tag
        start = len(blocks)
        own_tag = outer_tag if tag == "div" and outer_tag in HEADINGS else tag
        children: list[Region] = []
        text = None if self._in_pre else child.text_content
        if text is not None and (second := child.next) is None:
            if text := one_line(text):  # Most blocks are one text node.
                blocks.append(make(Block, (own_tag, text, len(text) if self._in_link else 0)))
                if self._markdown:
                    self.sources.append(Source([*self._marks, text], self._container))
        else:
            held = self._holds
            self._tag, self.regions, self._holds = own_tag, children, 0
            self._children(second if text and text.isspace() else child, depth + 1, flags & ROW > 0)
            if self._parts:
                self._end_block()
            if self._holds and tag not in _LEAVES:
                flags |= self._holds
            self._tag, self.regions = outer_tag, siblings
            self._holds |= held
        if (tag not in _LEAVES or flags & ROLES or children) and (end := len(blocks)) > start:
            siblings.append(Region(start, end, tag, classes, flags & ROLES, children))

    def _inline(
        self, child: Node | None, tag: str, attributes: Attributes, flags: int, depth: int
    ) -> None:
        in_link, in_code = self._in_link, self._in_code
        href = attributes.get("href") if tag == "a" else None
        if href is not None:
            if "#" in href and _is_permalink(child):
                return
            if href == "#" or href.startswith("javascript:"):
                self._holds |= CONTROLS
            elif href[:1] == "#" and (self._tag in _TABS or "data-toggle" in attributes):
                self._panels[href[1:]] = ""
            self._in_link = True
        elif tag in _CODE:
            self._in_code = True
        mark = None
        if self._markdown and not self._in_pre:
            mark = self._open(_MARKS.get(tag) if href is None else Mark("a", href))
        self._children(child, depth + 1, flags & ROW > 0)
        if mark is not None:
            self._close()
        self._in_link, self._in_code = in_link, in_code

    def _unusual_inline(
        self, node: Node, tag: str, attributes: Attributes, flags: int, depth: int
    ) -> None:
        child = node.first_child
        if flags & OPENER:
            self._panels.note_opener(attributes)
        if flags & (HIDDEN | OBSCURED) and not self._is_opened(node, attributes, flags):
            self._hidden_formula(child)
        elif flags & GUTTER and (self._in_pre or self._in_code) and is_gutter(node, in_code=True):
            pass
        elif self._in_pre:
            self._children(child, depth + 1)
            if flags & (BLOCK | ROW) and not flags & GUTTER:
                self._end_line()
        elif self._tag not in HEADINGS and (
            flags & BLOCK
            or (flags & ROLES and not (self._parts or self._in_code) and _is_last(node))
        ):
            self._inline_as_block(child, tag, attributes, flags, depth)
        else:
            start, blocks, linked = len(self._parts), len(self.blocks), self._linked
            self._inline(child, tag, attributes, flags, depth)
            if len(self.blocks) == blocks and len(self._parts) > start:
                self._enclose(start, node, flags, is_link=self._linked > linked)

    def _inline_as_block(
        self, child: Node | None, tag: str, attributes: Attributes, flags: int, depth: int
    ) -> None:
        self._end_block()
        start, siblings = len(self.blocks), self.regions
        children = self.regions = []
        self._inline(child, tag, attributes, flags, depth)
        self._end_block()
        self.regions = siblings
        if (end := len(self.blocks)) > start:
            classes = attributes.get("class") or ""
            siblings.append(Region(start, end, tag, classes, flags & ROLES, children))

    def _special_inline(self, node: Node, tag: str, depth: int) -> None:
        if tag == "img":
            self._holds |= PICTURE
            if self._parts or self._tag == "p":
                attributes = node.attributes
                if flags_of(tag, attributes) & (FORMULA | HIDDEN | OBSCURED) == FORMULA:
                    self._formula(attributes.get("alt") or "")
        elif tag == "br":
            if self._in_pre:
                self._parts.append("\n")
            elif self._parts:
                self._parts.append(" ")
                if self._tag not in HEADINGS:
                    self._end_block()
        elif tag == "script":
            if node.attrs.sget("type").startswith("math/tex") and not follows_formula(node):
                self._formula(node.text())
        elif tag == "math":
            self._formula(formula_of(node))
        else:
            self._holds |= CONTROLS
            if tag == "button":
                self._button(node, depth)

    def _hidden_formula(self, node: Node | None) -> None:
        """Hidden MathML stands in for a picture of itself."""
        if node is not None and node.is_empty_text_node:
            node = node.next
        if node is not None and node.tag == "math":
            self._formula(formula_of(node))

    def _button(self, node: Node, depth: int) -> None:
        """A button is a control, unless it is the title of a panel."""
        attributes = node.attributes
        flags = flags_of("button", attributes)
        if flags & (HIDDEN | _NO_TEXT) or self._in_pre or attributes.get("aria-haspopup"):
            return
        target = attributes.get("aria-controls") or attributes.get("data-bs-target")
        opens = bool(target or flags & PANEL) or "aria-expanded" in attributes
        text = ""
        if self._tag in _LABELS and (opens or not self._parts):
            self._children(node.first_child, depth + 1, True)
        elif opens:
            label = Walk(View.SHOWN, self._excluded, markdown=False)
            label._block(node, "p", "", ROW, depth)
            text = " ".join([block.text for block in label.blocks])
            if text.endswith(("?", "？")):
                self._add_line(text)
                text = ""
        else:
            return
        self._panels.note_button(node, target, text)

    def _is_opened(self, node: Node, attributes: Attributes, flags: int) -> bool:
        """Whether a hidden element is read: a panel that a reader can open, or as the view asks."""
        if flags & (_NO_TEXT | NOTICE):
            return False
        if self._view is View.REVEALED and (node.tag in self._kinds or "-" in (node.tag or "")):
            return True
        if flags & PANEL and node.tag in self._kinds:
            return True
        return self._panels.can_open(node, attributes)

    def _unusual_block(
        self, node: Node, tag: str, attributes: Attributes, flags: int, depth: int
    ) -> None:
        if flags & OPENER:
            self._panels.note_opener(attributes)
        if flags & TABULAR and self._kinds.get(tag) != STRUCTURE:
            tag = TABLE_TAGS[attributes["role"] or ""]
        is_hidden = flags & HIDDEN or (tag == "noscript" and self._view is not View.CONTROLS)
        if is_hidden or flags & OBSCURED:
            if self._is_opened(node, attributes, flags):
                if depth < _DEEPEST_SKIPPED and node.css_first("a"):
                    flags |= MENU  # So that it goes if it holds mostly links.
            elif is_hidden:
                self._hidden_formula(node.first_child)
                return
            else:
                flags |= FRAME  # It stays if it is most of the page, as behind an open dialog.
        elif flags & GUTTER and tag != "pre" and is_gutter(node, in_code=self._in_pre):
            return
        if self._in_pre:  # Highlighters give each line of code a div or a row.
            is_line = tag not in ("td", "th")
            if is_line:
                self._end_line()
            self._children(node.first_child, depth + 1)
            if is_line:
                self._end_line()
            return
        if self._parts:
            self._end_block()
        if flags & self._skipped and depth < _DEEPEST_SKIPPED and self._can_skip(node, tag, flags):
            self.has_skipped = True
            return
        is_titled = self._panels and not flags & (_NO_TEXT ^ MENU)
        if is_titled and (title := self._panels.take_title(node, attributes)):
            self._add_line(title)
        classes = attributes.get("class") or ""
        start, container = len(self.blocks), self._container
        if self._markdown and tag in CONTAINERS:
            self._container = container_of(node, tag, container)
        if tag in PREFORMATTED:
            self._in_pre = True
            self._block(node, "pre", classes, flags & ~ROW, depth)
            self._in_pre = False
            if self._markdown and len(self.blocks) > start:
                self.sources[-1] = Source(classes_around(node), container)
        elif tag == "table":
            self._table(node, classes, flags, depth)
        else:
            if tag == "tr" and self._rows is not None:
                self._rows.append([])
            self._block(node, tag, classes, flags, depth)
            if tag in ("td", "th") and self._rows:
                is_bare = len(self.blocks) == start and not self._excluded_in(node)
                label = label_in(node) if is_bare else ""
                spans = number_in(attributes.get("colspan")), number_in(attributes.get("rowspan"))
                self._rows[-1].append(
                    make(Cell, (start, len(self.blocks), tag == "th", *spans, label))
                )
        self._container = container

    def _excluded_in(self, node: Node) -> bool:
        return bool(self._excluded) and any(one.mem_id in self._excluded for one in node.traverse())

    def _can_skip(self, node: Node, tag: str, flags: int) -> bool:
        """Whether an element that is marked as boilerplate holds no sign of the content."""
        if tag in ("td", "th", "tr", "p") or tag in HEADINGS:
            return False
        if tag == "aside" and node.css_first("a") is None:
            return False  # It may be a box of facts.
        if flags & self._skipped & (BOILERPLATE | COMMENTS):
            return node.css_first("h1") is None
        if flags & FRAME:
            return node.css_first("h1,p+p+p,br+br") is None
        return node.css_first("li>a") is not None and node.css_first("p,h1,br,pre,td") is None

    def _table(self, node: Node, classes: str, flags: int, depth: int) -> None:
        """Read the cells as blocks. If they hold data, make one block of each row."""
        blocks, outer_rows, start = self.blocks, self._rows, len(self.blocks)
        rows = self._rows = []
        self._block(node, "table", classes, flags, depth)
        self._rows = outer_rows
        if len(blocks) == start + 2 and numbers_lines(*blocks[start:]):
            del blocks[start], self.sources[start : start + 1]
            self.regions[-1] = Region(start, start + 1, "table", classes, flags & ROLES, [])
            return
        if len(blocks) == start or not is_data(rows, blocks):
            return
        join_rows(rows, start, blocks, self.sources, Container(self._container, "table"))
        self.regions[-1] = Region(start, len(blocks), "table", classes, flags & ROLES, [])

    def _flatten(self, node: Node | None) -> None:
        pending = [node]
        while pending:
            if (node := pending.pop()) is None:
                continue
            pending.append(node.next)
            if (text := node.text_content) is not None:
                self._parts.append(text)
            elif (tag := node.tag or "") not in ("script", "noscript") and self._kinds.get(
                tag
            ) != UNSEEN:
                if tag in self._kinds and not self._in_pre:
                    self._end_block()
                is_hidden = flags_of(tag, node.attributes) & HIDDEN
                if not is_hidden and node.mem_id not in self._excluded:
                    pending.append(node.first_child)


def _is_permalink(child: Node | None) -> bool:
    if child is None or child.next is not None:
        return False
    text = (child.first_child or child).text_content
    return text is not None and text.strip() in _PERMALINK_MARKS


def _is_last(node: Node) -> bool:
    following = node.next
    return following is None or (following.is_empty_text_node and following.next is None)
