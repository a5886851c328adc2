"""Keeping a crawl of public sites out of the user's own network.

Invariant: the handler connects only to an address that has passed here, and never resolves the
name again, so no link, redirect, sitemap or DNS answer can lead anywhere else.
"""

import contextlib
from collections.abc import Sequence

from scrapy.exceptions import IgnoreRequest

from distcrawl.cluster.crawl import Crawl
from distcrawl.download.resolver import Resolver
from distcrawl.store.base import StoreUnavailable
from distcrawl.web.networks import kind_of_address

REMEDY = "ALLOW_PRIVATE_ADDRESSES=True allows it"


class Refused(IgnoreRequest):
    """A failure that no second attempt could mend."""


async def allowed_addresses(host: str, resolver: Resolver, crawl: Crawl) -> Sequence[str]:
    addresses = await resolver.addresses(host)
    if crawl.policy.allow_private or resolver.is_overridden(host):
        return addresses
    if allowed := _opened(addresses, crawl):
        return allowed
    with contextlib.suppress(StoreUnavailable):  # A seed may have been added this very moment.
        await crawl.read_log()
    if allowed := _opened(addresses, crawl):
        return allowed
    raise Refused(
        f"refused: {addresses[0]} is a {kind_of_address(addresses[0])} address ({REMEDY})"
    )


def _opened(addresses: Sequence[str], crawl: Crawl) -> list[str]:
    opened = {None, *crawl.opened_networks}
    return [address for address in addresses if kind_of_address(address) in opened]
