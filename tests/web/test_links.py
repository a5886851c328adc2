from hypothesis import given, settings
from hypothesis import strategies as st

from distcrawl.web.dom import parse_html
from distcrawl.web.links import LinkReader
from distcrawl.web.metadata.declared import Declared
from distcrawl.web.urls import Normaliser

PIECES = [
    "/",
    "../",
    "./",
    ".",
    "a",
    "b.html",
    "~_-",
    "#",
    "?",
    "%41",
    "%",
    ";jsessionid=1",
    "é",
    ":",
]
paths = st.lists(st.sampled_from(PIECES), min_size=1, max_size=5).map("".join)
origins = st.sampled_from(["", "", "http://site.test/", "https://Other.test:443/", "http://a:b/"])


@settings(max_examples=500, derandomize=True, deadline=None)
@given(
    st.lists(paths, min_size=2, max_size=2),
    st.lists(st.tuples(origins, paths).map("".join), max_size=8),
)
def test_shortcuts_and_caches_resolve_links_as_the_parser_does(pages, hrefs):
    normaliser = Normaliser()
    reader = LinkReader(normaliser)
    tree = parse_html("".join(f'<a href="{href}">.</a>' for href in hrefs).encode())
    for page in pages:
        url = normaliser.normalise(f"http://me@site.test/a/{page}")
        expected = filter(None, [normaliser.normalise(href, url) for href in hrefs])
        assert reader.read(tree, Declared(tree), url, "utf-8").urls == list(dict.fromkeys(expected))
