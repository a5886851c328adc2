"""Only a host's owner talks to it, so its connections, cookies, DNS and robots rules stay warm."""

from scrapy import Request

from distcrawl.frontier.fetch import FetchDeferred
from middlewares.base import NodeMiddleware


class AffinityMiddleware(NodeMiddleware):
    """The first downloader middleware, so that no other spends anything on a lost host."""

    def process_request(self, request: Request) -> None:
        fetch = self.node.fetch_of(request)
        if fetch is None or not fetch.slot.is_valid():
            raise FetchDeferred
