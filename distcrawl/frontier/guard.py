"""Keeping public pages from leading the crawl into the user's own network.

Invariant: a request reaches a private address only if what led to it was on that kind of network:
a seed by its spelling, and a page or a redirect by the address that served it. The request carries
that fact, and a handler connects only to an address that has passed here, so no later DNS answer
can change either. Through a proxy no address is known, and the host's spelling is judged.
"""

from collections.abc import Sequence
from ipaddress import IPv4Address, IPv6Address

from scrapy import Request
from scrapy.exceptions import IgnoreRequest
from scrapy.http import Response

from distcrawl.cluster.crawl import Crawl
from distcrawl.core.reasons import Code, Reason
from distcrawl.frontier.resolver import Resolver
from distcrawl.web.networks import NETWORK, PUBLIC, kind_of_address
from distcrawl.web.targets import FILES, network_of_host, queue_of, spelt_network

REMEDY = "ALLOW_PRIVATE_ADDRESSES=True allows it"


class Refused(IgnoreRequest):
    """A failure that no second attempt could mend."""


def refusal(cause: str) -> Refused:
    return Refused(str(Reason(Code.PRIVATE_ADDRESS, f"{cause} ({REMEDY})")))


class Guard:
    def __init__(self, crawl: Crawl, resolver: Resolver) -> None:
        self._crawl = crawl
        self._resolver = resolver

    def is_open(self, host: str) -> bool:
        """To any page."""
        return self._crawl.config.allow_private or self._resolver.is_overridden(host)

    def allows(self, host: str, address: str, network: str) -> bool:
        return kind_of_address(address) in (None, network) or self.is_open(host)

    async def addresses(self, host: str, network: str) -> Sequence[str]:
        """Those to which a page on `network` may lead. Raises Refused if there are none."""
        addresses = await self._resolver.addresses(host)
        if allowed := [each for each in addresses if self.allows(host, each, network)]:
            return allowed
        kind = kind_of_address(addresses[0])
        raise refusal(f"{addresses[0]} is a {kind} address")

    def check_spelling(self, host: str, network: str) -> None:
        """All that can be judged of a host whose name a proxy resolves."""
        kind = network_of_host(self._resolver.literal(host) or host)
        if kind not in (PUBLIC, network) and not self.is_open(host):
            raise refusal(f"{host} is a {kind} address")

    def check_file(self, request: Request) -> None:
        """This PC's files are a network of their own. An earlier release marked no request."""
        if request.meta.get(NETWORK, FILES) != FILES and not self._crawl.config.allow_private:
            raise refusal("a page from the network may not lead to a file")

    def served_from(self, host: str, request: Request, response: Response) -> str:
        if request.url.startswith("file:"):
            return FILES
        return self.network_of(host, None if request.meta.get("proxy") else response.ip_address)

    def network_of(self, host: str, address: str | IPv4Address | IPv6Address | None) -> str:
        """The one to which what `host` has served from `address` may lead."""
        if self._resolver.is_overridden(host):
            return PUBLIC
        if address is None or self.is_open(host):
            return network_of_host(host)
        return kind_of_address(address) or PUBLIC

    def led_from(self, request: Request) -> str:
        network: str | None = request.meta.get(NETWORK)
        return network or self._judge_by_referer(request)

    def _judge_by_referer(self, request: Request) -> str:
        """For a request that an earlier release queued, or that no page made.

        It reaches only networks that seeds name. The address of a name that referred is not known,
        so such a name leads only to itself.
        """
        meta, opened = request.meta, self._crawl.opened_networks
        header = (request.headers.get(b"Referer") or b"").decode("latin-1")
        referer = meta.get("redirect_urls", [meta.get("referer") or header])[-1]
        if (network := spelt_network(referer or request.url)) in opened:
            return network
        is_own = referer and queue_of(referer) == queue_of(request.url)
        return min(opened) if opened and is_own else PUBLIC
