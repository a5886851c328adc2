"""Reading the answer to a request for robots.txt, by RFC 9309.

The frontier asks for the file with a slot of its host, and holds the host's queue until it is read,
so a forbidden URL is never handed out.

Invariant: only the origin's word that it has no file means that there are no rules.
"""

from scrapy import Request, signals
from scrapy.http import Response

from distcrawl.core.reasons import Code, Reason
from distcrawl.frontier.fetch import Fetch, FetchDeferred
from distcrawl.node.node import Node
from distcrawl.web.robots import MAX_BYTES, Reply
from distcrawl.web.urls import EXACT, host_of, target_of
from middlewares.base import NodeMiddleware
from middlewares.politeness import is_proxy_error
from middlewares.redirects import cookie_names, location_of

# These speak of the request, the connection or the moment, and not of the file. RFC 9110, 15.
_NOT_ABOUT_THE_FILE = frozenset({202, 206, 304, 408, 421, 425, 429, 431})
_CHALLENGES = (b"Cf-Mitigated", b"X-Amzn-Waf-Action")  # A firewall answers in the site's place.


class RobotsMiddleware(NodeMiddleware):
    """It keeps the same statistics as Scrapy's."""

    is_portable = True  # It does nothing for a page.

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        node.crawler.signals.connect(self._count_forbidden, signals.spider_closed)

    def process_response(self, request: Request, response: Response) -> Response:
        fetch = self.node.fetch_of(request)
        if fetch and fetch.is_for_robots:
            fetch.robots_reply = read_reply(fetch, response)
            status = f"response_status_count/{response.status}"
            self._count("request_count", "response_count", status)
        return response

    def process_exception(self, request: Request, exception: Exception) -> None:
        fetch = self.node.fetch_of(request)
        if fetch and fetch.is_for_robots and not isinstance(exception, FetchDeferred):
            self._count("request_count", f"exception_count/{type(exception)}")

    def _count(self, *names: str) -> None:
        for name in names:
            self.node.crawler.stats.inc_value(f"robotstxt/{name}")

    def _count_forbidden(self) -> None:
        """A forbidden request reaches no middleware."""
        if self.node.sessions and (count := self.node.frontier.stats.skips[Code.FORBIDDEN.value]):
            self.node.crawler.stats.inc_value("robotstxt/forbidden", count)


def read_reply(fetch: Fetch, response: Response) -> tuple[Reply, bytes]:
    status, headers = response.status, response.headers
    answer = Reason(Code.HTTP, str(status))
    if status == 407 or is_proxy_error(fetch.request, response):
        return Reply.UNREACHABLE, str(Reason(Code.PROXY, str(answer))).encode()
    if status >= 500 or status in _NOT_ABOUT_THE_FILE or any(map(headers.get, _CHALLENGES)):
        return Reply.UNREACHABLE, str(answer).encode()
    if status < 300:
        body = response.body
        if len(body) > MAX_BYTES:  # Half a line could forbid or allow more than the whole one.
            body = body[:MAX_BYTES].rpartition(b"\n")[0]
        return Reply.RULES, body
    location = location_of(response)
    if not (location and (target := EXACT.normalise(location, response.url))):
        return Reply.RULES, b""
    if (cookies := cookie_names(fetch.request, response)) and _leads_back(fetch, target):
        # Hops are kept by URL. The fragment makes a new one of a return with more cookies.
        target += f"#{len(cookies)}"
        if target == fetch.request.url and b"Cookie" not in fetch.request.headers:
            return Reply.UNREACHABLE, b"it needs a cookie that is not kept (COOKIES_ENABLED)"
    return Reply.REDIRECT, target.encode()


def _leads_back(fetch: Fetch, target: str) -> bool:
    url, robots = fetch.request.url, fetch.host.robots
    if host_of(target) != fetch.host.name:
        return target_of(target) == "/robots.txt" and host_of(target) in robots.pending[url].askers
    hop = robots.hops.get(target)
    return target == url or (hop is not None and hop.reply == Reply.REDIRECT)
