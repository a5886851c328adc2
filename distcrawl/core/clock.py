"""The times that a node reads. The frontier has no others, so tests can run it in virtual time."""

import time
from collections.abc import Callable


def _with_suspend() -> float:
    """Linux's monotonic clock stands still in suspend, and so does macOS's time.monotonic."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


class Clock:
    def __init__(
        self,
        monotonic: Callable[[], float] = time.monotonic,
        lease_time: Callable[[], float] = _with_suspend,
    ) -> None:
        self.monotonic = monotonic  # For delays. It keeps pace with the event loop's timers.
        self.lease_time = lease_time  # For leases, which also run out while the PC sleeps.
        self.set_store_time(time.time())

    def set_store_time(self, now: float) -> None:
        self._offset = now - self.lease_time()

    def store_time(self) -> float:
        """The time of day as the store has it, so that all nodes' records and backoffs compare."""
        return self.lease_time() + self._offset
