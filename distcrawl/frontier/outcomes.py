"""The end of each lease: in the journal if it gave no page, and then in the checkpoint."""

import logging
from collections.abc import Callable

from scrapy import Request

from distcrawl.core.reasons import NO_REASON, Code, Reason
from distcrawl.frontier.checkpoint import Checkpoint
from distcrawl.frontier.frontier import Frontier
from distcrawl.frontier.hosts import Host
from distcrawl.frontier.recrawl import revisit_of
from distcrawl.store.results.journal import Kind
from distcrawl.store.values import BORROWED, Ack, Entry, Outcome

logger = logging.getLogger(__name__)

_FIRST_LINK = "distcrawl_first_link"  # In meta.


class OutcomeRecorder:
    def __init__(self, frontier: Frontier, checkpoint: Checkpoint) -> None:
        self._frontier = frontier
        self._checkpoint = checkpoint
        self.wait_for_room = checkpoint.wait_for_room

    def record(
        self,
        host: Host,
        entry: Entry,
        request: Request | None,
        outcome: Outcome,
        reason: Reason = NO_REASON,
        *,
        is_complete: bool = True,
        then: Callable[[], None] | None = None,
    ) -> None:
        """`then` is called once the store has the outcome. A page that is not complete gave a
        request that could not be stored, so it is kept to be fetched again."""
        frontier, stats, text = self._frontier, self._frontier.stats, ""
        if request:
            frontier.recrawl.ended(entry, request, outcome, reason)
            if host.bucket != BORROWED:
                frontier.recount.ended(entry, request, outcome)
        if entry.again and outcome != Outcome.REQUEUED:  # Its first visit was counted.
            stats.revisits += outcome != Outcome.PARKED and revisit_of(request) is not None
            outcome = Outcome.PASSED_ON
        stats.outcomes[outcome] += 1
        if outcome in (Outcome.FAILED, Outcome.SKIPPED, Outcome.PARKED):
            if request:
                frontier.hooks.dead_end(request)
            url, link, referer = (
                (request.url, *_link_to(request)) if request else (host.name, None, None)
            )
            kind = Kind.FAILURE if outcome == Outcome.FAILED else Kind.SKIP
            text = frontier.set_aside(kind, url, reason, referer, ends_lease=True, link=link)
            stats.first_problem = stats.first_problem or f"{url}: {text}"
            if outcome == Outcome.FAILED:
                logger.info("Failed %s: %s", url, text)
                stats.fail(text, host.name)
                entry = frontier.codec.afresh(entry)
            else:
                stats.skip(text)
        if not is_complete:
            outcome, text = Outcome.FAILED, str(Reason(Code.UNSTORED))
        self._checkpoint.finish(host.bucket, Ack(entry, outcome, text), then)


def note_redirect(request: Request, redirected: Request) -> None:
    """Scrapy's own redirects overwrite the Referer header, and leave no record."""
    link, referer = _link_to(request)
    redirected.meta[_FIRST_LINK] = [redirected.url, link or request.url, referer]


def _link_to(request: Request) -> tuple[str | None, str | None]:
    """Where such redirects began, if any led here, and the page that has the link."""
    url, link, referer = request.meta.get(_FIRST_LINK, (None, None, None))
    # A spider may copy a response's meta to its further requests.
    return (link, referer) if url == request.url else (None, _referer_of(request))


def _referer_of(request: Request) -> str | None:
    """Our spiders name the page in meta. For any other, Scrapy names it in a header."""
    if "referer" in request.meta:
        return request.meta["referer"]  # type: ignore[no-any-return]
    return (request.headers.get(b"Referer") or b"").decode(errors="replace") or None
