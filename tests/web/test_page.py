import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from distcrawl.web import links
from distcrawl.web.page import PageReader, PageRefused, is_html, robots_directives
from distcrawl.web.urls import Normaliser

PAGE = "http://a.test/d/p"


def read(html, content_type="text/html; charset=utf-8"):
    body = html if isinstance(html, bytes) else html.encode()
    return PageReader(Normaliser()).read(PAGE, body, content_type)


def anchors(*hrefs):
    return "".join(f'<a href="{href}">x</a>' for href in hrefs)


def test_links_are_distinct_and_in_document_order():
    page = read(
        '<meta http-equiv=Refresh content="0;url=/0"><iframe src=/1></iframe><nav><a href=/2>x</a>'
        '</nav><map><area href=/3></map><a href="/2#x">x</a><a name=n>x</a><img src=/no>'
        '<!-- <a href=/no> --><script>"<a href=/no>"</script><A HREF="/4?a=1&amp;b=2&copy=3">'
    )
    assert page.links == [f"http://a.test/{n}" for n in (0, 1, 2, 3, "4?a=1&b=2&copy=3")]


def test_frames_are_followed():
    assert read("<frameset><frame src=f></frameset>").links == ["http://a.test/d/f"]


def test_a_body_that_a_frameset_replaces_is_not_read():
    assert read("<div id=root><frameset><frame src=f>").signs == {}


def test_bad_links_are_counted_and_other_schemes_are_not():
    bad = anchors("http://[broken", "http://a.test:99999/", "http://.a.test/")
    page = read(2 * bad + anchors("/ok", "mailto:a@a.test", " JavaScript:f()", "tel:1"))
    assert (page.links, page.bad_links) == (["http://a.test/ok"], 3)


@pytest.mark.parametrize(
    ("base", "link"),
    [("/b/", "/b/x"), ("http://[broken", "/d/x"), ("javascript:f()", "/d/x"), ("", "/d/x")],
)
def test_the_first_base_counts_however_late_it_comes(base, link):
    head = f'<style>{" " * 5000}</style><base target=t><base href="{base}"><base href=/no/>'
    assert read(head + anchors("x")).links == [f"http://a.test{link}"]


@pytest.mark.parametrize(
    ("content", "target"),
    [("0; URL='/n'", "/n"), ("5,n", "/d/n"), ("0.5 ; url = /n ", "/n"), ("30", None), ("x", None)],
)
def test_a_meta_refresh_is_read_as_by_a_browser(content, target):
    page = read(f'<meta http-equiv="refresh" content="{content}">')
    assert page.refresh == (target and f"http://a.test{target}")


@pytest.mark.parametrize("cache_bytes", [0, links.CACHE_BYTES])
def test_cached_links_equal_those_resolved_afresh(monkeypatch, cache_bytes):
    monkeypatch.setattr(links, "CACHE_BYTES", cache_bytes)
    hrefs = ["x", "../x", "/x", "//b.test/x", "?q", " ?r", "#f", "http:y", "http:?s", "/?é", "x #f"]
    normaliser = Normaliser()
    reader = PageReader(normaliser)
    for origin in ("http://a.test", "https://a.test", "http://u@a.test"):
        for path in ("/", "/p", "/d/p", "/d/q?a=/b/", "/e/f/"):
            for encoding in ("utf-8", "cp1252"):
                body = anchors(*hrefs).encode(encoding)
                page = reader.read(origin + path, body, f"text/html; charset={encoding}")
                afresh = [normaliser.normalise(href, origin + path, encoding) for href in hrefs]
                assert page.links == list(dict.fromkeys(filter(None, afresh)))


@pytest.mark.parametrize("where", ["header", "meta", "nowhere"])
@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("shift_jis", "これは日本語のページです。文字化けせずに読めることを確かめます。"),
        ("gbk", "这是一个中文网页，我们要确认它的文字可以被正确地读出来。"),
    ],
)
def test_legacy_encodings_give_the_text_that_a_browser_shows(encoding, text, where):
    meta = f"<meta charset={encoding}>" if where == "meta" else ""
    header = f"text/html; charset={encoding}" if where == "header" else ""
    page = read(f"{meta}<title>{text}</title><p>{text}".encode(encoding), header)
    assert page.title == page.text == text


def test_an_empty_script_element_does_not_swallow_an_xhtml_page():
    page = read('<html><script src="s"/><body><a href="x">y</a></body>', "application/xhtml+xml")
    assert page.links == ["http://a.test/d/x"]


@pytest.mark.parametrize(
    ("html", "title"),
    [
        ("<title>\n A &amp;\n B </title><h1>C</h1>", "A & B"),
        ("<svg><title>Icon</title></svg><h1>C</h1>", "C"),
        ("", ""),
    ],
)
def test_the_title_is_one_line_or_else_the_headline(html, title):
    assert read(html).title == title


