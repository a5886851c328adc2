"""DNS, the scope `server` and the guard on private addresses, with a made-up resolver."""

import socket

import pytest

from tests.nodes import export, exported_urls
from tests.sites import page, redirect

FAKE_DNS = {"EXTENSIONS": {"tests.plugins.EveryNameIsLoopback": 0}}


def test_no_link_redirect_sitemap_or_dns_answer_leads_to_a_private_address(nodes, serve):
    inside = serve({"*": page()})
    site = serve(
        {
            "/robots.txt": "Sitemap: /map",
            "/map": inside.url("/by-sitemap"),
            "/": page(
                inside.url("/by-link"),
                inside.url("/by-name", "localhost"),
                inside.url("/by-number", "2130706433"),
                inside.url("/by-ipv6", "[::ffff:127.0.0.1]"),
                inside.url("/by-dns", "evil.test"),
            ),
            "/moved": redirect(inside.url("/by-redirect")),
        }
    )
    seeds = [site.url(path, "public.test") for path in ("/", "/moved")]
    values = {"seeds": seeds, "scope": "any", "DNS_OVERRIDES": {"public.test": "127.0.0.1"}}
    node = nodes.crawl(**values, **FAKE_DNS)
    failures = export(node.job, "--failures")
    assert not inside.visits
    assert len(failures) == 7
    assert all("ALLOW_PRIVATE_ADDRESSES" in failure["reason"] for failure in failures)
    nodes.crawl("allowed", ALLOW_PRIVATE_ADDRESSES=True, **values, **FAKE_DNS)
    assert {"/by-link", "/by-dns", "/by-redirect", "/by-sitemap"} <= set(inside.paths())


def test_a_seed_opens_loopback_by_its_spelling_and_never_by_its_dns(nodes, serve):
    site = serve()
    site.routes["*"] = page(site.url("/b", "other.test"))
    refused = nodes.crawl("named", seeds=[site.url("/", "seed.test")], code=1, **FAKE_DNS)
    assert "ALLOW_PRIVATE_ADDRESSES" in refused.output
    assert not site.visits
    node = nodes.crawl(seeds=[site.url("/", "localhost")], scope="any", **FAKE_DNS)
    assert len(export(node.job)) == 2


def test_the_scope_server_follows_names_on_a_seeds_address(nodes, serve):
    site = serve()
    site.routes["*"] = page(*(site.url("/", f"{name}.test") for name in ("same", "other", "dead")))
    overrides = {"seed.test": "127.0.0.1", "same.test": "127.0.0.1", "other.test": "127.0.0.2"}
    seeds = [site.url("/", "seed.test")]
    node = nodes.crawl(seeds=seeds, scope="server", DNS_OVERRIDES=overrides, **FAKE_DNS)
    assert exported_urls(node.job) == [site.url("/", "same.test"), *seeds]
    assert exported_urls(node.job, "--skipped") == [site.url("/", "other.test")]
    assert exported_urls(node.job, "--failures") == [site.url("/", "dead.test")]


def test_many_dead_hosts_end_as_failures(nodes, serve, tmp_path):
    site = serve({"/": page()})
    seeds = [f"http://dead{n}.test/" for n in range(1000)] + [site.url()]
    (tmp_path / "seeds.txt").write_text("\n".join(seeds))
    node = nodes.crawl(seeds=tmp_path / "seeds.txt", RETRY_TIMES=0, **FAKE_DNS)
    failures = export(node.job, "--failures")
    assert len(failures) == 1000
    assert failures[0]["reason"].startswith("robots.txt: cannot resolve dead")
    assert exported_urls(node.job) == [site.url()]


def test_an_ipv6_site_is_crawled(nodes, serve):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    site = serve({"*": page("/s?tags[]=x")}, address="::1")
    node = nodes.crawl(seeds=[site.url("/", "[::1]")], DOWNLOAD_DELAY=0.05)
    assert exported_urls(node.job) == [site.url(path, "[::1]") for path in ("/", "/s?tags[]=x")]
