import gzip
import os
import random
import sys
import time
from collections import Counter

import brotli
import pytest

from distcrawl.web.codings import zstd
from tests.download.rawserver import HEAD, hang, read_head, reset, whole
from tests.nodes import environment, export, flags
from tests.servers import wait_until
from tests.sites import Answer, in_turn, page

PAGE = page(text=random.Random(1).randbytes(20_000).hex(" ") + " END").encode()


def names(hosts):
    return {"DNS_OVERRIDES": dict.fromkeys(hosts, "127.0.0.1"), "NEARDUP_ENABLED": False}


def coded(coding, body):
    return whole(body, HEAD + b"Content-Encoding: %s\r\n" % coding)


def stall(sock):
    for piece in (whole(PAGE)[:1000], PAGE[:1000], PAGE[:1000]):
        sock.sendall(piece)
        time.sleep(0.03)
    hang(sock)


def test_a_body_that_is_incomplete_at_any_layer_is_asked_for_again(nodes, serve_raw):
    start = HEAD + b"\r\n" + PAGE[:5000]
    first = {
        "reset": lambda sock: (sock.sendall(start), reset(sock)),
        "late-reset": lambda sock: (sock.sendall(start), time.sleep(0.2), reset(sock)),
        "stall": stall,
        "gzip": coded(b"gzip", gzip.compress(PAGE)[:9000]),
        "br": coded(b"br", brotli.compress(PAGE)[:9000]),
        "zstd": coded(b"zstd", zstd.compress(PAGE)[:9000]),
        "range": whole(PAGE[:9], b"HTTP/1.1 206 \r\nContent-Range: bytes 0-8/60000\r\n"),
    }
    asked = Counter()

    def serve(sock):
        asked[kind := read_head(sock).split()[1][1:]] += 1
        answer = first[kind] if asked[kind] == 1 else coded(b"gzip, identity", gzip.compress(PAGE))
        answer(sock) if callable(answer) else sock.sendall(answer)

    port = serve_raw(serve).port
    seeds = [f"http://{kind}.test:{port}/{kind}" for kind in first]
    values = names(f"{kind}.test" for kind in first)
    node = nodes.crawl(seeds=seeds, ROBOTSTXT_OBEY=False, DOWNLOAD_TIMEOUT=1, **values)
    assert [record["text"][-3:] for record in export(node.job)] == ["END"] * len(first)
    assert asked == dict.fromkeys(first, 2)


def test_hosts_that_hang_after_their_headers_do_not_hold_up_another(nodes, serve, serve_raw):
    def head_only(sock):
        read_head(sock)
        sock.sendall(HEAD + b"Content-Length: 100\r\n\r\n")
        hang(sock)

    hanging, hosts = serve_raw(head_only), ["a.test", "b.test"]
    site = serve({"/": page("/1"), "/1": page("/2"), "/2": page("/3"), "/3": page()})
    seeds = [site.url(), *(f"http://{host}:{hanging.port}/" for host in hosts)]
    nodes.start(seeds=seeds, CONCURRENT_REQUESTS=2, DOWNLOAD_TIMEOUT=600, **names(hosts))
    wait_until(lambda: "/3" in site.paths(), "the healthy host's last page")
    assert hanging.connections == 2


def test_half_a_robots_txt_allows_nothing(nodes, serve):
    rules = gzip.compress(b"User-agent: *\n# %s\nDisallow: /private\n" % PAGE)
    answers = [Answer(body, headers={"Content-Encoding": "gzip"}) for body in (rules[:999], rules)]
    site = serve({"/robots.txt": in_turn(*answers), "*": page("/private")})
    nodes.crawl(seeds=[site.url()])
    assert site.paths() == ["/robots.txt", "/robots.txt", "/"]


def test_a_redirect_is_followed_whatever_becomes_of_its_body(nodes, serve_raw):
    steps = {
        "/": (b"/stalled", b"Content-Length: 100\r\n\r\ncut", None),
        "/stalled": (b"/huge", b"Content-Length: 100\r\n\r\n", hang),
        "/huge": (b"/damaged", b"Content-Length: 99999999999\r\n\r\n", hang),
        "/damaged": (b"/end", b"Content-Encoding: gzip\r\nContent-Length: 3\r\n\r\nabc", None),
    }

    def serve(sock):
        if (path := read_head(sock).split()[1]) == "/end":
            return sock.sendall(whole(PAGE))
        target, rest, then = steps[path]
        sock.sendall(b"HTTP/1.1 302 \r\nConnection: close\r\nLocation: %s\r\n%s" % (target, rest))
        return then and then(sock)

    server = serve_raw(serve)
    url = f"http://127.0.0.1:{server.port}"
    node = nodes.crawl(seeds=[url], ROBOTSTXT_OBEY=False, DOWNLOAD_TIMEOUT=600)
    assert [record["url"] for record in export(node.job)] == [f"{url}/end"]
    assert server.connections == 5


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak from /proc")
def test_large_bodies_that_fail_do_not_add_up_in_memory(nodes, serve, tmp_path):
    large, bomb = os.urandom(3_000_000), gzip.compress(bytes(5_000_000))
    text = os.urandom(1_000_000).hex()
    site = serve(
        {
            "/missing": Answer(large, status=404),
            "/bomb": Answer(bomb, headers={"Content-Encoding": "gzip"}),
            "/whole": Answer(text, headers={"Content-Type": "text/plain"}),
        }
    )
    hosts = [f"h{n}.test" for n in range(100)]
    seeds = [site.url("/missing", host) for host in hosts]
    seeds += [site.url("/whole", host) for host in hosts[::20]]
    seeds += [site.url("/bomb", host) for host in hosts]
    node = nodes.crawl(
        seeds=seeds,
        ROBOTSTXT_OBEY=False,
        DOWNLOAD_MAXSIZE=4_000_000,
        FILE_TYPES="text/plain",
        EXTENSIONS={"tests.plugins.TellPeakMemory": 0},
        **names(hosts),
    )
    assert len(export(node.job, "--failures")) == 200
    assert [record["text"] == text for record in export(node.job)] == [True] * 5
    assert int(node.output.partition("VmHWM:")[2].split()[0]) < 250_000


SPIDER = """
import scrapy

class Guest(scrapy.Spider):
    name = "guest"

    async def start(self):
        yield scrapy.Request(self.url)

    def parse(self, response):
        issuer = response.certificate.getIssuer().organizationName.decode()
        yield {"issuer": issuer, "flags": response.flags, "slot": response.meta["download_slot"]}
"""


def test_a_scrapy_spider_gets_what_scrapys_handler_gives(nodes, serve_raw, tls, tmp_path):
    server = serve_raw(lambda sock: (read_head(sock), sock.sendall(HEAD + b"\r\n" + PAGE)), tls=tls)
    (tmp_path / "guest.py").write_text(SPIDER)
    values = {"JOBDIR": "job", "ROBOTSTXT_OBEY": False, "DOWNLOAD_WARNSIZE": 1000}
    values |= {"url": f"https://127.0.0.1:{server.port}/", "ADDONS": {"distcrawl.Addon": 0}}
    command = [sys.executable, "-m", "scrapy", "runspider", "guest.py", *flags(**values)]
    node = nodes.run(command, cwd=tmp_path, env=environment()).wait()
    [item] = export(tmp_path / "job")
    assert (item["issuer"][:7], item["flags"], item["slot"]) == (
        "trustme",
        ["partial"],
        "127.0.0.1",
    )
    assert "DOWNLOAD_WARNSIZE." in node.output
