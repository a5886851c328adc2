"""The first and the last downloader middleware: a request goes on only while its slot is valid.

Only a host's owner talks to it, so its connections, DNS answers and robots rules stay warm.
"""

from datetime import UTC
from email.utils import parsedate_to_datetime

from scrapy import Request
from scrapy.exceptions import DownloadTimeoutError
from scrapy.http import Headers, Response

from distcrawl.core.notices import notices
from distcrawl.frontier.fetch import Fetch, FetchDeferred
from distcrawl.frontier.hosts import FIRST_BACKOFF, NOTABLE_WAIT
from middlewares.base import NodeMiddleware

OVERLOADED = (429, 503)
GONE = (404, 410)


class AffinityMiddleware(NodeMiddleware):
    """The first downloader middleware, so that no other spends anything on a lost host."""

    def process_request(self, request: Request) -> None:
        fetch = self.node.fetch_of(request)
        if fetch is None or not fetch.slot.is_valid():
            raise FetchDeferred


class PolitenessMiddleware(NodeMiddleware):
    """Pages, robots.txt, retries and redirects all pass here, each with a slot of its own."""

    def process_request(self, request: Request) -> None:
        if fetch := self.node.fetch_of(request):
            fetch.clear(self.node.clock.monotonic())

    def process_response(self, request: Request, response: Response) -> Response:
        fetch = self.node.fetch_of(request)
        if fetch is None or fetch.cleared_at is None:  # Answered by a cache.
            return response
        throttle, status, now = fetch.host.throttle, response.status, self.node.clock.store_time()
        if status >= 300 and status not in GONE and (wait := retry_after(response.headers, now)):
            if status in OVERLOADED:
                throttle.back_off(self.node.clock.monotonic(), fetch.cleared_at, is_timed=True)
            self._hold_off(fetch, wait)
        elif status in OVERLOADED or (status >= 500 and fetch.is_for_robots):
            self._back_off(fetch)
        else:
            throttle.answered_at = now
            if throttle.recover(fetch.cleared_at):
                fetch.slot.save_host()
        return response

    def process_exception(self, request: Request, exception: Exception) -> None:
        if isinstance(exception, DownloadTimeoutError) and (fetch := self.node.fetch_of(request)):
            self._back_off(fetch)

    def _hold_off(self, fetch: Fetch, seconds: float) -> None:
        fetch.host.throttle.hold_off(self.node.clock.monotonic(), seconds)
        fetch.slot.save_host()
        if seconds >= NOTABLE_WAIT:
            notices.info(f"{fetch.host.name} asks for a rest of {seconds:,.0f} s (Retry-After).")

    def _back_off(self, fetch: Fetch) -> None:
        throttle, meta = fetch.host.throttle, fetch.request.meta
        if throttle.answered_at > meta.setdefault("refused_at", self.node.clock.store_time()):
            self._hold_off(
                fetch, FIRST_BACKOFF
            )  # The host has served others since: it is this URL.
        elif fetch.cleared_at is not None:
            throttle.back_off(self.node.clock.monotonic(), fetch.cleared_at)
            fetch.slot.save_host()


def retry_after(headers: Headers, now: float) -> float:
    """Seconds; 0 if the header is absent, junk or past. A date counts from the server's own."""
    value = (headers.get(b"Retry-After") or b"").strip()
    if value.replace(b".", b"", 1).isdigit():
        return float(value)
    until = _timestamp(value)
    return max(until - (_timestamp(headers.get(b"Date") or b"") or now), 0) if until else 0


def _timestamp(value: bytes) -> float | None:
    try:
        date = parsedate_to_datetime(value.decode("latin-1"))
        return date.replace(tzinfo=date.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None
