"""The first and the last downloader middleware: a request goes on only while its slot is valid.

Only a host's owner talks to it, so its connections, DNS answers and robots rules stay warm.
"""

from datetime import UTC
from email.utils import parsedate_to_datetime

from scrapy import Request
from scrapy.exceptions import (
    CannotResolveHostError,
    DownloadConnectionRefusedError,
    DownloadTimeoutError,
)
from scrapy.http import Headers, Response

from distcrawl.core.notices import notices
from distcrawl.core.reasons import Code, Reason, describe
from distcrawl.frontier.fetch import Fetch, FetchDeferred, State
from distcrawl.frontier.health import PATIENCE, PATIENCE_BY_STATUS, Attempt, Blame
from distcrawl.frontier.hosts import NOTABLE_WAIT
from middlewares.base import NodeMiddleware

GONE = (404, 410)
ROBOTS_BACKOFF = 5.0
_AFTER_CONNECTING = (Code.TIMEOUT, Code.DROPPED)
_CODES = (
    (CannotResolveHostError, Code.DNS),
    (DownloadConnectionRefusedError, Code.CONNECT),
    (DownloadTimeoutError, Code.TIMEOUT),
)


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
        host, status, clock = fetch.host, response.status, self.node.clock
        if status < 400:
            self._answered(fetch, fetch.cleared_at, status)
        elif status >= 502 and is_proxy_error(request, response):
            reason = Reason(Code.CONNECT, f"the proxy did not reach it (HTTP {status})")
            self._failed(fetch, reason, 0, has_connected=False)
        elif self.node.frontier.health.suspects(host, status, is_new_url=_is_new_url(fetch)):
            self._failed(fetch, Reason(Code.HTTP, str(status)), status, has_connected=True)
        else:
            self._answered(fetch, fetch.cleared_at, status)
        if status >= 300 and status not in GONE:
            wait = retry_after(response.headers, clock.store_time())
            if status >= 500 and fetch.is_for_robots and fetch.blame is Blame.URL:
                # Its retries decide for the whole host, so they are spread out.
                pending = host.robots.pending.get(request.url)
                wait = max(wait, ROBOTS_BACKOFF * (pending.attempts + 1) if pending else 0)
            if wait and fetch.blame is not Blame.DEAD:
                host.throttle.hold_off(clock.monotonic(), wait)
                fetch.slot.save_host()
            if wait >= NOTABLE_WAIT:
                notices.info(f"{host.name} asks for a wait of {wait:,.0f} s (Retry-After).")
        return response

    def process_exception(self, request: Request, exception: Exception) -> None:
        if (fetch := self.node.fetch_of(request)) is None:
            return
        reason = Reason.parse(describe(exception))
        has_connected = fetch.state is State.SENT and reason.code in _AFTER_CONNECTING
        if reason.code is Code.OTHER:  # Another handler's, which does not say when it connects.
            code = next((c for kind, c in _CODES if isinstance(exception, kind)), Code.OTHER)
            reason, has_connected = Reason(code, reason.detail), code in _AFTER_CONNECTING
        if reason.code in PATIENCE:
            self._failed(fetch, reason, 0, has_connected=has_connected)

    def _answered(self, fetch: Fetch, started_at: float, status: int) -> None:
        host, request, frontier = fetch.host, fetch.request, self.node.frontier
        if not request.url.startswith("http"):
            return
        is_first_page = not (host.origin or fetch.is_for_robots)
        if not fetch.is_for_robots:
            host.server_errors *= status in PATIENCE_BY_STATUS
            waited = self.node.clock.monotonic() - started_at
            host.throttle.answered(request.meta.get("download_latency", waited), fetch.lag)
        where = _origin(request), frontier.guard.led_from(request)
        is_back = frontier.health.answered(host, *where, started_at, is_probe=_is_probe(fetch))
        if is_back or (is_first_page and host.loaded and not host.robots.hops):
            fetch.slot.save_host()

    def _failed(self, fetch: Fetch, reason: Reason, status: int, *, has_connected: bool) -> None:
        request, meta, frontier = fetch.request, fetch.request.meta, self.node.frontier
        if fetch.cleared_at is None or not request.url.startswith("http"):
            return
        attempt = Attempt(
            *(_origin(request), frontier.guard.led_from(request), fetch.cleared_at, reason, status),
            has_connected=has_connected,
            is_retry="retry_times" in meta,
            is_for_robots=fetch.is_for_robots,
            is_probe=_is_probe(fetch),
        )
        fetch.blame = frontier.health.failed(fetch.host, attempt)
        fetch.slot.save_host()
        # Only a host's owner sees its run of failures, and could end the wait.
        may_wait = fetch.host.loaded or frontier.health.outage
        if fetch.blame is Blame.AWAY and may_wait and meta.get("max_retry_times") != 0:
            # Whichever middleware retries it adds this back, so the project's own rules hold.
            meta["retry_times"] = meta.get("retry_times", 0) - 1


def _origin(request: Request) -> str:
    return "/".join(request.url.split("/", 3)[:3])


def is_proxy_error(request: Request, response: Response) -> bool:
    """By the header of RFC 9209, or by Squid's."""
    headers = response.headers
    is_error = b"X-Squid-Error" in headers or b"error=" in (headers.get("Proxy-Status") or b"")
    return is_error and bool(request.meta.get("proxy"))


def _is_new_url(fetch: Fetch) -> bool:
    return not (fetch.is_for_robots or "retry_times" in fetch.request.meta)


def _is_probe(fetch: Fetch) -> bool:
    pending = fetch.is_for_robots and fetch.host.robots.pending.get(fetch.request.url)
    return bool(pending and pending.is_probe)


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
