"""A site that is too much for its owner is spread over the nodes, with no option."""

import threading

import pytest

from tests.addon.items import items
from tests.servers import wait_until
from tests.sites import Answer, gaps, page
from tests.spread.onesite import most_at_once, prose
from tests.spread.plugins import KINDS, SETTINGS

WIDTH = 30


class EndlessSite:
    """Page n links to page n + WIDTH, until it is ended. So a slow machine only takes longer."""

    def __init__(self, serve):
        self.may_begin, self.ended = threading.Event(), threading.Event()
        self.site = serve({"/": self._home, "*": self._page})
        self.paths = {"/", *(f"/{n}" for n in range(WIDTH))}

    def _home(self, visit):
        self.may_begin.wait()
        body = page(*(f"/{n}" for n in range(WIDTH)), title="/")
        return Answer(body, headers={"Set-Cookie": "session=abc"})

    def _page(self, visit):
        if visit.path not in self.paths:
            return Answer(status=404)
        links = [] if self.ended.is_set() else [f"/{int(visit.path[1:]) + WIDTH}"]
        self.paths.update(links)
        return Answer(page(*links, title=visit.path, text=prose(visit.path)), delay=0.01)


def has_pages(node):
    return (node.job / "journal.jsonl").read_bytes().count(b'["page",') >= 10


@pytest.mark.parametrize(("slow", "delay"), [("callback", 0), ("database", 0.02)])
def test_all_nodes_work_on_one_site_within_its_limits(nodes, serve, redis_server, slow, delay):
    web, limit = EndlessSite(serve), 1 if delay else 3
    values = {"seeds": web.site.url(), "REDIS_URL": redis_server.url, "PAGE_COST": 0.1}
    values |= {"DOWNLOAD_DELAY": delay, "CONCURRENT_REQUESTS_PER_DOMAIN": limit}
    values |= {"CLUSTER_BUCKETS": 64, "CLUSTER_LEASE": 60, "DOWNLOAD_TIMEOUT": 120}
    first = nodes.start("a", **values, **SETTINGS, **KINDS[slow])
    second = nodes.start("b", **values, **SETTINGS, **KINDS[slow])
    wait_until(lambda: all("Results and log" in each.output for each in (first, second)), "both")
    web.may_begin.set()
    wait_until(lambda: has_pages(first) and has_pages(second), "both nodes to keep pages")
    web.ended.set()
    records = items(first.wait(), second.wait())
    assert sorted(record["title"] for record in records) == sorted(web.paths)
    visits = [visit for visit in web.site.visits if visit.path in web.paths]
    assert len(visits) == len(web.paths)
    assert most_at_once(web.site.visits) <= limit
    assert min(gaps(web.site.visits)) >= delay
    assert all(each.headers["Cookie"] == "session=abc" for each in visits if each.path != "/")
    for record in records if slow == "callback" else ():
        if record["title"] != "/":
            number = int(record["title"][1:])
            assert record["parent"] == web.site.url(
                f"/{number - WIDTH}" if number >= WIDTH else "/"
            )
            assert (record["cookie"], record["address"]) == ("session=abc", "127.0.0.1")
