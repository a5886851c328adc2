"""When a host may next be asked. Times are time.monotonic()'s, and the caller gives them."""

from dataclasses import dataclass
from math import inf

FIRST_BACKOFF = 5.0
LONGEST_BACKOFF = 600.0
LONGEST_REST = 86_400.0
NOTABLE_WAIT = 60.0  # The operator is told when a host asks for this much.
STRIKES_AT_ITS_WORD = 3
STRIKES_TO_SHED = 10  # About half an hour of nothing but refusals and time-outs.


@dataclass(slots=True)
class Pace:
    last_contact: float = -inf
    crawl_delay: float = 0.0
    jitter: float = 0.0  # A share of the gap, added to it.
    rest_until: float = -inf
    strikes: int = 0
    to_shed: int = 0
    answered_at: float = -inf  # By the store's clock, so that a request can carry it.
    _struck_at: float = -inf

    def gap(self, delay: float) -> float:
        return max(delay, self.crawl_delay)

    def due(self, delay: float) -> float:
        return max(self.last_contact + self.gap(delay) * (1 + self.jitter), self.rest_until)

    def rest(self, now: float, seconds: float) -> None:
        self.rest_until = max(self.rest_until, now + min(seconds, LONGEST_REST))

    def back_off(self, now: float, sent_at: float, *, is_timed: bool = False) -> None:
        """Requests that were in flight together count as one strike.

        A host that has said how long to rest is taken at its word, the first few times.
        """
        if sent_at > self._struck_at:
            self._struck_at = now
            if not is_timed or self.strikes >= STRIKES_AT_ITS_WORD:
                self.rest(now, min(FIRST_BACKOFF * 2 ** min(self.strikes, 20), LONGEST_BACKOFF))
            self.strikes += 1
            if self.strikes > STRIKES_TO_SHED:
                self.to_shed = 4 ** min(self.strikes - STRIKES_TO_SHED, 20)

    def recover(self, sent_at: float) -> bool:
        """True if that ended a run of strikes."""
        if recovered := self.strikes > 0 and sent_at > self._struck_at:
            self.strikes = self.to_shed = 0
        return recovered

    def shed(self) -> bool:
        """Whether the next URL fails unasked. Ever more do after each further strike, or a dead
        host with a long queue would take weeks; yet a host that comes back loses few."""
        if shed := self.to_shed > 0:
            self.to_shed -= 1
        return shed
