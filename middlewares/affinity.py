"""Only a host's owner talks to it, so its connections, cookies, DNS and robots rules stay warm."""

from scrapy import Request

from distcrawl.frontier.turn import FetchDeferred
from middlewares.base import NodeMiddleware


class AffinityMiddleware(NodeMiddleware):
    """The first downloader middleware, so that no other spends anything on a lost host."""

    def process_request(self, request: Request) -> None:
        turn = self.node.fetch_of(request)
        if turn is None or not turn.issuer.owns(turn.host):
            raise FetchDeferred
