"""The last links that a node sent to a cluster whose shards may lose their last writes.

Shards lose writes separately, so one may forget a link while another holds its page as done. The
node must join again after any restart or failover, and then sends these links again.
"""

import time
from collections import defaultdict, deque
from collections.abc import Sequence

from distcrawl.store.redis.scripts import Command

KEPT_FOR = 5.0  # With `appendfsync everysec`, Redis loses two seconds at most.


class RecentAdds:
    """Only a later write to its bucket drops a command, since that shows that the shard lived."""

    def __init__(self) -> None:
        self._sent = defaultdict[int, deque[tuple[float, Command]]](deque)

    def note(self, adds: Sequence[tuple[int, Command]]) -> None:
        now = time.monotonic()
        for bucket, command in adds:
            sent = self._sent[bucket]
            sent.append((now, command))
            while sent[0][0] < now - KEPT_FOR:
                sent.popleft()

    def commands(self) -> list[Command]:
        return [command for sent in self._sent.values() for _, command in sent]

    def note_resent(self) -> None:
        now = time.monotonic()
        for bucket, sent in self._sent.items():
            self._sent[bucket] = deque((now, command) for _, command in sent)
