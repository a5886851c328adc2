"""What a node keeps from its start to its end, whatever happens to the store."""

from dataclasses import dataclass, field

from distcrawl.cluster.crawl import Crawl
from distcrawl.cluster.membership import StoreClock
from distcrawl.download.resolver import Resolver
from distcrawl.frontier.codec import Codec
from distcrawl.frontier.ledger import Account
from distcrawl.frontier.links import KnownLinks, Outbox
from distcrawl.frontier.turn import Turns
from distcrawl.options import Options
from distcrawl.plan import Plan
from distcrawl.results.keeper import Results
from distcrawl.web.traps import Traps


@dataclass(frozen=True)
class Equipment:
    name: str
    agent: str  # The product token for robots.txt.
    options: Options
    plan: Plan
    crawl: Crawl
    clock: StoreClock
    codec: Codec
    resolver: Resolver
    results: Results
    turns: Turns
    account: Account = field(default_factory=Account)
    outbox: Outbox = field(default_factory=Outbox)
    known_links: KnownLinks = field(default_factory=KnownLinks)
    traps: Traps = field(default_factory=Traps)
