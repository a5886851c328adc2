"""Reading the answer to a request for robots.txt, by RFC 9309.

The frontier asks for the file with a slot of its host, and holds the host's queue until it is read,
so a forbidden URL is never handed out.
"""

from scrapy import Request
from scrapy.http import Response

from distcrawl.web.robots import MAX_BYTES, Reply
from distcrawl.web.urls import Normaliser
from middlewares.base import NodeMiddleware
from middlewares.redirects import location_of

_EXACT = Normaliser(strip_parameters=())


class RobotsMiddleware(NodeMiddleware):
    def process_response(self, request: Request, response: Response) -> Response:
        fetch = self.node.fetch_of(request)
        if fetch and fetch.is_for_robots:
            fetch.robots_reply = read_reply(response)
        return response


def read_reply(response: Response) -> tuple[Reply, bytes]:
    status = response.status
    if status < 300:
        body = response.body
        if len(body) > MAX_BYTES:  # Half a line could forbid or allow more than the whole one.
            body = body[:MAX_BYTES].rpartition(b"\n")[0]
        return Reply.RULES, body
    if status >= 500 or status == 429:
        return Reply.UNREACHABLE, b"HTTP %d" % status
    location = location_of(response)
    if location and (target := _EXACT.normalise(location, response.url)):
        return Reply.REDIRECT, target.encode()
    return Reply.RULES, b""
