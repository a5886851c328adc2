"""What a node keeps from its start to its end, whatever happens to the store."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from distcrawl.cluster.config import NodeConfig
from distcrawl.cluster.crawl import Crawl
from distcrawl.cluster.membership import Clock
from distcrawl.frontier.checkpoint import Outbox
from distcrawl.frontier.codec import Codec
from distcrawl.frontier.guard import Guard
from distcrawl.frontier.hooks import SpiderHooks
from distcrawl.frontier.links import SeenCache
from distcrawl.frontier.outcomes import NodeStats
from distcrawl.frontier.recrawl import Recrawl
from distcrawl.frontier.resolver import Resolver
from distcrawl.frontier.turn import InFlight
from distcrawl.store.results.keeper import Results
from distcrawl.web.traps import Traps


@dataclass(frozen=True)
class Equipment:
    name: str
    options: NodeConfig
    plan: SpiderHooks
    crawl: Crawl
    clock: Clock
    codec: Codec
    resolver: Resolver
    guard: Guard
    results: Results
    turns: InFlight
    stats: NodeStats = field(default_factory=NodeStats)
    outbox: Outbox = field(default_factory=Outbox)
    # By the network of their pages: a link that one may not follow is still new to another.
    seen: dict[str, SeenCache] = field(default_factory=lambda: defaultdict(SeenCache))
    traps: Traps = field(default_factory=Traps)
    # Each is told of every page's URL and links, those outside the scope too.
    link_listeners: list[Callable[[str, Sequence[str]], None]] = field(default_factory=list)

    def agent(self) -> str:
        return self.crawl.config.robots_token

    @cached_property
    def visits(self) -> Recrawl:
        return Recrawl(self.crawl, self.results.journal, self.outbox, self.codec)
