"""A host with a bad address, and proxies."""

import base64
import socket
from types import SimpleNamespace

import pytest
from scrapy.core.downloader.handlers.http11 import TunnelError
from scrapy.exceptions import (
    DownloadConnectionRefusedError,
    DownloadFailedError,
    DownloadTimeoutError,
)
from scrapy.settings import Settings

from distcrawl.core.reasons import Code, Reason, describe
from distcrawl.frontier.guard import Guard
from distcrawl.frontier.resolver import Resolver
from distcrawl.node.download.connector import Connector
from distcrawl.node.download.pool import Endpoint, Pool
from distcrawl.node.download.proxy import Proxy
from distcrawl.web.networks import PUBLIC
from tests.download.rawserver import hang, read_head, relay, reset, whole
from tests.nodes import environment, export, exported_urls
from tests.sites import page

NO_DNS = {"EXTENSIONS": {"tests.plugins.NoNameMayBeLookedUp": 0}, "NEARDUP_ENABLED": False}


def trusting(tmp_path, **variables):
    return {"env": environment(SSL_CERT_FILE=str(tmp_path / "ca.pem"), **variables)}


def test_a_bad_address_costs_time_once_however_it_fails(nodes, serve_raw, tls, cleanup, tmp_path):
    def serve(sock):
        read_head(sock)
        sock.sendall(whole(page("/1", "/2", "/3").encode()))

    def drop_syns(port):
        listener = cleanup.enter_context(socket.create_server(("127.0.0.1", port), backlog=0))
        cleanup.enter_context(socket.create_connection(listener.getsockname()))

    seeds, bad = [], []
    for name, scheme, fault in [
        ("refusing", "http", None),
        ("away", "http", drop_syns),
        ("dropping", "http", read_head),
        ("resetting", "https", reset),
        ("hanging", "https", hang),
    ]:
        port = serve_raw(serve, address="127.0.0.2", tls=tls if scheme == "https" else None).port
        seeds.append(f"{scheme}://{name}.a.test:{port}/")
        if fault is drop_syns:
            drop_syns(port)
        elif fault:
            bad.append(serve_raw(fault, port=port))
    node = nodes.crawl(
        seeds=seeds,
        options=trusting(tmp_path),
        EXTENSIONS={"tests.plugins.EveryNameHasTwoAddresses": 0},
        ALLOW_PRIVATE_ADDRESSES=True,
        NEARDUP_ENABLED=False,
        ROBOTSTXT_OBEY=False,
    )
    assert len(export(node.job)) == 4 * len(seeds)
    assert [server.connections for server in bad] == [1, 1, 1]


@pytest.mark.parametrize("scheme", ["http", "https", "socks5"])
def test_all_proxy_carries_http_and_https_and_resolves_their_names(
    nodes, serve, serve_raw, tls, tmp_path, scheme
):
    inside = serve({"*": page()})
    private = [inside.url(), inside.url("/", "localhost")]
    plain, secure = serve({"*": page(*private)}), serve({"*": page()}, tls=tls)
    logins, targets = set(), set()

    def http(sock):
        head = read_head(sock)
        method, target = head.split()[:2]
        logins.add(base64.b64decode(head.partition("Proxy-Authorization: Basic ")[2].split()[0]))
        targets.add(target.removeprefix("http://").partition(":")[0])
        if method == "CONNECT":
            sock.sendall(b"HTTP/1.0 200 Connection established\r\n\r\n")
            relay(sock, secure.port)
        else:
            sock.sendall(whole(page(*private).encode()))

    def socks(sock):
        sock.recv(99)
        sock.sendall(b"\5\2")
        login = sock.recv(99)
        logins.add(login[2 : 2 + login[1]] + b":" + login[3 + login[1] :])
        sock.sendall(b"\1\0")
        target = sock.recv(999)
        targets.add(target[5:-2].decode())
        sock.sendall(b"\5\0\0\1" + bytes(6))
        relay(sock, int.from_bytes(target[-2:]))

    proxy = serve_raw(socks if scheme == "socks5" else http, tls=tls if scheme == "https" else None)
    seeds = [plain.url("/", "plain.a.test"), secure.url("/", "secure.a.test")]
    options = trusting(tmp_path, all_proxy=f"{scheme}://me:s%40me@127.0.0.1:{proxy.port}")
    node = nodes.crawl(seeds=seeds, scope="any", options=options, DOWNLOAD_DELAY=0.01, **NO_DNS)
    assert exported_urls(node.job) == seeds
    assert (logins, targets) == ({b"me:s@me"}, {"plain.a.test", "secure.a.test"})
    assert not any("Proxy-Authorization" in visit.headers for visit in plain.visits + secure.visits)
    reasons = [failure["reason"] for failure in export(node.job, "--failures")]
    assert ["ALLOW_PRIVATE_ADDRESSES" in reason for reason in reasons] == [True, True]


@pytest.fixture
def connector():
    """Without a crawl, whose answer to these errors is to wait."""
    resolver = Resolver(size=9, timeout=1)
    crawl = SimpleNamespace(config=SimpleNamespace(allow_private=True))
    frontier = SimpleNamespace(guard=Guard(crawl, resolver))
    crawler = SimpleNamespace(settings=Settings())
    return Connector(
        SimpleNamespace(resolver=resolver, frontier=frontier, crawler=crawler), Pool(9)
    )


def refuse(status):
    return lambda sock: (read_head(sock), sock.sendall(b"HTTP/1.1 %d No\r\n\r\n" % status))


@pytest.mark.parametrize(
    ("scheme", "fault", "kind", "code"),
    [
        (None, None, DownloadConnectionRefusedError, Code.CONNECT),
        (None, hang, DownloadTimeoutError, Code.TIMEOUT),
        (None, lambda sock: sock.recv(9999), DownloadFailedError, Code.DROPPED),
        (None, lambda sock: (sock.sendall(whole(b"")), hang(sock)), DownloadFailedError, Code.TLS),
        ("http", None, DownloadConnectionRefusedError, Code.PROXY),
        ("https", hang, DownloadTimeoutError, Code.PROXY),
        ("socks5", None, DownloadConnectionRefusedError, Code.PROXY),
        ("http", refuse(407), TunnelError, Code.PROXY),
        ("http", refuse(502), TunnelError, Code.CONNECT),
    ],
)
async def test_a_failure_names_its_cause(connector, serve_raw, scheme, fault, kind, code):
    server = serve_raw(fault)
    if fault is None:
        server.close()
    proxy = scheme and Proxy(scheme, "127.0.0.1", server.port, None)
    with pytest.raises(kind) as raised:
        await connector.connect(Endpoint(True, "127.0.0.1", server.port, None, proxy), PUBLIC, 0.5)
    assert Reason.parse(describe(raised.value)).code is code
