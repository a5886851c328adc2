"""What a request carries to its callback, and what becomes of one that cannot be stored."""

import os
from functools import partial

import pytest

from tests.addon.items import items
from tests.nodes import export, exported_urls
from tests.sites import page


@pytest.fixture
def crawl(project):
    return partial(project, SPIDER_MODULES="tests.addon.carriers")


def test_loaders_and_models_reach_the_callback_in_a_later_process(crawl, serve):
    rows = "".join(f'<li><a href="/{n}"> Book {n} </a><img src="{n}.png">' for n in (1, 2))
    site = serve({"/sea/": f"<h1>Sea</h1><ul>{rows}</ul>", "*": lambda v: page(text=v.path[1:])})
    first = crawl("shop", urls=site.url("/sea/"), CLOSESPIDER_PAGECOUNT=2).wait()
    assert len(items(first)) < 2
    offer = {"seller": {"home": "http://seller.test/"}, "cents": "200", "colour": "red"}
    assert export(crawl("shop", urls=site.url("/sea/")).wait().job) == [
        {
            "title": f"Book {n}!",
            "shelf": "Sea",
            "cover": site.url(f"/sea/{n}.png"),
            "price": f"{n} EUR",
            "offer": offer | {"visits": 1},
        }
        for n in (1, 2)
    ]


def test_a_request_holds_its_loader_s_page_only_once(crawl, serve):
    rows = "".join(f'<li><a href="/{n}">Book</a>' for n in range(20))
    html = f"<ul>{rows}</ul><p>{os.urandom(100_000).hex()}"  # It compresses to a good half.
    site = serve({"/": html, "*": page()})
    job = crawl("shop", urls=site.url(), CLOSESPIDER_PAGECOUNT=2, DOWNLOAD_DELAY=0.3).wait().job
    stored = sum(path.stat().st_size for path in job.glob("store.sqlite*"))
    assert 0.4 < stored / (20 * len(html)) < 0.8


def test_a_request_that_cannot_be_stored_fails_each_run_until_the_spider_is_mended(crawl, serve):
    site = serve({"*": page()})
    for _ in range(2):
        node = crawl("locking", urls=site.url(""), LOCK_IN="page").wait(1)
        assert "meta['guard'] holds a lock" in node.output.splitlines()[-1]
    (failure,) = export(node.job, "--failures")
    assert (failure["url"], failure["referer"]) == (site.url("/locked"), site.url("/list"))
    assert "meta['guard'] holds a lock" in failure["reason"]
    others = [site.url(path) for path in ("/first", "/free", "/list")]
    assert exported_urls(node.job) == others
    crawl("locking", urls=site.url("")).wait()
    assert exported_urls(node.job) == [*others, site.url("/locked")]
    assert export(node.job, "--failures") == []


def test_a_start_request_that_cannot_be_stored_fails_later_nodes_too(crawl, serve, redis_server):
    site = serve({"*": page()})
    values = {"urls": site.url(""), "REDIS_URL": redis_server.url}
    node = crawl("locking", "a", LOCK_IN="start", **values).wait(1)
    assert exported_urls(node.job, "--failures") == [site.url("/first")]
    assert sorted(site.paths()) == ["/free", "/list", "/locked"]
    last_line = crawl("locking", "b", **values).wait(1).output.splitlines()[-1]
    assert site.url("/first") in last_line
    assert "SCHEDULER_FLUSH_ON_START" in last_line
