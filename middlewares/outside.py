"""In an audit, other people's hosts get none of the user's secrets, and cannot hold it up."""

import asyncio

from scrapy import Request, signals
from scrapy.http import Response

from distcrawl.cluster.control import message
from distcrawl.core.notices import notices
from distcrawl.core.recent import Recent
from distcrawl.node.node import Node
from distcrawl.web.urls import host_of
from middlewares.base import NodeMiddleware

PLAIN_HEADERS = ("accept", "accept-encoding", "accept-language", "user-agent")
REFUSALS = (429, 503)
MOST_REFUSALS = 3  # In a row.
LONGEST_WAIT = 60.0
REVIEW_INTERVAL = 1.0
REMEMBERED_HOSTS = 10_000


class OutsideHostsMiddleware(NodeMiddleware):
    """It comes after the default headers, and sees a response before the retry middleware."""

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        headers = node.crawler.settings.getdict("DEFAULT_REQUEST_HEADERS")
        self._own_headers = [name for name in headers if name.lower() not in PLAIN_HEADERS]
        self._refusals = Recent[str, int](REMEMBERED_HOSTS)
        node.crawler.signals.connect(self._start, signals.spider_opened)

    def process_request(self, request: Request) -> None:
        if self._own_headers and self._is_outside(request):
            for name in self._own_headers:
                request.headers.pop(name, None)

    def process_response(self, request: Request, response: Response) -> Response:
        if response.status not in REFUSALS:
            if self._refusals:
                self._refusals.pop(host_of(request.url), None)
        elif self._is_outside(request):
            request.meta["dont_retry"] = True
            host = host_of(request.url)
            count = self._refusals[host] = self._refusals.get(host, 0) + 1
            if count == MOST_REFUSALS:
                self._leave_alone(host)
        return response

    def _start(self) -> None:
        self.node.cleanup.callback(asyncio.create_task(self._watch_waits()).cancel)

    async def _watch_waits(self) -> None:
        """A host may ask for one in its robots.txt, or by Retry-After with almost any status."""
        node = self.node
        while True:
            await asyncio.sleep(REVIEW_INTERVAL)
            now = node.clock.monotonic()
            for name, host in node.session.buckets.hosts.active.items():
                wait = max(host.throttle.crawl_delay, host.throttle.backoff_until - now)
                if wait > LONGEST_WAIT and self._is_outside_host(name):
                    self._leave_alone(name)

    def _leave_alone(self, host: str) -> None:
        if host not in self.node.crawl.control.blocked:
            notices.info(f"{host} asks to be left alone, so its other links are not checked.")
            self.node.frontier.outbox.messages.append(message("block", [host, True]))

    def _is_outside(self, request: Request) -> bool:
        crawl, url, meta = self.node.crawl, request.url, request.meta
        if not url.startswith("http"):
            return False
        if crawl.config.scope == "any":  # Then only `allow` tells the user's site from others.
            is_seed = meta.get("depth") == 0 and "redirect_urls" not in meta
            return not (is_seed or crawl.admits(url))
        return self._is_outside_host(host_of(url))

    def _is_outside_host(self, host: str) -> bool:
        """robots.txt is in the scope of each folder."""
        name = f"[{host}]" if ":" in host else host
        return not self.node.crawl.in_scope(f"http://{name}/robots.txt")
