"""DNS, the scope `server` and the guard on private addresses, with a made-up resolver."""

import socket
import threading

import pytest

from tests.browser import NO_SANDBOX, chromium_path
from tests.nodes import distcrawl, export, exported_urls
from tests.servers import wait_until
from tests.sites import Answer, page, redirect

FAKE_DNS = {"EXTENSIONS": {"tests.plugins.EveryNameIsLoopback": 0}}
PUBLIC = {"DNS_OVERRIDES": {"public.test": "127.0.0.1", "cdn.test": "127.0.0.1"}}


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
    site.routes["cdn.test/robots.txt"] = redirect(inside.url("/by-robots"))
    own = serve({"/": page(site.url("/moved", "public.test"))})
    site.routes["/"] += page(own.url("/by-link"), site.url("/", "cdn.test"))
    own.routes["/robots.txt"] = redirect(site.url("/own-robots", "public.test"))
    site.routes["/own-robots"] = f"Sitemap: {inside.url('/map')}"
    seeds = [site.url("/", "public.test"), own.url()]
    values = {"seeds": seeds, "scope": "any", **PUBLIC}
    node = nodes.crawl(**values, **FAKE_DNS)
    failures = export(node.job, "--failures")
    assert not inside.visits
    assert own.paths() == ["/robots.txt", "/"]
    assert len(failures) == 10
    assert all("ALLOW_PRIVATE_ADDRESSES" in failure["reason"] for failure in failures)
    nodes.crawl("allowed", ALLOW_PRIVATE_ADDRESSES=True, **values, **FAKE_DNS)
    assert {"/by-link", "/by-dns", "/by-redirect", "/by-sitemap"} <= set(inside.paths())


@pytest.mark.parametrize("first", ["public.test", "127.0.0.1"])
def test_a_public_link_hides_no_url_from_a_private_page(nodes, serve, first):
    inside, site, turn = serve(), serve(), threading.Event()
    targets = [inside.url(), inside.url("/", "intranet.test"), site.url("/both", "cdn.test")]
    inside.routes = {"intranet.test/": page("/deep"), "*": page()}
    site.routes["/both"] = page()
    site.routes["/"] = lambda visit: (visit.host == first or turn.wait()) and page(*targets)
    seeds = [site.url("/", "public.test"), site.url("/", "127.0.0.1")]
    values = {"CONCURRENT_REQUESTS_PER_DOMAIN": 2, "NEARDUP_ENABLED": False, **PUBLIC, **FAKE_DNS}
    node = nodes.start(seeds=seeds, scope="any", **values)
    wait_until(lambda: "/both" in site.paths(), "the first page's links")
    turn.set()
    deep = inside.url("/deep", "intranet.test")
    assert exported_urls(node.wait().job) == sorted([*seeds, *targets, deep])
    assert export(node.job, "--failures") == []
    assert site.paths().count("/both") == inside.paths().count("/deep") == 1
    inside.routes["/deep"] = page(text="Changed.")
    assert distcrawl("recrawl", node.job).returncode == 0
    nodes.crawl(**FAKE_DNS)
    assert inside.paths().count("/deep") == 2


def test_a_public_name_that_turns_private_leads_nowhere(nodes, serve):
    inside, site = serve({"*": page()}), serve()
    site.routes["/"] = page(inside.url(), inside.url("/", "turns.test"))
    own = serve({"/": page(site.url("/", "turns.test"))})
    values = {"seeds": [own.url()], "scope": "any", "max_depth": 1, **FAKE_DNS}
    job = nodes.crawl(DNS_OVERRIDES={"turns.test": "127.0.0.1"}, **values).job
    nodes.crawl(DNS_OVERRIDES={}, **values | {"max_depth": 2})
    assert len(export(job, "--failures")) == 2
    assert not inside.visits


def test_only_a_private_pages_scripts_reach_a_private_address(nodes, serve):
    inside, site = serve({"*": Answer("1", headers={"Content-Type": "text/javascript"})}), serve()
    script = f"<script>fetch('{inside.url('/')}' + location.hostname)</script>"
    frame = f'<iframe src="{site.url("/frame", "cdn.test")}"></iframe>'
    site.routes["/"] = page(site.url("/frame", "public.test")) + script + frame
    site.routes["/frame"] = page() + script
    values = {"RENDER_PATTERN": ".", "RENDER_BROWSER": chromium_path(), **NO_SANDBOX, **PUBLIC}
    nodes.crawl(seeds=[site.url()], scope="any", **values)
    assert "/frame" in site.paths("cdn.test")
    assert inside.paths() == ["/robots.txt", "/127.0.0.1"]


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
