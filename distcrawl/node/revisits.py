"""When a peer may be asked again after a crash, which leaves unknown whether it was asked.

Invariant: a lease that an earlier owner left is sent only after the time for which servents
remember a caller. A peer on this PC is asked at once, and waited for only if it objects.
"""

from typing import Self

from scrapy import Request
from scrapy.settings import BaseSettings

from distcrawl.cluster.config import checked, number
from distcrawl.core.notices import duration, notices
from distcrawl.web.gnutella.visit import STEP, Step
from distcrawl.web.networks import LOOPBACK, kind_opened_by
from distcrawl.web.urls import host_of

# gtk-gnutella, the strictest, serves a caller one crawl in 300 s and one Browse Host an hour.
CRAWL_GAP = 300.0
CRAWL_GAPS_PER_BROWSE = 12


class Revisits:
    def __init__(self, gap: float | None) -> None:
        self._gap = gap
        self._in_doubt: set[str] = set()
        self._told: set[float] = set()

    @classmethod
    def from_settings(cls, settings: BaseSettings) -> Self:
        name = "GNUTELLA_REVISIT_DELAY"
        is_set = settings[name] not in (None, "", "none", "None")
        return cls(checked(name, settings[name], number(float, 0)) if is_set else None)

    def inherit(self, request: Request) -> float:
        """Seconds for which the peer must rest first."""
        if self._gap is None and kind_opened_by(host_of(request.url)) == LOOPBACK:
            self._in_doubt.add(request.url)
            return 0.0
        return self.rest_before(request)

    def take_doubt(self, request: Request) -> bool:
        """Whether it was sent with no rest, and may have been sent before. True only once."""
        was_in_doubt = request.url in self._in_doubt
        self._in_doubt.discard(request.url)
        return was_in_doubt

    def rest_before(self, request: Request) -> float:
        is_browse = request.meta.get(STEP) == Step.BROWSE
        seconds = CRAWL_GAP if self._gap is None else self._gap
        seconds *= CRAWL_GAPS_PER_BROWSE if is_browse else 1
        if seconds and seconds not in self._told:
            self._told.add(seconds)
            notices.info(
                f"Some peers may just have been {'browsed' if is_browse else 'greeted'} by a node "
                f"that stopped, so they wait {duration(seconds)} (GNUTELLA_REVISIT_DELAY)."
            )
        return seconds
