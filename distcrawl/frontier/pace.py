"""When a host may next be asked. Times are time.monotonic()'s, and the caller gives them."""

from dataclasses import dataclass
from math import inf

FIRST_BACKOFF = 5.0
LONGEST_BACKOFF = 600.0
LONGEST_REST = 86_400.0
STRIKES_TO_GIVE_UP = 10  # About half an hour of nothing but refusals and time-outs.


@dataclass(slots=True)
class Pace:
    last_contact: float = -inf
    crawl_delay: float = 0.0
    jitter: float = 0.0  # A share of the gap, added to it.
    rest_until: float = -inf
    strikes: int = 0
    _struck_at: float = -inf

    def gap(self, delay: float) -> float:
        return max(delay, self.crawl_delay)

    def due(self, delay: float) -> float:
        return max(self.last_contact + self.gap(delay) * (1 + self.jitter), self.rest_until)

    def rest(self, now: float, seconds: float) -> None:
        self.rest_until = max(self.rest_until, now + min(seconds, LONGEST_REST))

    def back_off(self, now: float, sent_at: float) -> None:
        """Requests that were in flight together count as one strike."""
        if sent_at > self._struck_at:
            self._struck_at = now
            self.rest(now, min(FIRST_BACKOFF * 2 ** min(self.strikes, 20), LONGEST_BACKOFF))
            self.strikes += 1

    def recover(self, sent_at: float) -> bool:
        """True if that ended a run of strikes."""
        if recovered := self.strikes > 0 and sent_at > self._struck_at:
            self.strikes = 0
        return recovered

    def given_up(self, now: float) -> bool:
        """Its URLs fail at once, or a dead host with a long queue would take weeks."""
        return self.strikes >= STRIKES_TO_GIVE_UP and now < self.rest_until
