"""Reading one page holds up neither the node nor other hosts."""

import gzip
import random

from distcrawl.node import reading
from distcrawl.web.page import Page, PageReader
from distcrawl.web.urls import Normaliser
from tests.nodes import export
from tests.sites import Answer, gaps, page

NAMES = {"a.test": "127.0.0.1"}
SLOW, SLOW_SELECTOR = "<i></i>" * 150_000, "i:has(~ b)"  # Each element looks at all after it.


def long_page(paragraphs):
    words = random.Random(1).choices([f"w{n:x}" for n in range(5000)], k=8 * paragraphs)
    lines = (" ".join(words[start : start + 8]) for start in range(0, len(words), 8))
    return page("/next?utm_source=x", title="Long | Shop", text="<p>".join(lines))


def test_large_and_slow_pages_are_asked_for_once_while_another_host_goes_on(
    nodes, serve, redis_server
):
    def chain(visit):
        is_over = "/next" in site.paths() and "too slow" in (node.job / "crawl.log").read_text()
        return page(*[] if is_over else [f"/{int(visit.path[1:]) + 1}"])

    site = serve({"/long": long_page(130_000), "/slow": SLOW, "/next": page(), "*": chain})
    site.routes["/map"] = Answer(gzip.compress(site.url("/long").encode()))
    seeds = [site.url("/map"), site.url("/slow", "b.test"), site.url("/0", "a.test")]
    node = nodes.start(
        seeds=seeds,
        REDIS_URL=redis_server.url,
        CLUSTER_LEASE=3,
        CLUSTER_BUCKETS=8,
        DOWNLOAD_DELAY=0.05,
        TRAP_REPEATED_PAGES=0,
        EXCLUDE_SELECTOR=SLOW_SELECTOR,
        DNS_OVERRIDES=NAMES | {"b.test": "127.0.0.1"},
    )
    node.wait()
    assert site.paths().count("/long") == site.paths().count("/slow") == 1
    assert max(gaps([visit for visit in site.visits if visit.host == "a.test"])) < 3
    (failure,) = export(node.job, "--failures")
    assert failure["reason"] == "too slow to parse: more than 4 s of processor time"
    long = next(record for record in export(node.job) if record["url"] == site.url("/long"))
    assert (long["text"].count("\n"), long["title"]) == (130_000, "Long | Shop")


async def test_a_worker_reads_a_page_as_the_node_does_and_one_that_has_died_is_replaced():
    class Response:
        pass

    url, body, workers = "http://a.test/", long_page(10).encode(), reading.Workers()
    expected = PageReader(Normaliser(["utm_*"]), learns_names=False).read(url, body, "text/html")
    for response in (Response(), Response()):
        await workers.read(response, url, body, "text/html", ["utm_*"])
        assert reading.already_read(response, Page) == expected
        (worker,) = workers._idle
        worker.kill()
        await worker.wait()
    await workers.close()
