"""Extensions that change a node's view of the world, so that tests can stay on loopback."""

from distcrawl.frontier import guard, resolver
from distcrawl.node.download import gnutella as revisits
from distcrawl.web import networks
from distcrawl.web.networks import kind_of_address


class EveryNameIsLoopback:
    def __init__(self):
        async def ask(self, host):
            return {"127.0.0.1": 60}

        resolver.Resolver._ask = ask


class Ipv6LoopbackIsPublic:
    def __init__(self):
        def kind(address):
            return None if address == "::1" else kind_of_address(address)

        guard.kind_of_address = networks.kind_of_address = kind


class ServentsForgetInASecond:
    def __init__(self):
        revisits.CRAWL_DELAY = 1.0
