import gzip
from functools import partial

import pytest

from tests.nodes import export, exported_urls
from tests.sites import Answer, page, redirect

NAMES = dict.fromkeys(("a.test", "b.test"), "127.0.0.1")


def sitemap(*urls, root="urlset", element="url"):
    entries = "".join(f"<{element}><loc>{url}</loc></{element}>" for url in urls)
    return f'<?xml version="1.0"?><{root}>{entries}</{root}>'


def index(*urls):
    return sitemap(*urls, root="sitemapindex", element="sitemap")


def as_type(body, content_type):
    return Answer(body, headers={"Content-Type": content_type})


def test_sitemaps_named_in_robots_txt_are_read_within_the_scope(nodes, serve):
    site = serve({"*": page()})
    away = site.url("/d/away", "b.test")
    packed = gzip.compress(sitemap(site.url("/d/packed"), site.url("/outside"), away).encode())
    site.routes |= {
        "/robots.txt": f"Sitemap: {site.url('/index.xml')}\nSitemap: /gone",
        "/index.xml": as_type(index(*map(site.url, ("/a", "/b.gz", "/index.xml"))), "text/xml"),
        "/a": as_type(packed, "application/octet-stream"),
        "/b.gz": as_type(f"{site.url('/d/plain')}\n", "application/x-gzip"),
        "/gone": redirect("/d/home"),
    }
    values = {"seeds": [site.url("/d/")], "scope": "path", "DNS_OVERRIDES": NAMES}
    node = nodes.crawl(**values)
    wanted = ["/d/", "/d/home", "/d/packed", "/d/plain"]
    assert exported_urls(node.job) == [site.url(path) for path in wanted]
    assert "4 pages" in node.output
    assert not site.paths("b.test")
    assert len(export(nodes.crawl("off", SITEMAPS_ENABLED=False, **values).job)) == 1


@pytest.mark.parametrize("scope", ["host", "path"])
def test_a_sitemap_on_another_host_is_read_and_that_host_adds_nothing(nodes, serve, scope):
    site = serve({"*": page()})
    own, other = partial(site.url, host="a.test"), partial(site.url, host="b.test")
    site.routes |= {
        "a.test/robots.txt": f"Sitemap: {other('/index')}\nSitemap: /moved",
        "a.test/moved": redirect(other("/second")),
        "b.test/robots.txt": "Sitemap: /its-own",
        "b.test/index": index(other("/first"), site.url("/on-a-third-host")),
        "b.test/first": sitemap(own("/d/1"), other("/d/away")),
        "b.test/second": sitemap(own("/d/2")),
    }
    node = nodes.crawl(seeds=[own("/d/")], scope=scope, DNS_OVERRIDES=NAMES)
    assert exported_urls(node.job) == [own("/d/"), own("/d/1"), own("/d/2")]
    assert sorted(site.paths("b.test")) == ["/first", "/index", "/robots.txt", "/second"]
    assert not site.paths("127.0.0.1")


def test_a_seed_may_be_a_sitemap_or_a_feed(nodes, serve):
    site = serve({"*": page()})
    feed = f"<rss><channel><item><link>{site.url('/b')}</link></item></channel></rss>"
    site.routes |= {"/map": sitemap(site.url("/a")), "/feed": as_type(feed, "application/rss+xml")}
    node = nodes.crawl(seeds=[site.url("/map"), site.url("/feed")], max_depth=1, max_pages=2)
    records = {record["url"]: (record["depth"], record["referer"]) for record in export(node.job)}
    assert records == {
        site.url("/a"): (1, site.url("/map")),
        site.url("/b"): (1, site.url("/feed")),
    }


def test_endless_indexes_end(nodes, serve):
    site = serve({"/robots.txt": "Sitemap: /0", "/": page()})
    site.routes["*"] = lambda visit: index(site.url(f"/{int(visit.path[1:]) + 1}"))
    (failure,) = export(nodes.crawl(seeds=[site.url()]).job, "--failures")
    assert "nested" in failure["reason"]
