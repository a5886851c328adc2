import gzip
from xml.sax.saxutils import escape

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from distcrawl.web import sitemaps
from distcrawl.web.page import PageRefused
from distcrawl.web.sitemaps import Sitemap, looks_like_sitemap, read_sitemap
from distcrawl.web.urls import Normaliser

A, B = "http://a.test/a", "http://a.test/b?x=1&copy=2"
seeded = settings(derandomize=True, max_examples=200, deadline=None)


def read(body):
    return read_sitemap("http://a.test/sitemap.xml.gz", body, Normaliser())


def urlset(*urls):
    entries = "".join(f"<url><loc>{escape(url)}</loc></url>" for url in urls)
    return f'<?xml version="1.0"?><urlset xmlns="wrong">{entries}</urlset>'


@pytest.mark.parametrize(
    "pack",
    [
        str.encode,
        lambda text: text.encode("utf-16"),
        lambda text: gzip.compress(text.encode("utf-8-sig")),
        lambda text: gzip.compress(gzip.compress(text.encode())) + b"junk",
        lambda text: gzip.compress(text[:30].encode()) + gzip.compress(text[30:].encode()),
    ],
)
@pytest.mark.parametrize(
    "text",
    [
        urlset(A, B, A),
        "\n<b>Warning</b>: junk<!-- <html> -->" + urlset(A, B),
        f"<s:urlset><s:url><s:loc>\n /a </s:loc><image:loc>{A}.png</image:loc></s:url>"
        f"<!-- <loc>{A}/no</loc> --><s:url><s:loc><![CDATA[{B}]]></s:loc>",
        f"<urlset><url><loc>{A}</loc></url><url><loc>{B}</loc></url><url><loc>http://a.test/cut",
        f"\r\n{A}\r\nnot a url\r\n{B}",
        f"<rss><channel><image><url>{A}.png</url></image><item><link>{A}</link>"
        f'<guid isPermaLink="false">{A}/no</guid><description><![CDATA[<link>{A}/no</link>]]>'
        f"</description></item><item><guid>{B}</guid></item></channel></rss>",
        f'<feed><link rel="self" href="/feed"/><entry><link href="{A}"/>'
        '<link rel="edit" href="/e"/>'
        f"</entry><entry><link href='{escape(B)}' rel='alternate'/></entry></feed>",
    ],
)
def test_every_kind_of_sitemap_gives_its_pages_however_it_is_packed(text, pack):
    assert looks_like_sitemap(pack(text))
    assert read(pack(text)) == Sitemap([A, B], [])


def test_an_index_gives_sitemaps():
    body = f"<sitemapindex><sitemap><loc>{A}</loc></sitemap></sitemapindex>".encode()
    assert read(body) == Sitemap([], [A])


@pytest.mark.parametrize(
    "body", [b"", b"\x1f\x8bjunk", f"<html><pre>\n{A}\n{urlset(A)}".encode(), f"See\n{A}".encode()]
)
def test_what_is_no_sitemap_gives_nothing(body):
    assert not looks_like_sitemap(body)
    assert read(body) == Sitemap([], [])


def test_entities_are_never_expanded():
    body = b'<!DOCTYPE u [<!ENTITY e "expanded">]><urlset><loc>http://a.test/&e;</loc></urlset>'
    assert read(body).pages == ["http://a.test/&e;"]


def test_the_size_limit_holds_after_decompression():
    with pytest.raises(PageRefused, match="MiB"):
        read(gzip.compress(b" " * 2**20) * 1_000)


def test_too_many_urls_are_refused(monkeypatch):
    monkeypatch.setattr(sitemaps, "MAX_URLS", 1)
    with pytest.raises(PageRefused, match="URLs"):
        read(urlset(A, B).encode())


paths = st.lists(st.text("ab/?&=<'é中", max_size=8), max_size=6)


@seeded
@given(paths, st.booleans(), st.integers(0, 500))
def test_a_sitemap_cut_anywhere_gives_the_start_of_its_urls(paths, is_packed, cut):
    urls = [f"http://a.test/{n}{path}" for n, path in enumerate(paths)]
    expected = [Normaliser().normalise(url) for url in urls]
    body = urlset(*urls).encode()
    body = gzip.compress(body, mtime=0) if is_packed else body
    assert read(body).pages == expected
    pages = read(body[:cut]).pages
    assert pages == expected[: len(pages)]


PIECES = [b"<urlset>", b"<feed>", b"<entry>", b"<loc>", b"<link href='", b"'>", b"</", b"<!--"]
PIECES += [b"<![CDATA[", b"]]>", b"http://a.test/", b"&#0;", b"&#xD800;", b"\x1f\x8b", b"\n"]


@seeded
@given(st.lists(st.sampled_from(PIECES) | st.binary(max_size=3), max_size=15).map(b"".join))
def test_any_bytes_give_only_normalised_urls(body):
    pages = read(body).pages
    assert [Normaliser().normalise(url) for url in pages] == pages
