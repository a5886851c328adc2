"""What the chaos harness does to the web. Each trouble passes by itself, while other faults strike.

A patient crawler can have every page: no trouble lasts, and no URL is spoilt twice.
"""

import asyncio
import socket
import sys
import threading
import time
from collections import Counter, defaultdict
from functools import partial
from http import HTTPStatus

from distcrawl.cli.demo.server import BACKLOG, Connection, State
from distcrawl.cli.demo.sites import GeneratedWeb, corpus
from distcrawl.cli.demo.testweb import LOOPBACK, address_of

WEB_FAULTS = ["restart_host", "limit_rate", "spoil_responses", "hang_hosts", "outage"]
TIMEOUT = 2  # The nodes' DOWNLOAD_TIMEOUT.
LIMITED_GAP = 0.2  # Between the requests that a rate limiter lets through.
SPOILT = [
    b"",
    b"HTTP/1.1 200 OK\r\nContent-Ty",
    b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nContent-Length: 999\r\n\r\n<p>Half a page",
    b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nTransfer-Encoding: chunked\r\n\r\n3\r\n<p>\r\n",
    b"HTTP/1.1 500 Oops\r\nContent-Length: 0\r\nConnection: close\r\n\r\n",
    b"HTTP/1.1 502 Oops\r\nContent-Length: 0\r\nConnection: close\r\n\r\n",
]


class WebFaults:
    """For a Round, which has `web` and `rng`."""

    def restart_host(self, _):
        self.web.go_down(self._some_hosts(1), self.rng.uniform(1, 4))

    def outage(self, _):
        self.web.go_down(range(len(self.web.seeds)), self.rng.uniform(1, 4))

    def limit_rate(self, _):
        self.web.trouble("limit", self._some_hosts(2), self.rng.uniform(1, 4))

    def spoil_responses(self, _):
        self.web.trouble("spoil", self._some_hosts(6), self.rng.uniform(1, 4))

    def hang_hosts(self, _):
        self.web.trouble("hang", self._some_hosts(3), self.rng.uniform(0.5, 2 * TIMEOUT))

    def _some_hosts(self, count):
        hosts = range(len(self.web.seeds))
        return self.rng.sample(hosts, min(count, len(hosts)))


class TroubledWeb:
    """The test web, served by a thread of this process. `met` counts the troubles that hit."""

    def __init__(self, hosts, pages, latency):
        is_linux = sys.platform == "linux"
        self._sockets = [bound((address_of(n) if is_linux else LOOPBACK, 0)) for n in range(hosts)]
        origins = ["http://{}:{}".format(*each.getsockname()) for each in self._sockets]
        web = GeneratedWeb(origins=origins, pages=pages)
        self.seeds = [web.url(host, 0) for host in range(hosts)]
        self.urls = [web.url(host, page) for host in range(hosts) for page in range(pages)]
        self.state = State(web, latency)
        self.met = Counter()
        self._coming = {}  # By trouble and host: how long it will last.
        self._until = defaultdict(float)
        self.let_through_at = defaultdict(float)  # By host.
        self.spoilt = set()
        self.transports = defaultdict(set)  # By host.
        self._servers = {}
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        corpus()  # Built now, since later it would stall the first answers.
        self._thread.start()
        for host in range(len(self.seeds)):
            self._submit(self._listen(host)).result()
        return self

    def __exit__(self, *exception):
        self._submit(self._close()).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def arrivals(self):
        return self.state.record.arrivals

    def stats(self):
        async def summary():
            return self.state.record.summary(self.state.web)

        return self._submit(summary()).result()

    def trouble(self, kind, hosts, seconds):
        """It begins with the host's next request, so that it is met even after an outage."""
        for host in hosts:
            self._coming[kind, host] = seconds

    def has(self, kind, host):
        if seconds := self._coming.pop((kind, host), None):
            self._until[kind, host] = time.monotonic() + seconds
            self.let_through_at[host] = time.monotonic()  # So a limiter refuses even a slow node.
        return time.monotonic() < self._until[kind, host]

    def go_down(self, hosts, seconds):
        for host in hosts:
            self._submit(self._stay_down(host, seconds))

    def _submit(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    async def _listen(self, host):
        self._servers[host] = await self._loop.create_server(
            partial(TroubledConnection, self, host), sock=self._sockets[host], backlog=BACKLOG
        )

    def _stop_listening(self, host):
        self._servers.pop(host).close()
        for transport in list(self.transports[host]):
            transport.abort()

    async def _stay_down(self, host, seconds):
        if host in self._servers:
            address = self._sockets[host].getsockname()
            self._stop_listening(host)
            self._sockets[host] = bound(address)  # It refuses connections, and keeps the port.
            self.met["down"] += 1
            await asyncio.sleep(seconds)
            await self._listen(host)

    async def _close(self):
        for task in asyncio.all_tasks() - {asyncio.current_task()}:
            task.cancel()
        for host in list(self._servers):
            self._stop_listening(host)
        for each in self._sockets:
            each.close()
        await asyncio.sleep(0)


class TroubledConnection(Connection):
    def __init__(self, web, host):
        super().__init__(web.state, host)
        self._web = web

    def connection_made(self, transport):
        super().connection_made(transport)
        self._web.transports[self.host].add(transport)

    def connection_lost(self, error):
        self._web.transports[self.host].discard(self.transport)

    def answer(self, record, arrival, page):
        for kind in ("hang", "limit", "spoil"):
            if self._web.has(kind, self.host) and getattr(self, f"_{kind}")(arrival):
                self._web.met[kind] += 1
                record.leave(arrival)
                if page is not None:
                    record.fetches -= Counter([(self.host, page)])
                return
        super().answer(record, arrival, page)

    def _hang(self, arrival):
        return True

    def _limit(self, arrival):
        if arrival.arrived - self._web.let_through_at[self.host] >= LIMITED_GAP:
            self._web.let_through_at[self.host] = arrival.arrived
            return False
        self.send(HTTPStatus.TOO_MANY_REQUESTS, "text/plain", b"Slow down.\n")
        return True

    def _spoil(self, arrival):
        spoilt, url = self._web.spoilt, (self.host, arrival.path)
        if url in spoilt or len(self._web.arrivals()) % 3:
            return False
        spoilt.add(url)
        self.transport.write(SPOILT[len(spoilt) % len(SPOILT)])
        self.transport.close()
        return True


def bound(address):
    # asyncio turns Nagle's algorithm off only on sockets that name their protocol.
    listener = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    listener.bind(address)
    return listener
