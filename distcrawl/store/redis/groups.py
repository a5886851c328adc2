"""A crawl's keys as a Redis Cluster moves them: in groups that share a hash slot.

Invariant: while a group is fenced, nothing but deleting the crawl changes it, so its keys can be
copied one by one. The fence is a field of one of those keys: it outlives a crash, and the copy is
fenced too.
"""

from collections.abc import Sequence
from typing import NamedTuple

from redis.crc import key_slot

from distcrawl.store.redis.keys import Keys
from distcrawl.store.redis.scripts import Command

FENCE = b"fence"  # As in lua/_fence.lua.


class KeyGroup(NamedTuple):
    name: str
    slot: int
    keys: tuple[bytes, ...]  # Some may not exist. Control and index groups also have expiring ones.
    guard: bytes  # The hash that holds the fence.

    def fence(self, note: bytes = b"") -> Command:
        return ("HSET", self.guard, FENCE, note)

    def lift(self) -> Command:
        return ("HDEL", self.guard, FENCE)

    def read_fence(self) -> Command:
        return ("HGET", self.guard, FENCE)


def key_groups(crawl: str, buckets: int) -> list[KeyGroup]:
    """List the control group, the index's groups, then the buckets. The crawl need not exist."""
    keys = Keys(crawl, on_cluster=True)
    return [
        _group("control", keys.all_control),
        *(_group(f"index/{n}", group) for n, group in enumerate(keys.index)),
        *(_group(str(bucket), keys.bucket(bucket)) for bucket in range(buckets)),
    ]


def bucket_slot(crawl: str, bucket: int) -> int:
    return key_slot(Keys(crawl).bucket(bucket).state)


def _group(name: str, keys: Sequence[bytes]) -> KeyGroup:
    return KeyGroup(name, key_slot(keys[0]), tuple(keys), guard=keys[0])
