"""What a node keeps from its start to its end, whatever happens to the store."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from distcrawl.cluster.crawl import Crawl
from distcrawl.cluster.membership import StoreClock
from distcrawl.cluster.nodeconfig import Options
from distcrawl.frontier.codec import Codec
from distcrawl.frontier.guard import Guard
from distcrawl.frontier.hooks import Plan
from distcrawl.frontier.ledger import Account
from distcrawl.frontier.links import KnownLinks, Outbox
from distcrawl.frontier.recrawl import Visits
from distcrawl.frontier.resolver import Resolver
from distcrawl.frontier.turn import Turns
from distcrawl.store.results.keeper import Results
from distcrawl.web.traps import Traps


@dataclass(frozen=True)
class Equipment:
    name: str
    options: Options
    plan: Plan
    crawl: Crawl
    clock: StoreClock
    codec: Codec
    resolver: Resolver
    guard: Guard
    results: Results
    turns: Turns
    account: Account = field(default_factory=Account)
    outbox: Outbox = field(default_factory=Outbox)
    # By the network of their pages: a link that one may not follow is still new to another.
    known_links: dict[str, KnownLinks] = field(default_factory=lambda: defaultdict(KnownLinks))
    traps: Traps = field(default_factory=Traps)
    # Each is told of every page's URL and links, those outside the scope too.
    link_listeners: list[Callable[[str, Sequence[str]], None]] = field(default_factory=list)

    def agent(self) -> str:
        return self.crawl.policy.robots_token

    @cached_property
    def visits(self) -> Visits:
        return Visits(self.crawl, self.results.journal, self.outbox, self.codec)
