"""Every lease ends here: in the journal if it gave no page, and then in the checkpoint."""

import logging
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from scrapy import Request

from distcrawl.core.errors import CrawlError
from distcrawl.frontier.checkpoint import Checkpoint
from distcrawl.frontier.codec import Codec
from distcrawl.frontier.hosts import Host
from distcrawl.frontier.recrawl import Recrawl
from distcrawl.store.results.journal import Journal, Kind
from distcrawl.store.values import Ack, Entry, Outcome

logger = logging.getLogger(__name__)

LONGEST_REASON = 500
MOST_REASONS = 100
UNSTORED = "a request was not stored"  # Why a page is kept to be fetched again.


def shortened(reason: str) -> str:
    return reason[:LONGEST_REASON].encode(errors="replace").decode()


class NodeStats:
    """What this process did, for its last lines."""

    def __init__(self) -> None:
        self.outcomes: Counter[Outcome] = Counter()
        self.skips: Counter[str] = Counter()
        self.first_problem: str | None = None
        self.pipeline_error: str | None = None
        self.incomplete: set[bytes] = set()  # Leases whose pages gave a request that is not stored.

    @property
    def fetched(self) -> int:
        return self.outcomes[Outcome.PAGE] + self.outcomes[Outcome.DUPLICATE]

    def unkept_pages(self, log: Path) -> CrawlError:
        return CrawlError(
            f"A pipeline failed ({self.pipeline_error}; see {log}), so some pages were not kept. "
            "Mend it, then run the same command to fetch them again."
        )

    def skip(self, reason: str, count: int = 1) -> None:
        known = reason in self.skips or len(self.skips) < MOST_REASONS
        self.skips[reason if known else "other"] += count


class OutcomeRecorder:
    def __init__(
        self,
        checkpoint: Checkpoint,
        journal: Journal,
        codec: Codec,
        stats: NodeStats,
        visits: Recrawl,
        dead_end: Callable[[Request], None],
    ) -> None:
        self._dead_end = dead_end
        self._visits = visits
        self._checkpoint = checkpoint
        self._journal = journal
        self._codec = codec
        self._stats = stats

    def close(
        self,
        host: Host,
        entry: Entry,
        request: Request | None,
        outcome: Outcome,
        reason: str = "",
        then: Callable[[], None] | None = None,
    ) -> None:
        reason = shortened(reason)
        if request:
            self._visits.ended(entry, request, outcome, reason)
        if entry.again and outcome != Outcome.REQUEUED:  # Its first visit was counted.
            outcome = Outcome.PASSED_ON
        self._stats.outcomes[outcome] += 1
        if outcome in (Outcome.FAILED, Outcome.SKIPPED, Outcome.PARKED):
            if request:
                self._dead_end(request)
            url = request.url if request else host.name
            record = {
                "url": url,
                "reason": reason,
                "referer": request and request.meta.get("referer"),
            }
            self._stats.first_problem = self._stats.first_problem or f"{url}: {reason}"
            if outcome == Outcome.FAILED:
                logger.info("Failed %s: %s", url, reason)
                self._journal.record(Kind.FAILURE, record)
                entry = self._codec.afresh(entry)
            else:
                self._stats.skip(reason)
                self._journal.record(Kind.SKIP, record)
        if (incomplete := self._stats.incomplete) and entry.lease_id in incomplete:
            incomplete.remove(entry.lease_id)  # The journal lists the request in its place.
            outcome, reason = Outcome.FAILED, UNSTORED
        self._checkpoint.finish(host.bucket, Ack(entry, outcome, reason), then)
