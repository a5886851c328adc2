"""The compiled index gives what selectolax gives."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from selectolax.lexbor import LexborHTMLParser

from distcrawl.web.dom import body_of
from distcrawl.web.nodes import select, tree_of

TAGS = "a p li br h1 td table svg linearGradient text math x-y template select script body frameset"
NAMES = ["class", "CLASS", "id", "rel", "href", "xlink:href", "viewbox", "data-é", "="]
VALUES = [None, "", "a", "Hide", "hide a", "a\thide", "hidea", "hhidHIDEhide", "ld+JSON", "é\udcff"]
TEXTS = ["", " \n", "é", "\0", "one two", "\udcff", "<!-- c -->", "<?pi a?>", "<!doctype html>"]
SELECTORS = [
    "a",
    "text,annotation",
    "p+p+p,br+br,li>a",
    "svg>a[rel],a[class],[class]",
    "[id=a],[class~=hide],[class*=hide i]",
    'a[rel*="ld+json" i],[rel~=hide i]',
]


def attribute(name, value):
    return f" {name}" if value is None else f' {name}="{value}"'


tags = st.sampled_from(TAGS.split())
attributes = st.lists(st.builds(attribute, *map(st.sampled_from, (NAMES, VALUES))), max_size=3)
pieces = st.one_of(
    st.builds("<{}{}>".format, tags, attributes.map("".join)),
    tags.map("</{}>".format),
    st.sampled_from([*TEXTS, "<p><p> <p>", "<br><!----><br>", "<li><a>"]),
)
pages = st.lists(pieces, max_size=25).map(lambda p: "".join(p).encode(errors="surrogateescape"))


def ids(nodes):
    return [node and node.mem_id for node in nodes]


def described(node):
    attributes = node.attributes
    return {
        "kind": (node.tag, node.is_element_node, node.is_empty_text_node, node.text_content),
        "around": ids([node.parent, node.prev, node.next, node.first_child, node.last_child]),
        "inside": (ids(node.iter()), ids(node.traverse())),
        "attributes": ([(name, attributes[name]) for name in attributes], bool(attributes)),
        "asked": [(name in attributes, attributes.get(name)) for name in NAMES],
        "element": node.is_element_node and described_element(node),
    }


def described_element(node):
    return {
        "texts": (node.text_lexbor(), node.text(), node.text(separator=" "), node.text(strip=True)),
        "attrs": [node.attrs.sget(name, "none") for name in ("class", "id", "rel")],
        "found": [ids([node.css_first(one), *node.css(one)]) for one in SELECTORS],
    }


@settings(max_examples=400, derandomize=True, deadline=None)
@given(pages)
def test_every_node_of_any_markup_reads_as_in_selectolax(html):
    parser = LexborHTMLParser(html)
    tree = tree_of(parser)
    assert ids([tree.root, *tree.tags("a")]) == ids([parser.root, *parser.tags("a")])
    assert ids([body_of(tree), body_of(parser)]) == 2 * ids([parser.css_first(":root>body")])
    ours, theirs = (one.root.traverse(include_text=True) for one in (tree, parser))
    assert list(map(described, ours)) == list(map(described, theirs))
    for selector in ("p:has(a),li :not(p)", ".hide,#a"):
        assert ids(select(tree, selector)) == ids(parser.css(selector))


def test_a_large_and_deep_page_outgrows_the_first_arrays():
    tree = tree_of(LexborHTMLParser("<span id=a lang=en>x" * 9_000 + "<a href=end>"))
    assert len(tree.css("span[lang=en]")) == 9_000
    assert tree.css_first("span>a").attrs["href"] == "end"
    assert body_of(tree).text() == "x" * 9_000


def test_a_node_keeps_its_page_alive():
    link = tree_of(LexborHTMLParser("<a href=kept>text</a>")).css_first("a")
    attributes = link.attributes
    others = [LexborHTMLParser("<a href=lost>more</a>") for _ in range(20)]
    assert (attributes["href"], link.text(), len(others)) == ("kept", "text", 20)


@pytest.mark.parametrize("selector", ["", "a b", ".a", "a:not(b)", ">a", "a>", "[a][b]", "[a^=b]"])
def test_a_selector_of_another_form_is_refused(selector):
    with pytest.raises(ValueError, match="cannot match"):
        tree_of(LexborHTMLParser("<a>")).css(selector)
