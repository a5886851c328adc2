import runpy
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urldefrag, urljoin, urlsplit

import pytest
from selectolax.lexbor import LexborHTMLParser

from distcrawl.cli.demo.sites import GeneratedWeb
from distcrawl.cli.demo.testweb import WebProcess
from distcrawl.core.errors import CrawlError

TESTWEB = [sys.executable, "-m", "distcrawl.cli.demo.testweb"]
REFERENCE = Path(__file__).parents[2] / "shared" / "testweb.py"


def get(url):
    parts = urlsplit(url)
    address = "127.0.0.1" if parts.hostname.endswith(".localhost") else parts.hostname
    with closing(HTTPConnection(address, parts.port)) as connection:
        connection.request("GET", parts.path)
        response = connection.getresponse()
        return response.status, response.read().decode()


def walk(seeds):
    """The status of every URL reachable from the seeds, bar those that robots.txt forbids."""
    statuses, waiting = {}, list(seeds)
    while waiting:
        url = waiting.pop()
        if url not in statuses and "/private/" not in url:
            statuses[url], html = get(url)
            for link in LexborHTMLParser(html).css("a"):
                waiting.append(urldefrag(urljoin(url, link.attrs["href"])).url)
    return statuses


def test_every_page_is_reachable_from_the_first():
    with WebProcess(hosts=10, pages=5) as web:
        assert walk([web.url(0, 0)]) == dict.fromkeys(web.urls, 200)
        assert web.seeds == [web.url(host, 0) for host in range(10)]
        stats = web.stats()
    assert (stats["fetched"], stats["missing"], stats["refetched"]) == (50, 0, 0)
    assert stats["distinct_articles_fetched"] == 50


def test_the_record_counts_each_kind_of_request_until_it_is_reset():
    with WebProcess(hosts=2, pages=3, crawl_delay=0.5) as web:
        paths = ["/robots.txt", "/p/1", "/p/1", "/private/0", "/p/3"]
        answers = [get(urljoin(web.seeds[1], path)) for path in paths]
        assert [status for status, _ in answers] == [200, 200, 200, 404, 404]
        assert "Crawl-delay: 0.5" in answers[0][1]
        expected = {"fetched": 1, "missing": 5, "refetched": 1, "forbidden_fetched": 1}
        expected |= {"not_found": 1, "most_robots_fetches_per_host": 1, "connections": 5}
        assert web.stats().items() >= expected.items()
        assert [(a.host, a.path) for a in web.arrivals()] == [(1, path) for path in paths]
        web.reset()
        assert (web.stats()["missing"], web.arrivals()) == (6, [])


def test_arrivals_are_on_the_callers_clock_and_answers_wait_out_the_latency():
    with WebProcess(hosts=1, pages=1, latency=0.1) as web:
        before = time.monotonic()
        get(web.url(0, 0))
        after = time.monotonic()
        [arrival] = web.arrivals()
    assert before < arrival.arrived < arrival.arrived + 0.099 < arrival.answered < after


def test_requests_that_overlap_are_recorded_as_in_flight():
    with ThreadPoolExecutor() as pool, WebProcess(hosts=2, pages=2, latency=600) as web:
        for url in web.urls[:3]:
            pool.submit(get, url)
        while len(arrivals := web.arrivals()) < 3:
            time.sleep(0.01)
        stats = web.stats()
    assert (stats["most_in_flight"], stats["most_in_flight_per_host"]) == (3, 2)
    assert [arrival.answered for arrival in arrivals] == [None] * 3


def test_a_reprint_carries_the_first_hosts_article():
    with WebProcess(hosts=2, pages=1, reprints=1) as web:
        first, second = (LexborHTMLParser(get(url)[1]).css_first("article") for url in web.urls)
        assert first.text() == second.text()
        assert web.stats()["distinct_articles_fetched"] == 1


def test_the_sample_web_has_one_broken_link_and_one_reprint():
    with WebProcess(sample=True) as web:
        broken = urljoin(web.seeds[0], "/pluto")
        assert walk(web.seeds) == dict.fromkeys(web.urls, 200) | {broken: 404}
        assert web.stats()["distinct_articles_fetched"] == len(web.urls) - 1


def test_with_one_address_the_hosts_differ_by_port(tmp_path):
    seeds = tmp_path / "seeds.txt"
    flags = ["--hosts=3", "--pages=2", "--port=0", "--one-address", "--end-with-stdin"]
    with subprocess.Popen(
        [*TESTWEB, *flags, "--seeds-file", seeds], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as server:
        assert server.stdout.readline().startswith(b"ready")
        urls = walk(seeds.read_text().split()[:1])
    assert len(urls) == 6
    assert {urlsplit(url).hostname for url in urls} == {"127.0.0.1"}
    assert server.returncode == 0


def test_the_web_ends_when_its_parent_is_killed():
    script = (
        "import os; from distcrawl.cli.demo.testweb import WebProcess\n"
        "with WebProcess(hosts=1) as web: print(web.seeds[0], flush=True); os.kill(os.getpid(), 9)"
    )
    # The web shares its parent's stderr, so this returns only once both have ended.
    parent = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert parent.returncode == -signal.SIGKILL
    assert parent.stdout.startswith("http://127.")
    assert parent.stderr == ""


def test_a_port_in_use_gets_one_clear_line():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = subprocess.run([*TESTWEB, f"--port={port - 1}"], capture_output=True, text=True)
    assert result.returncode == 1
    [line] = result.stderr.splitlines()
    assert f"127.0.0.1:{port}" in line
    assert "--port 0" in line


def test_a_web_that_cannot_start_raises():
    with pytest.raises(CrawlError, match="did not start"), WebProcess(hosts=0):
        pass


@pytest.mark.skipif(not REFERENCE.exists(), reason="the reference web is absent")
def test_the_pages_are_those_of_the_reference_web():
    reference = runpy.run_path(str(REFERENCE))["Web"](12, 30, 8900, 0.5, 0.3)
    origins = [reference.url(host, 0).removesuffix("/p/0") for host in range(12)]
    web = GeneratedWeb(origins=origins, pages=30, crawl_delay=0.5, reprints=0.3)
    assert web.robots() == reference.robots()
    for host in range(12):
        for page in (0, 3, 29):
            assert web.html(host, page) == reference.html(host, page)
