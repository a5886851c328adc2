"""Hints for whichever node owns a host. One may be lost, so each has a fallback."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import msgpack

from distcrawl.cluster.crawl import Crawl
from distcrawl.cluster.membership import NOBODY, Membership
from distcrawl.core.tasks import Batcher, TaskScope

NEW_WORK = "work"


def hint(kind: str, host: str, *content: Any) -> bytes:
    packed: bytes = msgpack.packb((kind, host, *content))
    return packed


async def post(crawl: Crawl, hints: Iterable[tuple[str, bytes]]) -> None:
    inboxes: defaultdict[str, list[bytes]] = defaultdict(list)
    for node, text in hints:
        if node != NOBODY:
            inboxes[node].append(text)
    await crawl.store.notify(inboxes)


class Inbox:
    def __init__(self, crawl: Crawl, membership: Membership, tasks: TaskScope) -> None:
        self.readers: dict[str, Callable[..., None]] = {}  # By kind; given the host and content.
        self._crawl = crawl
        self._membership = membership
        self._outbox = Batcher(tasks, self._post)

    def send(self, kind: str, host: str, *content: Any) -> None:
        if self.comes_here(host):
            self.readers[kind](host, *content)
        else:
            self.send_to(self.owner_of(host), kind, host, *content)

    def send_to(self, node: str, kind: str, host: str, *content: Any) -> None:
        self._outbox.ask((node, hint(kind, host, *content)))

    def comes_here(self, host: str) -> bool:
        return self.owner_of(host) == self._membership.member.node

    def owner_of(self, host: str) -> str:
        return self._membership.owners[self._crawl.bucket_of(host)]

    def deliver(self) -> None:
        """A kind with no reader was meant for an earlier process of this node."""
        hints, self._membership.hints = self._membership.hints, []
        for text in hints:
            kind, *content = msgpack.unpackb(text)
            if reader := self.readers.get(kind):
                reader(*content)

    async def poll(self) -> None:
        """For hints that cannot wait for the next heartbeat."""
        hints = await self._crawl.store.read_inbox(self._membership.member.node)
        self._membership.hints += hints
        self.deliver()

    async def flush(self) -> None:
        """Returns once the store has all hints that were sent."""
        await self._outbox.ask((NOBODY, b""))

    async def _post(self, hints: list[tuple[str, bytes]]) -> Sequence[None]:
        await post(self._crawl, hints)
        return [None] * len(hints)
