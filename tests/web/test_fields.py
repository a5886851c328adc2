import pytest

from distcrawl.web.dom import parse_html
from distcrawl.web.fields import as_fields, parse_fields, read_fields
from distcrawl.web.limits import PageRefused

PAGE = """<?xml version="1.0" encoding="latin-1"?><!doctype html><title>茶</title>
<meta property="og:image" content=" /a.png ">
<script type="application/ld+json">{"a": "1 < 2"}</script>
<nav><a href="/">Home</a></nav>
<h1>Green <b>tea</b> <!-- note -->leaves<script>track()</script></h1>
<p class="price"></p><p class="price">
  <del>¥15</del> ¥12.50&nbsp;</p>
<address>Mill Lane<br>York<p>UK</p>Europe</address>
<ul><li class="tag">hot<li class="tag new">a, b</ul><img alt="x::text, y" src="b.png">
<table><tr><th>ISBN<td>007</table>"""


def value_of(query, html=PAGE):
    body = html.encode()
    return read_fields(as_fields(parse_fields({"it": query})), parse_html(body), body)["it"]


@pytest.mark.parametrize(
    ("query", "value"),
    [
        ("title", "茶"),
        ("nav a::attr(href)", "/"),
        ("h1", "Green tea leaves"),
        ("h1::text", "Green"),
        (["h1::text"], ["Green", "leaves"]),
        ([".price ::text"], ["¥15", "¥12.50"]),
        (".price::text", "¥12.50"),
        ("address", "Mill Lane York UK Europe"),
        ("meta[property='og:image']::attr('content')", "/a.png"),
        ("script[type*=json]", '{"a": "1 < 2"}'),
        ([".new::text, .tag::text"], ["hot", "a, b"]),
        ([".none::text, img::attr(src), td"], ["b.png", "007"]),
        ("li:not(.new)", "hot"),
        (".none::text", None),
        ([".none"], None),
        ("h1::attr(id)", None),
        ("//title/text()", "茶"),
        ("//h1", "Green tea leaves"),
        ("//address", "Mill Lane York UK Europe"),
        ("//table/tbody/tr[th='ISBN']/td", "007"),
        ("(//li)[2]", "a, b"),
        (["//li/text()"], ["hot", "a, b"]),
        (".//img/@alt", "x::text, y"),
        ("normalize-space(//p[del])", "¥15 ¥12.50"),
        ("//li[re:test(., '^h')]", "hot"),
        ("count(//li)", 2),
        ("count(//video)", 0),
        ("boolean(//video)", False),
        ("number(//h1)", None),
        ("string(//video)", None),
    ],
)
def test_a_selector_gives_its_value(query, value):
    found = value_of(query)
    assert (found, type(found)) == (value, type(value))


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("price=.price", "give names with selectors"),
        ('[".price"]', "give names with selectors"),
        ({"url": "a"}, "a record has its own url"),
        ({"": "a"}, "no name"),
        ({"it": 5}, "give it one selector"),
        ({"it": ["a", "b"]}, "give it one selector"),
        ({"it": ""}, "is no CSS selector"),
        ({"it": ".price::txt"}, "is no CSS selector"),
        ({"it": "a[::text"}, "is no CSS selector"),
        ({"it": "//a["}, "is no XPath"),
        ({"it": "nothing(//a)"}, "is no XPath"),
    ],
)
def test_a_wrong_value_is_refused_with_its_cause(value, message):
    with pytest.raises(ValueError, match=message):
        parse_fields(value)


@pytest.mark.parametrize("query", ["div", "//div"])
def test_matches_that_lie_deep_in_each_other_are_refused(query):
    with pytest.raises(PageRefused, match="FIELDS"):
        value_of([query], "<div>" * 200 + "word " * 20_000)


def test_an_empty_page_has_no_values():
    assert value_of("//h1", "") is value_of("h1", "") is None
