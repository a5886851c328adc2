"""Only a host's owner talks to it, so its connections, cookies, DNS and robots rules stay warm."""

from scrapy import Request
from scrapy.exceptions import IgnoreRequest

from distcrawl.frontier.turn import TurnMissed
from middlewares.base import NodeMiddleware


class AffinityMiddleware(NodeMiddleware):
    """The first downloader middleware, so that no other spends anything on a lost host."""

    def process_request(self, request: Request) -> None:
        turn = self.node.turn_of(request)
        if turn is None:
            raise IgnoreRequest(
                f"{request} did not come from the scheduler, so its host may be another node's "
                "and may not be due. Yield it from a callback, in place of engine.download_async"
            )
        if not turn.issuer.owns(turn.host):
            raise TurnMissed
