"""Public test data, read from ../shared/conformance. `pytest -s` prints the scores."""

import base64
import csv
import gzip
import json
import re
from pathlib import Path
from urllib.parse import unquote_to_bytes

import pytest
from w3lib.encoding import resolve_encoding

from distcrawl.web.robots import Rules
from distcrawl.web.sitemaps import looks_like_sitemap, read_sitemap
from distcrawl.web.urls import Normaliser, host_of

DATA = Path(__file__).resolve().parents[3] / "shared" / "conformance"
COMMONS = DATA / "crawler-commons"
pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason="the conformance data is absent")
normalise = Normaliser(()).normalise


def cases_in(name):
    return [case for case in json.loads((DATA / name).read_bytes()) if isinstance(case, dict)]


def rows_in(name):
    lines = (COMMONS / name).read_text("utf-8").split("\n")
    return list(csv.reader((x for x in lines if x.strip() and x[0] != "#"), skipinitialspace=True))


def misses(title, results):
    """Print the score of (case, got, expected) triples, and return those that differ."""
    wrong = [result for result in results if result[1] != result[2]]
    print(f"\n{title}: {len(results) - len(wrong)} of {len(results)}")
    return wrong


def is_dns_name(host):
    labels = host.removesuffix(".").split(".")
    return len(host) <= 254 and all(re.fullmatch(r"[\w-]{1,63}", label) for label in labels)


def test_urls_differ_from_the_standard_only_in_path_escapes_and_impossible_hosts():
    results = [
        (case, normalise(case["input"], case["base"]), case["href"].partition("#")[0])
        for case in cases_in("wpt-url/urltestdata.json")
        if case.get("protocol") in ("http:", "https:")
    ]
    for case, got, expected in misses("WPT http(s) URLs", results):
        if got is None:
            assert not is_dns_name(case["hostname"]), case
        else:
            assert "%" in case["pathname"]
            assert unquote_to_bytes(got) == unquote_to_bytes(expected)


def test_invalid_urls_and_other_schemes_give_none():
    results = [
        (case, normalise(case["input"], case["base"]), None)
        for case in cases_in("wpt-url/urltestdata.json")
        if case.get("protocol") not in ("http:", "https:")
    ]
    results += [(row, normalise(row[0]), None) for row in rows_in("normalizer/invalidUrls.csv")]
    assert not misses("Invalid URLs and other schemes", results)


def test_international_hosts_follow_the_standard_unless_dns_cannot_hold_them():
    results = []
    for case in cases_in("wpt-url/toascii.json"):
        url = normalise(f"https://{case['input']}/x")
        results.append((case, url and host_of(url), case["output"]))
    for case, got, expected in misses("WPT international hosts", results):
        assert got is None, case
        assert not is_dns_name(expected), case


def test_queries_are_encoded_as_by_browsers_but_for_quirks_of_pythons_codecs():
    results = [
        (label, normalise(f"/?{case['input']}", "http://a.test/", resolve_encoding(label)), url)
        for case in cases_in("wpt-url/percent-encoding.json")
        for label, query in case["output"].items()
        for url in [f"http://a.test/?{query}"]
    ]
    wrong = misses("WPT query encodings", results)
    assert {label for label, _, _ in wrong} <= {"iso-2022-jp", "gb18030"}


def test_references_resolve_as_in_crawler_commons():
    results = [
        (reference, normalise(reference, base or None), normalise(expected))
        for reference, base, expected in rows_in("url-utils/url-resolve.csv")
    ]
    assert not misses("crawler-commons references", results)


@pytest.mark.parametrize("google_specific", [False, True])
def test_robots_rules_agree_with_googles_suite_where_it_follows_the_standard(google_specific):
    results = []
    for case in cases_in("google-robotstxt/cases.json"):
        if case["google_specific"] == google_specific:
            rules = Rules.parse(base64.b64decode(case["robotstxt_b64"]), case["useragent"])
            results.append((case, rules.allows(case["url"]), case["allowed"]))
    wrong = misses(f"Google robots.txt, {'own' if google_specific else 'standard'}", results)
    for case, got, _ in wrong:
        if google_specific:  # Google reads an allowed index.html as its folder too.
            assert b"/index.html" in base64.b64decode(case["robotstxt_b64"])
        else:  # The suite tells a character from its escape, which RFC 9309, 2.2.2 does not.
            assert got
            assert case["url"].endswith(("/ツ", "/baz"))


@pytest.mark.parametrize(
    ("name", "agent", "path", "allowed"),
    [
        ("rfc9309-example-simple-robots", "foobot", "/example/page.html", True),
        ("rfc9309-example-simple-robots", "foobot", "/publications/", False),
        ("rfc9309-example-simple-robots", "bazbot", "/example/page.html", False),
        ("rfc9309-example-simple-robots", "quxbot", "/example/a.gif", True),
        ("rfc9309-example-simple-robots", "distcrawl", "/a.gif", False),
        ("crawl-delay-group-merging", "mybot", "/private/", False),
    ],
)
def test_the_examples_of_the_robots_standard_hold(name, agent, path, allowed):
    rules = Rules.parse((COMMONS / "robots" / f"{name}.txt").read_bytes(), agent)
    assert rules.allows(f"http://a.test{path}") is allowed


def test_a_byte_order_mark_does_not_hide_robots_rules():
    files = list((COMMONS / "robots").glob("*-bom.txt"))
    assert len(files) == 3
    for file in files:
        assert not Rules.parse(file.read_bytes()).allows("http://a.test/profile"), file


def test_every_sample_sitemap_gives_its_urls():
    counts = {"atom.xml": 2, "sitemap.index.xml": 15, "sitemap.txt": 2, "sitemap-with-bom.txt": 2}
    results = []
    for file in (COMMONS / "sitemaps").rglob("*.*"):
        body = file.read_bytes()
        assert looks_like_sitemap(body[:1024]), file
        plain = gzip.decompress(body) if file.suffix == ".gz" else body
        expected = len(set(re.findall(rb"<(?!image)(?:\w+:)?loc>\s*([^<\s]+)", plain))) or len(
            plain.split()
        )
        sitemap = read_sitemap("http://a.test/sitemap", body, Normaliser())
        results.append(
            (file, len(sitemap.pages + sitemap.sitemaps), counts.get(file.name, expected))
        )
    assert not misses("crawler-commons sitemaps", results)
