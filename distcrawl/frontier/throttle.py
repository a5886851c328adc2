"""When a host may next be asked: by its delay, by the rate that it bears, and by its backoff."""

from dataclasses import dataclass
from math import ceil, floor, inf, log2

SLOW_ANSWER = 0.5
LONGEST_HOLD_OFF = 86_400.0
FIRST_INTERVAL = 0.5
LEAST_STEP, LARGEST_STEP = 1.2, 2.5  # By which a refusal lengthens the interval.
FASTEST_RECOVERY = 0.15  # The share by which an answer shortens it.
ANSWERS_TO_RECOVER_FAST = 300
NEGLIGIBLE_INTERVAL = 0.002
GRID_STEPS, LONGEST_GRID_STEP = 8, 0.125  # The fewest in an interval; seconds.
SLOWING_FACTOR, SLOWING_MARGIN = 3, 0.5


@dataclass(slots=True)
class HostThrottle:
    """Times are monotonic ones, and the caller gives them.

    The learned `interval` runs from send to send, beside the delay, so it can only slow a host.
    """

    last_contact: float = -inf
    crawl_delay: float = 0.0
    jitter: float = 0.0  # A share of the delay, added to it.
    backoff_until: float = -inf
    interval: float = 0.0
    last_sent: float = -inf
    latency: float = 0.0  # Of its pages, smoothed.
    _usual_latency: float = inf
    _refused_at: float = -inf
    _answers: int = 0  # Since then.
    _recovery: int = 0  # Answers that count toward a fast recovery.

    def delay(self, least: float) -> float:
        return max(least, self.crawl_delay)

    def pace(self, least: float, concurrency: int) -> float:
        """The seconds that one page takes, its answer included."""
        delay = self.delay(least)
        alone = delay + self.latency if concurrency == 1 else max(delay, self.latency / concurrency)
        return max(alone, self.interval)

    def rest(self, least: float) -> float:
        """About how long the host is left alone on purpose. One that is slowed is in no hurry."""
        return max(self.delay(least), self.interval and max(self.interval, self.latency))

    def due(self, delay: float) -> float:
        return max(
            self.last_contact + self.delay(delay) * (1 + self.jitter),
            self._interval_end() if self.interval else self.last_sent,
            self.backoff_until,
        )

    def _interval_end(self) -> float:
        """Where no refusal has measured it, the interval is only a guess. It then ends on a grid,
        with those of other hosts, so that their requests take each step together."""
        end = self.last_sent + self.interval
        if self._refused_at > -inf or end == -inf:
            return end
        step: float = 2.0 ** floor(log2(min(self.interval / GRID_STEPS, LONGEST_GRID_STEP)))
        return ceil(end / step) * step

    def hold_off(self, now: float, seconds: float) -> None:
        self.backoff_until = max(self.backoff_until, now + min(seconds, LONGEST_HOLD_OFF))

    def refused(self, now: float, least: float, longest: float) -> None:
        """The answers between two refusals measure the allowed rate. The first refusal tells
        nothing of it, so the interval starts long and shortens fast."""
        if current := self.interval:
            current = max(current, self.delay(least))
            measured = min((now - self._refused_at) / max(self._answers, 1), LARGEST_STEP * current)
            interval, self._recovery = max(LEAST_STEP * current, measured), 0
        else:
            interval = max(FIRST_INTERVAL, LEAST_STEP * self.delay(least))
            self._recovery = ANSWERS_TO_RECOVER_FAST
        self.interval = min(interval, max(longest, 2 * self.delay(least)))
        self._refused_at, self._answers = now, 0

    def answered(self, latency: float, lag: float = 0.0) -> None:
        """A host whose answers have become much slower gets one request in each answer's time.
        The node itself was blocked for `lag` of that time, which shows no slowing."""
        latency = max(latency - lag, min(latency, self.latency or latency))
        self.latency += (latency - self.latency) / 4 if self.latency else latency
        self._usual_latency = min(self._usual_latency * 1.01, self.latency)
        if self.latency > SLOWING_FACTOR * self._usual_latency + SLOWING_MARGIN:
            self.interval = max(self.interval, min(self.latency, latency))
            self._recovery = ANSWERS_TO_RECOVER_FAST
        if self.interval:
            self._answers += 1
            self._recovery = min(self._recovery + 1, ANSWERS_TO_RECOVER_FAST)
            self.interval *= 1 - FASTEST_RECOVERY * self._recovery / ANSWERS_TO_RECOVER_FAST
            if self.interval < NEGLIGIBLE_INTERVAL:
                self.interval = 0.0