@pytest.mark.parametrize(
    ("meta", "expected"),
    [
        ('name=ROBOTS content="NoIndex, follow"', (True, False)),
        ('name=distcrawl content="nofollow"', (False, True)),
        ('name=robots content="none"', (True, True)),
        ('name=robots content="max-image-preview:none"', (False, False)),
        ('name=otherbot content="none"', (False, False)),
    ],
)
def test_meta_robots_is_obeyed_when_it_addresses_us(meta, expected):
    page = read(f"<meta {meta}>")
    assert (page.noindex, page.nofollow) == expected


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["noindex", "nofollow"], (True, True)),
        (["otherbot: noindex, nofollow"], (False, False)),
        (["otherbot: noindex", "nofollow"], (False, True)),
        (["otherbot: nofollow, DistCrawl: noindex"], (True, False)),
        (["max-snippet: 20, noindex"], (True, False)),
        (["unavailable_after: Fri, 25 Jun 2100 15:00:00 GMT, nofollow"], (False, True)),
    ],
)
def test_a_robots_header_is_obeyed_when_it_addresses_us(values, expected):
    assert robots_directives(values) == expected


@pytest.mark.parametrize(
    ("content_type", "start", "expected"),
    [
        ("TEXT/HTML ;charset=x", b"", True),
        ("application/xhtml+xml", b"", True),
        ("text/plain, text/html", b"", True),
        ("text/plain", b"<html>", False),
        ("", b"\xef\xbb\xbf\n<!DOCTYPE html>", True),
        ("unknown/unknown", b"<p>", True),
        ("junk", b"%PDF-1.7", False),
    ],
)
def test_the_type_decides_what_is_html_and_else_the_first_bytes(content_type, start, expected):
    assert is_html(content_type, start) is expected


@pytest.mark.parametrize(
    "html",
    [
        "<div>" * 2_100,
        "<div>" * 9_000,
        "<ul>" + "<li><a name=n>item" * 12_000,
        "<table>" + "<tr><td><font size=1>cell<td><p><b>cell<p>more" * 6_000,
        "<p>text<br>" * 12_000,
        "<b><i>text</b></i>" * 12_000,
        "<svg>" + "<path/>" * 12_000 + "</svg>",
        "<script>" + "'<div>'," * 12_000 + "</script>",
    ],
    ids=lambda html: html[:20],
)
def test_deep_or_sloppy_markup_is_read_to_its_end(html):
    page = read(html + "<a href=/x>The end</a> of the page")
    assert page.links == ["http://a.test/x"]
    assert page.text.endswith("of the page")


def numbered(template, count):
    return "".join(template.format(n) for n in range(count))


@pytest.mark.parametrize(
    ("html", "reason"),
    [
        ("<div>" * 30_000 + "</div>" * 30_000, "nested"),
        ("<span><div></span>" * 30_000, "nested"),
        ('<div title="></div>"><!-- </div> -->' * 30_000, "nested"),
        ("<span>" * 9_000 + "</i>" * 30_000, "times depth"),
        ("<p>" + numbered("<b id={}>", 1_500) + "<p>x" * 1_500, "reopened"),
        (f"<p><b title={'x' * 90_000}>" + "<p>x" * 1_000, "reopened"),
        ("<p><b " + numbered("a{} ", 2_100) + ">" + "<p>x" * 5_000, "attributes"),
        ('<script></scriptx a="</script>' + "<div>" * 30_000 + '">', "nested"),
        ("<a " + numbered("a{} ", 30_000) + ">", "attributes"),
        (numbered("<body a{}>", 30_000), "attributes"),
        (numbered("<br name{:08}>", 30_000), "different names"),
        ("<br>" * 1_000_001, "tags"),
        (numbered("<a href={}></a>", 50_001), "links"),
        (f"<base href=/{'a' * 100_000}/>" + numbered("<a href={}></a>", 1_000), "characters"),
    ],
    ids=lambda text: text[:20],
)
def test_markup_past_a_limit_is_refused(html, reason):
    with pytest.raises(PageRefused, match=reason):
        read(html)


TAGS = "a b br div h1 li main nav p pre select svg table td template tr span aside article"
PIECES = [f"<{slash}{tag}>" for tag in TAGS.split() for slash in ("", "/")]
PIECES += ["<a href=#x>", "<div class=sidebar>", "word", " ", "A sentence that is prose. " * 4]


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_a_page_that_shows_text_has_text_whatever_its_markup(soup):
    page = read("Visible" + soup)
    assert page.text
    assert all(block.text and block.link_length <= len(block.text) for block in page.blocks)


@pytest.mark.parametrize("start", ["<xmp><!--</xmp>", "<!-->", "<!-- --!>", "<?<!-- >"])
def test_what_only_looks_like_a_comment_hides_no_markup_from_the_limits(start):
    with pytest.raises(PageRefused, match="nested"):
        PageReader(Normaliser()).read("http://a.test/", (start + "<div>" * 11_000).encode(), "")
