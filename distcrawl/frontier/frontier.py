"""A node's frontier, as its spider, middlewares and pipelines use it.

It lasts from the node's start to its end, whatever happens to the store. What one session believes
about the store is in `OwnedBuckets`.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from math import inf

from scrapy import Request

from distcrawl.cluster.config import NodeConfig
from distcrawl.cluster.crawl import Crawl
from distcrawl.core.clock import Clock
from distcrawl.frontier.checkpoint import Outbox
from distcrawl.frontier.codec import Codec
from distcrawl.frontier.fetch import InFlight
from distcrawl.frontier.guard import Guard
from distcrawl.frontier.health import Health
from distcrawl.frontier.hooks import SpiderHooks
from distcrawl.frontier.loops import RedirectLoops
from distcrawl.frontier.recount import Recount
from distcrawl.frontier.recrawl import Recrawl
from distcrawl.frontier.repeats import Repeats
from distcrawl.frontier.resolver import Resolver
from distcrawl.store.results.journal import Kind, Results
from distcrawl.store.values import Outcome
from distcrawl.web.traps import Traps

GENERATION = 100_000
LONGEST_REASON = 500
MOST_REASONS = 100


class SeenCache:
    """Links that the store is known to have. Of two generations, the older is dropped, so a link
    stays known as long as pages keep naming it."""

    def __init__(self, generation: int = GENERATION) -> None:
        self._generation = generation
        self._young: dict[str, int] = {}
        self._old: dict[str, int] = {}

    def fresh(self, urls: Iterable[str], depth: int, wanted: Callable[[str], bool]) -> list[str]:
        """The wanted URLs that are not known at this depth or less. They are known from now on."""
        young, fresh = self._young, []
        for url in [url for url in urls if young.get(url, inf) > depth]:
            if self._old.get(url, inf) <= depth:
                young[url] = self._old[url]
            elif wanted(url):
                young[url] = depth
                fresh.append(url)
        if len(young) >= self._generation:
            self._young, self._old = {}, young
        return fresh


class NodeStats:
    """What this process did, for its last lines."""

    def __init__(self) -> None:
        self.outcomes: Counter[Outcome] = Counter()
        self.skips: Counter[str] = Counter()
        self.failures: Counter[str] = Counter()
        self.first_problem: str | None = None
        self.revisits = 0

    @property
    def fetched(self) -> int:
        return self.outcomes[Outcome.PAGE] + self.outcomes[Outcome.DUPLICATE] + self.revisits

    def skip(self, reason: str, count: int = 1) -> None:
        _count(self.skips, reason, count)

    def fail(self, reason: str, host: str) -> None:
        _count(self.failures, reason.replace(f" {host}:", " the host:"), 1)


def _count(reasons: Counter[str], reason: str, count: int) -> None:
    reasons[reason if reason in reasons or len(reasons) < MOST_REASONS else "other"] += count


@dataclass(frozen=True, kw_only=True)
class Frontier:
    node: str  # Its name.
    config: NodeConfig
    hooks: SpiderHooks
    crawl: Crawl
    clock: Clock
    codec: Codec
    resolver: Resolver
    guard: Guard
    results: Results
    in_flight: InFlight
    stats: NodeStats = field(default_factory=NodeStats)
    outbox: Outbox = field(default_factory=Outbox)
    # By the network of their pages: a link that one may not follow is still new to another.
    seen: dict[str, SeenCache] = field(default_factory=lambda: defaultdict(SeenCache))
    traps: Traps = field(default_factory=Traps)

    def __post_init__(self) -> None:
        self.results.journal.listeners.append(self.recount.saw_record)

    @cached_property
    def recount(self) -> Recount:
        return Recount(self.crawl, self.outbox, self.in_flight, self.repeats)

    @cached_property
    def repeats(self) -> Repeats:
        return Repeats(self.crawl, self.outbox)

    @cached_property
    def recrawl(self) -> Recrawl:
        recrawl = Recrawl(self.crawl, self.results.journal, self.outbox, self.codec)
        recrawl.duplicate_listeners.append(self.recount.duplicate_queued_again)
        return recrawl

    @cached_property
    def loops(self) -> RedirectLoops:
        return RedirectLoops(self.crawl, self.outbox, self.codec)

    @cached_property
    def health(self) -> Health:
        config_for = self.crawl.config_for
        return Health(
            self.clock, self.resolver, self.config.retries, lambda name: config_for(name).delay
        )

    def enqueue(self, requests: Iterable[Request]) -> None:
        """Past Scrapy's scheduler. They reach the store with the next commit."""
        self.outbox.entries += map(self.codec.encode, requests)

    def follow_moved_seed(self, target: str) -> None:
        self.outbox.messages += self.crawl.follow_moved_seed(target)

    def set_aside(
        self,
        kind: Kind,
        url: str,
        reason: object,
        referer: str | None = None,
        *,
        ends_lease: bool = False,
        link: str | None = None,
    ) -> str:
        """Lists a URL as a failure or a skip. Gives the reason as it was written.

        `link` is what the referer holds, if redirects that have no record led from that."""
        if kind is Kind.SKIP and not ends_lease:
            self.recount.skipped_unqueued(url)
        text = str(reason)[:LONGEST_REASON].encode(errors="replace").decode()
        record = {"url": url, "reason": text, "referer": referer}
        self.results.journal.record(kind, record | {"link": link} if link else record)
        return text
