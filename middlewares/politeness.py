"""The last gate before the wire, and the first to hear that a server wants a rest."""

import time
from datetime import UTC
from email.utils import parsedate_to_datetime

from scrapy import Request
from scrapy.exceptions import DownloadTimeoutError
from scrapy.http import Headers, Response

from distcrawl.core.notices import notices
from distcrawl.frontier.hosts import FIRST_BACKOFF, NOTABLE_WAIT
from distcrawl.frontier.turn import Fetch
from middlewares.base import NodeMiddleware

OVERLOADED = (429, 503)
GONE = (404, 410)


class PolitenessMiddleware(NodeMiddleware):
    """Pages, robots.txt, retries and redirects all pass here, each with a turn of its own."""

    def process_request(self, request: Request) -> None:
        if turn := self.node.fetch_of(request):
            turn.check()
            turn.passed_gate_at = time.monotonic()

    def process_response(self, request: Request, response: Response) -> Response:
        turn = self.node.fetch_of(request)
        if turn is None or turn.passed_gate_at is None:  # Answered by a cache.
            return response
        throttle, status, now = turn.host.throttle, response.status, self.node.kit.clock()
        if status >= 300 and status not in GONE and (rest := retry_after(response.headers, now)):
            if status in OVERLOADED:
                throttle.back_off(time.monotonic(), turn.passed_gate_at, is_timed=True)
            self._rest(turn, rest)
        elif status in OVERLOADED or (status >= 500 and turn.is_for_robots):
            self._back_off(turn)
        else:
            throttle.answered_at = now
            if throttle.recover(turn.passed_gate_at):
                turn.issuer.state_changed(turn.host)
        return response

    def process_exception(self, request: Request, exception: Exception) -> None:
        if isinstance(exception, DownloadTimeoutError) and (turn := self.node.fetch_of(request)):
            self._back_off(turn)

    def _rest(self, turn: Fetch, seconds: float) -> None:
        turn.host.throttle.rest(time.monotonic(), seconds)
        turn.issuer.state_changed(turn.host)
        if seconds >= NOTABLE_WAIT:
            notices.info(f"{turn.host.name} asks for a rest of {seconds:,.0f} s (Retry-After).")

    def _back_off(self, turn: Fetch) -> None:
        throttle, meta = turn.host.throttle, turn.request.meta
        if throttle.answered_at > meta.setdefault("refused_at", self.node.kit.clock()):
            self._rest(turn, FIRST_BACKOFF)  # The host has served others since: it is this URL.
        elif turn.passed_gate_at is not None:
            throttle.back_off(time.monotonic(), turn.passed_gate_at)
            turn.issuer.state_changed(turn.host)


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
