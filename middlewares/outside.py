"""In an audit, other people's hosts get none of the user's secrets, and cannot hold it up."""

from cachetools import FIFOCache
from scrapy import Request
from scrapy.http import Response

from distcrawl.cluster.control import message
from distcrawl.core.notices import notices
from distcrawl.node.node import Node
from distcrawl.web.urls import host_of, origin_of
from middlewares.base import NodeMiddleware
from middlewares.politeness import retry_after

REFUSALS = (429, 503)
MOST_REFUSALS = 3  # In a row.
LONGEST_WAIT = 60.0
REMEMBERED_HOSTS = 10_000


class OutsideHostsMiddleware(NodeMiddleware):
    """It comes after the default headers, and sees a response before the retry middleware."""

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        headers = node.crawler.settings.getdict("DEFAULT_REQUEST_HEADERS")
        self._own_headers = [n for n in headers if not n.lower().startswith(("accept", "user-"))]
        self._refusals = FIFOCache[str, int](REMEMBERED_HOSTS)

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
            wait = retry_after(response.headers, self.node.clock.store_time())
            if count == MOST_REFUSALS or wait > LONGEST_WAIT:
                notices.info(f"{host} asks to be left alone, so its other links are not checked.")
                self.node.frontier.outbox.messages.append(message("block", [host, True]))
        return response

    def _is_outside(self, request: Request) -> bool:
        """By its host alone: robots.txt is in the scope of each folder."""
        is_web = request.url.startswith("http")
        return is_web and not self.node.crawl.in_scope(f"{origin_of(request.url + '/')}/robots.txt")
