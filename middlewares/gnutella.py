"""The steps of a visit to a Gnutella peer.

Invariant: each connection has a slot of its own. A further step takes its lease's place in the
queue, with the record so far, so it waits out the host's delay and survives a crash.
"""

from collections.abc import Awaitable
from typing import cast

from scrapy import Request
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response

from distcrawl.frontier.codec import link_request
from distcrawl.node.download.gnutella import PeerResponse
from distcrawl.spiders.gnutella import OVERRIDDEN, GnutellaSpider
from distcrawl.web.gnutella.addresses import at_ip, is_named
from distcrawl.web.gnutella.visit import PEER, STEP, Step, may_browse, was_too_soon
from distcrawl.web.networks import NETWORK
from distcrawl.web.targets import network_of_host
from distcrawl.web.urls import host_of
from middlewares.base import NodeMiddleware


class VisitMiddleware(NodeMiddleware):
    def process_request(self, request: Request) -> Awaitable[Request] | None:
        return self._at_its_address(request) if is_named(request.url) else None

    async def _at_its_address(self, request: Request) -> Request:
        """A seed's name gives way to its address, under which other peers will list it."""
        node, name = self.node, host_of(request.url)
        ip, *_ = await node.frontier.guard.addresses(name, node.frontier.guard.led_from(request))
        if (url := at_ip(request.url, ip)) is None:
            raise IgnoreRequest(f"{name} is {ip}, where no peer can be")
        node.frontier.follow_moved_seed(url)
        link = link_request(url, request.meta["depth"], request.meta["referer"])
        link.meta[NETWORK] = network_of_host(ip)
        if node.resolver.is_overridden(name):
            link.meta[OVERRIDDEN] = True
        return link

    def process_response(
        self, request: Request, response: Response
    ) -> Request | Response | Awaitable[Response]:
        if not isinstance(response, PeerResponse):
            return response
        node, spider = self.node, cast(GnutellaSpider, self.node.crawler.spider)
        step, peer, fetch = (
            request.meta.get(STEP, Step.GREET),
            response.peer,
            node.fetch_of(request),
        )
        if spider.revisits.take_doubt(request) and was_too_soon(step, peer) and fetch:
            fetch.host.throttle.hold_off(
                node.clock.monotonic(), spider.revisits.delay_before(request)
            )
            fetch.slot.save_host()
            return request.replace(dont_filter=True)
        if step == Step.GREET and response.was_dropped:
            return _next_step(request, Step.GREET_AS_OLD, response)
        config = node.crawl.config
        if step == Step.GREET and config.browse and may_browse(peer):
            # The listing may be an hour away. But under a limit, greetings must not run ahead.
            if config.max_pages is None:
                spider.queue_neighbours(peer, request.meta)
            return _next_step(request, Step.BROWSE, response)
        return self._with_name(response) if config.reverse_dns else response

    async def _with_name(self, response: PeerResponse) -> Response:
        response.peer["hostname"] = await self.node.resolver.name_of(host_of(response.url))
        return response


def _next_step(request: Request, step: Step, response: PeerResponse) -> Request:
    meta = request.meta | {STEP: step.value, PEER: response.peer}
    return request.replace(dont_filter=True, meta=meta)
