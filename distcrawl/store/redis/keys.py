"""Every key's name.

A crawl's control keys share one hash tag, and each bucket's keys another, so that Redis Cluster
keeps together what one script touches. The crawl's name is percent-encoded, so that none can pass
for part of another's key.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple
from urllib.parse import quote, unquote
from zlib import crc32

from redis.crc import key_slot

from distcrawl.store.redis.scripts import Command, Item, batches_by

CRAWL_PATTERN = "distcrawl:{*/control}:crawl"
INDEX_GROUPS = 64  # On a cluster, so that no one server holds the whole index, or all addresses.
# The stored names, in the order of the tuples below and of KEYS in the Lua scripts.
BUCKET_NAMES = ("state", "seen", "queue", "lengths", "leased", "failures", "notes")
CONTROL_NAMES = ("crawl", "members", "statuses", "moves", "log", "permits")
INDEX_NAMES = ("kept", "anchors", "copies")


class BucketKeys(NamedTuple):
    state: bytes
    seen: bytes
    queue: bytes
    lengths: bytes
    leased: bytes
    failures: bytes
    host_state: bytes


class ControlKeys(NamedTuple):
    crawl: bytes
    members: bytes
    statuses: bytes
    moves: bytes
    log: bytes
    quota: bytes


class IndexKeys(NamedTuple):
    pages: bytes
    lists: bytes
    copies: bytes


class Keys:
    def __init__(self, crawl: str, *, on_cluster: bool = False) -> None:
        self._name = quote(crawl, safe="", errors="surrogatepass")
        self._buckets: dict[int, BucketKeys] = {}
        self.control = ControlKeys(*self._group("control", CONTROL_NAMES))
        self.seeds = self._key("control", "seeds")
        self.pins = self._key("control", "pins")
        self.claimed = self._key("control", "claimed")
        self.all_control = (*self.control, self.seeds, self.pins, self.claimed)  # Fixed names.
        tags = [f"index/{n}" for n in range(INDEX_GROUPS)] if on_cluster else ["index"]
        self.index = [IndexKeys(*self._group(tag, INDEX_NAMES)) for tag in tags]
        self._address_tags = tags if on_cluster else ["control"]
        self._address_guards = [g.pages for g in self.index] if on_cluster else [self.control.crawl]

    def index_of(self, name: bytes) -> IndexKeys:
        """Return the group that holds a page key or an LSH key."""
        return _pick(self.index, name)

    def index_batches(
        self, items: Iterable[Item], name_of: Callable[[Item], bytes]
    ) -> list[tuple[IndexKeys, Sequence[Item]]]:
        return batches_by(items, lambda item: self.index_of(name_of(item)))

    def bucket(self, bucket: int) -> BucketKeys:
        if bucket not in self._buckets:
            self._buckets[bucket] = BucketKeys(*self._group(bucket, BUCKET_NAMES))
        return self._buckets[bucket]

    def inbox(self, node: str) -> bytes:
        return self._key("control", f"inbox:{node}")

    def address(self, address: str) -> bytes:
        """On a cluster, an address lock shares the slot of one of the index's groups."""
        return self._key(_pick(self._address_tags, address.encode()), f"address:{address}")

    def address_guard(self, address: str) -> bytes:
        return _pick(self._address_guards, address.encode())

    def upload(self, nonce: str) -> bytes:
        return self._key("control", f"upload:{nonce}")

    def _group(self, tag: str | int, names: Sequence[str]) -> list[bytes]:
        return [self._key(tag, name) for name in names]

    def _key(self, tag: str | int, name: str) -> bytes:
        return f"distcrawl:{{{self._name}/{tag}}}:{name}".encode()


def _pick(groups: Sequence[Item], name: bytes) -> Item:
    return groups[crc32(name) % len(groups)]


def crawl_named_in(key: bytes) -> str:
    return unquote(
        key.decode().removeprefix("distcrawl:{").partition("/")[0], errors="surrogatepass"
    )


FENCE = b"fence"  # As in lua/_fence.lua.


class KeyGroup(NamedTuple):
    """Keys that share a hash slot, and so move together on a Redis Cluster.

    While a group is fenced, only deleting the crawl changes it, so its keys can be copied one by
    one. The fence is a field of one of them: it survives a crash, and the copy is fenced too.
    """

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
