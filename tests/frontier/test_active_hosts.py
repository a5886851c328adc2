"""More hosts than a node holds in full."""

from distcrawl.frontier.queues import InactiveHosts
from tests.sites import gaps, page

NAMES = {f"{name}.test": "127.0.0.1" for name in "abcde"}
PAGES = ["/", "/1", "/2", "/3"]
ROUTES = {
    "/robots.txt": "User-agent: *\nDisallow: /private\nCrawl-delay: 0.1",
    "*": page("/1", "/private", "/2", "/3"),
}


def crawl_with(nodes, site, extension, **settings):
    seeds = [site.url("/", name) for name in NAMES]
    extensions = {f"tests.frontier.small_limits.{extension}": 0}
    nodes.crawl(seeds=seeds, DNS_OVERRIDES=NAMES, EXTENSIONS=extensions, **settings)
    for name in NAMES:
        assert site.paths(name) == ["/robots.txt", *PAGES]
        assert min(gaps([visit for visit in site.visits if visit.host == name])) >= 0.1


def test_inactive_hosts_become_active_before_others_are_finished(nodes, serve):
    site = serve(ROUTES)
    crawl_with(nodes, site, "TwoHostsAtOnce", CLUSTER_BUCKETS=1)
    assert site.paths()[: site.paths().index("/3")].count("/") == len(NAMES)


def test_hosts_that_are_unloaded_or_overflow_an_ip_queue_keep_their_rules(nodes, serve):
    site = serve(ROUTES)
    crawl_with(nodes, site, "OneRobotsFileAndShortIpQueue", POLITENESS_IP_DELAY=0.02)
    assert min(gaps(site.visits)) >= 0.02


def test_inactive_hosts_rotate_by_bucket_and_a_name_keeps_its_place():
    inactive = InactiveHosts()
    inactive.add(0, ["a", "b", "c"])
    inactive.add(1, ["x"])
    inactive.add(0, ["a"])
    inactive.add(2, ["gone"])
    inactive.drop([2, 3])
    assert inactive.by_bucket() == {0: 3, 1: 1}
    assert [inactive.pop() for _ in range(len(inactive))] == ["a", "x", "b", "c"]
    assert not inactive


def test_inactive_hosts_are_bounded():
    inactive = InactiveHosts(room=2)
    for name in "abc":
        inactive.add(0, [name])
    assert len(inactive) == 2
